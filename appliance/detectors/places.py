"""Whether a point is in a polygon, and by how much."""

import cv2
import numpy as np

from appliance.geometry import Box, Point, Polygon

RIM = 0.02
"""Feet cut off by the picture's edge count as this far in, where a zone drawn up to it is."""


def jitter_margin(box: Box) -> float:
    """How far a track's feet wander while it stays put: more, the larger it is."""
    return min(max(0.01, 0.1 * box.height), 0.04)


class Area:
    def __init__(self, polygon: Polygon) -> None:
        self._contour = np.array(polygon, np.float32)

    def depth(self, point: Point) -> float:
        """The distance to the boundary: positive inside, negative outside."""
        x, y = (min(max(float(coordinate), RIM), 1 - RIM) for coordinate in point)
        return cv2.pointPolygonTest(self._contour, (x, y), True)

    def __contains__(self, point: Point) -> bool:
        return self.depth(point) >= 0
