import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.accuracy.analysis import analyze
from tests.support.rules import ScriptedTrack, ZonePlayer

LEFT, RIGHT, TOP, BOTTOM = (0.2, 0.6), (0.8, 0.6), (0.5, 0.35), (0.5, 0.85)


def line(start=(0.5, 0.4), end=(0.5, 0.9), **more):
    return ZonePlayer(lines={"gate": {"from": start, "to": end, **more}})


def directions(events):
    return [event.direction for event in events]


@pytest.mark.parametrize("drawn_backward", [False, True])
@pytest.mark.parametrize(
    ("ends", "path", "direction"),
    [
        ([(0.5, 0), (0.5, 1)], (LEFT, RIGHT), "right"),
        ([(0.5, 0), (0.5, 1)], (RIGHT, LEFT), "left"),
        ([(0, 0.6), (1, 0.6)], (TOP, BOTTOM), "down"),
        ([(0, 0.6), (1, 0.6)], (BOTTOM, TOP), "up"),
        # On a wide picture this diagonal is nearer to level.
        ([(0.2, 0.2), (0.8, 1.0)], (TOP, BOTTOM), "down"),
    ],
)
def test_direction_is_as_seen_on_the_picture(ends, path, direction, drawn_backward):
    (event,) = line(*(ends[::-1] if drawn_backward else ends)).play(4, ScriptedTrack(*path))
    assert (event.phase, event.label, event.direction) == ("once", "gate", direction)
    assert event.start_s == pytest.approx(2, abs=0.05)


def test_names_rename_directions():
    rules = line(names={"right": "in"})
    rules.play(2, ScriptedTrack(LEFT, RIGHT))
    rules.play(2, ScriptedTrack(RIGHT, LEFT))
    assert directions(rules.events) == ["in", "left"]


def test_walking_round_the_end_is_no_crossing():
    rules = line()
    for start, end in itertools.pairwise([LEFT, (0.2, 0.35), (0.8, 0.35), RIGHT]):
        assert rules.play(2, ScriptedTrack(start, end)) == []
    assert directions(rules.play(2, ScriptedTrack(RIGHT, LEFT))) == ["left"]


def test_other_kinds_are_not_counted():
    assert line(kinds=["vehicle"]).play(2, ScriptedTrack(LEFT, RIGHT)) == []


@pytest.mark.parametrize(
    ("listed", "kind", "counted"),
    [
        ("animal", "animal", ["animal"]),
        ("other", "animal", ["animal"]),
        ("animal", "other", []),
        ("person", "animal", []),
    ],
)
def test_other_covers_animals_and_animal_covers_them_alone(listed, kind, counted):
    events = line(kinds=[listed]).play(2, ScriptedTrack(LEFT, RIGHT, kind=kind))
    assert [event.kind for event in events] == counted


def test_crossing_waits_for_the_model_to_name_the_kind():
    rules = line()
    assert rules.play(1, ScriptedTrack(LEFT, RIGHT, kind="other")) == []
    (event,) = rules.play(1, ScriptedTrack(RIGHT))
    assert event.start_s == pytest.approx(0.5, abs=0.05)


def test_hidden_track_crosses_only_if_it_comes_out_on_the_far_side():
    rules = line()
    rules.play(1, ScriptedTrack(LEFT), ScriptedTrack(LEFT, id=2))
    assert rules.play(1, *(ScriptedTrack(LEFT, RIGHT, id=n, hidden=True) for n in (1, 2))) == []
    assert [
        event.track for event in rules.play(1, ScriptedTrack(LEFT), ScriptedTrack(RIGHT, id=2))
    ] == [2]


@given(st.lists(st.floats(-0.015, 0.015), max_size=60), st.sampled_from([LEFT, RIGHT]))
def test_jitter_on_the_line_counts_only_where_the_walker_ends_up(offsets, end):
    rules = line()
    rules.play(1, ScriptedTrack(LEFT, (0.5, 0.6)))
    for offset in offsets:
        rules.play(0.1, ScriptedTrack((0.5 + offset, 0.6)))
    rules.play(1, ScriptedTrack((0.5, 0.6), end))
    assert directions(rules.events) == ["right"] * (end == RIGHT)


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0.3, 1)), max_size=12))
def test_crossings_of_a_whole_line_alternate_so_totals_balance(places):
    rules = line((0.5, 0), (0.5, 1))
    for start, end in itertools.pairwise([LEFT, *places, LEFT, LEFT]):
        rules.play(0.5, ScriptedTrack(start, end))
    assert directions(rules.events) == ["right", "left"] * (len(rules.events) // 2)


def test_a_reflection_that_comes_and_goes_is_no_way_back():
    rules, over, back = line((0, 0.6), (1, 0.6)), (0.5, 0.7), (0.5, 0.55)
    rules.play(1, ScriptedTrack(TOP, over))
    for feet in (back, over) * 2:
        rules.play(0.4, ScriptedTrack(feet))
    assert directions(rules.events) == ["down"]
    assert directions(rules.play(1.2, ScriptedTrack(back))) == ["up"]


@pytest.mark.parametrize("drawn_backward", [False, True])
@pytest.mark.parametrize("short_by", [0, 0.01])
@pytest.mark.parametrize(
    ("end", "path", "direction"),
    [
        ((0.5, 1), ((0.2, 1.05), (0.8, 1.05)), "right"),
        ((0.5, 0), ((0.8, -0.01), (0.2, -0.01)), "left"),
        ((0, 0.5), ((-0.02, 0.3), (-0.02, 0.8)), "down"),
        ((1, 0.5), ((1.02, 0.8), (1.02, 0.3)), "up"),
        ((0.6, 1), ((0.2, 1.05), (0.9, 1.05)), "right"),
    ],
)
def test_line_that_ends_on_an_edge_counts_feet_beyond_it(
    end, path, direction, short_by, drawn_backward
):
    ends = [(0.5, 0.5), np.clip(end, short_by, 1 - short_by).tolist()]
    rules = line(*(ends[::-1] if drawn_backward else ends))
    assert directions(rules.play(2, ScriptedTrack(*path))) == [direction]


def test_line_runs_on_only_at_an_end_that_leaves_the_picture():
    assert line((0.5, 0.5), (0.5, 1)).play(2, ScriptedTrack((0.2, 0.4), (0.8, 0.4))) == []
    assert line((0.5, 0.5), (0.5, 0.9)).play(2, ScriptedTrack((0.2, 1.05), (0.8, 1.05))) == []
    assert line((0.2, 0.99), (0.5, 0.99)).play(2, ScriptedTrack((0.8, 0.8), (0.8, 1.1))) == []


def test_all_six_who_leave_close_to_the_camera_are_counted(footage):
    video = footage / "scenes" / "intel" / "one-by-one-person-detection.mp4"
    camera = {"events": [], "lines": {"exit": {"from": [0.85, 0.5], "to": [0.85, 1]}}}
    crossings = analyze([video], camera)[video].started("crossing")
    assert [event["direction"] for event in crossings] == ["right"] * 6
