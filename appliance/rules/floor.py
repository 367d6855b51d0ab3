"""People who stay on the floor, however they got there. The fall rule makes the events.

Whoever is not plainly upright is inspected. Three questions follow: is it a person, are they down,
and is it the floor or furniture under them? The answers draw on the body's axis, on how far its top
has dropped since it stood, on what the action model saw while it moved, and on the floor map.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance import xyxy
from appliance.events import Onset
from appliance.frame import Image
from appliance.geometry import Box, distance
from appliance.observation import MAX_LOST_S, Body, Hints, Observation, Prediction, Track
from appliance.rules.floor_map import FloorMap

# Standing: this probability of `upright`, while something of them has moved this recently.
UPRIGHT_PROBABILITY = 0.6
MOVING_S = 0.5
# A box of this height over its width is of someone on their feet, seen from the side.
TALL = 1.5
# From these peaks of `down` or `fall`, the action model may have seen them go down, or surely has.
MAYBE_DOWN, SURELY_DOWN = 0.5, 0.7
# For each sample in which they move, the peak keeps the first share, and the average takes the
# second. So one odd moment does not mark someone who then works at a desk.
DOWN_FADE, MOVING_DOWN_SHARE = 0.997, 0.06
# Someone who is busy, and has not sunk low, is down only from the first average. The second counts
# as a sure peak.
MIN_MOVING_DOWN, SURELY_MOVING_DOWN = 0.25, 0.4

# A person. Who was seen to walk at this height, in picture heights, need only keep some score and
# this share of their length. Anything else needs the second score, and a lead over `animal` that
# falls from the least length, in picture heights, to one that few pets have.
MIN_WALKER_HEIGHT = 0.3
MIN_WALKER_SCORE, MIN_LENGTH_SHARE = 0.22, 0.4
MIN_PERSON_SCORE = 0.36
LENGTHS, MIN_LEADS = (0.24, 0.4), (0.1, -0.1)

# Down. A drop is how far the top of the box has sunk, in standing heights: sitting on a chair
# gives up to 0.35, and crouching 0.43.
MIN_TILT_DEG = 40.0
MIN_ELONGATION = 1.4
MIN_WIDTH = 0.9
MIN_DROP = 0.27
SEATED_DROP, LOW_DROP, SLUMPED_DROP, FLOOR_DROP = 0.3, 0.45, 0.52, 0.7
# Someone who lies along the line of sight still spans this share of their standing height.
STRETCHED_SHARE = 0.75

# Furniture. The lower they have sunk, the higher the bed score that it takes: linear between
# these points. It takes little if their feet have risen, and their top has dropped by less than
# that or than onto a seat. It takes none unless their whole length shows, as from the ceiling.
BED_DROPS, BED_SCORES = (0.35, 0.55, 0.9), (0.35, 0.6, 0.8)
MIN_RISE, RAISED_BED_SCORE = 0.05, 0.08
WALKED_BED_SCORE = 0.8
# A sudden fall is ruled out only by these scores, by how far the feet have risen.
SURE_RISES, SURE_BED_SCORES = (0.0, 0.1, 0.3), (0.6, 0.45, 0.1)
# With someone in the picture the bed score is less sure, and has this weight.
OCCUPIED_WEIGHT = 0.7
# A resting place counts as this bed score, so it hides nobody who was seen to sink to the floor.
RESTING_PLACE_SCORE = 0.58
# So does any place that is not known floor, below this mean grey level: furniture cannot be seen.
DARK_LEVEL = 40.0
MIN_MARK_IOU = 0.5
# Lying on furniture for this long makes it a resting place.
REST_S = 300.0

# A track this young has arrived if its place correlates less than this with the empty room. In an
# older one the light may have changed.
NEW_S, MAX_LIKENESS = 30.0, 0.4
# From this correlation on, whatever is there is part of the room.
UNCHANGED_LIKENESS = 0.9

# Someone moves in so many of the latest seconds if they struggle or are busy. A sleeper does not.
ACTIVITY_S, RESTLESS_S = 30, 12
# A stir changes this share of their box, and so many pixels of the thumbnail, by so many levels.
STIR_EVERY_S = 0.85
MIN_STIR_SHARE, MIN_STIR_PX, STIR_LEVELS = 0.005, 8, 12

# Inspections: the least size in picture heights, the time to settle first, and the waits between
# them. The wait grows while the box stays as it is, but not before a report that is due.
MIN_SIZE = 0.12
MIN_PERSON_VOTE = 0.4
SETTLED_S = 1.0
MIN_WAIT_S, PENDING_WAIT_S, MAX_WAIT_S = 1.5, 5.0, 30.0
SAME_BOX_IOU = 0.6
# For so long after this probability of a fall the wait is short, to see what they have landed on.
LANDING_S, LANDING_PROBABILITY, LANDING_WAIT_S = 2.0, 0.5, 0.6
# The timer stops once those that find nobody on the floor lead the others by so many.
MAX_DOUBTS = 3
# Hysteresis: while it runs, this share of each least score is enough.
HOLD_SHARE = 0.75
# The newest inspection's weight in the averages of the scores.
NEWEST_SHARE = 0.4

_BORDER = 0.03
_AGE_EVERY_S = 3600.0
# A walker leaves a footfall every so many of their heights.
_STRIDE = 0.15


@dataclass(frozen=True, slots=True)
class Lying:
    """Someone who has fallen."""

    track: Track
    since_s: float
    score: float
    onset: Onset
    reason: str


@dataclass(eq=False)
class _Person:
    """What is known of one track, which may turn out to be no person."""

    track: Track
    seen_s: float
    standing: Box
    """Where they last stood at full height, or else were first seen."""
    aspect: float
    has_stood: bool = False
    was_tall: bool = False
    """It has itself stood, large and seen from the side."""
    was_person: bool = False
    is_restored: bool = False
    """It was a person on the floor before a restart."""
    down: float = 0.0
    """The peak probability of being down since they stood. It fades while they move."""
    moving_down: float = 0.0
    """Its moving average, over the samples in which they moved."""
    sampled_s: float = -math.inf
    falling_s: float = -math.inf
    is_alone: bool = True
    """No other person has been in view since then, so they have not left under another id."""
    moves_s: deque[int] = field(default_factory=lambda: deque(maxlen=ACTIVITY_S))
    footfall: Box | None = None
    asked: Box | None = None
    inspected: Box | None = None
    inspected_s: float = -math.inf
    wait_s: float = MIN_WAIT_S
    body: Body | None = None
    """From the last inspection, with its scores averaged while the box has stayed."""
    was_busy: bool = False
    """At the last inspection. A slow fall is movement too, so another follows."""
    is_down: bool = False
    is_surely_on_furniture: bool = False
    doubts: int = 0
    resting_s: float | None = None
    """Since when they have lain on furniture."""
    floor_s: float | None = None
    """Since when they have been on the floor."""
    onset: Onset | None = None
    """None until it is sure that they are no sleeper."""

    @property
    def is_walker(self) -> bool:
        return self.was_tall and self.was_person

    @property
    def length(self) -> float:
        return max(self.standing.longest_side(self.aspect), MIN_SIZE)

    @property
    def hysteresis(self) -> float:
        return 1.0 if self.floor_s is None else HOLD_SHARE

    def drop(self, box: Box) -> float:
        return (box.top - self.standing.top) / self.length

    def rise(self, box: Box) -> float:
        return (self.standing.bottom - box.bottom) / self.length

    def is_tall(self, box: Box) -> bool:
        return box.height >= TALL * box.width * self.aspect

    def active_s(self, now_s: float) -> int:
        return sum(now_s - second <= ACTIVITY_S for second in self.moves_s)

    @property
    def is_as_inspected(self) -> bool:
        return self.inspected is not None and self.track.box.iou(self.inspected) >= SAME_BOX_IOU

    @property
    def has_sunk(self) -> bool:
        """In view, so that they are still there if furniture or the dark now hides them."""
        box = self.track.box
        is_inside = min(box.left, 1 - box.right, 1 - box.bottom) > _BORDER
        is_low = self.down >= MAYBE_DOWN and self.drop(box) >= SEATED_DROP
        return self.is_walker and self.is_alone and is_inside and is_low

    def stand_up(self) -> None:
        self.down, self.is_alone, self.is_down, self.doubts = 0.0, True, False, 0
        self.body = self.floor_s = self.resting_s = self.onset = None
        self.is_surely_on_furniture = self.was_busy = False
        self.moves_s.clear()


class FloorWatch:
    def __init__(self, floor_map: FloorMap, marked: Callable[[], Sequence[Box]]) -> None:
        """`marked` gives the places where someone who lay still was called a false alarm."""
        self._down_after_s: float | None = None
        self.hints = Hints()
        self._map, self._marked = floor_map, marked
        self._people: dict[int, _Person] = {}
        self._aged_s: float | None = None
        self._time_s = 0.0
        self._picture: tuple[Image | None, float] = None, -math.inf
        self._changed: NDArray[np.bool_] | None = None

    def configure(self, down_after_s: float | None) -> None:
        self._down_after_s = down_after_s
        if down_after_s is None:
            for person in self._people.values():
                person.stand_up()

    @property
    def pending(self) -> dict[int, float]:
        """The tracks that will be reported if they stay on the floor, and since when."""
        return {
            key: each.floor_s
            for key, each in self._people.items()
            if each.floor_s is not None and each.onset and not self._is_overdue(each)
        }

    @property
    def is_anyone_down(self) -> bool:
        """On the floor or on furniture, which a run that starts now could not tell as surely."""
        people = self._people.values() if self._down_after_s else ()
        return any(each.is_down or each.has_sunk for each in people)

    def update(self, observation: Observation) -> list[Lying]:
        """Those who have been on the floor for `down_after`, for as long as they stay."""
        self._time_s = now_s = observation.time_s
        if observation.hints.new_view or observation.frame.after_break:
            self._map.clear()
            self._people = {}
        if self._aged_s is None or now_s - self._aged_s >= _AGE_EVERY_S:
            self._map.age(0.0 if self._aged_s is None else now_s - self._aged_s)
            self._aged_s = now_s
        if not (observation.tracks or self._people):
            self.hints = Hints()
            return []
        self._compare_pictures(observation.motion.picture)
        people = [self._follow(track, observation) for track in observation.tracks]
        self._people = {k: p for k, p in self._people.items() if now_s - p.seen_s < MAX_LOST_S}
        in_view = {t.id for t in observation.tracks if t.kind == "person" and not t.hidden}
        for person in people:
            person.is_alone &= not (person.down >= MAYBE_DOWN and in_view - {person.track.id})
            if person.asked and (body := observation.bodies.get(person.asked)):
                self._judge(person, body)
            self._find_onset(person)
            person.asked = person.track.box if self._is_due(person, observation) else None
        people.sort(key=lambda person: person.inspected_s)
        down = [person for person in people if person.floor_s is not None or person.has_sunk]
        self.hints = Hints(
            pin=frozenset(person.track.id for person in down if self._down_after_s),
            inspect=tuple(person.asked for person in people if person.asked),
        )
        return [report for person in people if (report := self._report(person))]

    def forget(self, track: int) -> None:
        """Its fall is over."""
        if person := self._people.get(track):
            person.stand_up()

    def is_on_furniture(self, track: int) -> bool:
        """Surely enough to rule out a sudden fall."""
        return track in self._people and self._people[track].is_surely_on_furniture

    def adopt(self, track: Track, aspect: float) -> None:
        """It was on the floor before a restart."""
        if self._down_after_s is not None:
            person = self._people[track.id] = _Person(track, self._time_s, track.box, aspect)
            person.is_restored, person.down = True, 1.0
            person.floor_s, person.onset = self._time_s, "unseen"

    def _follow(self, track: Track, observation: Observation) -> _Person:
        now_s = observation.time_s
        if not (person := self._people.get(track.id)):
            person = _Person(track, now_s, track.box, observation.frame.aspect)
            # A body may get a new track as it goes down.
            stood = (p for p in self._people.values() if p.has_stood and p.down >= MAYBE_DOWN)
            if earlier := next((p for p in stood if p.track.box.shared_area(track.box)), None):
                person.standing, person.has_stood = earlier.standing, True
            self._people[track.id] = person
        person.track, person.seen_s = track, now_s
        person.was_person |= track.kind == "person"
        has_stirred = person.is_down and not person.onset and self._has_stirred(track.box)
        second = math.floor(now_s if has_stirred else track.moved_s)
        if second > math.floor(track.born_s) and second not in person.moves_s:
            person.moves_s.append(second)
        prediction = observation.predictions.get(track.id)
        is_fresh = prediction and now_s - prediction.time_s < MOVING_S and not track.hidden
        if prediction and prediction.postures and is_fresh:
            self._add_posture(person, prediction)
        return person

    def _compare_pictures(self, picture: Image) -> None:
        """Once a second. The gate learns a movement that repeats as noise, and this does not."""
        (before, then_s), self._changed = self._picture, None
        if self._time_s - then_s >= STIR_EVERY_S:
            self._picture = picture, self._time_s
            if before is not None and before.shape == picture.shape:
                self._changed = cv2.absdiff(before, picture) >= STIR_LEVELS

    def _has_stirred(self, box: Box) -> bool:
        if self._changed is None:
            return False
        inside = self._changed[xyxy.slices(xyxy.from_box(box, self._changed.shape))]
        count, total = np.count_nonzero(inside), np.count_nonzero(self._changed)
        return bool(count >= max(MIN_STIR_SHARE * inside.size, MIN_STIR_PX, total / 2))

    def _add_posture(self, person: _Person, prediction: Prediction) -> None:
        track, standing = person.track, person.standing
        box, postures = track.box, prediction.postures
        if prediction.time_s > person.sampled_s and prediction.time_s - track.moved_s < MOVING_S:
            person.moving_down += MOVING_DOWN_SHARE * (postures["down"] - person.moving_down)
            person.down *= DOWN_FADE
        person.sampled_s = prediction.time_s
        person.down = max(person.down, postures["down"], prediction.actions["fall"])
        if prediction.actions["fall"] >= LANDING_PROBABILITY:
            person.falling_s = prediction.time_s
        if postures["upright"] < UPRIGHT_PROBABILITY or self._time_s - track.moved_s > MOVING_S:
            return
        # The model calls someone upright well into a slow fall, and a helper is upright too.
        is_tall = person.is_tall(box)
        has_moved_on = abs(box.centre[0] - standing.centre[0]) > standing.width
        is_full_height = box.height >= 0.9 * standing.height or box.top <= standing.top
        stood_tall = person.has_stood and person.is_tall(standing)
        if (is_full_height or has_moved_on) and (is_tall or not stood_tall):
            # From the ceiling, whoever stirs where they lie may look tall and upright.
            has_risen = (is_tall or has_moved_on) and not person.is_as_inspected
            if person.is_down and (track.touching or not has_risen):
                return
            person.standing, person.has_stood = box, True
            person.stand_up()
            person.was_tall |= is_tall and box.height >= MIN_WALKER_HEIGHT
            if track.kind == "person":
                self._add_footfall(person)

    def _add_footfall(self, person: _Person) -> None:
        box, last = person.track.box, person.footfall
        if last is None or distance(box.feet, last.feet, person.aspect) >= _STRIDE * box.height:
            person.footfall = box
            # Feet that move without the head are a box that grows. At the border they are cut off.
            has_stepped = last and abs(box.height - last.height) < _STRIDE * box.height
            if has_stepped and box.bottom < 1 - _BORDER and not person.track.touching:
                self._map.add_footfall(box)

    def _is_due(self, person: _Person, observation: Observation) -> bool:
        track, now_s, aspect = person.track, observation.time_s, observation.frame.aspect
        box, waited_s = track.box, now_s - person.inspected_s
        if now_s - person.falling_s <= LANDING_S and box.longest_side(aspect) >= MIN_SIZE:
            return waited_s >= LANDING_WAIT_S
        if self._down_after_s is None:
            return False
        if person.doubts:
            return waited_s >= MIN_WAIT_S
        if person.floor_s is not None and not self._is_overdue(person) and person.onset:
            return waited_s >= min(person.wait_s, PENDING_WAIT_S)
        if not person.is_down:
            prediction = observation.predictions.get(track.id)
            vote = prediction.person_score if prediction and track.kind != "vehicle" else 0.0
            is_tall = person.is_tall(box) and person.drop(box) < SEATED_DROP
            if (
                (track.kind != "person" and vote < MIN_PERSON_VOTE)
                or box.longest_side(aspect) < MIN_SIZE
                or (track.hidden and not person.has_sunk)
                or (person.down < MAYBE_DOWN and (is_tall or now_s - track.settled_s < SETTLED_S))
            ):
                return False
        if not person.is_as_inspected:
            return waited_s >= MIN_WAIT_S
        has_changed = track.moved_s > person.inspected_s - SETTLED_S or track.hidden
        return (has_changed or person.is_down or person.was_busy) and waited_s >= person.wait_s

    def _judge(self, person: _Person, body: Body) -> None:
        track, now_s = person.track, self._time_s
        is_same = person.is_as_inspected
        person.wait_s = min(person.wait_s * 1.5, MAX_WAIT_S) if is_same else MIN_WAIT_S
        person.inspected, person.inspected_s = track.box, now_s
        is_landing = now_s - person.falling_s <= LANDING_S
        if is_same and person.body and not is_landing:
            body = _averaged(person.body, body)
        # Whoever was taken for busy has been as they are now since they last moved.
        known_s = min(track.moved_s if person.was_busy else now_s, now_s - MIN_WAIT_S)
        person.body, person.was_busy = body, person.active_s(now_s) >= RESTLESS_S
        if _is_person(person, body):
            is_down = _is_down(person, body)
        else:
            is_down = person.has_sunk and person.drop(track.box) >= LOW_DROP
        is_on_furniture = self._is_on_furniture(person, body)
        person.is_surely_on_furniture = is_on_furniture and _is_surely_raised(person, body)
        is_on_floor = is_down and not is_on_furniture and self._down_after_s is not None
        if person.floor_s is not None and not is_on_floor:
            person.doubts += 1
            if person.doubts < MAX_DOUBTS:
                return
        person.is_down, person.doubts = is_down, max(person.doubts - 1, 0) if is_on_floor else 0
        if not is_on_floor:
            person.floor_s = person.onset = None
        elif person.floor_s is None:
            person.floor_s = max(track.settled_s, known_s)
        if not (is_down and is_on_furniture and person.has_stood):
            person.resting_s = None
        elif person.resting_s is None:
            person.resting_s = now_s
        elif now_s - person.resting_s >= REST_S:
            person.resting_s = now_s
            self._map.add_rest(body.box)

    def _is_on_furniture(self, person: _Person, body: Body) -> bool:
        box, bed = body.box, _bed_score(body)
        if self._map.is_floor(box) or (person.is_restored and not person.has_stood):
            return bed >= WALKED_BED_SCORE
        is_marked = any(person.track.box.iou(mark) >= MIN_MARK_IOU for mark in self._marked())
        picture, _ = self._picture
        is_dark = picture is not None and picture.mean() < DARK_LEVEL
        is_marked = is_marked and not self._map.is_walked_on(box)
        if is_dark or is_marked or self._map.is_resting_place(box):
            bed = max(bed, RESTING_PLACE_SCORE)
        drop, rise = person.drop(box), person.rise(box)
        is_raised = (
            person.is_walker and rise >= MIN_RISE and drop < max(SEATED_DROP, rise + MIN_RISE)
        )
        is_raised = is_raised and (bed >= RAISED_BED_SCORE or not _is_stretched(person, body))
        return is_raised or bed >= float(np.interp(drop, BED_DROPS, BED_SCORES))

    def _find_onset(self, person: _Person) -> None:
        """Someone found lying where nobody is known to walk may be asleep, unless they struggle."""
        body = person.body
        if person.onset or person.floor_s is None or not (body and person.was_person):
            return
        # A sleeper's track may begin on a raised arm, which drops too.
        share, drop = person.length / max(body.length, MIN_SIZE), person.drop(body.box)
        has_dropped = drop >= (SEATED_DROP if share >= STRETCHED_SHARE else FLOOR_DROP)
        has_dropped = has_dropped and share >= MIN_LENGTH_SHARE
        is_new = self._time_s - person.track.born_s <= NEW_S and body.empty_likeness < MAX_LIKENESS
        has_sunk = person.has_stood and (person.is_walker or body.empty_likeness < MAX_LIKENESS)
        if has_sunk or has_dropped or is_new:
            person.onset = "gradual"
        elif self._map.is_floor(body.box) or person.active_s(self._time_s) >= RESTLESS_S:
            person.onset = "unseen"

    def _is_overdue(self, person: _Person) -> bool:
        since_s, limit_s = person.floor_s, self._down_after_s
        return since_s is not None and limit_s is not None and self._time_s - since_s >= limit_s

    def _report(self, person: _Person) -> Lying | None:
        since_s, onset, body = person.floor_s, person.onset, person.body
        if since_s is None or not (onset and body and self._is_overdue(person)) or person.doubts:
            return None
        how = "sank down" if onset == "gradual" else "was found lying"
        reason = f"{how}, and has been on the floor for {self._time_s - since_s:.0f} s"
        score = (1 + max(body.person_score, person.down) * (1 - body.empty_bed_score)) / 2
        return Lying(person.track, since_s, score, onset, reason)


def _averaged(old: Body, new: Body) -> Body:
    names = "person_score", "animal_score", "bed_score", "empty_bed_score"
    steps = {name: NEWEST_SHARE * (getattr(new, name) - getattr(old, name)) for name in names}
    return replace(new, **{name: getattr(old, name) + step for name, step in steps.items()})


def _bed_score(body: Body) -> float:
    return max(body.empty_bed_score, OCCUPIED_WEIGHT * body.bed_score)


def _is_surely_raised(person: _Person, body: Body) -> bool:
    rise = person.rise(body.box) if person.was_tall and person.drop(body.box) < LOW_DROP else 0.0
    return _bed_score(body) >= float(np.interp(rise, SURE_RISES, SURE_BED_SCORES))


def _is_person(person: _Person, body: Body) -> bool:
    has_collapsed = person.was_person and person.drop(body.box) >= FLOOR_DROP
    if person.is_walker or person.is_restored or has_collapsed:
        is_whole = body.length >= MIN_LENGTH_SHARE * person.standing.height
        return is_whole and body.person_score >= person.hysteresis * MIN_WALKER_SCORE
    is_far = (
        person.has_stood and person.is_tall(person.standing) and person.drop(body.box) >= LOW_DROP
    )
    is_large = body.length >= (MIN_SIZE if is_far else LENGTHS[0])
    lead = float(np.interp(body.length, LENGTHS, MIN_LEADS))
    min_score = max(person.hysteresis * MIN_PERSON_SCORE, body.animal_score + lead)
    return is_large and body.person_score >= min_score


def _is_stretched(person: _Person, body: Body) -> bool:
    is_whole = body.length >= STRETCHED_SHARE * person.standing.height
    return is_whole and body.elongation >= MIN_ELONGATION


def _body_drop(person: _Person, body: Body) -> float:
    """The detector can take a chair for the body, and so can the track, but the chair was there."""
    if body.empty_likeness >= UNCHANGED_LIKENESS:
        return 0.0
    drops = person.drop(body.box), person.drop(person.track.box)
    return max(drops) if body.empty_likeness < MAX_LIKENESS else min(drops)


def _is_down(person: _Person, body: Body) -> bool:
    """Lying, curled up or slumped. Not crouching, kneeling or sitting, even over a desk."""
    has_arrived, drop = body.empty_likeness < MAX_LIKENESS, _body_drop(person, body)
    if person.was_busy and drop < LOW_DROP and person.moving_down < MIN_MOVING_DOWN:
        return False
    # At some rotations the detector takes in a desk too, so the plain box must agree.
    is_wide = body.box.width * person.aspect >= MIN_WIDTH * body.box.height
    is_level = is_wide and body.tilt_deg >= MIN_TILT_DEG
    # A walker's peak is meant to fade, as they may have sat down at a desk.
    share = 1.0 if person.is_walker else person.hysteresis
    moves_as_down = person.moving_down >= share * SURELY_MOVING_DOWN
    is_sure = person.down >= share * SURELY_DOWN or (
        person.down >= MAYBE_DOWN and (moves_as_down or (person.is_walker and has_arrived))
    )
    # From the ceiling, and along the line of sight, the top hardly drops.
    is_lying = is_level or has_arrived or moves_as_down
    if is_sure and _is_stretched(person, body) and (is_lying or drop >= MIN_DROP):
        return True
    if is_level and drop >= MIN_DROP:
        signs = is_sure, body.elongation >= MIN_ELONGATION, drop >= LOW_DROP, drop >= FLOOR_DROP
        return sum(signs) >= 2
    is_low = drop >= (SLUMPED_DROP if is_sure else FLOOR_DROP)
    return person.is_walker and is_low and not person.was_busy
