"""Running, walking and taught actions."""

from collections.abc import Collection
from dataclasses import dataclass

from appliance.detectors.finding import NOTHING, Finding, Report
from appliance.inference.heads import ACTIONS
from appliance.observation import Observation, Recognition, Track


@dataclass(frozen=True)
class Rule:
    """Evidence is the time spent above the `even` probability, weighted by how far above."""

    even: float
    needed_s: float
    release_s: float
    doing: str


RULES = {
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


@dataclass
class _Belief:
    since_s: float
    evidence_s: float = 0.0
    peak: float = 0.0
    is_sure: bool = False


class ActionDetector:
    def __init__(self, actions: Collection[str]) -> None:
        self._wanted = set(actions) & set(RULES)
        self._beliefs: dict[int, dict[str, _Belief]] = {}
        self._sampled_s: dict[int, float] = {}

    def observe(self, observation: Observation) -> Report:
        if not observation.recognitions and not self._beliefs:
            return NOTHING
        now_s = observation.time_s
        self._beliefs = {key: self._beliefs.get(key, {}) for key in observation.recognitions}
        self._sampled_s = {k: s for k, s in self._sampled_s.items() if k in self._beliefs}
        findings = []
        for track in observation.tracks:
            seen = observation.recognitions.get(track.id)
            if seen is None:
                continue
            if seen.time_s != self._sampled_s.get(track.id):
                self._weigh(track, seen)
            if now_s - min(seen.time_s, track.moved_s) < _STALE_S and not track.hidden:
                findings += [
                    _finding(label, belief, track, seen, now_s)
                    for label, belief in self._beliefs[track.id].items()
                    if belief.is_sure
                ]
        return Report(findings)

    def _weigh(self, track: Track, seen: Recognition) -> None:
        waited_s = seen.time_s - self._sampled_s.get(track.id, seen.time_s - _FIRST_SAMPLE_S)
        self._sampled_s[track.id] = seen.time_s
        beliefs = self._beliefs[track.id]
        for label in beliefs.keys() - seen.actions.keys():
            del beliefs[label]
        for label, probability in seen.actions.items():
            if label in ACTIONS and label not in self._wanted:
                continue
            rule = RULES.get(label, TAUGHT)
            can_do = label not in RULES or seen.kind == "person"
            lead = probability * can_do - rule.even
            if lead <= 0 and label not in beliefs:
                continue
            belief = beliefs.setdefault(label, _Belief(max(seen.time_s - _LAG_S, track.born_s)))
            gained_s = lead * min(waited_s, _MOST_SAMPLE_S)
            belief.evidence_s = min(belief.evidence_s + gained_s, 1.5 * rule.needed_s)
            belief.peak = max(belief.peak, probability)
            belief.is_sure |= belief.evidence_s >= rule.needed_s
            if belief.evidence_s <= 0:
                del beliefs[label]


def _finding(label: str, belief: _Belief, track: Track, seen: Recognition, now_s: float) -> Finding:
    rule = RULES.get(label, TAUGHT)
    return Finding(
        "action",
        (label, track.id),
        label,
        belief.since_s,
        belief.peak,
        f"has been {rule.doing} for {now_s - belief.since_s:.1f} s",
        "person" if label in RULES else seen.kind,
        track.id,
        track.box,
        release_s=rule.release_s,
    )
