"""Where a track has been: the window to crop, and what a crop that follows it would hide."""

import math
from bisect import bisect_left, bisect_right

import numpy as np
from numpy.typing import NDArray

from appliance.geometry import Box
from appliance.inference.crops import Window

FEATURES = ("speed", "travel", "drop", "shrink", "shape", "reshape")
TRAJECTORY_S = 4.0
"""How much of a live course is kept."""

_MARGIN = 1.25
_MIN_SIDE = 0.15
_MAX_SIDE = 1.3
# A window keeps its size this long, so that someone who goes down is not zoomed in on.
_SIZE_MEMORY_S = 1.5
# Width over height; and the share of their height that someone has at most, flat or in a heap.
_STANDING, _LYING = 0.8, 1.15
_LOWERED, _HEAP = 0.8, 0.4


class Trajectory:
    """Lengths are in picture heights."""

    def __init__(self) -> None:
        self.times_s: list[float] = []
        self.boxes: list[tuple[float, float, float, float]] = []
        """Centre x and y, width and height."""

    def add(self, time_s: float, box: Box, aspect: float) -> None:
        x, y = box.centre
        self.times_s.append(time_s)
        self.boxes.append((x * aspect, y, max(box.width * aspect, 1e-3), max(box.height, 1e-3)))

    def forget_before(self, time_s: float) -> None:
        stale = bisect_left(self.times_s, time_s)
        del self.times_s[:stale], self.boxes[:stale]

    def window(self, time_s: float) -> Window:
        """Before the track was known, this is where it was first seen."""
        last = self._index(time_s)
        recent = self.boxes[self._index(time_s - _SIZE_MEMORY_S) : last + 1]
        side = max(max(box[2], box[3]) for box in recent)
        return Window(*self.boxes[last][:2], min(max(side * _MARGIN, _MIN_SIDE), _MAX_SIDE))

    def features(self, time_s: float, side: float) -> NDArray[np.float32]:
        """As `FEATURES` lists them, relative to the window's side, and limited to about 2."""
        _, y, width, height = self.box(time_s)
        _, earlier_y, earlier_width, earlier_height = self.box(time_s - 1.0)
        shape = math.log(width / height)
        values = (
            self._speed(time_s, 0.4) / side,
            self._speed(time_s, 1.5) / side,
            3 * (y - height / 2 - earlier_y + earlier_height / 2) / side,
            2 * math.log(earlier_height / height),
            shape,
            shape - math.log(earlier_width / earlier_height),
        )
        return np.array([min(max(value, -2.0), 2.0) for value in values], np.float32)

    def collapse(self, time_s: float, span_s: float) -> float:
        """How much height or upright shape it has lost in that time. Walking gives about 0."""
        _, _, width, height = self.box(time_s)
        _, _, earlier_width, earlier_height = self.box(time_s - span_s)
        longer = max(width, height, earlier_width, earlier_height)
        return (max(earlier_height - height, 0) + 0.5 * max(width - earlier_width, 0)) / longer

    def has_toppled(self, time_s: float) -> bool:
        """From tall to wide, at one length or in a heap, which merging and parting seldom do."""
        _, _, width, height = self.box(time_s)
        if width < _LYING * height:
            return False
        return any(
            earlier_width < _STANDING * earlier_height
            and height < _LOWERED * earlier_height
            and (
                0.6 < width / earlier_height < 1.5
                or (height < _HEAP * earlier_height and 0.9 < width / earlier_width < 2)
            )
            for _, _, earlier_width, earlier_height in self.boxes[self._index(time_s - 1.4) :]
        )

    def pace(self, time_s: float) -> float:
        """In its own lengths a second."""
        return self._speed(time_s, 0.4) / max(self.box(time_s)[2:])

    def box(self, time_s: float) -> tuple[float, float, float, float]:
        return self.boxes[self._index(time_s)]

    def _speed(self, time_s: float, span_s: float) -> float:
        first, last = self._index(time_s - span_s), self._index(time_s)
        distance = math.dist(self.boxes[first][:2], self.boxes[last][:2])
        return distance / max(self.times_s[last] - self.times_s[first], 0.2)

    def _index(self, time_s: float) -> int:
        return max(bisect_right(self.times_s, time_s + 1e-3) - 1, 0)
