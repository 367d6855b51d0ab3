from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.rules import INSIDE, OUTSIDE, RIGHT_HALF, ScriptedTrack, ZonePlayer

BERLIN = ZoneInfo("Europe/Berlin")


def phases(events):
    return [event.ended or event.phase for event in events]


@pytest.mark.parametrize("step_s", [0.1, 0.2, 0.5])
def test_intrusion_starts_when_the_feet_enter_and_ends_after_they_leave(step_s):
    rules = ZonePlayer.zone(step_s, intrusion=True)
    (start,) = rules.play(4, ScriptedTrack(OUTSIDE, INSIDE))
    assert (start.type, start.label, start.kind, start.track) == ("intrusion", "yard", "person", 1)
    assert start.start_s == pytest.approx(2, abs=step_s + 0.01)
    assert rules.visits.occupancy() == {"yard": {"person": 1, "vehicle": 0}}
    rules.play(4, ScriptedTrack(INSIDE, OUTSIDE))
    rules.play(4, ScriptedTrack(OUTSIDE))
    assert phases(rules.events) == ["start", "resolved"]
    assert rules.visits.occupancy() == {"yard": {"person": 0, "vehicle": 0}}


def test_body_over_a_zone_is_not_in_it():
    upper = [[0, 0], [1, 0], [1, 0.7], [0, 0.7]]
    rules = ZonePlayer(zones={"wall": {"polygon": upper, "intrusion": True}})
    assert rules.play(5, ScriptedTrack(OUTSIDE, INSIDE)) == []


def test_feet_cut_off_by_the_picture_are_in_a_zone_drawn_nearly_to_its_edge():
    floor = [[0.01, 0.5], [0.99, 0.5], [0.99, 0.99], [0.01, 0.99]]
    rules = ZonePlayer(zones={"floor": {"polygon": floor, "intrusion": True}})
    assert phases(rules.play(2, ScriptedTrack((0.5, 1.0)))) == ["start"]


@pytest.mark.parametrize("kind", ["other", "vehicle", "animal", None])
def test_rules_apply_only_to_the_zones_kinds(kind):
    rules = ZonePlayer.zone(intrusion=True, loitering=1, kinds=["person"])
    assert rules.play(5, ScriptedTrack(OUTSIDE, INSIDE, kind=kind)) == []


@pytest.mark.parametrize(
    ("listed", "reasons"),
    [("animal", ["an animal entered"]), ("other", ["an animal entered", "something entered"])],
)
def test_other_covers_animals_and_animal_covers_them_alone(listed, reasons):
    rules = ZonePlayer.zone(intrusion=True, kinds=[listed])
    tracks = [ScriptedTrack(INSIDE, id=n, kind=kind) for n, kind in enumerate(["animal", "other"])]
    assert sorted(event.reason for event in rules.play(2, *tracks)) == reasons
    assert rules.visits.occupancy() == {"yard": {listed: len(reasons)}}


def test_a_sleeping_animal_is_neither_a_left_object_nor_inactive():
    rules = ZonePlayer.zone(left_object=2, inactivity=2, kinds=["animal", "other"])
    assert rules.play(10, ScriptedTrack(INSIDE, kind="animal")) == []


@given(st.lists(st.floats(-0.025, 0.025), min_size=1, max_size=120))
def test_jitter_on_the_edge_makes_one_intrusion_at_most(offsets):
    rules = ZonePlayer.zone(intrusion=True)
    for offset in offsets:
        rules.play(0.2, ScriptedTrack((0.5 + offset, 0.8)))
    assert phases(rules.events) in ([], ["start"])


def test_track_that_is_lost_and_comes_back_is_one_visit():
    rules = ZonePlayer.zone(intrusion=True, loitering=10)
    rules.play(6, ScriptedTrack(INSIDE))
    rules.play(2)
    assert rules.visits.occupancy() == {"yard": {"person": 0, "vehicle": 0}}
    rules.play(3, ScriptedTrack((0.8, 0.8)))
    assert [(event.type, event.phase) for event in rules.events] == [
        ("intrusion", "start"),
        ("loitering", "start"),
    ]


def test_each_intruder_has_an_event():
    events = ZonePlayer.zone(intrusion=True).play(
        2, ScriptedTrack(INSIDE), ScriptedTrack((0.8, 0.8), id=2)
    )
    assert [event.track for event in events] == [1, 2]


def test_parked_vehicle_stops_intruding():
    events = ZonePlayer.zone(1, intrusion=True).play(40, ScriptedTrack(INSIDE, kind="vehicle"))
    assert phases(events) == ["start", "resolved"]


@given(st.integers(2, 20), st.lists(st.integers(1, 25), min_size=1, max_size=4))
def test_loitering_counts_each_unbroken_stay_that_is_long_enough(limit_s, stays_s):
    rules = ZonePlayer.zone(0.25, loitering=limit_s)
    for stay_s in stays_s:
        rules.play(stay_s, ScriptedTrack(INSIDE))
        rules.play(5, ScriptedTrack(OUTSIDE))
    starts = [event for event in rules.events if event.phase == "start"]
    assert len(starts) == sum(stay_s > limit_s for stay_s in stays_s)
    assert all(e.time_s - e.start_s == pytest.approx(limit_s, abs=0.3) for e in starts)


def test_inactivity_is_traced_back_to_the_last_movement_and_resolved_by_the_next():
    rules = ZonePlayer.zone(1, inactivity=600)
    assert rules.play(700, ScriptedTrack(INSIDE, moves_in_place=True)) == []
    (start,) = rules.play(3600, ScriptedTrack(INSIDE))
    assert (start.start_s, start.time_s) == (700, 1300)
    assert phases(rules.play(1, ScriptedTrack(INSIDE, moves_in_place=True))) == ["resolved"]


def test_inactive_person_who_is_lost_from_sight_is_not_called_well():
    rules = ZonePlayer.zone(inactivity=5)
    rules.play(10, ScriptedTrack(INSIDE))
    assert phases(rules.play(10)) == ["lost"]


def test_empty_room_and_furniture_are_not_inactive():
    assert ZonePlayer.zone(inactivity=2).play(10, ScriptedTrack(INSIDE, kind="other")) == []


@pytest.mark.parametrize("kind", ["other", "vehicle"])
def test_left_object_is_traced_back_to_when_it_stopped(kind):
    rules = ZonePlayer.zone(1, left_object=90)
    rules.play(10, ScriptedTrack(OUTSIDE, INSIDE, kind=kind))
    (start,) = rules.play(200, ScriptedTrack(INSIDE, kind=kind))
    assert (start.start_s, start.time_s, start.kind) == (10, 100, kind)
    assert rules.hints.hold == {1}
    assert phases(rules.play(10, ScriptedTrack(INSIDE, OUTSIDE, kind=kind))) == ["resolved"]


@pytest.mark.parametrize(
    "scripted",
    [
        ScriptedTrack(INSIDE),
        ScriptedTrack(INSIDE, kind="other", moves_in_place=True),
        ScriptedTrack(INSIDE, kind="other", size=(0.03, 0.03)),
        ScriptedTrack(OUTSIDE, kind="other"),
    ],
    ids=["person", "person taken for an object", "speck", "outside"],
)
def test_what_is_not_a_left_object(scripted):
    assert ZonePlayer.zone(left_object=3).play(10, scripted) == []


def test_crowd_is_one_event_though_its_count_dips():
    rules = ZonePlayer.zone(crowd=3)
    people = [ScriptedTrack((0.55 + 0.1 * n, 0.8), id=n + 1) for n in range(3)]
    assert rules.play(5, *people[:2], ScriptedTrack(INSIDE, id=9, kind="vehicle")) == []
    assert rules.play(0.8, *people) == []
    rules.play(2, *people[:2])
    for _ in range(3):
        rules.play(3, *people)
        rules.play(3, *people[:2])
    rules.play(6, *people[:2])
    assert phases(rules.events) == ["start", "resolved"]
    assert rules.events[0].reason == "3 people are here"


@pytest.mark.parametrize(("day", "hours"), [((3, 20), 8), ((3, 27), 7), ((10, 30), 9)])
def test_zone_is_armed_by_the_wall_clock_past_midnight_and_daylight_saving(day, hours):
    evening = datetime(2027, *day, 21, tzinfo=BERLIN)
    rules = ZonePlayer.zone(60, evening, intrusion=True, schedule="sat 22:00-06:00")
    start, end = rules.play(12 * 3600, ScriptedTrack(INSIDE))
    assert (start.time_s, end.time_s, end.ended) == (3600, (1 + hours) * 3600, "disarmed")


def test_exclude_silences_inactivity_on_a_bed_within_the_zone():
    room = {"polygon": [[0, 0], [1, 0], [1, 1], [0, 1]], "inactivity": 5}
    bed = {"polygon": RIGHT_HALF, "exclude": ["inactivity"]}
    for x, expected in ((0.8, []), (0.2, ["inactivity"])):
        rules = ZonePlayer(zones={"room": room, "bed": bed})
        assert [event.type for event in rules.play(10, ScriptedTrack((x, 0.6)))] == expected
