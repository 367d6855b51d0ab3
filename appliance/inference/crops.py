"""The network's input, and the ring buffer of recent pictures that it is cut from.

A crop is a square around a track, in three channels: luma, signed frame difference and motion
history. The buffer lets a track's missed samples be replayed later.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.frame import Frame, Image
from appliance.thumbnail import resized

SAMPLE_HZ = 5.0
"""Divides the usual frame rates, and the slowest cameras deliver it."""
MAX_REPLAYED_SAMPLES = 10
"""Samples; they span a fall and the moment that it takes to see that someone has stopped."""
LAGS_S = (0.0, 0.1, 0.2, 0.4)
"""A crop is made of the pictures nearest to these ages."""
MAX_PIXELS = 640 * 360
"""Enough for a person a sixth of the picture high to fill a crop."""

# Every crop is normalised to one contrast, so that a dark room looks like a lit one. The floor
# keeps a blank wall's noise from being raised without limit.
_CONTRAST = 52.0
_CONTRAST_FLOOR = 4.0
# The weight in the motion history of each frame difference, newest first.
_HISTORY_FADE = (2.0, 1.2, 0.6)
# Interpolation alone skips pixels when it shrinks by more than this.
_MAX_SHRINK = 1.6


class Window(NamedTuple):
    """A square, in picture heights from the top left."""

    x: float
    y: float
    side: float


class Picture:
    """One frame's luma, as an image pyramid whose levels are made when needed."""

    def __init__(self, luma: Image, time_s: float, aspect: float) -> None:
        self.luma, self.time_s, self.aspect = luma, time_s, aspect
        self._levels = [luma]

    @classmethod
    def of(cls, frame: Frame) -> "Picture":
        luma = frame.luma
        if luma.size > MAX_PIXELS:
            scale = (MAX_PIXELS / luma.size) ** 0.5
            size = max(round(luma.shape[1] * scale), 1), max(round(luma.shape[0] * scale), 1)
            luma = resized(frame, *size)
        return cls(luma, frame.time_s, frame.aspect)

    def cut(self, window: Window, size_px: int, outside: float) -> Image:
        """`outside` is the grey shown where the window leaves the picture."""
        luma = self._level(size_px / window.side * _MAX_SHRINK)
        height, width = luma.shape
        x_scale, y_scale, step = width / self.aspect, height, window.side / size_px
        corner = (step - window.side) / 2
        to_source = np.array(
            [
                [step * x_scale, 0, (window.x + corner) * x_scale - 0.5],
                [0, step * y_scale, (window.y + corner) * y_scale - 0.5],
            ]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = size_px, size_px
        return cast(Image, cv2.warpAffine(luma, to_source, size, None, flags, 0, (outside,)))

    def mean_grey(self, window: Window) -> float:
        height, width = self.luma.shape
        row = min(max(int(window.y * height), 0), height - 1)
        column = min(max(int(window.x / self.aspect * width), 0), width - 1)
        radius_px = max(int(window.side * height / 2), 1)
        rows = slice(max(row - radius_px, 0), row + radius_px, 1 + radius_px // 4)
        columns = slice(max(column - radius_px, 0), column + radius_px, 1 + radius_px // 4)
        return cv2.mean(self.luma[rows, columns])[0]

    def _level(self, max_height_px: float) -> Image:
        index = 0
        while (luma := self._levels[index]).shape[0] > max_height_px and min(luma.shape) > 1:
            index += 1
            if index == len(self._levels):
                size = luma.shape[1] // 2, luma.shape[0] // 2
                self._levels.append(cast(Image, cv2.resize(luma, size)))
        return luma


def lagged(times_s: Sequence[float], index: int, lags_s: Sequence[float] = LAGS_S) -> list[int]:
    """Which pictures make the crop for the one at `index`. Slow video repeats some."""
    chosen, now_s = [index], times_s[index]
    index = max(index - 1, 0)
    for lag_s in lags_s[1:]:
        while index and (times_s[index - 1] + times_s[index]) / 2 >= now_s - lag_s - 1e-3:
            index -= 1
        chosen.append(index)
    return chosen


def cut_all(pictures: Sequence[Picture], window: Window, size_px: int) -> list[Image]:
    """The same window of each picture, all padded with one grey."""
    outside = pictures[0].mean_grey(window)
    return [picture.cut(window, size_px, outside) for picture in pictures]


def compose(cuts: Sequence[NDArray[np.uint8]]) -> Image:
    """From cuts of one window, newest first: luma, signed difference and motion history."""
    now, before = cuts[0], cuts[1]
    mean, deviation = (value.item() for value in cv2.meanStdDev(now))
    gain = _CONTRAST / (deviation + _CONTRAST_FLOOR)
    luma = cv2.addWeighted(now, gain, now, 0, 128 - gain * mean)
    difference = cv2.addWeighted(now, gain, before, -gain, 128)
    history, *older = (
        cv2.convertScaleAbs(cv2.absdiff(later, earlier), alpha=gain * fade)
        for later, earlier, fade in zip(cuts, cuts[1:], _HISTORY_FADE, strict=False)
    )
    for change in older:
        history = cv2.max(history, change)
    return cast(Image, cv2.merge([luma, difference, history]))


@dataclass(frozen=True, slots=True, eq=False)
class Tick:
    """A moment on the sampling grid."""

    number: int
    pictures: list[Picture]
    """What its crops are made of, newest first."""

    @property
    def time_s(self) -> float:
        return self.pictures[0].time_s

    @property
    def rows(self) -> int:
        """Of the smallest of its pictures."""
        return min(len(picture.luma) for picture in self.pictures)


class FrameBuffer:
    def __init__(self) -> None:
        self.ticks: deque[Tick] = deque(maxlen=MAX_REPLAYED_SAMPLES)
        self._recent: list[Picture] = []
        self._slot = -math.inf

    def add(self, frame: Frame, is_unchanged: bool = False) -> bool:
        """Whether the frame starts a tick."""
        if is_unchanged and self._recent:
            picture = Picture(self._recent[-1].luma, frame.time_s, self._recent[-1].aspect)
        else:
            picture = Picture.of(frame)
        self._recent.append(picture)
        slot = math.floor(picture.time_s * SAMPLE_HZ + 0.05)
        if slot == self._slot:
            return False
        self._slot = slot
        chosen = lagged([p.time_s for p in self._recent], len(self._recent) - 1, LAGS_S)
        number = self.ticks[-1].number + 1 if self.ticks else 0
        self.ticks.append(Tick(number, [self._recent[index] for index in chosen]))
        del self._recent[: chosen[-1]]
        return True
