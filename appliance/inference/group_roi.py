"""A huddle's samples through the network.

The largest knot of movers, as one box.

What people do to each other shows only in a crop that holds them all, and in poor light one body
is several tracks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from appliance.geometry import Box
from appliance.inference.stream import Stream
from appliance.inference.trajectory import TRAJECTORY_S
from appliance.observation import Prediction, Track

_MOVING_S = 0.7
# In picture heights, and in heights of the knot so far.
_MIN_GAP, _GAP_SHARE = 0.12, 0.5
_MAX_WIDTH = 1.2


@dataclass(frozen=True, slots=True)
class GroupRoi:
    box: Box
    members: tuple[Track, ...]
    """The largest is first."""
    is_new: bool
    """It is elsewhere than the one before."""

    def as_track(self) -> Track:
        first, *others = self.members
        area = sum(track.box.area for track in self.members)
        across, down = (
            sum(track.velocity[axis] * track.box.area for track in self.members) / area
            for axis in (0, 1)
        )
        moved_s = max(track.moved_s for track in self.members)
        touching = tuple(track.id for track in others)
        return replace(
            first, box=self.box, velocity=(across, down), moved_s=moved_s, touching=touching
        )


def group(
    tracks: Sequence[Track], time_s: float, aspect: float, before: GroupRoi | None
) -> GroupRoi | None:
    def claim(track: Track) -> float:
        return track.box.area + (2 * track.box.shared_area(before.box) if before else 0)

    movers = [t for t in tracks if time_s - t.moved_s < _MOVING_S and not t.hidden]
    if not movers:
        return None
    members = [max(movers, key=claim)]
    box = members[0].box
    movers.remove(members[0])
    while movers:
        movers.remove(nearest := min(movers, key=lambda track: _gap(track.box, box, aspect)))
        if _gap(nearest.box, box, aspect) > max(_MIN_GAP, _GAP_SHARE * box.height):
            break
        if (both := Box.around([box, nearest.box])).width * aspect <= _MAX_WIDTH:
            box = both
            members.append(nearest)
    return GroupRoi(box, tuple(members), not (before and box.shared_area(before.box)))


def _gap(one: Box, other: Box, aspect: float) -> float:
    across = max(one.left - other.right, other.left - one.right) * aspect
    return max(across, one.top - other.bottom, other.top - one.bottom)


# Those who fight merge and part, so a huddle outlasts being one track by this long.
_ALONE_S = 2.0
# If the budget passes it over for longer, its members speak for themselves again.
_STALE_S = 0.7


class GroupStream:
    def __init__(self) -> None:
        self.track: Track | None = None
        """While there is a huddle."""
        self.stream = Stream()
        self._knot: GroupRoi | None = None
        self._several_s = -math.inf

    def follow(self, tracks: Sequence[Track], time_s: float, aspect: float) -> None:
        self._knot = knot = group(tracks, time_s, aspect, self._knot)
        self.track = None
        if not knot:
            return
        if knot.is_new:
            self.stream, self._several_s = Stream(), -math.inf
        self.stream.trajectory.add(time_s, knot.box, aspect)
        self.stream.trajectory.forget_before(time_s - TRAJECTORY_S)
        if knot.members[1:]:
            self._several_s = time_s
        if time_s - self._several_s < _ALONE_S:
            self.track = knot.as_track()

    def hand_over(self, time_s: float) -> tuple[Track, Prediction] | None:
        seen = self.stream.hand_over() if self.track else None
        is_fresh = seen and time_s - seen.time_s < _STALE_S
        return (self.track, seen) if self.track and seen and is_fresh else None
