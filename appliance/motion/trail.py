"""All that the tracker remembers of one thing. Places are in pixels of the small picture."""

import math
from collections.abc import Sequence

from appliance.frame import Image
from appliance.motion.edges import common_shift, to_box
from appliance.motion.picture import share
from appliance.observation import Track

# Time constants. In a group a box is partly a guess, so it says less about speed.
VELOCITY_S = 0.4
GROUP_VELOCITY_S = 0.9
SIZE_S = 0.6
# Edges that part by this share of the size in one step have gained or lost a piece.
JUMP_SHARE = 0.3
# A thing has left its place when it is this share of its size from where it settled.
PLACE_SHARE = 0.25
MIN_PLACE_PX = 2.0
TRAVELLING_S = 0.7
REMNANT_SHARE = 0.4
# A track that has not moved for this long stays put while others pass.
RESTING_S = 0.5
# How far from its expected box it is looked for, as shares of its size: always, and for each
# second that it has been hidden.
SLACK_SHARE = 0.1
HIDDEN_SLACK_SHARE = 0.2
MAX_SLACK_SHARE = 0.3
# Until its speed is known, in sizes a second.
FIRST_SLACK_RATE = 3.0
# What comes out of a track was set down if it has under these shares of that track's length and
# area, has not gone anywhere, and has been still for so long. A companion is larger.
SET_DOWN_LENGTH = 0.55
SET_DOWN_AREA = 0.3
SET_DOWN_S = 1.0


class Trail:
    def __init__(
        self, edges: Sequence[float], time_s: float, still_s: float, parent: "Trail | None"
    ) -> None:
        self.id = 0
        """Given when it is confirmed."""
        self.edges = self.expected = list(edges)
        self.origin = self._place = tuple(edges)
        self.velocity = [0.0, 0.0]
        self.size = [edges[2] - edges[0], edges[3] - edges[1]]
        """Its usual width and height when alone."""
        self.born_s = self.seen_s = self.distinct_s = time_s
        self.moved_s = self.settled_s = time_s - still_s
        self._is_plain = True
        self.obscured_s = -math.inf
        """Until when it was hidden or in a group."""
        self.time_alone_s = 0.0
        self.has_travelled = False
        self.split_from = parent.id if parent and parent.id else None
        self._is_slight = parent is not None and _is_slight(self.size, parent.size)
        self.touching: tuple[int, ...] = ()
        self.last_look: Image | None = None
        """Its part of the picture when it was last seen, if it is held."""

    @property
    def area_px(self) -> float:
        return self.size[0] * self.size[1]

    def is_travelling(self, time_s: float) -> bool:
        return self.has_travelled and time_s - self.settled_s < TRAVELLING_S

    @property
    def is_remnant(self) -> bool:
        """It went nowhere and has mostly melted away, as a ghost does."""
        left, top, right, bottom = self.origin
        return not self.has_travelled and self.area_px < REMNANT_SHARE * (right - left) * (
            bottom - top
        )

    def is_resting(self, time_s: float) -> bool:
        return time_s - self.moved_s > RESTING_S

    def slack_px(self, time_s: float) -> float:
        if self.seen_s == self.born_s:
            return 1 + min(FIRST_SLACK_RATE * (time_s - self.born_s), 1) * max(self.size)
        part = SLACK_SHARE + HIDDEN_SLACK_SHARE * (time_s - self.seen_s)
        return 1 + min(part, MAX_SLACK_SHARE) * max(self.size)

    def predict(self, time_s: float, step_s: float) -> None:
        if not self._is_plain:
            self.obscured_s = time_s
        self._is_plain = False
        dx, dy = self.velocity[0] * step_s, self.velocity[1] * step_s
        left, top, right, bottom = self.edges
        self.expected = [left + dx, top + dy, right + dx, bottom + dy]

    def see(self, edges: Sequence[float], time_s: float, step_s: float, alone: bool) -> None:
        age_s = time_s - self.born_s
        rate = share(step_s, min(VELOCITY_S if alone else GROUP_VELOCITY_S, age_s))
        # After a time out of sight, the surprise is that of the whole time.
        span_s = time_s - self.seen_s
        for axis in (0, 1):
            low, high = edges[axis] - self.expected[axis], edges[axis + 2] - self.expected[axis + 2]
            jumped = abs(high - low) > JUMP_SHARE * max(self.size)
            surprise = min(low, high, key=abs) if jumped else (low + high) / 2
            self.velocity[axis] += rate * surprise / span_s
        if alone:
            rate = share(step_s, min(SIZE_S, age_s / 3))
            self.size[0] += rate * (edges[2] - edges[0] - self.size[0])
            self.size[1] += rate * (edges[3] - edges[1] - self.size[1])
            self.distinct_s = time_s
            self.time_alone_s += step_s
        self._is_plain = alone
        self.edges, self.seen_s = list(edges), time_s
        self._note_place(time_s)

    def stay(self) -> None:
        self.velocity = [0.0, 0.0]

    def as_track(self, time_s: float, shape: tuple[int, ...]) -> Track:
        height, width = shape
        return Track(
            self.id,
            to_box(self.edges, shape),
            (self.velocity[0] / width, self.velocity[1] / height),
            self.born_s,
            self.moved_s,
            self.settled_s,
            to_box(self.origin, shape),
            self.seen_s < time_s,
            self.touching,
            self.split_from,
            self._is_slight and not self.has_travelled and time_s - self.moved_s > SET_DOWN_S,
        )

    def _note_place(self, time_s: float) -> None:
        left, top, right, bottom = (a - b for a, b in zip(self.edges, self._place, strict=True))
        room_px = max(PLACE_SHARE * max(self.size), MIN_PLACE_PX)
        if math.hypot(left + right, top + bottom) / 2 > room_px:
            self._place = tuple(self.edges)
            # A box that changes with no movement has only lost a ghost or a shadow.
            if time_s - self.moved_s < TRAVELLING_S:
                self.settled_s = time_s
                self.has_travelled |= abs(common_shift(self.origin, self.edges)) > room_px


def _is_slight(size: Sequence[float], other: Sequence[float]) -> bool:
    is_short = max(size) < SET_DOWN_LENGTH * max(other)
    return is_short and math.prod(size) < SET_DOWN_AREA * math.prod(other)
