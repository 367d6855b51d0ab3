"""Sudden falls: someone goes down fast and stays down. The fall rule makes the events.

A track's fall probability opens a candidate, which is confirmed if the posture stays `down` and
what fell measures as much as a whole body does at its place in the height map.
"""

import itertools
import math
import statistics
from collections import deque
from dataclasses import dataclass

from appliance.geometry import Box, distance
from appliance.observation import Observation, Prediction, Track
from appliance.rules.floor import Lying

# The probability of a fall from which a track is a candidate.
SUSPECT_PROBABILITY = 0.3
# The score is the fall's peak probability, times that of being down now. A stumble or a quick bend
# is over by the first wait after the peak, and someone who drops onto a seat has sat up by the
# second. The thresholds are set for about one false alarm a day in a home.
SURE_SCORE = 0.8
CONFIRMATIONS = (1.2, SURE_SCORE), (1.8, 0.5)
"""Seconds after the peak, and the score that starts an event from then on."""
# A candidate lasts for this long after its peak.
CANDIDATE_TIMEOUT_S = 3.0
# The model predicts "fall" from about this long after the body starts to drop.
LAG_S = 0.5
# Of the height of those who walk there. A fallen body is about that long, or is seen end on and
# has dropped far, so its length and its drop are added. A seated person's arm or shoulders fail.
MIN_EXTENT = 0.7
# By then the detector has named nearly anyone. What it has not, such as a quilt, must also have
# moved from where it appeared by this share of a walker's height.
NAMING_S, MIN_MOVE = 3.0, 0.4
# The drop is from the highest that its box was in this time before it became a candidate.
_DROP_S = 2.0
# It covers that time, a late replay and the wait.
_HISTORY_S = 6.0
# A smaller rise in the probability is the same peak.
_MIN_RISE = 0.1
# The newest sample's weight in the average of `down`.
_NEWEST_SHARE = 0.4

# The height map has this many rows and columns, and keeps the latest walkers of each cell.
_GRID_SIZE = 8
_MAX_WALKERS = 8
_HEIGHT_MAP_EVERY_S = 0.35
_MIN_WALK_PROBABILITY = 0.6
# An unnamed walker needs this person score, and this height over width.
_MIN_PERSON_SCORE, _MIN_SLENDERNESS = 0.7, 1.5
# In a track's own heights from where it was first seen. A sleeve or a ghost blob does not travel.
_MIN_TRAVEL = 0.3
# In picture heights. Until someone has walked, the picture is taken to be of a room.
_DEFAULT_HEIGHT = 0.6


@dataclass
class _Candidate:
    suspected_s: float
    peak_s: float
    top: float
    """Where the top of its box was before it fell."""
    peak: float = 0.0
    down: float = 0.0
    """The probability that the person is on the floor. It rises slowly, and drops at once."""
    length: float = 0.0
    """The longest side that its box has had, in picture heights."""
    sampled_s: float = -math.inf
    confirmed_score: float | None = None

    def add(self, sample: Prediction) -> None:
        if sample.actions and self.sampled_s < sample.time_s >= self.suspected_s:
            self.sampled_s = sample.time_s
            if sample.actions["fall"] > self.peak + _MIN_RISE:
                self.peak_s = sample.time_s
            self.peak = max(self.peak, sample.actions["fall"])
            down = sample.postures["down"]
            self.down = min(self.down + _NEWEST_SHARE * (down - self.down), down)


class SuddenFallDetector:
    def __init__(self) -> None:
        self._candidates: dict[int, _Candidate] = {}
        self._tops: dict[int, deque[tuple[float, float]]] = {}
        """For each track: recent times, each with the top of its box."""
        self._height_map = HeightMap()

    @property
    def suspected(self) -> dict[int, float]:
        """Since when each track has been a candidate that is not yet confirmed."""
        candidates = self._candidates.items()
        return {key: each.suspected_s for key, each in candidates if not each.confirmed_score}

    def update(self, observation: Observation) -> list[Lying]:
        """Those who have just fallen. Each is given until its candidate times out."""
        self._height_map.update(observation)
        now_s, earlier, fallen = observation.time_s, self._candidates, []
        self._candidates = {}
        self._tops = {t.id: self._tops.get(t.id) or deque() for t in observation.tracks}
        for track in observation.tracks:
            (tops := self._tops[track.id]).append((now_s, track.box.top))
            while tops[0][0] < now_s - _HISTORY_S:
                tops.popleft()
            prediction = observation.predictions.get(track.id)
            samples = (*prediction.replayed, prediction) if prediction else ()
            candidate = earlier.get(track.id) or self._new_candidate(track, samples, now_s)
            if not candidate:
                continue
            for sample in samples:
                candidate.add(sample)
            self._confirm(candidate, track, observation)
            if score := candidate.confirmed_score:
                reason = "went down suddenly and has not got up"
                fallen.append(Lying(track, candidate.suspected_s - LAG_S, score, "sudden", reason))
            if now_s - candidate.peak_s < CANDIDATE_TIMEOUT_S:
                self._candidates[track.id] = candidate
        return fallen

    def forget(self, track: int) -> None:
        """Its fall is over."""
        self._candidates.pop(track, None)

    def _confirm(self, candidate: _Candidate, track: Track, observation: Observation) -> None:
        candidate.length = max(candidate.length, track.box.longest_side(observation.frame.aspect))
        score, waited_s = candidate.peak * candidate.down, observation.time_s - candidate.peak_s
        is_sure = any(waited_s >= wait_s and score >= least for wait_s, least in CONFIRMATIONS)
        if candidate.confirmed_score or not (is_sure and track.may_be_person):
            return
        height = self._height_map.height_at(track.box)
        extent = candidate.length + max(track.box.top - candidate.top, 0)
        travel = distance(track.box.centre, track.origin.centre, observation.frame.aspect)
        is_doubted = track.kind != "person" and candidate.suspected_s - track.born_s > NAMING_S
        if extent >= MIN_EXTENT * height and not (is_doubted and travel < MIN_MOVE * height):
            candidate.confirmed_score = score

    def _new_candidate(
        self, track: Track, samples: tuple[Prediction, ...], now_s: float
    ) -> _Candidate | None:
        if samples and track.may_be_person and now_s - samples[-1].time_s < LAG_S:
            for sample in samples:
                if sample.actions.get("fall", 0.0) >= SUSPECT_PROBABILITY:
                    since_s, tops = sample.time_s - _DROP_S, self._tops[track.id]
                    top = min(top for time_s, top in tops if time_s >= since_s)
                    return _Candidate(sample.time_s, sample.time_s, top)
        return None


class HeightMap:
    """How tall people appear in each part of the picture, from those who have walked there."""

    def __init__(self) -> None:
        self._cells: dict[tuple[int, int], dict[int, float]] = {}
        self._updated_s = -math.inf

    def update(self, observation: Observation) -> None:
        if observation.hints.new_view:
            self._cells = {}
        if observation.time_s - self._updated_s < _HEIGHT_MAP_EVERY_S:
            return
        self._updated_s, aspect = observation.time_s, observation.frame.aspect
        for track in observation.tracks:
            prediction, box = observation.predictions.get(track.id), track.box
            if (
                prediction
                and (track.kind == "person" or _looks_upright(track, prediction, aspect))
                and prediction.actions.get("walk", 0) + prediction.actions.get("run", 0)
                >= _MIN_WALK_PROBABILITY
                and distance(box.centre, track.origin.centre, aspect) >= _MIN_TRAVEL * box.height
                and not (track.hidden or track.touching)
            ):
                self._add(track.id, box)

    def height_at(self, box: Box) -> float:
        """In picture heights: the median walker's at the box's centre, or the least anywhere."""
        x, y = box.centre
        if here := self._cells.get((_cell(x), _cell(y))):
            return statistics.median(here.values())
        medians = (statistics.median(heights.values()) for heights in self._cells.values())
        return min([_DEFAULT_HEIGHT, *medians])

    def _add(self, walker: int, box: Box) -> None:
        columns = range(_cell(box.left), _cell(box.right) + 1)
        for cell in itertools.product(columns, range(_cell(box.top), _cell(box.bottom) + 1)):
            heights = self._cells.setdefault(cell, {})
            heights[walker] = min(heights.get(walker, 1.0), box.height)
            if len(heights) > _MAX_WALKERS:
                del heights[next(iter(heights))]


def _looks_upright(track: Track, prediction: Prediction, aspect: float) -> bool:
    """Far people are too small for the detector to name."""
    is_tall = track.box.height > _MIN_SLENDERNESS * track.box.width * aspect
    return track.may_be_person and is_tall and prediction.person_score >= _MIN_PERSON_SCORE


def _cell(fraction: float) -> int:
    return min(max(int(fraction * _GRID_SIZE), 0), _GRID_SIZE - 1)
