"""People fight. They merge and part all the time, so evidence is kept for a place, not a track."""

import itertools
import math
from dataclasses import dataclass

from appliance.detectors.finding import NOTHING, Finding, Report
from appliance.geometry import Box
from appliance.inference.triage import FIGHT_LEAST_HEIGHT
from appliance.observation import Observation, Track

# Evidence is the time spent above this probability, weighted by how far above.
EVEN = 0.55
NEEDED_S = 0.125
# Fights come in flurries, with pauses that must not split one into many.
RELEASE_S = 5.0
# People who walk close together look like a tangle of limbs, but they get somewhere. In their own
# heights a second; walking is about 0.75.
MOST_SPEED = 0.35
_DRIFT_SHARE = 0.25
# A sample speaks for one step of the grid, or for a few if it ends a burst.
_SAMPLE_S, _MOST_SAMPLE_S = 0.2, 0.4
_LAG_S = 0.4
# In a crowd, tracks are sampled in turns; the last answer stands meanwhile.
_STALE_S = 4.0
# How far apart two boxes of one fight may be, in lengths of the larger.
_REACH = 1.5


@dataclass
class _Place:
    number: int
    track: Track
    since_s: float
    weighed_s: float
    evidence_s: float = 0.0
    peak: float = 0.0
    is_sure: bool = False
    fought_s: float = -math.inf

    def holds(self, box: Box) -> bool:
        own = self.track.box
        longest = max(box.width, box.height, own.width, own.height)
        reach = _REACH if self.fought_s > -math.inf else _REACH / 3
        return math.dist(box.centre, own.centre) <= reach * longest

    def weigh(self, track: Track, probability: float, time_s: float) -> None:
        if self.evidence_s <= 0:
            self.since_s = max(time_s - _LAG_S, track.born_s)
        gained_s = (probability - EVEN) * min(time_s - self.weighed_s, _MOST_SAMPLE_S)
        self.evidence_s = min(max(self.evidence_s + gained_s, 0), 1.5 * NEEDED_S)
        self.is_sure = self.evidence_s >= NEEDED_S or (self.is_sure and self.evidence_s > 0)
        self.weighed_s = time_s
        if probability > EVEN:
            self.track, self.peak = track, max(self.peak, probability)


class FightDetector:
    def __init__(self) -> None:
        self._places: list[_Place] = []
        self._numbers = itertools.count(1)
        self._sampled_s: dict[int, float] = {}
        self._drifts: dict[int, complex] = {}

    def observe(self, observation: Observation) -> Report:
        if not observation.recognitions and not self._places:
            return NOTHING
        now_s = observation.time_s
        for probability, track in sorted(self._samples(observation), key=lambda each: -each[0]):
            place = next((place for place in self._places if place.holds(track.box)), None)
            if place is None and probability > EVEN:
                place = _Place(next(self._numbers), track, now_s, now_s - _SAMPLE_S)
                self._places.append(place)
            # The likeliest track speaks for its place. A calm bystander is no sign of peace.
            is_involved = place and (probability > EVEN or track.box.shared_area(place.track.box))
            if place and is_involved and place.weighed_s < now_s:
                place.weigh(track, probability, now_s)
        findings = []
        for place in self._places:
            is_in_view = any(place.holds(t.box) and not t.hidden for t in observation.tracks)
            if place.is_sure and is_in_view and now_s - place.weighed_s < _STALE_S:
                place.fought_s = now_s
                findings.append(_finding(place, now_s))
        self._places = [
            place
            for place in self._places
            if now_s - place.fought_s <= RELEASE_S
            or (place.evidence_s and now_s - place.weighed_s < _STALE_S)
        ]
        return Report(findings)

    def _samples(self, observation: Observation) -> list[tuple[float, Track]]:
        """For each track that has just been sampled, how likely it is to be fighting."""
        samples, sampled_s, drifts = [], {}, {}
        for track in observation.tracks:
            if (seen := observation.recognitions.get(track.id)) and seen.actions:
                velocity = complex(track.velocity[0] * observation.frame.aspect, track.velocity[1])
                # A new track's speed is half noise.
                drift = self._drifts.get(track.id, velocity / 2)
                if seen.time_s != self._sampled_s.get(track.id):
                    waited_s = seen.time_s - self._sampled_s.get(track.id, seen.time_s - _SAMPLE_S)
                    share = 1 - (1 - _DRIFT_SHARE) ** (waited_s / _SAMPLE_S)
                    drift += share * (velocity - drift)
                    height = track.box.height
                    may_fight = height >= FIGHT_LEAST_HEIGHT and abs(drift) <= MOST_SPEED * height
                    may_fight &= seen.kind == "person"
                    samples.append((seen.actions["fight"] * may_fight, track))
                sampled_s[track.id], drifts[track.id] = seen.time_s, drift
        self._sampled_s, self._drifts = sampled_s, drifts
        return samples


def _finding(place: _Place, now_s: float) -> Finding:
    return Finding(
        "action",
        ("fight", place.number),
        "fight",
        place.since_s,
        place.peak,
        f"has been moving violently at close quarters for {now_s - place.since_s:.1f} s",
        "person",
        place.track.id,
        place.track.box,
        release_s=RELEASE_S,
    )
