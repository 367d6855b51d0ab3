"""Fall events: one for each person who is down, however they got there, until they are upright.

Detectors say who has fallen: suddenly, by staying on the floor, or before a restart.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from appliance.geometry import Box
from appliance.observation import Hints, Observation, Prediction, Track
from appliance.rules.base import Finding, RuleResult
from appliance.rules.floor import Lying
from appliance.rules.gaps import GapDetector
from appliance.rules.sudden_fall import SURE_SCORE, SuddenFallDetector

# Someone has got up once they have been upright with this probability for this long.
UPRIGHT_PROBABILITY = 0.7
UPRIGHT_S = 1.0
# An event ends as lost after this long without a track.
LOST_S = 30.0
# It also does when, in good light, neither the gate nor the model has seen anyone down this long.
EMPTY_S = 300.0
# Below this share of its brightness at the fall, the picture is too dark to show an empty floor.
DARK_SHARE = 0.6
# From this probability of `down`, someone may lie where the gate sees nothing.
MIN_DOWN_PROBABILITY = 0.3
# Of the area that a fallen body had before a break. Less is something that they left behind.
MIN_BODY_SHARE = 0.3
# Two tracks show one body if they share this much of the smaller box. They also do if they fell
# within this time of each other, and together span at most this times their summed sides.
_MIN_OVERLAP = 0.3
_FRAGMENT_S, _MAX_FRAGMENT_SPAN = 3.0, 1.2
# Nobody gets up without having moved this recently.
_MOVED_S = 0.5


@dataclass
class _Fall:
    number: int
    report: Lying
    """What started it, or the latest time that they fell again."""
    box: Box
    brightness: float
    tracked_s: float
    lying_s: float
    """When it was last possible that someone lay there."""
    reported_s: float = -math.inf
    sampled_s: float = -math.inf
    upright_since_s: float | None = None
    has_left: bool = False
    """They went out of sight while upright, too soon to be sure that they had got up."""
    unseen_since_s: float | None = None
    """When the stream came back from a break. None once they have been seen down again."""
    area_before_break: float = 0.0

    @property
    def track(self) -> int:
        return self.report.track.id

    @property
    def has_got_up(self) -> bool:
        since_s = self.upright_since_s
        return since_s is not None and self.sampled_s - since_s >= UPRIGHT_S

    def is_lost(self, now_s: float) -> bool:
        return now_s - self.tracked_s >= LOST_S or now_s - self.lying_s >= EMPTY_S

    def covers(self, track: Track) -> bool:
        smaller = min(track.box.area, self.box.area)
        is_there = not self.has_left and track.box.shared_area(self.box) > _MIN_OVERLAP * smaller
        return track.id == self.track or is_there

    def is_fragment(self, report: Lying) -> bool:
        """A body can break into two tracks as it lands."""
        box, both = report.track.box, Box.around([self.box, report.track.box])
        return (
            abs(report.since_s - self.report.since_s) <= _FRAGMENT_S
            and both.width <= _MAX_FRAGMENT_SPAN * (box.width + self.box.width)
            and both.height <= _MAX_FRAGMENT_SPAN * (box.height + self.box.height)
        )

    def follow(self, observation: Observation) -> None:
        now_s = observation.time_s
        if observation.break_s is not None:
            if self.unseen_since_s is None:
                self.area_before_break = self.box.area
            self.unseen_since_s = now_s
        track = next((t for t in observation.tracks if t.id == self.track), None)
        is_dark = _brightness(observation) < DARK_SHARE * self.brightness
        was_up = self.has_left or self.upright_since_s is not None
        self.has_left = was_up and (track is None or (track.hidden and not is_dark))
        if track is None or self.has_left:
            return
        self.box, self.tracked_s = track.box, now_s
        if prediction := observation.predictions.get(track.id):
            for sample in (*prediction.replayed, prediction):
                if sample.postures and sample.time_s > self.sampled_s:
                    self._add_sample(track, sample, _is_alone(track, observation))
            may_lie_there = prediction.postures.get("down", 1.0) >= MIN_DOWN_PROBABILITY
            if not track.hidden or may_lie_there or is_dark:
                self.lying_s = now_s

    def _add_sample(self, track: Track, sample: Prediction, is_alone: bool) -> None:
        self.sampled_s = sample.time_s
        # A helper who shares the box is upright too.
        is_up = sample.postures["upright"] >= UPRIGHT_PROBABILITY and is_alone
        is_body = not track.hidden and track.box.area >= MIN_BODY_SHARE * self.area_before_break
        if is_body and not is_up and sample.time_s >= (self.unseen_since_s or 0.0):
            self.unseen_since_s = None
        if not is_up or track.hidden:
            self.upright_since_s = None
        elif self.upright_since_s is None and sample.time_s - track.moved_s < _MOVED_S:
            self.upright_since_s = sample.time_s

    def finding(self, now_s: float) -> Finding:
        report = self.report
        role: Literal["start", "sustain", "resume", "resolve"]
        if self.has_got_up:
            role = "resolve"
        elif self.unseen_since_s is not None:
            role = "sustain"
        else:
            # Someone who dropped onto an excluded bed has not fallen when they later sit up.
            role = "start" if self.reported_s == now_s else "resume"
        return Finding(
            "action",
            ("fall", self.number),
            "fall",
            report.since_s,
            report.score,
            f"got up after {now_s - report.since_s:.0f} s" if self.has_got_up else report.reason,
            "person",
            self.track,
            self.box,
            role=role,
            if_gone="lost",
            onset=report.onset,
        )


class FallDetector(Protocol):
    hints: Hints
    """What it asks for after its last update."""

    def update(self, observation: Observation) -> list[Lying]: ...

    def forget(self, track: int) -> None:
        """Its fall is over."""


class FallRule:
    def __init__(
        self,
        others: Sequence[FallDetector] = (),
        is_on_furniture: Callable[[int], bool] = lambda _track: False,
    ) -> None:
        """Takes the detectors besides that of sudden falls, and a test for a track's id."""
        self._is_on_furniture = is_on_furniture
        self._sudden, self._others = SuddenFallDetector(), others
        self._detectors: list[SuddenFallDetector | FallDetector] = [self._sudden, *others]
        self._gaps = GapDetector()
        self._falls: list[_Fall] = []
        self._numbers = itertools.count(1)
        self._suspected: dict[int, float] = {}

    @property
    def suspected_s(self) -> float | None:
        """When the earliest fall that is not yet confirmed was first suspected."""
        return min(self._suspected.values(), default=None)

    def observe(self, observation: Observation) -> RuleResult:
        now_s = observation.time_s
        for fall in self._falls:
            fall.follow(observation)
        for detector in self._detectors:
            for report in detector.update(observation):
                self._add(report, observation)
        findings = [fall.finding(now_s) for fall in self._falls]
        for fall in [fall for fall in self._falls if fall.has_got_up or fall.is_lost(now_s)]:
            self._falls.remove(fall)
            for detector in self._detectors:
                detector.forget(fall.track)

        candidates = self._sudden.suspected
        self._suspected = {
            track.id: candidates[track.id]
            for track in observation.tracks
            if track.id in candidates and not any(fall.covers(track) for fall in self._falls)
        }
        findings += self._gaps.observe(
            observation, is_suspected=bool(self._suspected), is_open=bool(self._falls)
        )
        watched = frozenset([*self._suspected, *(fall.track for fall in self._falls)])
        hints = Hints(pin=watched, priority=watched)
        for detector in self._others:
            hints |= detector.hints
        return RuleResult(findings, hints)

    def _add(self, report: Lying, observation: Observation) -> None:
        now_s, track = observation.time_s, report.track
        known = [fall for fall in self._falls if fall.covers(track) or fall.is_fragment(report)]
        fall = next((fall for fall in known if fall.track == track.id), known[0] if known else None)
        # A mat or a rug can look like a bed, so a sure fall counts wherever it lands.
        is_unsure = report.onset == "sudden" and report.score < SURE_SCORE
        if fall is None and is_unsure and self._is_on_furniture(track.id):
            return
        if fall is None:
            brightness = _brightness(observation)
            fall = _Fall(next(self._numbers), report, track.box, brightness, now_s, now_s)
            self._falls.append(fall)
        elif fall.track == track.id and report.onset == "sudden":
            fall.report = report
        fall.reported_s = now_s


def _is_alone(track: Track, observation: Observation) -> bool:
    people = (t for t in observation.tracks if t.kind == "person" and t is not track)
    return not (
        track.touching or any(t.box.shared_area(track.box) and not t.hidden for t in people)
    )


def _brightness(observation: Observation) -> float:
    return float(observation.motion.picture.mean())
