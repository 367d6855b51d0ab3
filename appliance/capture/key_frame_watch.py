"""Tells whether a dozing camera's key frame differs from the one before."""

import math
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.frame import Image

# As fine as the gate's picture, so that what would open the gate also wakes the camera.
PIXELS = 19_200
# Grey levels. Below the gate's own threshold, since a needless waking costs only CPU.
LEAST_CHANGE = 8.0
LEAST_CHANGED_PIXELS = 6
# What changed for no reason, such as leaves or a clock, must change this much more to wake it.
RESTLESS_MARGIN = 1.5
# For each key frame: at one every 2 s, the allowance halves in a little over two minutes.
RESTLESS_FADING = 0.99

Levels = NDArray[np.float32]
_SPECK = np.ones((2, 2), np.uint8)


class KeyFrameWatch:
    def __init__(self) -> None:
        self._last: Levels = np.zeros((0, 0), np.float32)
        self._restless: Levels = self._last
        self._unexplained: Levels | None = None

    def start(self, luma: Image) -> None:
        """The camera falls asleep on this picture."""
        self._last = _shrink(luma)
        if self._restless.shape != self._last.shape:
            self._restless = np.zeros_like(self._last)
        elif self._unexplained is not None:
            spread = cv2.dilate(self._unexplained, np.ones((3, 3), np.uint8))
            self._restless = np.maximum(self._restless, cast(Levels, spread))
        self._unexplained = None

    def differs(self, luma: Image) -> bool:
        before, now = self._last, _shrink(luma)
        if before.shape != now.shape:
            return True
        self._last = now
        self._restless *= RESTLESS_FADING
        # Exposure may creep, but a sudden change of light is worth a look.
        gain = np.clip(float(now.mean() + 1) / float(before.mean() + 1), 0.9, 1.1)
        change = np.abs(now - before * np.float32(gain))
        changed = change > np.maximum(RESTLESS_MARGIN * self._restless, LEAST_CHANGE)
        if np.count_nonzero(cv2.morphologyEx(changed.view(np.uint8), cv2.MORPH_OPEN, _SPECK)) < (
            LEAST_CHANGED_PIXELS
        ):
            return False
        # A change of the whole picture says nothing of which places are restless.
        self._unexplained = change if changed.mean() < 0.5 else None
        return True

    def confirm(self) -> None:
        """The pipeline found something, so the last difference was real."""
        self._unexplained = None


def _shrink(luma: Image) -> Levels:
    height, width = luma.shape
    scale = math.sqrt(PIXELS / luma.size)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    # Sampling first is several times cheaper than averaging every pixel.
    sampled = cv2.resize(luma, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(sampled, size, interpolation=cv2.INTER_AREA).astype(np.float32)
