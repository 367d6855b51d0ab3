"""Running, walking and taught actions."""

from collections.abc import Collection
from dataclasses import replace

from appliance.detectors.belief import SAMPLE_S, STALE_S, Belief, Rule
from appliance.detectors.finding import NOTHING, Report
from appliance.inference.heads import ACTIONS
from appliance.observation import Observation, Recognition, Track

RULES = {
    "run": Rule(even=0.4, needed_s=0.08, release_s=1.5, doing="running"),
    "walk": Rule(even=0.35, needed_s=0.12, release_s=2.0, doing="walking"),
}
TAUGHT = Rule(even=0.5, needed_s=0.1, release_s=2.0, doing="moving as in the taught clips")


class ActionDetector:
    def __init__(self, actions: Collection[str]) -> None:
        self._wanted = set(actions) & set(RULES)
        self._beliefs: dict[int, dict[str, Belief]] = {}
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
                self._weigh(track, _with_huddle(track, seen, observation))
            if now_s - min(seen.time_s, track.moved_s) < STALE_S and not track.hidden:
                findings += [
                    belief.finding(
                        label, track.id, "person" if label in RULES else seen.kind, track, now_s
                    )
                    for label, belief in self._beliefs[track.id].items()
                    if belief.is_sure
                ]
        return Report(findings)

    def _weigh(self, track: Track, seen: Recognition) -> None:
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
            belief = beliefs.setdefault(label, Belief(rule))
            belief.weigh(track, probability, seen.time_s, waited_s, can_do)
            if belief.evidence_s <= 0:
                del beliefs[label]


def _with_huddle(track: Track, seen: Recognition, observation: Observation) -> Recognition:
    """What was taught may take two, and show only in the crop that holds both."""
    if not observation.huddle or not seen.actions:
        return seen
    knot, together = observation.huddle
    if track.id not in (knot.id, *knot.touching):
        return seen
    taught = seen.actions.keys() - ACTIONS
    best = {label: max(seen.actions[label], together.actions.get(label, 0)) for label in taught}
    return replace(seen, actions={**seen.actions, **best})
