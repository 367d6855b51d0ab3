"""Fights, running, walking and taught actions."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from appliance.detectors.finding import NOTHING, Finding, Report
from appliance.geometry import Box
from appliance.inference.heads import ACTIONS
from appliance.inference.triage import FIGHT_LEAST_HEIGHT
from appliance.observation import Observation, Recognition, Track


@dataclass(frozen=True)
class Rule:
    """Evidence is the time spent above the `even` probability, weighted by how far above."""

    even: float
    needed_s: float
    release_s: float
    doing: str


RULES = {
    # Fights come in flurries, with pauses that must not split one into many.
    "fight": Rule(
        even=0.7, needed_s=0.125, release_s=5.0, doing="moving violently at close quarters"
    ),
    "run": Rule(even=0.4, needed_s=0.08, release_s=1.5, doing="running"),
    "walk": Rule(even=0.35, needed_s=0.12, release_s=2.0, doing="walking"),
}
TAUGHT = Rule(even=0.5, needed_s=0.1, release_s=2.0, doing="moving as in the taught clips")

# A sample speaks for one step of the grid, or for a few if it ends a burst.
_MOST_SAMPLE_S = 0.4
_FIRST_SAMPLE_S = 0.2
# The network needs about this long to notice an action.
_LAG_S = 0.4
# In a crowd, tracks are sampled in turns; the last answer stands meanwhile.
_STALE_S = 4.0
# People who walk close together look like a tangle of limbs, but they get somewhere. In their own
# heights a second; walking is about 0.75.
FIGHT_MOST_SPEED = 0.35
_DRIFT_SHARE = 0.25


@dataclass
class _Belief:
    since_s: float
    evidence_s: float = 0.0
    peak: float = 0.0
    is_sure: bool = False


@dataclass
class _Fight:
    number: int
    box: Box
    seen_s: float


class ActionDetector:
    def __init__(self, actions: Collection[str]) -> None:
        self._wanted = set(actions) & set(RULES)
        self._beliefs: dict[int, dict[str, _Belief]] = {}
        self._sampled_s: dict[int, float] = {}
        self._drifts: dict[int, complex] = {}
        self._fights: list[_Fight] = []
        self._fights_begun = 0

    def observe(self, observation: Observation) -> Report:
        if not observation.recognitions and not self._beliefs:
            return NOTHING
        now_s = observation.time_s
        self._beliefs = {key: self._beliefs.get(key, {}) for key in observation.recognitions}
        self._sampled_s = {k: s for k, s in self._sampled_s.items() if k in self._beliefs}
        self._drifts = {k: d for k, d in self._drifts.items() if k in self._beliefs}
        findings = []
        for track in observation.tracks:
            seen = observation.recognitions.get(track.id)
            if seen is None:
                continue
            if seen.time_s != self._sampled_s.get(track.id):
                self._weigh(track, seen, self._may_fight(track, observation.frame.aspect))
            if now_s - min(seen.time_s, track.moved_s) < _STALE_S and not track.hidden:
                findings += [
                    self._finding(label, belief, track, seen, now_s)
                    for label, belief in self._beliefs[track.id].items()
                    if belief.is_sure
                ]
        return Report(findings)

    def _may_fight(self, track: Track, aspect: float) -> bool:
        velocity = complex(track.velocity[0] * aspect, track.velocity[1])
        drift = self._drifts.get(track.id, velocity)
        drift = self._drifts[track.id] = drift + _DRIFT_SHARE * (velocity - drift)
        height = track.box.height
        return height >= FIGHT_LEAST_HEIGHT and abs(drift) <= FIGHT_MOST_SPEED * height

    def _weigh(self, track: Track, seen: Recognition, may_fight: bool) -> None:
        waited_s = seen.time_s - self._sampled_s.get(track.id, seen.time_s - _FIRST_SAMPLE_S)
        self._sampled_s[track.id] = seen.time_s
        beliefs = self._beliefs[track.id]
        for label in beliefs.keys() - seen.actions.keys():
            del beliefs[label]
        for label, probability in seen.actions.items():
            if label in ACTIONS and label not in self._wanted:
                continue
            rule = RULES.get(label, TAUGHT)
            lead = (probability if _can_do(seen, label, may_fight) else 0.0) - rule.even
            if lead <= 0 and label not in beliefs:
                continue
            belief = beliefs.setdefault(label, _Belief(max(seen.time_s - _LAG_S, track.born_s)))
            gained_s = lead * min(waited_s, _MOST_SAMPLE_S)
            belief.evidence_s = min(belief.evidence_s + gained_s, 1.5 * rule.needed_s)
            belief.peak = max(belief.peak, probability)
            belief.is_sure |= belief.evidence_s >= rule.needed_s
            if belief.evidence_s <= 0:
                del beliefs[label]

    def _finding(
        self, label: str, belief: _Belief, track: Track, seen: Recognition, now_s: float
    ) -> Finding:
        rule = RULES.get(label, TAUGHT)
        whose = self._fight_at(track.box, now_s) if label == "fight" else track.id
        return Finding(
            "action",
            (label, whose),
            label,
            belief.since_s,
            belief.peak,
            f"has been {rule.doing} for {now_s - belief.since_s:.1f} s",
            "person" if label in RULES else seen.kind,
            track.id,
            track.box,
            release_s=rule.release_s,
        )

    def _fight_at(self, box: Box, now_s: float) -> int:
        """Those who fight merge and part all the time, so a fight is known by its place."""
        self._fights = [f for f in self._fights if now_s - f.seen_s <= RULES["fight"].release_s]
        for fight in self._fights:
            reach = 1.5 * max(box.width, box.height, fight.box.width, fight.box.height)
            if math.dist(box.centre, fight.box.centre) <= reach:
                fight.box, fight.seen_s = box, now_s
                return fight.number
        self._fights_begun += 1
        self._fights.append(_Fight(self._fights_begun, box, now_s))
        return self._fights_begun


def _can_do(seen: Recognition, label: str, may_fight: bool) -> bool:
    return label not in RULES or (seen.kind == "person" and (may_fight or label != "fight"))
