"""Follows regions from frame to frame, through occlusion, merging and standing still."""

import itertools
from collections.abc import Sequence

import numpy as np

from appliance.frame import Frame
from appliance.geometry import Polygon
from appliance.motion.association import Claim, associate
from appliance.motion.edges import from_boxes, to_box, window
from appliance.motion.ignored import IgnoredArea
from appliance.motion.trail import Trail
from appliance.observation import Hints, Motion, Track

CONFIRM_S = 0.1
STILL_CONFIRM_S = 1.0
COAST_S = 1.5
OWN_LIFE_S = 0.8
SHARING_S = 6.0


class Tracker:
    def __init__(self, ignore: Sequence[Polygon] = ()) -> None:
        self._ignored = IgnoredArea(ignore)
        self._trails: list[Trail] = []
        self._ids = itertools.count(1)
        self._time_s = 0.0

    def update(self, frame: Frame, motion: Motion, hints: Hints) -> tuple[Track, ...]:
        step_s, self._time_s = frame.time_s - self._time_s, frame.time_s
        if frame.after_break or hints.new_view:
            self._trails = []
        if not self._trails and not motion.regions:
            return ()
        shape = motion.picture.shape
        trails = self._trails
        predicted = np.array([trail.predict(step_s) for trail in trails]).reshape(-1, 4)
        slack_px = np.array([1 + 0.1 * max(trail.size) for trail in trails])
        self._trails = []
        claims = associate(predicted, slack_px, from_boxes(motion.regions, shape))
        for claim in claims:
            if claim.tracks:
                self._follow([trails[index] for index in claim.tracks], claim, step_s, hints)
            elif not self._ignored.covers(to_box(claim.edges, shape)):
                parent = None if claim.parent is None else trails[claim.parent].id
                self._trails.append(Trail(claim.edges, self._time_s, parent))
        claimed = {index for claim in claims for index in claim.tracks}
        for index, trail in enumerate(trails):
            if index not in claimed and self._coast(trail, step_s, hints, shape):
                self._trails.append(trail)
        self._trails.sort(key=lambda trail: trail.born_s)
        self._notice_movement(motion)
        return tuple(
            trail.as_track(trail.id, self._time_s, shape) for trail in self._trails if trail.id
        )

    def _follow(self, group: list[Trail], claim: Claim, step_s: float, hints: Hints) -> None:
        group = group[:1] + [
            trail
            for trail in group[1:]
            if trail.id in hints.pin
            or (trail.time_alone_s >= OWN_LIFE_S and self._time_s - trail.alone_s < SHARING_S)
        ]
        self._trails += group
        if len(group) == 1:
            group[0].touching = ()
            group[0].see(claim.edges, self._time_s, step_s, alone=True)
            return
        boxes = [trail.predict(step_s) for trail in group]
        for axis in (0, 1):
            low, high = claim.edges[axis], claim.edges[axis + 2]
            sides = [min(trail.size[axis], high - low) for trail in group]
            starts = [(b[axis] + b[axis + 2] - s) / 2 for b, s in zip(boxes, sides, strict=True)]
            first = min(range(len(group)), key=lambda i: starts[i])
            last = max(range(len(group)), key=lambda i: starts[i] + sides[i])
            if first != last:
                starts[first], starts[last] = low, high - sides[last]
            for box, start, side in zip(boxes, starts, sides, strict=True):
                box[axis] = min(max(start, low), high - side)
                box[axis + 2] = box[axis] + side
        for trail, box in zip(group, boxes, strict=True):
            trail.see(box, self._time_s, step_s, alone=False)
            trail.touching = tuple(other.id for other in group if other.id and other is not trail)

    def _coast(self, trail: Trail, step_s: float, hints: Hints, shape: tuple[int, ...]) -> bool:
        trail.touching = ()
        if trail.id in hints.pin:
            trail.velocity = [0.0, 0.0]
            return True
        trail.edges = trail.predict(step_s)
        x, y = to_box(trail.edges, shape).centre
        return bool(trail.id and 0 < x < 1 and 0 < y < 1 and self._time_s - trail.seen_s < COAST_S)

    def _notice_movement(self, motion: Motion) -> None:
        moving = (motion.history & motion.foreground) == 255
        for trail in self._trails:
            if np.count_nonzero(moving[window(trail.edges)]) >= 2:
                trail.moved_s = self._time_s
            wait_s = CONFIRM_S if trail.moved_s == self._time_s else STILL_CONFIRM_S
            if trail.id is None and self._time_s - trail.born_s >= wait_s:
                trail.id = next(self._ids)
