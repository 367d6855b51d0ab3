"""Builds the footage and its tubes on every core, skipping whatever is already there."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from models.splits import Split
from models.synthetic.backdrops import backdrops
from models.synthetic.puppets import cutouts
from models.synthetic.scenes import rendered
from models.synthetic.weather import in_weather
from models.training import store
from models.training.filmed import chroma, filmed, videos
from models.training.tubes import Tube, tubes_of

SCENES_A_SHARD = 125
CORES = len(os.sched_getaffinity(0))
_FILMED_SHARDS = 32
_WEATHER_EVERY = 12


def prepare(folder: Path, split: Split, rendered_shards: int, colour: bool = False) -> list[Tube]:
    real = [folder / split / f"filmed-{number}" for number in range(_FILMED_SHARDS)]
    drawn = [folder / split / f"rendered-{number}" for number in range(rendered_shards)]
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("fork")) as pool:
        for job in [pool.submit(_film, shard, split, n, colour) for n, shard in enumerate(real)]:
            job.result()
        jobs = [pool.submit(_track, shard) for shard in real]
        first_seed = 10_000 * (split != "train")
        jobs += [pool.submit(_render, s, real, seed) for seed, s in enumerate(drawn, first_seed)]
        tubes = [tube for job in jobs for tube in store.load(job.result())]
    if colour:
        planes = [plane for shard in real for plane in store.load(_chroma_of(shard))]
        pairs = {(u.source, u.name): (u, v) for u, v in zip(planes[::2], planes[1::2], strict=True)}
        for tube in tubes:
            tube.clip.chroma = pairs.get((tube.clip.source, tube.clip.name), ())
    return tubes


def _chroma_of(shard: Path) -> Path:
    return shard.with_name(f"{shard.name}-chroma")


def _film(shard: Path, split: Split, number: int, colour: bool) -> None:
    own = videos(split)[number::_FILMED_SHARDS]
    if not (scenery := shard.with_suffix(".scenery")).exists():
        clips = store.write_shard(shard, (filmed(*video) for video in own))
        store.dump(scenery, (backdrops(clips), cutouts(clips)))
    if colour and not (coloured := _chroma_of(shard)).exists():
        store.write_shard(coloured, (plane for video in own for plane in chroma(*video)))


def _render(shard: Path, real: list[Path], seed: int) -> Path:
    if not shard.exists():
        scenery = [store.load(path.with_suffix(".scenery")) for path in real]
        grounds, people = ([one for part in scenery for one in part[n]] for n in (0, 1))
        is_fine = bool((seed + 1) % _WEATHER_EVERY)
        scenes = rendered(seed, SCENES_A_SHARD, grounds, people, may_shrink=is_fine)
        store.write_shard(shard, scenes if is_fine else in_weather(seed, scenes))
    return _track(shard)


def _track(shard: Path) -> Path:
    if not (path := shard.with_suffix(".tubes")).exists():
        tubes = []
        for clip in store.load(shard):
            # What was in each picture is in the labels now, and is slow to load.
            bare = replace(clip, truth=[])
            tubes += [replace(tube, clip=bare) for tube in tubes_of(clip)]
        store.dump(path, tubes)
    return path
