from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.geometry import Box
from appliance.observation import Body, Hints, Motion, Observation
from appliance.rules.fall_memory import Room
from appliance.rules.floor import REST_S
from appliance.rules.floor_map import HALF_LIFE_S, MAX_COUNT, FloorMap
from appliance.rules.lifecycle import EventLifecycle
from appliance.rules.marks import Movement
from appliance.rules.registry import RuleRegistry
from tests.support.predictions import predicted_track

PICTURE = np.full((12, 16), 150, np.uint8)
STANDING = Box(0.45, 0.25, 0.1, 0.55)
ON_FLOOR = Box(0.3, 0.68, 0.4, 0.15)
ON_BED = Box(0.3, 0.505, 0.4, 0.15)
ON_SOFA = Box(0.3, 0.35, 0.4, 0.15)
HEAD = Box(0.42, 0.55, 0.2, 0.1)
CROUCHED = Box(0.42, 0.48, 0.2, 0.32)


def body(box, tilt_deg=85.0, elongation=2.0, bed=0.05, person=0.55, animal=0.2, likeness=0.6):
    length = box.longest_side(4 / 3)
    return Body(box, person, animal, tilt_deg, elongation, length, bed, bed, likeness)


def still(box, **track):
    """The action model calls whatever is still `low`."""
    return predicted_track("other", "low", box=box, moved_s=0.0, settled_s=0.0, **track)


def stirring(box, **track):
    return predicted_track("other", "low", box=box, settled_s=0.0, **track)


class Home:
    """A camera's rules, with an object detector that gives the scripted answer."""

    def __init__(self, **camera):
        self.room = Room()
        self.registry = RuleRegistry(room=self.room)
        settings = CameraSettings(source="webcam", events=["action"], actions=["fall"], **camera)
        self._rules, self._lifecycle = self.registry.configure(settings), EventLifecycle(settings)
        self.time_s, self.hints, self.inspections = 0.0, Hints(), 0

    def play(self, seconds, *scripts, answer=None, new_view=False):
        events = []
        for _ in range(round(seconds / 0.2)):
            self.time_s += 0.2
            now = [at(self.time_s) for at in scripts]
            bodies = dict.fromkeys(self.hints.inspect[:1], answer) if answer else {}
            self.inspections += len(bodies)
            observation = Observation(
                Frame(PICTURE, self.time_s, PICTURE.copy),
                Motion(True, PICTURE, PICTURE, PICTURE),
                tuple(track for track, _ in now),
                {track.id: prediction for track, prediction in now},
                None,
                replace(self.hints, new_view=new_view),
                bodies=bodies,
            )
            findings, self.hints = [], Hints()
            for result in (rule.observe(observation) for rule in self._rules):
                findings += result.findings
                self.hints |= result.hints or Hints()
            events += self._lifecycle.update(findings, self.time_s, None)
        return events

    def stand(self, seconds=2.0):
        return self.play(seconds, predicted_track("walk", box=STANDING))

    def lie(self, seconds, box=ON_FLOOR, **how):
        return self.play(seconds, still(box), answer=body(box, **how))

    def move(self, seconds, box=ON_FLOOR):
        script = predicted_track("other", "down", box=box, settled_s=0.0)
        return self.play(seconds, script, answer=body(box))

    def walk_over(self, place):
        for y in np.linspace(place.top, place.bottom, 5):
            for x in np.linspace(place.left, place.right, 12):
                feet_there = Box(x - 0.05, y - 0.45, 0.1, 0.45)
                self.play(0.2, predicted_track("walk", box=feet_there, key=9))
        self.play(6)

    def mark(self, box):
        self.registry.marks.marked["1"] = Movement("fall", box, "")


def outline(events):
    return [(event.phase, event.onset, event.ended) for event in events]


@pytest.mark.parametrize("down_after", [10, 30, 300])
def test_slow_collapse_is_a_fall_after_down_after_and_ends_on_getting_up(down_after):
    home = Home(down_after=down_after)
    assert home.stand() + home.lie(down_after - 2) == []
    [start] = home.lie(4)
    assert (start.label, start.onset, start.box) == ("fall", "gradual", ON_FLOOR)
    assert start.time_s - start.start_s == pytest.approx(down_after, abs=0.3)
    assert home.lie(60) == []
    assert outline(home.stand()) == [("end", "gradual", "resolved")]
    assert home.stand(down_after + 5) == []


def test_false_turns_it_off_and_costs_no_inspection():
    home = Home(down_after=False)
    assert home.stand() + home.lie(100) == []
    assert (home.inspections, home.hints.pin) == (0, frozenset())


def test_getting_up_in_time_starts_the_timer_afresh():
    home = Home()
    assert [event for _ in range(3) for event in home.stand() + home.lie(25)] == []


def test_one_doubtful_inspection_does_not_stop_the_timer():
    home = Home()
    home.stand()
    home.lie(15)
    count = home.inspections
    while home.inspections == count:
        home.lie(0.2, person=0.0, animal=0.9)
    assert len(home.lie(33 - home.time_s)) == 1


@pytest.mark.parametrize(("first_score", "falls"), [(0.3, 1), (0.19, 0)])
def test_weak_person_score_keeps_the_timer_running_but_does_not_start_it(first_score, falls):
    home = Home()
    home.stand()
    assert len(home.lie(3, person=first_score) + home.lie(35, person=0.19)) == falls


@pytest.mark.parametrize(
    ("box", "how"),
    [
        (CROUCHED, {"tilt_deg": 10, "elongation": 1.2}),
        (CROUCHED, {"tilt_deg": 60, "elongation": 1.1}),
        (ON_BED, {"bed": 0.55}),
        (ON_SOFA, {"bed": 0.1}),
        (ON_FLOOR, {"bed": 0.9}),
        (ON_FLOOR, {"person": 0.1, "animal": 0.1}),
    ],
    ids=["kneeling", "crouching", "bed", "sofa that is hardly detected", "low bed", "nobody"],
)
def test_these_are_no_fall(box, how):
    home = Home()
    assert home.stand() + home.lie(120, box, **how) == []


@pytest.mark.parametrize(("script", "falls"), [(still, 1), (stirring, 0)])
def test_sitting_on_the_floor_is_a_fall_only_if_slumped(script, falls):
    home, seated = Home(), Box(0.42, 0.55, 0.2, 0.26)
    home.stand()
    home.play(1, predicted_track("other", "down", box=seated))
    assert len(home.play(60, script(seated), answer=body(seated, 10, 1.2))) == falls


def test_sudden_fall_stays_one_event_and_kneeling_keeps_it_open():
    home = Home()
    home.stand()
    events = home.play(2, predicted_track("fall", "down", box=ON_FLOOR), answer=body(ON_FLOOR))
    events += home.lie(60) + home.play(60, stirring(CROUCHED), answer=body(CROUCHED, 5, 1.3))
    assert outline(events + home.stand()) == [
        ("start", "sudden", None),
        ("end", "sudden", "resolved"),
    ]


@pytest.mark.parametrize("down_after", [30, False])
def test_dropping_onto_a_bed_is_no_sudden_fall_unless_the_model_is_sure(down_after):
    home = Home(down_after=down_after)
    home.stand()
    drop = predicted_track("fall", "down", 0.75, box=ON_BED)
    events = home.play(2.4, drop, answer=body(ON_BED, bed=0.9))
    assert events + home.lie(60, ON_BED, bed=0.9) == []


def test_roll_from_a_bed_is_a_fall_even_if_they_were_never_seen_standing():
    home = Home()
    assert home.lie(100, ON_BED, bed=0.9) == []
    assert outline(home.move(2) + home.lie(35)) == [("start", "gradual", None)]


def test_zone_excludes_lying_inside_it_only():
    mat = {"polygon": [[0, 0.75], [1, 0.75], [1, 1], [0, 1]], "exclude": ["fall"]}
    home = Home(zones={"mat": mat})
    assert home.stand() + home.lie(60) == []
    assert len(home.lie(35, replace(ON_FLOOR, top=0.55))) == 1


@pytest.mark.parametrize(("other_is_seen", "falls"), [(False, 1), (True, 0)])
def test_sinking_out_of_sight_is_a_fall_unless_they_may_have_walked_on(other_is_seen, falls):
    home, nothing = Home(), body(HEAD, person=0.05, animal=0.05)
    home.stand()
    home.play(1, predicted_track("other", "down", box=HEAD), answer=nothing)
    assert home.hints.pin == {1}
    others = [predicted_track("walk", key=2, box=replace(STANDING, left=0.8))] * other_is_seen
    assert len(home.play(40, still(HEAD, hidden=True), *others, answer=nothing)) == falls


def test_work_at_a_desk_is_no_fall_although_the_arms_give_a_level_axis():
    home, desk = Home(), Box(0.35, 0.35, 0.25, 0.25)
    home.stand()
    assert home.move(1, desk) + home.play(120, stirring(desk), answer=body(desk, bed=0.0)) == []
    home = Home()
    home.walk_over(desk)
    assert home.play(120, stirring(desk), answer=body(desk, bed=0.0)) == []


@pytest.mark.parametrize("script", [still, stirring])
def test_chair_that_the_detector_takes_for_the_body_of_whoever_sits_on_it_is_no_fall(script):
    home, seated, chair = Home(), Box(0.4, 0.42, 0.2, 0.38), Box(0.38, 0.55, 0.25, 0.25)
    assert home.stand() + home.play(60, script(seated), answer=body(chair)) == []


@pytest.mark.parametrize(("likeness", "falls"), [(0.95, 0), (0.6, 1)])
def test_track_that_slips_onto_the_base_of_a_chair_is_no_fall(likeness, falls):
    home = Home()
    assert len(home.stand() + home.lie(60, likeness=likeness)) == falls


def test_someone_who_slumps_after_a_long_struggle_is_inspected_again():
    home, slumped = Home(), Box(0.4, 0.66, 0.12, 0.16)
    sitting = body(slumped, tilt_deg=10, elongation=1.1)
    sitting = replace(sitting, length=0.3)
    assert home.stand() + home.play(20, stirring(slumped), answer=sitting) == []
    events = home.play(90, still(slumped), answer=sitting)
    assert outline(events) == [("start", "gradual", None)]


def test_thing_that_was_put_down_and_never_named_a_person_is_no_fall():
    home, lying = Home(), predicted_track("other", "down", box=ON_FLOOR, settled_s=0.0)

    def pile(time_s):
        track, prediction = lying(time_s)
        return replace(track, kind="other", is_kind_sure=False), prediction

    assert home.play(90, pile, answer=body(ON_FLOOR, likeness=0.1)) == []
    assert home.inspections


def test_someone_found_lying_must_struggle_unless_people_walk_there():
    home = Home()
    assert home.move(2) + home.lie(100) == []
    assert outline(home.move(15)) == [("start", "unseen", None)]
    home = Home()
    home.walk_over(ON_FLOOR)
    assert outline(home.move(1) + home.lie(35)) == [("start", "unseen", None)]


def test_restless_pet_on_walked_floor_is_no_fall():
    home, pet = Home(), Box(0.4, 0.7, 0.15, 0.1)
    home.walk_over(ON_FLOOR)
    assert home.move(60, pet) == []


def test_bed_that_was_slept_on_is_remembered_until_the_camera_moves():
    home = Home()
    home.stand()
    home.lie(REST_S + 60, ON_BED, bed=0.9)
    assert home.stand() + home.lie(60, ON_BED, bed=0.0) == []
    home.play(0.2, new_view=True)
    assert len(home.stand() + home.lie(60, ON_BED, bed=0.0)) == 1


@pytest.mark.parametrize(
    ("box", "is_walked_on", "falls"), [(ON_BED, False, 0), (ON_BED, True, 1), (ON_FLOOR, False, 1)]
)
def test_mark_never_quietens_walked_floor_or_a_drop_to_the_floor(box, is_walked_on, falls):
    home = Home()
    home.mark(box)
    if is_walked_on:
        home.walk_over(replace(box, width=box.width / 4))
    assert len(home.stand() + home.lie(40, box)) == falls


def test_someone_who_sits_for_long_is_seldom_inspected():
    home = Home()
    home.stand()
    home.play(900, stirring(CROUCHED), answer=body(CROUCHED, 5, 1.3))
    assert 25 < home.inspections < 40


fractions = st.floats(-0.5, 1.5)


@given(st.lists(st.builds(Box, fractions, fractions, st.floats(0, 1), st.floats(0, 1))))
def test_floor_map_is_bounded_never_rests_on_floor_and_fades(boxes):
    floor = FloorMap()
    for box in boxes * 20:
        floor.add_footfall(box)
        floor.add_rest(box)
    assert max(floor.footfalls.max(), floor.rests.max()) <= MAX_COUNT
    assert not any(floor.is_floor(box) and floor.is_resting_place(box) for box in boxes)
    floor.age(6 * HALF_LIFE_S)
    assert not any(floor.is_walked_on(box) or floor.is_resting_place(box) for box in boxes)
