"""Falls: someone goes down fast and stays down. The event lasts until they are seen upright.

A track's fall probability opens a candidate, which is confirmed if the posture stays `down` and
the body is large enough for its place in the height map. Gaps in the stream that
may hide a fall are reported too.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2

from appliance.events import Onset
from appliance.frame import Image
from appliance.geometry import Box, distance
from appliance.observation import Hints, Observation, Prediction, Track
from appliance.rules.base import Finding, RuleResult
from appliance.rules.floor import FloorWatch, Lying
from appliance.stream_clock import OFFLINE_S

# The probability of a fall from which a track is a candidate, and of `down` from which it may be.
SUSPECT_PROBABILITY = 0.3
# The score that starts an event: the fall's peak probability, times that of being down now.
CONFIRM_SCORE = 0.55
# A stumble or a quick bend is over by then.
STAYS_DOWN_S = 1.2
# A candidate that is not confirmed this long after its peak is dropped.
CANDIDATE_TIMEOUT_S = 3.0
# Someone has got up once they have been upright with this probability for this long.
UPRIGHT_PROBABILITY = 0.7
UPRIGHT_S = 1.0
# The model predicts "fall" from about this long after the body starts to drop.
LAG_S = 0.5
# An event ends as lost after this long without a track.
LOST_S = 30.0
# It also does when, in good light, neither the gate nor the model has seen anyone down this long.
EMPTY_S = 300.0
# Below this share of its brightness at the fall, the picture is too dark to show an empty floor.
DARK_SHARE = 0.6
# Two boxes are fragments of one body if together they span at most this times their summed sides.
_MAX_FRAGMENT_SPAN = 1.2
# Of the height of those who walk there. Of someone who sits still, only a dropping arm may be seen.
MIN_LENGTH = 0.4
# Of the area that a fallen body had before a break. Less is something that they left behind.
MIN_BODY_SHARE = 0.3

# The height map has this many rows and columns, and keeps the latest walkers of each cell.
_GRID_SIZE = 8
_MAX_WALKERS = 8
_HEIGHT_MAP_EVERY_S = 0.35
_MIN_WALK_PROBABILITY = 0.6
# In a track's own heights from where it was first seen. A sleeve or a ghost blob does not travel.
_MIN_TRAVEL = 0.3
# In picture heights. Until someone has walked, the picture is taken to be of a room.
_DEFAULT_HEIGHT = 0.6

# A shorter break is no gap, since the gate's own steps are up to 0.2 s.
_MIN_BREAK_S = 0.25
# With no break in the stream, frames are missing when a moving track goes unseen for this long.
_MIN_PAUSE_S = 0.6
# A track that begins this soon after a gap appeared during it, and one that was upright this
# shortly before may have begun to fall.
_NEAR_GAP_S = 1.5
# By then a fall that was seen in part has been confirmed, and someone who only bent is up again.
_GAP_WAIT_S = 4.0
# A shorter gap cannot hold a whole fall.
_MIN_FALL_S = 1.0
_GAP_UPRIGHT_PROBABILITY = 0.5
# Above sensor noise, over more of the picture than a burnt-in clock takes.
_CHANGED_LEVELS, _MIN_CHANGED_SHARE = 20, 0.005


@dataclass
class _Fall:
    """A candidate, or a confirmed fall."""

    number: int
    track: int
    box: Box
    suspected_s: float
    tracked_s: float
    brightness: float
    lying_s: float
    """When it was last possible that someone lay there."""
    fell_again_s: float | None = None
    length: float = 0.0
    """The longest side that its box has had, in picture heights."""
    peak: float = 0.0
    peak_s: float = 0.0
    sampled_s: float = -1.0
    down: float = 0.0
    """The moving average of the probability that the person is on the floor."""
    upright_since_s: float | None = None
    is_confirmed: bool = False
    unseen_since_s: float | None = None
    """When the stream came back from a break. None once they have been seen down again."""
    area_before_break: float = 0.0
    onset: Onset = "sudden"
    reason: str = "went down suddenly and has not got up"
    is_overdue: bool = False
    """They have been on the floor for `down_after`."""

    @property
    def score(self) -> float:
        return self.peak * self.down


class FallRule:
    def __init__(self, floor: FloorWatch | None = None) -> None:
        self._floor = floor
        self._falls: list[_Fall] = []
        self._numbers = itertools.count(1)
        self._height_map = HeightMap()
        self._gaps = GapDetector()

    @property
    def suspected_s(self) -> float | None:
        """When the earliest fall that is not yet confirmed was first suspected."""
        return min(
            (fall.suspected_s for fall in self._falls if not fall.is_confirmed), default=None
        )

    def observe(self, observation: Observation) -> RuleResult:
        self._height_map.update(observation)
        self._add_candidates(observation)
        self._add_lying(self._floor.update(observation) if self._floor else (), observation)
        findings, kept = [], []
        for fall in self._falls:
            if fall.is_confirmed and observation.break_s is not None:
                if fall.unseen_since_s is None:
                    fall.area_before_break = fall.box.area
                fall.unseen_since_s = observation.time_s
            if track := next((t for t in observation.tracks if t.id == fall.track), None):
                fall.box, fall.tracked_s = track.box, observation.time_s
                fall.length = max(fall.length, track.box.longest_side(observation.frame.aspect))
            if track and (prediction := observation.predictions.get(track.id)):
                for sample in (*prediction.replayed, prediction):
                    _add_sample(fall, track, sample)
                if _may_lie_there(fall, track, prediction, observation):
                    fall.lying_s = observation.time_s
            if any(_is_fragment_of(fall, other) for other in self._falls):
                continue
            finding, is_kept = self._evaluate(fall, observation.time_s)
            findings += [finding] if finding else []
            kept += [fall] if is_kept else []
            if self._floor and fall.is_confirmed and not is_kept:
                self._floor.forget(fall.track)
        self._falls = kept
        findings += self._gaps.observe(observation, [fall.is_confirmed for fall in kept])
        watched = frozenset(fall.track for fall in kept)
        return RuleResult(findings, Hints(pin=watched, priority=watched) if kept else None)

    def _add_candidates(self, observation: Observation) -> None:
        now_s = observation.time_s
        for track in observation.tracks:
            prediction = observation.predictions.get(track.id)
            if not prediction or not track.may_be_person or now_s - prediction.time_s >= LAG_S:
                continue
            samples = (*prediction.replayed, prediction)
            falling = (s for s in samples if s.actions.get("fall", 0.0) >= SUSPECT_PROBABILITY)
            first = next(falling, None)
            if first and not any(f.track == track.id or _overlaps(track, f) for f in self._falls):
                number, brightness = next(self._numbers), _brightness(observation)
                self._falls.append(
                    _Fall(number, track.id, track.box, first.time_s, now_s, brightness, now_s)
                )

    def _add_lying(self, lying: Sequence[Lying], observation: Observation) -> None:
        """Someone who stays on the floor has fallen, unless that is known already."""
        now_s = observation.time_s
        for fall in self._falls:
            fall.is_overdue = False
        for each in lying:
            track = each.track
            own = [fall for fall in self._falls if fall.track == track.id or _overlaps(track, fall)]
            if not (known := [fall for fall in own if fall.is_confirmed]):
                number, brightness = next(self._numbers), _brightness(observation)
                new = _Fall(number, track.id, track.box, each.since_s, now_s, brightness, now_s)
                new.is_confirmed, new.onset, new.reason = True, each.onset, each.reason
                new.peak, new.down, new.peak_s = 1.0, each.score, now_s
                self._falls = [fall for fall in self._falls if fall not in own] + (known := [new])
            known[0].is_overdue = True

    def _evaluate(self, fall: _Fall, now_s: float) -> tuple[Finding | None, bool]:
        """The finding, if any, and whether to keep following the fall."""
        upright_s = 0.0 if fall.upright_since_s is None else fall.sampled_s - fall.upright_since_s
        since_peak_s = now_s - fall.peak_s
        if not fall.is_confirmed:
            is_whole = fall.length >= MIN_LENGTH * self._height_map.min_height_at(fall.box)
            is_down = since_peak_s >= STAYS_DOWN_S and not upright_s
            fall.is_confirmed = is_whole and is_down and fall.score >= CONFIRM_SCORE
            if not fall.is_confirmed:
                return None, since_peak_s < CANDIDATE_TIMEOUT_S
        got_up = upright_s >= UPRIGHT_S
        down_s = now_s - fall.suspected_s
        ongoing_role: Literal["resume", "sustain"] = (
            "resume" if fall.unseen_since_s is None else "sustain"
        )
        is_due = fall.is_overdue or since_peak_s <= CANDIDATE_TIMEOUT_S
        is_new = is_due and fall.unseen_since_s is None
        finding = Finding(
            "action",
            ("fall", fall.number),
            "fall",
            (fall.fell_again_s or fall.suspected_s) - LAG_S,
            fall.score,
            f"got up after {down_s:.0f} s" if got_up else fall.reason,
            "person",
            fall.track,
            fall.box,
            # Someone who dropped onto an excluded bed has not fallen when they later sit up.
            role="resolve" if got_up else "start" if is_new else ongoing_role,
            if_gone="lost",
            onset=fall.onset,
        )
        is_lost = now_s - fall.tracked_s >= LOST_S or now_s - fall.lying_s >= EMPTY_S
        return finding, not got_up and not is_lost


def _overlaps(track: Track, fall: _Fall) -> bool:
    return track.box.shared_area(fall.box) > 0.3 * min(track.box.area, fall.box.area)


def _is_fragment_of(fall: _Fall, other: _Fall) -> bool:
    """A body can break into two tracks as it lands."""
    if (
        fall.is_confirmed
        or not other.is_confirmed
        or abs(fall.suspected_s - other.suspected_s) > CANDIDATE_TIMEOUT_S
    ):
        return False
    both = Box.around([fall.box, other.box])
    return both.width <= _MAX_FRAGMENT_SPAN * (fall.box.width + other.box.width) and (
        both.height <= _MAX_FRAGMENT_SPAN * (fall.box.height + other.box.height)
    )


def _brightness(observation: Observation) -> float:
    return float(observation.motion.picture.mean())


def _may_lie_there(
    fall: _Fall, track: Track, prediction: Prediction, observation: Observation
) -> bool:
    return (
        not track.hidden
        or prediction.postures.get("down", 1.0) >= SUSPECT_PROBABILITY
        or _brightness(observation) < DARK_SHARE * fall.brightness
    )


def _add_sample(fall: _Fall, track: Track, sample: Prediction) -> None:
    if sample.time_s <= fall.sampled_s or sample.time_s < fall.suspected_s or not sample.actions:
        return
    fall.sampled_s = sample.time_s
    if not fall.is_confirmed:
        if sample.actions["fall"] > fall.peak + 0.1:
            fall.peak_s = sample.time_s
        fall.peak = max(fall.peak, sample.actions["fall"])
        fall.down += 0.4 * (sample.postures["down"] - fall.down)
    elif sample.actions["fall"] >= CONFIRM_SCORE:
        if sample.time_s - fall.peak_s > CANDIDATE_TIMEOUT_S:
            fall.fell_again_s = sample.time_s
        fall.peak_s = sample.time_s
    # Nobody gets up without moving, and a helper who shares the box is upright too.
    is_up = (
        sample.postures["upright"] >= UPRIGHT_PROBABILITY
        and not track.hidden
        and not track.touching
    )
    is_body = not track.hidden and track.box.area >= MIN_BODY_SHARE * fall.area_before_break
    is_there = is_body and (track.touching or sample.postures["upright"] < UPRIGHT_PROBABILITY)
    if is_there and fall.unseen_since_s is not None and sample.time_s >= fall.unseen_since_s:
        fall.unseen_since_s = None
    if not is_up:
        fall.upright_since_s = None
    elif fall.upright_since_s is None and sample.time_s - track.moved_s < 0.5:
        fall.upright_since_s = sample.time_s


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
                and track.kind == "person"
                and prediction.actions.get("walk", 0) + prediction.actions.get("run", 0)
                >= _MIN_WALK_PROBABILITY
                and distance(box.centre, track.origin.centre, aspect) >= _MIN_TRAVEL * box.height
                and not (track.hidden or track.touching)
            ):
                self._add(track.id, box)

    def min_height_at(self, box: Box) -> float:
        """In picture heights: of the latest walkers at the box's centre, or else anywhere."""
        x, y = box.centre
        if here := self._cells.get((_cell(x), _cell(y))):
            return min(here.values())
        return min([_DEFAULT_HEIGHT, *(min(heights.values()) for heights in self._cells.values())])

    def _add(self, walker: int, box: Box) -> None:
        columns = range(_cell(box.left), _cell(box.right) + 1)
        for cell in itertools.product(columns, range(_cell(box.top), _cell(box.bottom) + 1)):
            heights = self._cells.setdefault(cell, {})
            heights[walker] = min(heights.get(walker, 1.0), box.height)
            if len(heights) > _MAX_WALKERS:
                del heights[next(iter(heights))]


def _cell(fraction: float) -> int:
    return min(max(int(fraction * _GRID_SIZE), 0), _GRID_SIZE - 1)


@dataclass(frozen=True)
class _Gap:
    length_s: float
    ended_s: float
    has_changed: bool


class GapDetector:
    """A fall is recognised by its movement, so one in a gap of the stream is missed.

    A gap is reported as `health` if someone who was upright before it is not after it, or if it
    could hold a whole fall and the picture has changed, but nobody is seen to walk on.
    """

    def __init__(self) -> None:
        self._pending: list[_Gap] = []
        self._upright_s: dict[int, float] = {}
        self._time_s, self._step_s, self._had_motion = math.inf, 0.0, False
        self._picture: Image | None = None

    def observe(self, observation: Observation, falls: Sequence[bool]) -> list[Finding]:
        """`falls` says of each followed fall if it is confirmed, which makes a report needless."""
        self._detect_gap(observation)
        now_s, predictions = observation.time_s, observation.predictions
        self._upright_s = {
            key: now_s
            if prediction.postures.get("upright", 0.0) >= _GAP_UPRIGHT_PROBABILITY
            else self._upright_s.get(key, -math.inf)
            for key, prediction in predictions.items()
        }
        while self._pending and now_s - self._pending[0].ended_s >= _GAP_WAIT_S and all(falls):
            gap = self._pending.pop(0)
            if not falls and self._may_hide_fall(gap, observation):
                self._pending = []
                return [_gap_finding(gap)]
        return []

    def _detect_gap(self, observation: Observation) -> None:
        now_s, break_s = observation.time_s, observation.break_s or 0.0
        step_s, picture = now_s - self._time_s, observation.motion.picture
        # A camera whose every step is long is reported as slow.
        is_pause = self._had_motion and self._step_s < _MIN_PAUSE_S / 2 and step_s >= _MIN_PAUSE_S
        length_s = max(break_s, step_s)
        if (is_pause or break_s >= _MIN_BREAK_S) and length_s < OFFLINE_S:
            self._pending.append(_Gap(length_s, now_s, _pictures_differ(self._picture, picture)))
        self._time_s, self._step_s, self._picture = now_s, step_s, picture
        self._had_motion = any(now_s - track.moved_s < _MIN_PAUSE_S for track in observation.tracks)

    def _may_hide_fall(self, gap: _Gap, observation: Observation) -> bool:
        now_s, has_walked_on = observation.time_s, False
        for track in observation.tracks:
            upright_s = self._upright_s.get(track.id, now_s)
            has_appeared = abs(track.born_s - gap.ended_s) <= _NEAR_GAP_S
            if upright_s < now_s and (has_appeared or upright_s >= gap.ended_s - _NEAR_GAP_S):
                return True
            has_walked_on |= not track.hidden and track.settled_s > now_s - _NEAR_GAP_S
        return gap.length_s >= _MIN_FALL_S and gap.has_changed and not has_walked_on


def _pictures_differ(before: Image | None, after: Image) -> bool:
    if before is None or before.shape != after.shape:
        return True
    return bool((cv2.absdiff(before, after) > _CHANGED_LEVELS).mean() >= _MIN_CHANGED_SHARE)


def _gap_finding(gap: _Gap) -> Finding:
    reason = f"no picture came for {gap.length_s:.1f} s, and someone may have fallen meanwhile"
    return Finding("health", "gap", "gap", gap.ended_s, 1.0, reason, role="once")
