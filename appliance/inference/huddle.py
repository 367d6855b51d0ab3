"""The largest knot of movers, as one box.

What people do to each other shows only in a crop that holds them all, and in poor light one body
is several tracks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from appliance.geometry import Box
from appliance.observation import Track

_MOVING_S = 0.7
# In picture heights, and in heights of the knot so far.
_LEAST_GAP, _GAP_SHARE = 0.12, 0.5
_MOST_WIDTH = 1.2


@dataclass(frozen=True, slots=True)
class Huddle:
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


def huddle(
    tracks: Sequence[Track], time_s: float, aspect: float, before: Huddle | None
) -> Huddle | None:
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
        if _gap(nearest.box, box, aspect) > max(_LEAST_GAP, _GAP_SHARE * box.height):
            break
        if (both := Box.around([box, nearest.box])).width * aspect <= _MOST_WIDTH:
            box = both
            members.append(nearest)
    return Huddle(box, tuple(members), not (before and box.shared_area(before.box)))


def _gap(one: Box, other: Box, aspect: float) -> float:
    across = max(one.left - other.right, other.left - one.right) * aspect
    return max(across, one.top - other.bottom, other.top - one.bottom)
