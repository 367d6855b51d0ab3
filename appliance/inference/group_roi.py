"""The group ROI: one box around the largest cluster of moving tracks, sampled like a track.

What people do to each other shows only in a crop that holds them all, and in poor light one body
is several tracks. The cluster grows greedily from its largest member.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from appliance.geometry import Box
from appliance.inference.stream import Stream
from appliance.inference.trajectory import TRAJECTORY_S
from appliance.observation import Prediction, Track

# A track counts if it has moved this recently.
_MOVING_S = 0.7
# A track joins across the larger of these gaps: in picture heights, and in heights of the ROI.
_MIN_GAP, _GAP_SHARE = 0.12, 0.5
# In picture heights.
_MAX_WIDTH = 1.2
# Those who fight merge and split, so a group outlasts being one track by this long.
_ALONE_S = 2.0
# An older prediction is withheld, so that rules use the members' own.
_STALE_S = 0.7


@dataclass(frozen=True, slots=True)
class GroupRoi:
    box: Box
    members: tuple[Track, ...]
    """The largest is first."""
    is_new: bool
    """It does not overlap the previous one."""

    def as_track(self) -> Track:
        first, *others = self.members
        area = sum(track.box.area for track in self.members)
        velocity_x, velocity_y = (
            sum(track.velocity[axis] * track.box.area for track in self.members) / area
            for axis in (0, 1)
        )
        moved_s = max(track.moved_s for track in self.members)
        touching = tuple(track.id for track in others)
        return replace(
            first,
            box=self.box,
            velocity=(velocity_x, velocity_y),
            moved_s=moved_s,
            touching=touching,
        )


def find_group(
    tracks: Sequence[Track], time_s: float, aspect: float, previous: GroupRoi | None
) -> GroupRoi | None:
    def seed_score(track: Track) -> float:
        return track.box.area + (2 * track.box.shared_area(previous.box) if previous else 0)

    movers = [t for t in tracks if time_s - t.moved_s < _MOVING_S and not t.hidden]
    if not movers:
        return None
    members = [max(movers, key=seed_score)]
    box = members[0].box
    movers.remove(members[0])
    while movers:
        movers.remove(nearest := min(movers, key=lambda track: track.box.gap(box, aspect)))
        if nearest.box.gap(box, aspect) > max(_MIN_GAP, _GAP_SHARE * box.height):
            break
        if (both := Box.around([box, nearest.box])).width * aspect <= _MAX_WIDTH:
            box = both
            members.append(nearest)
    return GroupRoi(box, tuple(members), not (previous and box.shared_area(previous.box)))


class GroupStream:
    def __init__(self) -> None:
        self.track: Track | None = None
        """While there is a group."""
        self.number = 0
        """Rises when one group replaces another."""
        self.stream = Stream()
        self._roi: GroupRoi | None = None
        self._several_s = -math.inf

    def update(self, tracks: Sequence[Track], time_s: float, aspect: float) -> None:
        self._roi = roi = find_group(tracks, time_s, aspect, self._roi)
        self.track = None
        if not roi:
            return
        if roi.is_new:
            self.number += 1
            self.stream, self._several_s = Stream(), -math.inf
        self.stream.trajectory.add(time_s, roi.box, aspect)
        self.stream.trajectory.forget_before(time_s - TRAJECTORY_S)
        if roi.members[1:]:
            self._several_s = time_s
        if time_s - self._several_s < _ALONE_S:
            self.track = roi.as_track()

    def take_prediction(self, time_s: float) -> tuple[Track, Prediction] | None:
        prediction = self.stream.take_prediction() if self.track else None
        if self.track and prediction and time_s - prediction.time_s < _STALE_S:
            return self.track, prediction
        return None
