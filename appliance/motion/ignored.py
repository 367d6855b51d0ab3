"""The parts of a picture where nothing new is believed."""

from collections.abc import Sequence

import cv2
import numpy as np

from appliance.geometry import Box, Polygon
from appliance.motion.edges import window

GRID = 256
# A thing is in an ignored place when most of it is: someone standing before a television is not.
IGNORED_SHARE = 0.6


class IgnoredArea:
    def __init__(self, polygons: Sequence[Polygon] = ()) -> None:
        self.configure(polygons)

    def configure(self, polygons: Sequence[Polygon]) -> None:
        self._mask = np.zeros((GRID, GRID), np.uint8)
        for polygon in polygons:
            cv2.fillPoly(self._mask, [np.rint(np.array(polygon) * GRID).astype(np.int32)], (1,))

    def covers(self, box: Box) -> bool:
        part = self._mask[window([GRID * e for e in (box.left, box.top, box.right, box.bottom)])]
        return bool(np.count_nonzero(part) > IGNORED_SHARE * part.size)
