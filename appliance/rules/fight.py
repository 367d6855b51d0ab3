"""Fights: a CUSUM of the model's fight probability, gated by size, speed and amount of motion.

The tracks of people who fight merge and split all the time, so the CUSUM belongs to a place in
the picture and not to a track. Someone who jumps or swings a chair looks like a fight to the model,
so the object detector must also have found two people there.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from appliance.frame import Frame
from appliance.geometry import Box, distance
from appliance.observation import Motion, Observation, Prediction, Track
from appliance.rules.actions import SAMPLE_S, STALE_S, Cusum, CusumParameters
from appliance.rules.base import NO_FINDINGS, RuleResult

# Fights come in bursts, with pauses that must not split one into many.
FIGHT = CusumParameters(
    reference=0.4,
    threshold_s=0.3,
    release_s=5.0,
    description="moving violently at close quarters",
)
# Two people are a pair if they have moved, and been detected, within these times...
PAIR_MOVED_S, PAIR_DETECTED_S = 2.0, 3.0
# ...and are at most one height apart, and alike in size. A box that lies mostly in another may be
# a part of that person.
MAX_PAIR_GAP, MAX_PAIR_RATIO, MAX_PAIR_OVERLAP = 1.0, 2.5, 0.8
# A pair must be seen for the first time in all, which a duvet that is shaken out is not. Those who
# grapple are detected as one, so it then counts for the second.
MIN_PAIR_S, PAIR_S = 0.9, 5.0
# Fewer pixels do not show a blow. In video of few lines the second share of the picture is enough,
# and the gate loses anyone under the first.
MIN_HEIGHT_PX = 36
MIN_HEIGHTS = 1 / 16, 1 / 5
# People who walk close together resemble a fight, but they travel. In their own heights a second;
# walking is about 0.75.
MAX_SPEED = 0.35
# Share of the box that has just changed. The model predicts "fight" for a moment after any burst.
MIN_CHANGED_SHARE = 0.08
# The weight of one sample in the moving average of a track's velocity.
_VELOCITY_ALPHA = 0.25
# How far apart two boxes of one fight may be, in lengths of the larger.
_MAX_DISTANCE = 1.5
# The key of the group ROI among track ids.
_GROUP_KEY = -1


@dataclass
class _Place:
    number: int
    track: Track
    cusum: Cusum
    updated_s: float
    detected_s: float = -math.inf
    paired_s: float = -math.inf
    """When two people were last told apart there."""
    paired_for_s: float = 0.0

    @property
    def has_begun(self) -> bool:
        return self.detected_s > -math.inf

    def covers(self, box: Box, aspect: float) -> bool:
        own = self.track.box
        longest = max(box.longest_side(aspect), own.longest_side(aspect))
        max_distance = _MAX_DISTANCE if self.has_begun else _MAX_DISTANCE / 3
        return distance(box.centre, own.centre, aspect) <= max_distance * longest

    def update(self, track: Track, probability: float, time_s: float) -> None:
        self.cusum.update(track, probability, time_s, time_s - self.updated_s)
        self.updated_s = time_s
        if probability > FIGHT.reference:
            self.track = track


class FightRule:
    def __init__(self) -> None:
        self._places: list[_Place] = []
        self._numbers = itertools.count(1)
        self._sampled_s: dict[int, float] = {}
        self._mean_velocities: dict[int, complex] = {}

    def observe(self, observation: Observation) -> RuleResult:
        if not observation.predictions and not self._places:
            return NO_FINDINGS
        now_s, aspect = observation.time_s, observation.frame.aspect
        for probability, track in sorted(self._new_samples(observation), key=lambda each: -each[0]):
            place = next((place for place in self._places if place.covers(track.box, aspect)), None)
            if place is None and probability > FIGHT.reference:
                place = _Place(next(self._numbers), track, Cusum(FIGHT), now_s - SAMPLE_S)
                self._places.append(place)
            # The likeliest track updates its place. A calm bystander does not lower the sum.
            is_involved = place and (
                probability > FIGHT.reference or track.box.shared_area(place.track.box)
            )
            if place and is_involved and place.updated_s < now_s:
                place.update(track, probability, now_s)
        findings = []
        for place in self._places:
            if _has_pair(place.track.box, observation):
                place.paired_for_s += min(now_s - place.paired_s, SAMPLE_S)
                place.paired_s = now_s
            if self._is_fight(place, observation):
                place.detected_s = now_s
                findings.append(
                    place.cusum.finding("fight", place.number, "person", place.track, now_s)
                )
        self._places = [
            place
            for place in self._places
            if now_s - place.detected_s <= FIGHT.release_s
            or (place.cusum.sum_s and now_s - place.updated_s < STALE_S)
        ]
        return RuleResult(findings)

    def _is_fight(self, place: _Place, observation: Observation) -> bool:
        now_s, aspect = observation.time_s, observation.frame.aspect
        # One that has begun goes on, though they lie in one heap.
        if not place.has_begun and (
            place.paired_for_s < MIN_PAIR_S
            or now_s - place.paired_s > PAIR_S
            or any(each.has_begun and each.covers(place.track.box, aspect) for each in self._places)
        ):
            return False
        is_in_view = any(place.covers(t.box, aspect) and not t.hidden for t in observation.tracks)
        return place.cusum.is_detected and is_in_view and now_s - place.updated_s < STALE_S

    def _new_samples(self, observation: Observation) -> list[tuple[float, Track]]:
        """The fight probability of each track or group that has just been sampled."""
        samples, sampled_s, mean_velocities = [], {}, {}
        min_height = _min_height(observation.frame)
        for key, track, prediction, probability in _candidates(observation):
            velocity = complex(track.velocity[0] * observation.frame.aspect, track.velocity[1])
            # A new track's speed is half noise.
            mean_velocity = self._mean_velocities.get(key, velocity / 2)
            if prediction.time_s != self._sampled_s.get(key):
                last_s = self._sampled_s.get(key, prediction.time_s - SAMPLE_S)
                alpha = 1 - (1 - _VELOCITY_ALPHA) ** ((prediction.time_s - last_s) / SAMPLE_S)
                mean_velocity += alpha * (velocity - mean_velocity)
                height = track.box.height
                may_fight = height >= min_height and abs(mean_velocity) <= MAX_SPEED * height
                if may_fight and probability > FIGHT.reference:
                    may_fight = _has_motion(track.box, observation.motion)
                samples.append((probability * may_fight, track))
            sampled_s[key], mean_velocities[key] = prediction.time_s, mean_velocity
        self._sampled_s, self._mean_velocities = sampled_s, mean_velocities
        return samples


def _min_height(frame: Frame) -> float:
    lowest, highest = MIN_HEIGHTS
    return min(max(MIN_HEIGHT_PX / len(frame.luma), lowest), highest)


def _has_pair(box: Box, observation: Observation) -> bool:
    now_s, aspect = observation.time_s, observation.frame.aspect
    people = [
        track.box
        for track in observation.tracks
        if track.kind == "person"
        and not track.hidden
        and now_s - track.moved_s < PAIR_MOVED_S
        and now_s - track.detected_s < PAIR_DETECTED_S
        and track.box.gap(box, aspect) < MAX_PAIR_GAP * track.box.height
    ]
    people.sort(key=lambda each: each.height)
    return any(
        taller.height < MAX_PAIR_RATIO * shorter.height
        and taller.gap(shorter, aspect) < MAX_PAIR_GAP * taller.height
        and taller.shared_area(shorter) < MAX_PAIR_OVERLAP * min(taller.area, shorter.area)
        for shorter, taller in itertools.combinations(people, 2)
    )


def _has_motion(box: Box, motion: Motion) -> bool:
    return motion.changed_share(box) >= MIN_CHANGED_SHARE * box.area


def _is_person(track: Track, prediction: Prediction) -> bool:
    """The detector seldom names those who grapple in the dark, so the action model may vouch."""
    return track.kind == "person" or (track.may_be_person and prediction.person_score >= 0.5)


def _candidates(observation: Observation) -> Iterator[tuple[int, Track, Prediction, float]]:
    """Each track or group with a key, its prediction and its fight probability.

    A group replaces its members. Its probability is averaged with its likeliest member's.
    """
    predictions, members = observation.predictions, set[int]()
    if observation.group and observation.group[1].actions:
        group, group_prediction = observation.group
        members = {group.id, *group.touching}
        own = [predictions[key] for key in members & predictions.keys()]
        likeliest = max((prediction.actions.get("fight", 0.0) for prediction in own), default=0.0)
        is_person = any(_is_person(group, prediction) for prediction in (group_prediction, *own))
        probability = is_person * (group_prediction.actions["fight"] + likeliest) / 2
        yield _GROUP_KEY, group, group_prediction, probability
    for track in observation.tracks:
        prediction = predictions.get(track.id)
        if track.id not in members and prediction and prediction.actions:
            is_person = _is_person(track, prediction)
            yield track.id, track, prediction, is_person * prediction.actions["fight"]
