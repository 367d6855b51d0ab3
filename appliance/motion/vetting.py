"""Follows each blob until it proves to be a thing, by lasting and by getting somewhere."""

import math
from dataclasses import dataclass

import numpy as np

from appliance.motion.blobs import Blobs
from appliance.motion.clutter import Clutter
from appliance.motion.edges import OUTWARD, Edges, Flags, areas, common_shift, shared_areas, to_box
from appliance.motion.ignored import IgnoredArea
from appliance.motion.looks import CLOSE_PX, Signs
from appliance.motion.residents import Residents

# The least blob that can start something: 0.06% of the picture. Part of a known thing may be less.
MIN_NEW_PX = 12
MIN_KNOWN_PX = 6
KNOWN_COVER = 0.3
# A blob continues an earlier one if their boxes overlap so much. Rain and insects jump further.
LIKENESS = 0.25
# Or if it is as far along as a sprinter gets, in heights a second, and level to this share of one.
RUNNING_HEIGHTS = 5.0
LEVEL_SHARE = 0.25
MIN_RUNNER_PX = 25
# Area over height squared: a streak of rain is thinner.
MIN_BULK = 0.1
# It is real when it has moved for this long, over three looks or more. A large one needs less.
PROOF_S = 0.19
LARGE_PX = 150
# In heavy rain, three streaks in a row can fall in one place.
RESTLESS_PROOF_S = 0.28
# It is real no longer when it has not looked like a thing for this long.
UNLIKE_S = 1.0
# While traffic is passing, what comes in large over the border is believed at once.
TRUST_S = 3.0
# Among clutter it must be this many times the size of the clutter...
OVER_CLUTTER = 2.0
# ...or travel this far and long, with this much of its path in one direction.
TRAVEL_PX = 10.0
TRAVEL_S = 0.5
STRAIGHT = 0.8
# In a slow crowd each hides among the others, so a vivid blob need only keep going sideways.
STROLL_PX = 2.0
STROLL_S = 0.38
# The path is remembered for about this long, and a mover covers at least this much of it.
TRAJECTORY_S = 1.5
PURPOSE_PX = 3.0


@dataclass(slots=True, eq=False)
class Candidate:
    edges: list[float]
    area_px: float
    looks: int = 1
    moving_s: float = 0.0
    unlike_s: float = 0.0
    shift: complex = 0j
    path_px: float = 0.0
    real: bool = False
    proven: bool = False
    """It has travelled, as leaves and water do not."""
    is_moving: bool = False
    is_plain_mover: bool = False

    def continued(self, edges: list[float], area_px: float, step_s: float) -> "Candidate":
        step, fade = common_shift(self.edges, edges), math.exp(-step_s / TRAJECTORY_S)
        shift, path_px = fade * self.shift + step, fade * self.path_px + abs(step)
        return Candidate(
            edges,
            area_px,
            self.looks + 1,
            self.moving_s,
            self.unlike_s,
            shift,
            path_px,
            self.real,
            self.proven,
        )

    def could_run_to(self, edges: list[float], area_px: float, step_s: float) -> bool:
        """A runner clears their own width between looks, but keeps their size and their level."""
        left, top, right, bottom = self.edges
        height = bottom - top
        return (
            area_px >= max(MIN_RUNNER_PX, MIN_BULK * height**2)
            and 0.6 < area_px / self.area_px < 2.5
            and max(abs(edges[1] - top), abs(edges[3] - bottom)) < LEVEL_SHARE * height
            and abs(edges[0] + edges[2] - left - right) / 2 < RUNNING_HEIGHTS * height * step_s
        )

    def dismiss(self) -> None:
        """Its travels so far prove nothing."""
        self.shift, self.path_px, self.proven = 0j, 0.0, False

    @property
    def is_strolling(self) -> bool:
        is_level = abs(self.shift.real) > abs(self.shift.imag)
        return self.moving_s >= STROLL_S and is_level and self.has_gone(STROLL_PX)

    def has_gone(self, distance_px: float) -> bool:
        return abs(self.shift) >= max(distance_px, STRAIGHT * self.path_px)


@dataclass(frozen=True, slots=True, eq=False)
class Verdict:
    """One flag for each blob."""

    things: Flags
    """It looks like a thing in this frame."""
    real: Flags
    proven: Flags
    likely: Flags
    """It will be real if it goes on like this."""
    travelling: Flags


class Vetting:
    def __init__(self, ignored: IgnoredArea, clutter: Clutter) -> None:
        self._ignored = ignored
        self._clutter = clutter
        self._candidates: list[Candidate] = []
        self._edges: Edges = np.empty((0, 4))
        self._traffic_s = -math.inf

    def see_nothing(self, time_s: float) -> None:
        if self._candidates:
            self._replace([], self._edges[:0], time_s)

    def judge(
        self, blobs: Blobs, signs: Signs, residents: Residents, time_s: float, step_s: float
    ) -> Verdict:
        edges, shape = blobs.edges, blobs.mask.shape
        real = _lie_in(edges, residents.known) & (blobs.areas >= MIN_KNOWN_PX)
        familiar = _lie_in(edges, residents.familiar)
        is_clutter = _lie_in(edges, residents.clutter) & ~real
        proven, likely, travelling = np.zeros((3, blobs.count), bool)
        chosen = [
            index
            for index in (blobs.areas >= MIN_NEW_PX).nonzero()[0].tolist()
            if real[index]
            or familiar[index]
            or not self._ignored.covers(to_box(edges[index].tolist(), shape))
        ]
        # What a track leaves behind, as a bag, has arrived with it.
        familiar |= blobs.total(blobs.under(residents.solid)) > blobs.areas / 2
        candidates = self._continue(edges[chosen], blobs.areas[chosen].tolist(), step_s)
        for index, candidate in zip(chosen, candidates, strict=True):
            mover, candidate.is_moving = bool(signs.movers[index]), bool(signs.moving[index])
            if candidate.looks > 1:
                credit_s = min(step_s, PROOF_S / 2)
                moving_s = candidate.moving_s + (credit_s if mover else -credit_s)
                candidate.moving_s = min(max(moving_s, 0), 2 * TRAVEL_S)
            if is_clutter[index] and mover:
                candidate.dismiss()
                self._clutter.remember(candidate.edges, candidate.area_px, time_s, drifts=True)
            self._note_travel(candidate, time_s)
            usual_px = self._clutter.usual_area_px(candidate.edges, time_s)
            strolls = (
                signs.vivid[index]
                and candidate.is_strolling
                and not self._drifts(candidate, time_s)
            )
            stands_out = strolls or candidate.area_px > OVER_CLUTTER * usual_px
            candidate.proven |= bool(strolls)
            lasted = (
                not candidate.real
                and signs.plain[index]
                and candidate.moving_s >= self._proof_s(candidate, shape, time_s)
            )
            candidate.unlike_s = 0.0 if signs.things[index] else candidate.unlike_s + step_s
            stays = (candidate.real or familiar[index]) and candidate.unlike_s < UNLIKE_S
            candidate.real = bool(
                real[index]
                or candidate.proven
                or (stands_out and (stays or lasted))
                # Clutter moves, so a bag that lies still need not be larger than it.
                or (stays and not mover and self._clutter.is_steady(candidate.edges))
            )
            real[index], proven[index] = candidate.real, candidate.proven
            candidate.is_plain_mover = bool(signs.plain[index])
            likely[index] = candidate.is_plain_mover and stands_out
            travelling[index] = candidate.moving_s > 0 and candidate.has_gone(PURPOSE_PX)
        self._replace(candidates, edges[chosen], time_s)
        return Verdict(signs.things, real, proven, likely, travelling)

    def _continue(self, edges: Edges, areas_px: list[int], step_s: float) -> list[Candidate]:
        boxes = edges.tolist()
        if not self._candidates or not boxes:
            return [Candidate(box, area) for box, area in zip(boxes, areas_px, strict=True)]
        now, before = edges + OUTWARD, self._edges + OUTWARD
        shared = shared_areas(now, before)
        likeness = shared / (areas(now)[:, None] + areas(before) - shared)
        best = zip(likeness.argmax(axis=1).tolist(), likeness.max(axis=1).tolist(), strict=True)
        parents = [
            self._candidates[index]
            if overlap >= (LIKENESS if area < LARGE_PX else LIKENESS / 2)
            else None
            for area, (index, overlap) in zip(areas_px, best, strict=True)
        ]
        orphans = [old for old in self._candidates if old.is_plain_mover and old not in parents]
        candidates = []
        for box, area, parent in zip(boxes, areas_px, parents, strict=True):
            parent = parent or next((o for o in orphans if o.could_run_to(box, area, step_s)), None)
            candidates.append(
                parent.continued(box, area, step_s) if parent else Candidate(box, area)
            )
        return candidates

    def _note_travel(self, candidate: Candidate, time_s: float) -> None:
        far = candidate.has_gone(TRAVEL_PX)
        if far and candidate.real and candidate.area_px >= LARGE_PX:
            self._traffic_s = time_s
        if far and candidate.moving_s >= TRAVEL_S and not self._drifts(candidate, time_s):
            candidate.proven = True
        elif candidate.proven and not candidate.has_gone(PURPOSE_PX):
            candidate.proven = self._clutter.is_calm(candidate.edges)

    def _drifts(self, candidate: Candidate, time_s: float) -> bool:
        """It is flat and small where ripples have lately travelled."""
        left, top, right, bottom = candidate.edges
        return (
            right - left > bottom - top
            and candidate.area_px < LARGE_PX
            and self._clutter.drifts_at(candidate.edges, time_s)
        )

    def _proof_s(self, candidate: Candidate, shape: tuple[int, ...], time_s: float) -> float:
        left, top, right, bottom = candidate.edges
        entering = min(left, top, shape[1] - right, shape[0] - bottom) == 0
        if entering and candidate.area_px >= LARGE_PX and time_s - self._traffic_s < TRUST_S:
            return 0.0
        is_streak = candidate.area_px < MIN_BULK * (bottom - top) ** 2
        if is_streak or (
            candidate.area_px < CLOSE_PX and not self._clutter.is_calm(candidate.edges)
        ):
            return RESTLESS_PROOF_S
        return PROOF_S * math.sqrt(min(LARGE_PX / candidate.area_px, 1))

    def _replace(self, candidates: list[Candidate], edges: Edges, time_s: float) -> None:
        """Whatever moved and vanished without proving itself was clutter. Ghosts are still."""
        covered = shared_areas(self._edges, edges + OUTWARD).max(axis=1, initial=0)
        for index in (covered <= KNOWN_COVER * areas(self._edges)).nonzero()[0].tolist():
            gone = self._candidates[index]
            was_thing = gone.proven or (gone.real and self._clutter.is_calm(gone.edges))
            # Snow falls, but what goes sideways is someone lost in a crowd.
            was_thing |= gone.has_gone(PURPOSE_PX) and abs(gone.shift.real) > abs(gone.shift.imag)
            if gone.is_moving and not was_thing:
                self._clutter.remember(gone.edges, gone.area_px, time_s)
        self._candidates, self._edges = candidates, edges


def _lie_in(edges: Edges, boxes: Edges) -> Flags:
    if not len(boxes):
        return np.zeros(len(edges), bool)
    least = KNOWN_COVER * np.minimum(areas(edges)[:, None], areas(boxes))
    return np.asarray((shared_areas(edges, boxes + OUTWARD) > least).any(axis=1))
