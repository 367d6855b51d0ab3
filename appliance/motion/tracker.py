"""Follows regions from frame to frame, through occlusion, merging and standing still."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from appliance.frame import Frame, Image
from appliance.geometry import Box
from appliance.motion import groups
from appliance.motion.abreast import part_abreast
from appliance.motion.association import Claim, associate
from appliance.motion.edges import from_boxes, to_box, window
from appliance.motion.gate import Repeat
from appliance.motion.history import FADE_S, MIN_MOVING_PX
from appliance.motion.ignored import IgnoredArea
from appliance.motion.trail import Trail
from appliance.observation import Hints, Motion, Track

# What comes out of another track waits to be given out: it may be a hand. If it is still it waits
# until the gate has had time to find that it is a ghost.
SPLIT_CONFIRM_S = 0.15
STILL_CONFIRM_S = 1.1
# How long a hidden track is carried on; a young one for no longer than it was seen.
COAST_S = 2.0
MIN_COAST_S = 0.4
# A held track's place is too dark to judge when it has this little of its contrast left...
DARK_SHARE = 0.5
# ...and is unchanged when it correlates this well with how it looked.
UNCHANGED = 0.85
# How far outside its box a passer-by in a group may reach.
PASSING_PX = 6
# A resting thing changes for so long as a passer-by or the dark leaves it, without having moved.
UNCOVERING_S = 1.0


class Tracker:
    def __init__(self, ignored: IgnoredArea | None = None) -> None:
        self._ignored = ignored or IgnoredArea()
        self._trails: list[Trail] = []
        self._tracks: tuple[Track, ...] = ()
        self._ids = itertools.count(1)
        self._time_s = 0.0
        self._shape: tuple[int, ...] = ()

    def update(self, frame: Frame, motion: Motion, hints: Hints) -> tuple[Track, ...]:
        if isinstance(motion, Repeat):
            return tuple(_carried_on(track, self._time_s, frame.time_s) for track in self._tracks)
        self._tracks = self._measure(frame, motion, hints)
        return self._tracks

    def _measure(self, frame: Frame, motion: Motion, hints: Hints) -> tuple[Track, ...]:
        step_s, self._time_s = frame.time_s - self._time_s, frame.time_s
        if frame.after_break or hints.new_view or motion.picture.shape != self._shape:
            self._trails, self._shape = [], motion.picture.shape
        if not self._trails and not motion.regions:
            return ()
        for trail in self._trails:
            trail.predict(self._time_s, step_s)
        recency = motion.history & motion.foreground
        claims = [
            Claim(part, _still_s(recency[window(part)]), region)
            for region, edges in enumerate(from_boxes(motion.regions, self._shape).tolist())
            for part in part_abreast(edges, motion.foreground)
        ]
        claims = associate(self._trails, claims, self._time_s)

        claimed = {trail for claim in claims for trail in claim.trails}
        trails = [
            trail
            for trail in self._trails
            if trail not in claimed and self._carry(trail, motion.picture, hints)
        ]
        for claim in claims:
            if len(claim.trails) > 1:
                claim.trails = groups.members(claim, hints, self._time_s)
            if len(claim.trails) > 1:
                self._follow_group(claim, recency, step_s)
            elif claim.trails:
                self._follow(claim, motion.picture, step_s, hints)
            elif not self._ignored.covers(to_box(claim.edges, self._shape)):
                trails.append(Trail(claim.edges, self._time_s, claim.still_s, claim.parent))
            trails += claim.trails
        self._trails = sorted(trails, key=lambda trail: trail.born_s)
        for trail in self._trails:
            if not trail.id and self._is_confirmed(trail):
                trail.id = next(self._ids)
        _note_touching(claims)
        return tuple(t.as_track(self._time_s, self._shape) for t in self._trails if t.id)

    def _follow(self, claim: Claim, picture: Image, step_s: float, hints: Hints) -> None:
        (trail,) = claim.trails
        is_uncovered = (
            trail.is_resting(self._time_s) and self._time_s - trail.obscured_s < UNCOVERING_S
        )
        if claim.still_s == 0 and not is_uncovered:
            trail.moved_s = self._time_s
        elif trail.id in hints.pin and self._time_s - trail.moved_s > FADE_S:
            # Failing light takes parts of it away, but it has not moved.
            claim.edges = trail.edges
        trail.see(claim.edges, self._time_s, step_s, alone=True)
        if trail.id in hints.hold:
            trail.last_look = picture[window(trail.edges, 2)]

    def _follow_group(self, claim: Claim, recency: Image, step_s: float) -> None:
        group = claim.trails
        if giant := groups.giant_of(group, self._time_s):
            if claim.still_s == 0:
                giant.moved_s = self._time_s
            for trail in group:
                edges = claim.edges if trail is giant else trail.edges
                trail.see(edges, self._time_s, step_s, alone=trail is giant)
            return
        boxes = groups.arrange(group, claim.edges, self._time_s)
        resting = [trail.is_resting(self._time_s) for trail in group]
        # What moves across a resting thing is the passer-by.
        beside_movers = recency.copy()
        for trail, box, rests in zip(group, boxes, resting, strict=True):
            if not rests:
                beside_movers[window(box, PASSING_PX)] = 0
                beside_movers[window(trail.edges, PASSING_PX)] = 0
        for trail, box, rests in zip(group, boxes, resting, strict=True):
            if _still_s((beside_movers if rests else recency)[window(box)]) == 0:
                trail.moved_s = self._time_s
            trail.see(box, self._time_s, step_s, alone=False)

    def _carry(self, trail: Trail, picture: Image, hints: Hints) -> bool:
        """Moves on a track that is not seen, and says whether to keep it."""
        trail.touching = ()
        if trail.id in hints.pin or (trail.id in hints.hold and _may_be_there(trail, picture)):
            trail.stay()
            return True
        if trail.has_travelled:
            trail.edges = trail.expected
        x, y = to_box(trail.edges, self._shape).centre
        coast_s = min(max(trail.seen_s - trail.born_s, MIN_COAST_S), COAST_S)
        return bool(trail.id) and 0 < x < 1 and 0 < y < 1 and self._time_s - trail.seen_s < coast_s

    def _is_confirmed(self, trail: Trail) -> bool:
        age_s = self._time_s - trail.born_s
        if trail.moved_s < self._time_s:
            return age_s >= STILL_CONFIRM_S
        return trail.split_from is None or age_s >= SPLIT_CONFIRM_S


def _carried_on(track: Track, then_s: float, now_s: float) -> Track:
    if track.moved_s < then_s:
        return track
    box, (across, down), step_s = track.box, track.velocity, now_s - then_s
    ahead = Box(box.left + across * step_s, box.top + down * step_s, box.width, box.height)
    return replace(track, box=ahead)


def _note_touching(claims: Sequence[Claim]) -> None:
    ids: dict[int, list[int]] = {}
    for claim in claims:
        ids.setdefault(claim.region, []).extend(trail.id for trail in claim.trails if trail.id)
    for claim in claims:
        for trail in claim.trails:
            trail.touching = tuple(other for other in ids[claim.region] if other != trail.id)


def _still_s(recency: Image) -> float:
    """How long ago part of the history image last changed, up to the time that it remembers."""
    if recency.size < MIN_MOVING_PX:
        return FADE_S
    newest = np.partition(recency, -MIN_MOVING_PX, axis=None)[-MIN_MOVING_PX]
    return FADE_S * (1 - int(newest) / 255)


def _may_be_there(trail: Trail, picture: Image) -> bool:
    """Whether a track vanished without leaving: into the dark, or back into the background.

    Someone who was sitting there in the first frame is background whenever they sit still.
    """
    then, now = trail.last_look, picture[window(trail.edges, 2)]
    if then is None or then.shape != now.shape or trail.is_travelling(trail.seen_s):
        return False
    if now.std() < DARK_SHARE * then.std() and now.mean() < DARK_SHARE * then.mean():
        return True
    likeness = cv2.matchTemplate(now, then, cv2.TM_CCOEFF_NORMED).item()
    return not trail.has_travelled and likeness >= UNCHANGED
