"""Tells whether a dozing camera's key frame differs from the one before."""

from typing import cast

import cv2
import numpy as np

from appliance.frame import Frame
from appliance.motion.blobs import despeckle
from appliance.motion.picture import Plane, above, shrink

# Grey levels. Low, since a needless waking costs only CPU.
LEAST_CHANGE = 8.0
LEAST_CHANGED_PIXELS = 6
# What changed for no reason, such as leaves or a clock, must change this much more to wake it.
RESTLESS_MARGIN = 1.5
# For each key frame: at one every 2 s, the allowance halves in a little over two minutes.
RESTLESS_FADING = 0.99


class KeyFrameWatch:
    def __init__(self) -> None:
        self._last: Plane = np.zeros((0, 0), np.float32)
        self._restless: Plane = self._last
        self._unexplained: Plane | None = None

    def start(self, frame: Frame) -> None:
        """The camera falls asleep on this picture."""
        self._last = shrink(frame).astype(np.float32)
        if self._restless.shape != self._last.shape:
            self._restless = np.zeros_like(self._last)
        elif self._unexplained is not None:
            spread = cv2.dilate(self._unexplained, np.ones((3, 3), np.uint8))
            self._restless = np.maximum(self._restless, cast(Plane, spread))
        self._unexplained = None

    def differs(self, frame: Frame) -> bool:
        before, now = self._last, shrink(frame).astype(np.float32)
        if before.shape != now.shape:
            return True
        self._last = now
        self._restless *= RESTLESS_FADING
        # Exposure may creep, but a sudden change of light is worth a look.
        gain = min(max((cv2.mean(now)[0] + 1) / (cv2.mean(before)[0] + 1), 0.9), 1.1)
        change = cast(Plane, cv2.absdiff(now, before * gain))
        changed = above(change, np.maximum(RESTLESS_MARGIN * self._restless, LEAST_CHANGE))
        if cv2.countNonZero(despeckle(changed)) < LEAST_CHANGED_PIXELS:
            return False
        # A change of the whole picture says nothing of which places are restless.
        self._unexplained = change if cv2.countNonZero(changed) < changed.size / 2 else None
        return True

    def confirm(self) -> None:
        """The pipeline found something, so the last difference was real."""
        self._unexplained = None
