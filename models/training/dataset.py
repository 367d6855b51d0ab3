"""Builds the training set: shards of filmed and rendered clips, and the tubes in them.

It uses every core, and skips the shards that are already there.
"""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np

from appliance.capture.file import VideoFile
from appliance.frame import Frame, Image
from appliance.motion.gate import next_analysis_s
from models import splits
from models.splits import Split
from models.synthetic.backdrops import backdrops
from models.synthetic.people import cutouts
from models.synthetic.scenes import in_weather, rendered
from models.training import store
from models.training.labels import UNKNOWN
from models.training.store import Clip
from models.training.tubes import Tube, tubes_of

SCENES_PER_SHARD = 125
CORES = len(os.sched_getaffinity(0))
_FILMED_SHARDS = 32
_WEATHER_EVERY = 12

SETS = ("surveillance_fights", "hmdb51", "ut_interaction", "arid", "kth")
_MAX_HEIGHT_PX = 240
# Only the start of each of upcam's validation hours is used.
_MAX_S = 900.0


def prepare(folder: Path, split: Split, rendered_shards: int, colour: bool = False) -> list[Tube]:
    real = [folder / split / f"filmed-{number}" for number in range(_FILMED_SHARDS)]
    drawn = [folder / split / f"rendered-{number}" for number in range(rendered_shards)]
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("fork")) as pool:
        for job in [
            pool.submit(_write_filmed, shard, split, n, colour) for n, shard in enumerate(real)
        ]:
            job.result()
        jobs = [pool.submit(_write_tubes, shard) for shard in real]
        first_seed = 10_000 * (split != "train")
        jobs += [
            pool.submit(_write_rendered, s, real, seed) for seed, s in enumerate(drawn, first_seed)
        ]
        tubes = [tube for job in jobs for tube in store.load(job.result())]
    if colour:
        planes = [plane for shard in real for plane in store.load(_chroma_of(shard))]
        pairs = {(u.source, u.name): (u, v) for u, v in zip(planes[::2], planes[1::2], strict=True)}
        for tube in tubes:
            tube.clip.chroma = pairs.get((tube.clip.source, tube.clip.name), ())
    return tubes


def _chroma_of(shard: Path) -> Path:
    return shard.with_name(f"{shard.name}-chroma")


def _write_filmed(shard: Path, split: Split, number: int, colour: bool) -> None:
    own = videos(split)[number::_FILMED_SHARDS]
    if not (scenery := shard.with_suffix(".scenery")).exists():
        clips = store.write_shard(shard, (read_clip(*video) for video in own))
        store.dump(scenery, (backdrops(clips), cutouts(clips)))
    if colour and not (coloured := _chroma_of(shard)).exists():
        store.write_shard(coloured, (plane for video in own for plane in read_chroma(*video)))


def _write_rendered(shard: Path, real: list[Path], seed: int) -> Path:
    if not shard.exists():
        scenery = [store.load(path.with_suffix(".scenery")) for path in real]
        backgrounds, people = ([one for part in scenery for one in part[n]] for n in (0, 1))
        is_clear = bool((seed + 1) % _WEATHER_EVERY)
        scenes = rendered(seed, SCENES_PER_SHARD, backgrounds, people, may_shrink=is_clear)
        store.write_shard(shard, scenes if is_clear else in_weather(seed, scenes))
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


def videos(split: splits.Split) -> list[tuple[str, splits.Labelled]]:
    """Each with the name of its set. A hit at a person is neither a fight nor calm."""
    actions = [(name, video) for name in SETS for video in splits.actions(name, split)]
    found = [("scenes", video) for video in splits.scenes(split)] + actions
    return [
        (source, video)
        for source, video in found
        if video.label != "hit" or splits.hits_a_thing(video)
    ]


def _analysed_frames(video: splits.Labelled) -> Iterator[tuple[int, Frame]]:
    """The frames that the pipeline would analyse, with their numbers."""
    due_s = 0.0
    with VideoFile(video.path) as frames:
        for number, frame in enumerate(frames):
            if frame.time_s > _MAX_S:
                break
            if frame.time_s >= due_s:
                due_s = next_analysis_s(frame.time_s)
                yield number, frame


def _downscaled(picture: Image, height_px: int) -> Image:
    scale = min(height_px / len(picture), 1)
    return cast(Image, cv2.resize(picture, None, None, scale, scale, cv2.INTER_AREA))


def read_clip(source: str, video: splits.Labelled) -> tuple[Clip, Image]:
    clip = Clip(video.path.stem, source, video.label, [])
    foreground, pictures = splits.foreground(video.path), []
    for number, frame in _analysed_frames(video):
        pictures.append(_downscaled(frame.luma, _MAX_HEIGHT_PX))
        clip.times_s.append(frame.time_s)
        boxes = [(box, UNKNOWN) for box in foreground.get(number, ())]
        clip.truth.append(boxes if number in foreground else None)
    return clip, np.stack(pictures)


def read_chroma(source: str, video: splits.Labelled) -> list[tuple[Clip, Image]]:
    """The U and V planes, for the ablation with colour."""
    small = [
        _downscaled(frame.colour(), _MAX_HEIGHT_PX // 2) for _, frame in _analysed_frames(video)
    ]
    planes: Any = np.stack([cv2.cvtColor(picture, cv2.COLOR_BGR2YUV) for picture in small])
    return [(Clip(video.path.stem, source, video.label, []), planes[..., n]) for n in (1, 2)]
