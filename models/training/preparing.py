"""Builds the footage and its tubes, skipping whatever is already there."""

from pathlib import Path

from appliance.frame import Image
from models.splits import Split
from models.training import store
from models.training.filmed import SETS, filmed
from models.training.rendering import weather
from models.training.rendering.backdrops import backdrops
from models.training.rendering.puppets import cutouts
from models.training.rendering.scenes import rendered
from models.training.tubes import Tube, tubes_of

SCENES_A_SHARD = 500
# Tracking a scene costs three times as much as rendering it, so later shards go without.
TRACKED_SHARDS = 8


def prepare(folder: Path, split: Split, rendered_shards: int) -> list[Tube]:
    shards = [folder / "footage" / f"{split}-{source}.pickle" for source in ("scenes", *SETS)]
    for shard, source in zip(shards, ("scenes", *SETS), strict=True):
        if not shard.exists():
            store.write_shard(shard, filmed(source, split))
    real = list(shards)
    grounds: list[Image] = []
    for number in range(-1, rendered_shards):
        name = weather.NAME if number < 0 else f"rendered-{number}"
        shards.append(shard := folder / "footage" / f"{split}-{name}.pickle")
        if not shard.exists():
            if not grounds:
                clips = [clip for path in real for clip in store.load(path)]
                grounds, people = backdrops(clips), cutouts(clips)
            seed = number % 1000 + 1000 * (split != "train")
            scenes = rendered(seed, SCENES_A_SHARD, grounds, people)
            store.write_shard(shard, weather.in_weather(seed, scenes) if number < 0 else scenes)
    tubes: list[Tube] = []
    for number, shard in enumerate(shards, -len(real) - 1):
        if not (path := folder / "tubes" / shard.name).exists():
            found = (tubes_of(clip, number < TRACKED_SHARDS) for clip in store.load(shard))
            store.dump(path, [tube for own in found for tube in own])
        tubes += store.load(path)
    return tubes
