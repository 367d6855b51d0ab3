"""All that the tracker remembers of one thing."""

import math
from collections.abc import Sequence

from appliance.motion.edges import to_box
from appliance.motion.picture import share
from appliance.observation import Track

VELOCITY_S = 0.3
SIZE_S = 0.6
# A thing has left its place when it is this share of its size from where it settled.
PLACE_SHARE = 0.25
LEAST_PLACE_PX = 2.0


class Trail:
    def __init__(self, edges: Sequence[float], time_s: float, split_from: int | None) -> None:
        self.id: int | None = None
        """Given when it is confirmed."""
        self.edges = list(edges)
        self.origin = self._place = tuple(edges)
        self.velocity = [0.0, 0.0]
        self.size = [edges[2] - edges[0], edges[3] - edges[1]]
        """Its usual width and height when alone."""
        self.born_s = self.seen_s = self.moved_s = self.settled_s = self.alone_s = time_s
        self.time_alone_s = 0.0
        self.split_from = split_from
        self.touching: tuple[int, ...] = ()

    def predict(self, step_s: float) -> list[float]:
        dx, dy = self.velocity[0] * step_s, self.velocity[1] * step_s
        left, top, right, bottom = self.edges
        return [left + dx, top + dy, right + dx, bottom + dy]

    def see(self, edges: Sequence[float], time_s: float, step_s: float, alone: bool) -> None:
        rate = share(step_s, min(VELOCITY_S, time_s - self.born_s) * (1 if alone else 3))
        for axis in (0, 1):
            # Of the two edges, believe the one that does what was expected: the other may have
            # gained or lost a piece.
            low = (edges[axis] - self.edges[axis]) / step_s - self.velocity[axis]
            high = (edges[axis + 2] - self.edges[axis + 2]) / step_s - self.velocity[axis]
            jumped = abs(high - low) * step_s > 0.3 * self.size[axis]
            self.velocity[axis] += rate * (min(low, high, key=abs) if jumped else (low + high) / 2)
            if alone:
                side = edges[axis + 2] - edges[axis]
                memory_s = min(SIZE_S, (time_s - self.born_s) / 3)
                self.size[axis] += share(step_s, memory_s) * (side - self.size[axis])
        self.edges, self.seen_s = list(edges), time_s
        if alone:
            self.alone_s = time_s
            self.time_alone_s += step_s
        if self._distance(self._place) > max(PLACE_SHARE * max(self.size), LEAST_PLACE_PX):
            self._place, self.settled_s = tuple(edges), time_s

    def as_track(self, identity: int, time_s: float, shape: tuple[int, ...]) -> Track:
        height, width = shape
        return Track(
            identity,
            to_box(self.edges, shape),
            (self.velocity[0] / width, self.velocity[1] / height),
            self.born_s,
            self.moved_s,
            self.settled_s,
            to_box(self.origin, shape),
            self.seen_s < time_s,
            self.touching,
            self.split_from,
        )

    def _distance(self, other: Sequence[float]) -> float:
        left, top, right, bottom = self.edges
        return (
            math.hypot(left + right - other[0] - other[2], top + bottom - other[1] - other[3]) / 2
        )
