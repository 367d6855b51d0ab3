"""Builds the training set: shards of filmed and rendered clips, and the tubes in them.

It uses every core, and skips the shards that are already there.
"""

import math
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from appliance.capture.file import VideoFile
from appliance.frame import Frame, Image
from appliance.motion.gate import next_analysis_s
from models import company, splits
from models.splits import Split
from models.synthetic.backdrops import backdrops
from models.synthetic.people import cutouts
from models.synthetic.scenes import rendered
from models.training import store
from models.training.labels import UNKNOWN
from models.training.store import Clip
from models.training.tubes import Tube, tubes_of

SCENES_PER_SHARD = 125
CORES = len(os.sched_getaffinity(0))
_FILMED_SHARDS = 8
_WEATHER_EVERY = 12
_COMPANY_COPIES = 2

SETS = ("surveillance_fights", "hmdb51", "ut_interaction", "arid", "kth", "le2i")
_MAX_HEIGHT_PX = 240
# A filmed fall's label ends about this long after the body lands.
_SETTLING_S = 0.3


@dataclass(frozen=True)
class Amount:
    """How much footage to prepare."""

    rendered_shards: int
    every: int = 1
    """Of clips of actions. Those of falls, and all of Le2i, are always taken."""
    max_scene_s: float = 900.0
    """Only the start of a longer scene is used."""


def prepare(folder: Path, split: Split, amount: Amount) -> list[Tube]:
    real = [folder / split / f"filmed-{number}" for number in range(_FILMED_SHARDS)]
    drawn = [folder / split / f"rendered-{number}" for number in range(amount.rendered_shards)]
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("fork")) as pool:
        for job in [
            pool.submit(_write_filmed, shard, split, amount, n) for n, shard in enumerate(real)
        ]:
            job.result()
        jobs = [pool.submit(_write_tubes, shard) for shard in real]
        first_seed = 10_000 * (split != "train")
        jobs += [
            pool.submit(_write_rendered, s, real, seed) for seed, s in enumerate(drawn, first_seed)
        ]
        tubes = [tube for job in jobs for tube in store.load(job.result())]
    return tubes + _in_company(folder / split / "company", split, tubes)


def _in_company(shard: Path, split: Split, tubes: list[Tube]) -> list[Tube]:
    """Le2i's falls again, with the same tracks and labels, and other people pasted in."""
    alone = {tube.clip.name: tube.clip for tube in tubes if tube.clip.source == "le2i"}
    videos, rng = splits.actions("le2i", split), np.random.default_rng(0)
    guests = company.guests(videos)

    def joined(host: splits.Labelled) -> tuple[Clip, Image]:
        others = [guests[n] for n in rng.permutation(len(guests))[: rng.integers(1, 4)]]
        clip = replace(alone[host.path.stem])
        return clip, np.stack([company.in_company(host, others, s) for s in clip.times_s])

    if not shard.exists():
        store.write_shard(shard, map(joined, company.hosts(videos) * _COMPANY_COPIES))
    return [
        replace(tube, clip=clip)
        for clip in store.load(shard)
        for tube in tubes
        if (tube.clip.source, tube.clip.name) == (clip.source, clip.name) and not tube.is_dark
    ]


def _write_filmed(shard: Path, split: Split, amount: Amount, number: int) -> None:
    own = videos(split, amount.every)[number::_FILMED_SHARDS]
    if not (scenery := shard.with_suffix(".scenery")).exists():
        clips = store.write_shard(shard, (read_clip(*video, amount.max_scene_s) for video in own))
        store.dump(scenery, (backdrops(clips), cutouts(clips)))


def _write_rendered(shard: Path, real: list[Path], seed: int) -> Path:
    if not shard.exists():
        scenery = [store.load(path.with_suffix(".scenery")) for path in real]
        backgrounds, people = ([one for part in scenery for one in part[n]] for n in (0, 1))
        has_weather = (seed + 1) % _WEATHER_EVERY == 0
        store.write_shard(shard, rendered(seed, SCENES_PER_SHARD, backgrounds, people, has_weather))
    return _write_tubes(shard)


def _write_tubes(shard: Path) -> Path:
    if not (path := shard.with_suffix(".tubes")).exists():
        tubes = []
        for clip in store.load(shard):
            # What was in each picture is in the labels now, and is slow to load.
            bare = replace(clip, truth=[])
            tubes += [replace(tube, clip=bare) for tube in tubes_of(clip)]
        store.dump(path, tubes)
    return path


def videos(split: splits.Split, every: int = 1) -> list[tuple[str, splits.Labelled]]:
    """Each with the name of its set. A hit at a person is neither a fight nor calm."""
    actions = [(name, video) for name in SETS for video in splits.actions(name, split)]
    found = [("scenes", video) for video in splits.scenes(split)] + [
        (name, video)
        for number, (name, video) in enumerate(actions)
        if number % every == 0 or name == "le2i" or video.label == "fall_floor"
    ]
    return [
        (source, video)
        for source, video in found
        if video.label != "hit" or splits.hits_a_thing(video)
    ]


def _analysed_frames(video: splits.Labelled, max_s: float) -> Iterator[tuple[int, Frame]]:
    """The frames that the pipeline would analyse, with their numbers."""
    due_s = 0.0
    with VideoFile(video.path) as frames:
        for number, frame in enumerate(frames):
            if frame.time_s > max_s:
                break
            if frame.time_s >= due_s:
                due_s = next_analysis_s(frame.time_s)
                yield number, frame


def _downscaled(picture: Image, height_px: int) -> Image:
    scale = min(height_px / len(picture), 1)
    return cast(Image, cv2.resize(picture, None, None, scale, scale, cv2.INTER_AREA))


def read_clip(
    source: str, video: splits.Labelled, max_scene_s: float = math.inf
) -> tuple[Clip, Image]:
    clip = Clip(video.path.stem, source, video.label, [])
    if video.label == "fall" and video.start_s and video.end_s:
        clip.toppled_s, clip.fell_s = video.start_s, video.end_s - _SETTLING_S
    foreground, pictures = splits.foreground(video.path), []
    for number, frame in _analysed_frames(video, max_scene_s if source == "scenes" else math.inf):
        pictures.append(_downscaled(frame.luma, _MAX_HEIGHT_PX))
        clip.times_s.append(frame.time_s)
        boxes = [(box, UNKNOWN) for box in foreground.get(number, ())]
        clip.truth.append(boxes if number in foreground else None)
    return clip, np.stack(pictures)
