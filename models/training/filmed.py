"""Reads the real footage into clips."""

from collections.abc import Iterator
from typing import Any, cast

import cv2
import numpy as np

from appliance.capture.file import VideoFile
from appliance.frame import Frame, Image
from appliance.geometry import Box
from appliance.motion.gate import next_look_s
from models import splits
from models.training.labels import UNKNOWN
from models.training.store import Clip

SETS = ("surveillance_fights", "hmdb51", "ut_interaction", "arid", "kth")
_MAX_HEIGHT_PX = 240
# Of the hours of upcam that are for validation.
_MAX_S = 900.0


def videos(split: splits.Split) -> list[tuple[str, splits.Labelled]]:
    """Each with the name of its set. A hit at a person is neither a fight nor calm."""
    actions = [(name, video) for name in SETS for video in splits.actions(name, split)]
    found = [("scenes", video) for video in splits.scenes(split)] + actions
    return [
        (source, video)
        for source, video in found
        if video.label != "hit" or splits.hits_a_thing(video)
    ]


def _looked_at(video: splits.Labelled) -> Iterator[tuple[int, Frame]]:
    due_s = 0.0
    with VideoFile(video.path) as frames:
        for number, frame in enumerate(frames):
            if frame.time_s > _MAX_S:
                break
            if frame.time_s >= due_s:
                due_s = next_look_s(frame.time_s)
                yield number, frame


def _at_most(picture: Image, height_px: int) -> Image:
    scale = min(height_px / len(picture), 1)
    return cast(Image, cv2.resize(picture, None, None, scale, scale, cv2.INTER_AREA))


def filmed(source: str, video: splits.Labelled) -> tuple[Clip, Image]:
    clip = Clip(video.path.stem, source, video.label, [])
    foreground, pictures = splits.foreground(video.path), []
    for number, frame in _looked_at(video):
        height, width = frame.luma.shape
        pictures.append(_at_most(frame.luma, _MAX_HEIGHT_PX))
        clip.times_s.append(frame.time_s)
        boxes = [
            (Box(x / width, y / height, w / width, h / height), UNKNOWN)
            for x, y, w, h in foreground.get(number, ())
        ]
        clip.truth.append(boxes if number in foreground else None)
    return clip, np.stack(pictures)


def chroma(source: str, video: splits.Labelled) -> list[tuple[Clip, Image]]:
    """Only the experiment with colour uses these."""
    small = [_at_most(frame.colour(), _MAX_HEIGHT_PX // 2) for _, frame in _looked_at(video)]
    planes: Any = np.stack([cv2.cvtColor(picture, cv2.COLOR_BGR2YUV) for picture in small])
    return [(Clip(video.path.stem, source, video.label, []), planes[..., n]) for n in (1, 2)]
