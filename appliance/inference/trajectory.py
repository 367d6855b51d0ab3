"""A track's recent boxes: the window to crop, and the motion that a moving crop hides.

Lengths are in picture heights.
"""

import math
from bisect import bisect_left, bisect_right

import numpy as np
from numpy.typing import NDArray

from appliance.geometry import USUAL_ASPECT, Box, Point
from appliance.inference.crops import Window

FEATURES = ("speed", "travel", "drop", "shrink", "shape", "reshape")
TRAJECTORY_S = 4.0
"""How much of a live track's trajectory is kept."""

# The window's side over the box's longer side, and its limits.
_MARGIN = 1.25
_MIN_SIDE = 0.15
_MAX_SIDE = 1.3
# A picture with more rows than this has the detail for a smaller window.
_USUAL_ROWS = 420
# A window keeps its size this long, so that someone who goes down is not zoomed in on.
_SIZE_MEMORY_S = 1.5
# Keeps ratios finite.
_MIN_LENGTH = 1e-3
# Width over height.
_STANDING, _LYING = 0.8, 1.15
# The largest share of their standing height that someone has when flat, or in a heap.
_LOWERED, _HEAP = 0.8, 0.4


class Trajectory:
    def __init__(self) -> None:
        self.times_s: list[float] = []
        self._boxes: list[Box] = []
        self._aspect = USUAL_ASPECT

    def add(self, time_s: float, box: Box, aspect: float) -> None:
        self.times_s.append(time_s)
        self._boxes.append(box)
        self._aspect = aspect

    def forget_before(self, time_s: float) -> None:
        stale = bisect_left(self.times_s, time_s)
        del self.times_s[:stale], self._boxes[:stale]

    def reversed(self, end_s: float) -> "Trajectory":
        """As in a clip of that length played backwards."""
        trajectory = Trajectory()
        for time_s, box in zip(self.times_s[::-1], self._boxes[::-1], strict=True):
            trajectory.add(end_s - time_s, box, self._aspect)
        return trajectory

    def box(self, time_s: float) -> Box:
        """The latest at that time. Before the track was known, it is the first."""
        return self._boxes[self._index(time_s)]

    def window(self, time_s: float, rows: int = _USUAL_ROWS) -> Window:
        last = self._index(time_s)
        recent = self._boxes[self._index(time_s - _SIZE_MEMORY_S) : last + 1]
        side = max(box.longest_side(self._aspect) for box in recent)
        min_side = _MIN_SIDE * min(_USUAL_ROWS / rows, 1)
        return Window(*self._centre(recent[-1]), min(max(side * _MARGIN, min_side), _MAX_SIDE))

    def features(self, time_s: float, side: float) -> NDArray[np.float32]:
        """As `FEATURES` lists them, relative to the window's side, and clipped to 2."""
        box, earlier = self.box(time_s), self.box(time_s - 1.0)
        (width, height), (earlier_width, earlier_height) = self._size(box), self._size(earlier)
        shape = math.log(width / height)
        values = (
            self._speed(time_s, 0.4) / side,
            self._speed(time_s, 1.5) / side,
            3 * (box.top - earlier.top) / side,
            2 * math.log(earlier_height / height),
            shape,
            shape - math.log(earlier_width / earlier_height),
        )
        return np.array([min(max(value, -2.0), 2.0) for value in values], np.float32)

    def collapse(self, time_s: float, span_s: float) -> float:
        """The share of height or upright shape lost in that time. Walking gives about 0."""
        width, height = self._size(self.box(time_s))
        earlier_width, earlier_height = self._size(self.box(time_s - span_s))
        longer = max(width, height, earlier_width, earlier_height)
        return (max(earlier_height - height, 0) + 0.5 * max(width - earlier_width, 0)) / longer

    def has_toppled(self, time_s: float) -> bool:
        """From tall to wide, at one length or in a heap, which merges and splits seldom do."""
        width, height = self._size(self.box(time_s))
        if width < _LYING * height:
            return False
        earlier_sizes = map(self._size, self._boxes[self._index(time_s - 1.4) :])
        return any(
            earlier_width < _STANDING * earlier_height
            and height < _LOWERED * earlier_height
            and (
                0.6 < width / earlier_height < 1.5
                or (height < _HEAP * earlier_height and 0.9 < width / earlier_width < 2)
            )
            for earlier_width, earlier_height in earlier_sizes
        )

    def relative_speed(self, time_s: float) -> float:
        """In its own lengths a second."""
        return self._speed(time_s, 0.4) / max(self._size(self.box(time_s)))

    def _speed(self, time_s: float, span_s: float) -> float:
        first, last = self._index(time_s - span_s), self._index(time_s)
        distance = math.dist(self._centre(self._boxes[first]), self._centre(self._boxes[last]))
        return distance / max(self.times_s[last] - self.times_s[first], 0.2)

    def _centre(self, box: Box) -> Point:
        x, y = box.centre
        return x * self._aspect, y

    def _size(self, box: Box) -> tuple[float, float]:
        return max(box.width * self._aspect, _MIN_LENGTH), max(box.height, _MIN_LENGTH)

    def _index(self, time_s: float) -> int:
        return max(bisect_right(self.times_s, time_s + 1e-3) - 1, 0)
