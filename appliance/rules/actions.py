"""Running, walking and taught actions.

How the model's answers, sample after sample, add up to an action.
"""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

from appliance.events import Kind
from appliance.inference.crops import SAMPLE_HZ
from appliance.inference.heads import ACTIONS
from appliance.observation import Observation, Prediction, Track
from appliance.rules.base import NO_FINDINGS, Finding, RuleResult

# A sample speaks for one step of the grid, or for a few if it ends a burst.
SAMPLE_S = 1 / SAMPLE_HZ
_MAX_SAMPLE_S = 0.4
# The network needs about this long to notice an action.
_LAG_S = 0.4
# In a crowd, tracks are sampled in turns; the last answer stands meanwhile.
STALE_S = 4.0


@dataclass(frozen=True)
class CusumParameters:
    """Evidence is the time spent above the `even` probability, weighted by how far above."""

    even: float
    needed_s: float
    release_s: float
    doing: str


@dataclass
class Cusum:
    rule: CusumParameters
    since_s: float = 0.0
    evidence_s: float = 0.0
    peak: float = 0.0
    is_sure: bool = False

    def weigh(
        self, track: Track, probability: float, time_s: float, waited_s: float, can_do: bool = True
    ) -> None:
        if self.evidence_s <= 0:
            self.since_s = max(time_s - _LAG_S, track.born_s)
        needed_s = self.rule.needed_s
        gained_s = (probability * can_do - self.rule.even) * min(waited_s, _MAX_SAMPLE_S)
        self.evidence_s = min(max(self.evidence_s + gained_s, 0), 1.5 * needed_s)
        self.is_sure = self.evidence_s >= needed_s or (self.is_sure and self.evidence_s > 0)
        self.peak = max(self.peak, probability)

    def finding(
        self, label: str, whose: Hashable, kind: Kind, track: Track, now_s: float
    ) -> Finding:
        return Finding(
            "action",
            (label, whose),
            label,
            self.since_s,
            self.peak,
            f"has been {self.rule.doing} for {now_s - self.since_s:.1f} s",
            kind,
            track.id,
            track.box,
            release_s=self.rule.release_s,
        )


RULES = {
    "run": CusumParameters(even=0.4, needed_s=0.08, release_s=1.5, doing="running"),
    "walk": CusumParameters(even=0.35, needed_s=0.12, release_s=2.0, doing="walking"),
}
TAUGHT = CusumParameters(
    even=0.5, needed_s=0.1, release_s=2.0, doing="moving as in the taught clips"
)


class ActionRule:
    def __init__(self, actions: Collection[str]) -> None:
        self._wanted = set(actions) & set(RULES)
        self._beliefs: dict[int, dict[str, Cusum]] = {}
        self._sampled_s: dict[int, float] = {}

    def observe(self, observation: Observation) -> RuleResult:
        if not observation.predictions and not self._beliefs:
            return NO_FINDINGS
        now_s = observation.time_s
        self._beliefs = {key: self._beliefs.get(key, {}) for key in observation.predictions}
        self._sampled_s = {k: s for k, s in self._sampled_s.items() if k in self._beliefs}
        findings = []
        for track in observation.tracks:
            seen = observation.predictions.get(track.id)
            if seen is None:
                continue
            if seen.time_s != self._sampled_s.get(track.id):
                self._weigh(track, _with_huddle(track, seen, observation))
            if now_s - min(seen.time_s, track.moved_s) < STALE_S and not track.hidden:
                findings += [
                    belief.finding(
                        label, track.id, "person" if label in RULES else seen.kind, track, now_s
                    )
                    for label, belief in self._beliefs[track.id].items()
                    if belief.is_sure
                ]
        return RuleResult(findings)

    def _weigh(self, track: Track, seen: Prediction) -> None:
        waited_s = seen.time_s - self._sampled_s.get(track.id, seen.time_s - SAMPLE_S)
        self._sampled_s[track.id] = seen.time_s
        beliefs = self._beliefs[track.id]
        for label in beliefs.keys() - seen.actions.keys():
            del beliefs[label]
        for label, probability in seen.actions.items():
            if label in ACTIONS and label not in self._wanted:
                continue
            rule = RULES.get(label, TAUGHT)
            can_do = label not in RULES or seen.kind == "person"
            if probability * can_do <= rule.even and label not in beliefs:
                continue
            belief = beliefs.setdefault(label, Cusum(rule))
            belief.weigh(track, probability, seen.time_s, waited_s, can_do)
            if belief.evidence_s <= 0:
                del beliefs[label]


def _with_huddle(track: Track, seen: Prediction, observation: Observation) -> Prediction:
    """What was taught may take two, and show only in the crop that holds both."""
    if not observation.group or not seen.actions:
        return seen
    knot, together = observation.group
    if track.id not in (knot.id, *knot.touching):
        return seen
    taught = seen.actions.keys() - ACTIONS
    best = {label: max(seen.actions[label], together.actions.get(label, 0)) for label in taught}
    return replace(seen, actions={**seen.actions, **best})
