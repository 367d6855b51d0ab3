"""Filmed people in company: actors from Le2i's coffee room, pasted into each other's clips.

The camera never moves, so an actor is what differs from the background in the publishers' box.
"""

import csv
import itertools
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from appliance.capture.file import VideoFile
from appliance.frame import Image
from models.footage import ACTIONS
from models.splits import Labelled

RATE_HZ = 10
MAX_S = 20.0
"""Only the start of a longer clip is used."""
_AFTER_FALL_S = 5.0
_MIN_GUEST_S = 4.0
_SOURCE_HZ = 25
_MARGIN_PX = 12
_FOREGROUND_LEVELS = 14


class Shot(NamedTuple):
    picture: Image
    body: Image
    """A mask, 1 on the actor."""
    feet_px: int


def hosts(clips: Iterable[Labelled]) -> list[Labelled]:
    """Those with a fall that is over in time."""
    return [c for c in clips if c.start_s and c.start_s < MAX_S - _AFTER_FALL_S and _boxes(c)]


def guests(clips: Iterable[Labelled]) -> list[Labelled]:
    """Those whose actor stays on their feet for long enough."""
    return [clip for clip in clips if (clip.start_s or MAX_S) >= _MIN_GUEST_S and _boxes(clip)]


def in_company(host: Labelled, others: Iterable[Labelled], time_s: float) -> Image:
    """The host's last picture is held. Each guest plays to and fro, short of their own fall."""
    number, visitors = round(time_s * RATE_HZ), []
    own = shots(host)[min(number, len(shots(host)) - 1)]
    for guest in others:
        last = len(shots(guest)[: round((guest.start_s or MAX_S) * RATE_HZ)]) - 1
        visitors.append(shots(guest)[last - abs(number % (2 * last) - last)])
    picture = own.picture.copy()
    for visitor in sorted(visitors, key=lambda shot: shot.feet_px):
        is_behind = visitor.feet_px < own.feet_px
        cv2.copyTo(visitor.picture, visitor.body & ~(own.body * is_behind), picture)
    return picture


@cache
def shots(clip: Labelled) -> list[Shot]:
    """At `RATE_HZ`. A pixel's background is its mean while it is outside the box."""
    boxed: list[Shot] = []
    with VideoFile(clip.path) as frames:
        for frame in itertools.takewhile(lambda frame: frame.time_s < MAX_S, frames):
            if frame.time_s * RATE_HZ >= len(boxed) - 0.1:
                number = frame.time_s * _SOURCE_HZ
                _, left, top, width, height = min(_boxes(clip), key=lambda b: abs(b[0] - number))
                mask = np.zeros_like(frame.luma)
                corner = left + width + _MARGIN_PX, top + height + _MARGIN_PX
                cv2.rectangle(mask, (left - _MARGIN_PX, top - _MARGIN_PX), corner, (1,), -1)
                boxed.append(Shot(frame.luma.copy(), mask, top + height))
    some = boxed[::4]
    weights = np.array([np.float32(1.001) - shot.body for shot in some])
    background = np.average([shot.picture for shot in some], 0, weights).astype(np.uint8)
    return [shot._replace(body=_foreground(shot, background)) for shot in boxed]


def _foreground(boxed: Shot, background: Image) -> Image:
    differs = boxed.body * (cv2.absdiff(boxed.picture, background) > _FOREGROUND_LEVELS)
    closed = cv2.morphologyEx(differs, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    return np.asarray(cv2.medianBlur(closed, 5), np.uint8)


@cache
def _boxes(clip: Labelled) -> list[list[int]]:
    """Rows of frame number, left, top, width and height."""
    with (ACTIONS / "le2i" / "boxes.csv").open() as file:
        return [[*map(int, row[1:])] for row in csv.reader(file) if row[0] == clip.path.name]
