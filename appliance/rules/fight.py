"""People fight. They merge and part all the time, so evidence is kept for a place, not a track."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from appliance.geometry import Box, distance
from appliance.inference.following import change_within
from appliance.inference.scheduler import FIGHT_MIN_HEIGHT
from appliance.observation import Motion, Observation, Prediction, Track
from appliance.rules.actions import SAMPLE_S, STALE_S, Cusum, CusumParameters
from appliance.rules.base import NO_FINDINGS, RuleResult

# Fights come in flurries, with pauses that must not split one into many.
RULE = CusumParameters(
    even=0.5, needed_s=0.125, release_s=5.0, doing="moving violently at close quarters"
)
# Those who have been in view for a while without a fight get the benefit of the doubt: one person
# who drops onto a swivel chair looks like two for a second.
WARY_RULE = replace(RULE, needed_s=0.5)
FAMILIAR_S = 4.0
# People who walk close together look like a tangle of limbs, but they get somewhere. In their own
# heights a second; walking is about 0.75.
MAX_SPEED = 0.35
# Of the box. The model goes on saying "fight" for a moment after a flurry of any kind.
MIN_CHANGE = 0.08
_DRIFT_SHARE = 0.25
# How far apart two boxes of one fight may be, in lengths of the larger.
_REACH = 1.5
_HUDDLE = -1


@dataclass
class _Place:
    number: int
    track: Track
    belief: Cusum
    weighed_s: float
    fought_s: float = -math.inf

    def holds(self, box: Box, aspect: float) -> bool:
        own = self.track.box
        longest = max(box.longest_side(aspect), own.longest_side(aspect))
        reach = _REACH if self.fought_s > -math.inf else _REACH / 3
        return distance(box.centre, own.centre, aspect) <= reach * longest

    def weigh(self, track: Track, probability: float, time_s: float) -> None:
        self.belief.weigh(track, probability, time_s, time_s - self.weighed_s)
        self.weighed_s = time_s
        if probability > RULE.even:
            self.track = track


class FightRule:
    def __init__(self) -> None:
        self._places: list[_Place] = []
        self._numbers = itertools.count(1)
        self._sampled_s: dict[int, float] = {}
        self._drifts: dict[int, complex] = {}

    def observe(self, observation: Observation) -> RuleResult:
        if not observation.predictions and not self._places:
            return NO_FINDINGS
        now_s, aspect = observation.time_s, observation.frame.aspect
        for probability, track in sorted(self._samples(observation), key=lambda each: -each[0]):
            place = next((place for place in self._places if place.holds(track.box, aspect)), None)
            if place is None and probability > RULE.even:
                belief = Cusum(WARY_RULE if _is_familiar(track.box, observation) else RULE)
                place = _Place(next(self._numbers), track, belief, now_s - SAMPLE_S)
                self._places.append(place)
            # The likeliest track speaks for its place. A calm bystander is no sign of peace.
            is_involved = place and (
                probability > RULE.even or track.box.shared_area(place.track.box)
            )
            if place and is_involved and place.weighed_s < now_s:
                place.weigh(track, probability, now_s)
        findings = []
        for place in self._places:
            is_in_view = any(
                place.holds(t.box, aspect) and not t.hidden for t in observation.tracks
            )
            if place.belief.is_sure and is_in_view and now_s - place.weighed_s < STALE_S:
                place.fought_s = now_s
                findings.append(
                    place.belief.finding("fight", place.number, "person", place.track, now_s)
                )
        self._places = [
            place
            for place in self._places
            if now_s - place.fought_s <= RULE.release_s
            or (place.belief.evidence_s and now_s - place.weighed_s < STALE_S)
        ]
        return RuleResult(findings)

    def _samples(self, observation: Observation) -> list[tuple[float, Track]]:
        """For each mover that has just been sampled, how likely it is to be fighting."""
        samples, sampled_s, drifts = [], {}, {}
        for key, track, seen, probability in _movers(observation):
            velocity = complex(track.velocity[0] * observation.frame.aspect, track.velocity[1])
            # A new track's speed is half noise.
            drift = self._drifts.get(key, velocity / 2)
            if seen.time_s != self._sampled_s.get(key):
                waited_s = seen.time_s - self._sampled_s.get(key, seen.time_s - SAMPLE_S)
                share = 1 - (1 - _DRIFT_SHARE) ** (waited_s / SAMPLE_S)
                drift += share * (velocity - drift)
                height = track.box.height
                may_fight = height >= FIGHT_MIN_HEIGHT and abs(drift) <= MAX_SPEED * height
                if may_fight and probability > RULE.even:
                    may_fight = _is_astir(track.box, observation.motion)
                samples.append((probability * may_fight, track))
            sampled_s[key], drifts[key] = seen.time_s, drift
        self._sampled_s, self._drifts = sampled_s, drifts
        return samples


def _is_familiar(box: Box, observation: Observation) -> bool:
    return any(
        observation.time_s - track.born_s > FAMILIAR_S and track.box.shared_area(box)
        for track in observation.tracks
    )


def _is_astir(box: Box, motion: Motion) -> bool:
    return change_within(motion, box) >= MIN_CHANGE * box.area


def _movers(observation: Observation) -> Iterator[tuple[int, Track, Prediction, float]]:
    """Each with a key, and the probability that it is people fighting.

    A huddle speaks for its members, though the likeliest of them has an equal say.
    """
    predictions, members = observation.predictions, set[int]()
    if observation.group and observation.group[1].actions:
        knot, together = observation.group
        members = {knot.id, *knot.touching}
        own = [predictions[key] for key in members & predictions.keys()]
        likeliest = max((seen.actions.get("fight", 0.0) for seen in own), default=0.0)
        is_person = any(seen.kind == "person" for seen in (together, *own))
        yield _HUDDLE, knot, together, is_person * (together.actions["fight"] + likeliest) / 2
    for track in observation.tracks:
        if track.id not in members and (seen := predictions.get(track.id)) and seen.actions:
            yield track.id, track, seen, (seen.kind == "person") * seen.actions["fight"]
