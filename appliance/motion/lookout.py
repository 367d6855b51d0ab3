"""A test for change that costs a tenth of a proper look, for scenes in which nothing happens."""

from typing import cast

import cv2
import numpy as np

from appliance.frame import Image
from appliance.motion.picture import Plane

# Noise seldom strikes one point and the one below it.
_PAIR = np.ones((2, 1), np.uint8)
# The comparison is of two noisy pictures, each made of fewer samples than a proper look's.
_ALLOWANCE = 1.15


class Lookout:
    """Reads few of a frame's rows, because fetching them from memory is most of the cost."""

    def __init__(self, luma: Image, tolerance: Plane) -> None:
        self._shape = luma.shape
        self._tolerance = cv2.convertScaleAbs(tolerance[1::2, 1::2], alpha=_ALLOWANCE)
        self._usual = self._glance(luma)

    def sees_change(self, luma: Image) -> bool:
        if luma.shape != self._shape:
            return True
        distance = cv2.absdiff(self._glance(luma), self._usual)
        changed = cv2.compare(distance, self._tolerance, cv2.CMP_GT)
        return cv2.hasNonZero(changed) and cv2.hasNonZero(
            cv2.erode(changed, _PAIR, borderValue=(0,))
        )

    def _glance(self, luma: Image) -> Image:
        height, width = self._tolerance.shape
        return cast(Image, cv2.resize(cv2.resize(luma, (2 * width, height)), (width, height)))
