"""Running, walking and taught actions.

Each track has a one-sided CUSUM for each action, which integrates the action's probability over
time. An action is reported from when the sum reaches its threshold until it is back at zero.
"""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

from appliance.events import Kind
from appliance.inference.crops import SAMPLE_HZ, Picture
from appliance.inference.heads import ACTIONS
from appliance.observation import Observation, Prediction, Track
from appliance.rules.base import NO_FINDINGS, Finding, RuleResult
from appliance.rules.gait import Gait

# A sample counts for the time since the last: one sampling period, or a few after a pause.
SAMPLE_S = 1 / SAMPLE_HZ
_MAX_SAMPLE_S = 0.4
# The network needs about this long to notice an action.
_LAG_S = 0.4
# In a crowd, tracks are sampled in turns; the last prediction holds for this long.
STALE_S = 4.0
# A gait is measured for so many movers, the tallest first, who have moved within this time.
MAX_GAITS = 8
_MOVING_S = 0.5


@dataclass(frozen=True)
class CusumParameters:
    reference: float
    """The probability above which the sum grows, and below which it shrinks."""
    threshold_s: float
    """Of the sum, which is in probability times seconds."""
    release_s: float
    description: str
    """Completes "has been ..." in the event's reason."""


BUILT_IN = {
    "run": CusumParameters(reference=0.4, threshold_s=0.08, release_s=1.5, description="running"),
    "walk": CusumParameters(reference=0.4, threshold_s=0.08, release_s=2.0, description="walking"),
}
_NEW_GAIT = {"run": "broke into a run", "walk": "slowed to a walk"}
TAUGHT = CusumParameters(
    reference=0.5, threshold_s=0.1, release_s=2.0, description="moving as in the taught clips"
)


@dataclass
class Cusum:
    """The sum is capped at 1.5 thresholds, so that it is soon back at zero after the action."""

    parameters: CusumParameters
    since_s: float = 0.0
    sum_s: float = 0.0
    peak: float = 0.0
    is_detected: bool = False

    def update(self, track: Track, probability: float, time_s: float, elapsed_s: float) -> None:
        if self.sum_s <= 0:
            self.since_s = max(time_s - _LAG_S, track.born_s)
        threshold_s = self.parameters.threshold_s
        excess = probability - self.parameters.reference
        increment_s = excess * min(elapsed_s, _MAX_SAMPLE_S)
        self.sum_s = min(max(self.sum_s + increment_s, 0), 1.5 * threshold_s)
        self.is_detected = self.sum_s >= threshold_s or (self.is_detected and self.sum_s > 0)
        self.peak = max(self.peak, probability)

    def finding(
        self, label: str, owner: Hashable, kind: Kind, track: Track, now_s: float
    ) -> Finding:
        return Finding(
            "action",
            (label, owner),
            label,
            self.since_s,
            self.peak,
            f"has been {self.parameters.description} for {now_s - self.since_s:.1f} s",
            kind,
            track.id,
            track.box,
            release_s=self.parameters.release_s,
        )


class ActionRule:
    def __init__(self, actions: Collection[str]) -> None:
        self._enabled = set(actions) & set(BUILT_IN)
        self._cusums: dict[int, dict[str, Cusum]] = {}
        self._sampled_s: dict[int, float] = {}
        self._gaits: dict[int, Gait] = {}

    def observe(self, observation: Observation) -> RuleResult:
        if self._enabled:
            self._measure_gaits(observation)
        if not observation.predictions and not self._cusums:
            return NO_FINDINGS
        now_s = observation.time_s
        self._cusums = {key: self._cusums.get(key, {}) for key in observation.predictions}
        self._sampled_s = {k: s for k, s in self._sampled_s.items() if k in self._cusums}
        findings = []
        for track in observation.tracks:
            prediction = observation.predictions.get(track.id)
            if prediction is None:
                continue
            if prediction.time_s != self._sampled_s.get(track.id):
                self._update(track, _with_group_actions(track, prediction, observation))
            if now_s - min(prediction.time_s, track.moved_s) < STALE_S and not track.hidden:
                findings += [
                    cusum.finding(label, track.id, track.kind, track, now_s)
                    for label, cusum in self._cusums[track.id].items()
                    if cusum.is_detected and (label not in BUILT_IN or track.kind == "person")
                ]
        return RuleResult([*findings, *self._superseded(findings)])

    def _superseded(self, findings: list[Finding]) -> list[Finding]:
        """A run ends a walk at once, and a walk a run, since nobody does both."""
        gaits = {(each.label, each.track): each for each in findings if each.label in BUILT_IN}
        return [
            replace(finding, key=(other, track), role="resolve", reason=_NEW_GAIT[label])
            for (label, track), finding in gaits.items()
            for other in self._enabled
            if (other, track) not in gaits
        ]

    def _measure_gaits(self, observation: Observation) -> None:
        frame = observation.frame
        movers = [
            track
            for track in observation.tracks
            if track.may_be_person and not track.hidden and frame.time_s - track.moved_s < _MOVING_S
        ]
        movers = sorted(movers, key=lambda track: -track.box.height)[:MAX_GAITS]
        self._gaits = {track.id: self._gaits.get(track.id) or Gait() for track in movers}
        picture = Picture(frame.luma, frame.time_s, frame.aspect)
        for track in movers:
            self._gaits[track.id].update(track, picture)

    def _update(self, track: Track, prediction: Prediction) -> None:
        elapsed_s = prediction.time_s - self._sampled_s.get(track.id, prediction.time_s - SAMPLE_S)
        self._sampled_s[track.id] = prediction.time_s
        cusums = self._cusums[track.id]
        for label in cusums.keys() - prediction.actions.keys():
            del cusums[label]
        actions = prediction.actions
        if actions and (gait := self._gaits.get(track.id)):
            actions = {**actions, **gait.classify(actions)}
        for label, probability in actions.items():
            if label in ACTIONS and label not in self._enabled:
                continue
            parameters = BUILT_IN.get(label, TAUGHT)
            if probability <= parameters.reference and label not in cusums:
                continue
            cusum = cusums.setdefault(label, Cusum(parameters))
            cusum.update(track, probability, prediction.time_s, elapsed_s)
            if cusum.sum_s <= 0:
                del cusums[label]


def _with_group_actions(
    track: Track, prediction: Prediction, observation: Observation
) -> Prediction:
    """A taught action may involve two people, and show only in the group's crop."""
    if not observation.group or not prediction.actions:
        return prediction
    group, group_prediction = observation.group
    if track.id not in (group.id, *group.touching):
        return prediction
    taught = prediction.actions.keys() - ACTIONS
    best = {
        label: max(prediction.actions[label], group_prediction.actions.get(label, 0))
        for label in taught
    }
    return replace(prediction, actions={**prediction.actions, **best})
