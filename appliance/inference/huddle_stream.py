"""A huddle's samples through the network."""

import math
from collections.abc import Sequence

from appliance.inference.course import COURSE_S
from appliance.inference.huddle import Huddle, huddle
from appliance.inference.stream import Stream
from appliance.observation import Recognition, Track

# Those who fight merge and part, so a huddle outlasts being one track by this long.
_ALONE_S = 2.0
# If the budget passes it over for longer, its members speak for themselves again.
_STALE_S = 0.7


class HuddleStream:
    def __init__(self) -> None:
        self.track: Track | None = None
        """While there is a huddle."""
        self.stream = Stream()
        self._knot: Huddle | None = None
        self._several_s = -math.inf

    def follow(self, tracks: Sequence[Track], time_s: float, aspect: float) -> None:
        self._knot = knot = huddle(tracks, time_s, aspect, self._knot)
        self.track = None
        if not knot:
            return
        if knot.is_new:
            self.stream, self._several_s = Stream(), -math.inf
        self.stream.course.add(time_s, knot.box, aspect)
        self.stream.course.forget_before(time_s - COURSE_S)
        if knot.members[1:]:
            self._several_s = time_s
        if time_s - self._several_s < _ALONE_S:
            self.track = knot.as_track()

    def hand_over(self, time_s: float) -> tuple[Track, Recognition] | None:
        seen = self.stream.hand_over() if self.track else None
        is_fresh = seen and time_s - seen.time_s < _STALE_S
        return (self.track, seen) if self.track and seen and is_fresh else None
