from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.frame import Frame
from appliance.geometry import Box
from appliance.inference.crops import MAX_REPLAYED_SAMPLES, SAMPLE_HZ
from appliance.inference.heads import ACTIONS, Heads
from appliance.inference.scheduler import BUDGET_HZ, MAX_BURST, STILL_RECHECK_S, Scheduler
from appliance.inference.stream import WARM_SAMPLES
from appliance.inference.trajectory import FEATURES
from appliance.observation import Hints, Motion, Track

PICTURE = np.zeros((36, 64), np.uint8)
MOTION = Motion(True, PICTURE, PICTURE, PICTURE)


class Counting:
    """Its state, and its embedding, are the length of the run so far."""

    name = "counting"

    def infer(self, crop, state):
        run = (state or 0) + 1
        return np.array([run], np.float32), run


def scheduler(kind=0, action=0, is_teaching=False):
    inputs = 1 + len(FEATURES)
    projection, temporal = np.zeros((inputs + 1, 1)), np.zeros((2, 1))
    classifier = np.zeros((inputs + 2, 11))
    classifier[-1, [kind, 3 + action, 8]] = 9
    return Scheduler(
        Counting(), Heads(projection, temporal, classifier, everyday=None), is_teaching
    )


def mover(key, time_s, height=0.2, moved_s=None):
    box = Box(key % 10 / 10, key // 10 / 8 + 0.2 - height, 0.05, height)
    return Track(key, box, (0, 0), 0, time_s if moved_s is None else moved_s, time_s, box)


def walker(key, time_s, stops_s=1e9):
    """Small, and at three quarters of their height a second."""
    moved_s = min(time_s, stops_s)
    box = Box(0.02 * key + 0.04 * moved_s, 0.5, 0.02, 0.1)
    return Track(key, box, (0.04, 0), 0, moved_s, moved_s, box, kind="person")


def play(planner, seconds, tracks_at, fps=10, allowance=None, start_s=0):
    """Yields each frame's time and predictions."""
    for number in range(round(seconds * fps)):
        frame = Frame(PICTURE, time_s := start_s + number / fps, PICTURE.copy)
        yield time_s, planner.update(frame, MOTION, tracks_at(time_s), Hints(), allowance)


def spent(planner, *arguments, **options):
    list(play(planner, *arguments, **options))
    return planner.inferences


def test_an_empty_scene_costs_no_inference():
    assert spent(scheduler(), 60, lambda _: []) == 0


@pytest.mark.parametrize("fps", [5, 7, 10, 15, 30])
def test_a_mover_is_sampled_at_one_rate_whatever_the_cameras(fps):
    *_, (_, last) = play(scheduler(), 10, lambda s: [mover(1, s)], fps)
    assert last[1].embedding[0] == 10 * SAMPLE_HZ


def test_actions_are_withheld_until_the_run_is_warm():
    runs = {
        (int(seen[1].embedding[0]), bool(seen[1].actions))
        for _, seen in play(scheduler(), 2, lambda s: [mover(1, s)])
        if seen
    }
    assert {is_given for _, is_given in runs} == {False, True}
    assert all(is_given == (run >= WARM_SAMPLES) for run, is_given in runs)


def test_a_new_track_is_replayed_from_before_it_was_found():
    played = play(scheduler(), 3, lambda s: [mover(1, s)] if s >= 2 else [])
    assert next(time_s for time_s, seen in played if seen and seen[1].actions) == 2


def test_a_break_in_the_stream_resets_the_state():
    spent(planner := scheduler(), 2, lambda s: [mover(1, s)])
    frame = replace(Frame(PICTURE, 2.0, PICTURE.copy), after_break=True)
    assert planner.update(frame, MOTION, [mover(1, 2.0)], Hints()) == {}
    *_, (_, last) = play(planner, 0.2, lambda s: [mover(1, s)], start_s=2.2)
    assert last[1].embedding[0] == 2


def test_still_tracks_and_vehicles_are_rechecked_slowly():
    still = spent(scheduler(), 120, lambda s: [mover(1, s, moved_s=0)])
    assert 120 / STILL_RECHECK_S < still < 50
    assert spent(scheduler(kind=1), 60, lambda s: [mover(1, s)]) < 60 * SAMPLE_HZ / 2


def test_a_crowd_is_seen_in_turns_within_the_budget():
    planner, turns = scheduler(), Counter()
    for time_s, seen in play(planner, 30, lambda s: [mover(key, s) for key in range(50)]):
        turns.update(key for key, one in seen.items() if one.time_s == time_s)
    assert planner.inferences <= MAX_BURST + 30 * BUDGET_HZ
    assert len(turns) == 50


def test_someone_who_goes_down_in_a_crowd_is_seen_at_once():
    def tracks(time_s):
        return [mover(key, time_s, 0.06 if key == 37 and time_s > 10 else 0.2) for key in range(50)]

    *_, (_, last) = play(scheduler(), 10.4, tracks)
    assert last[37].time_s > 10
    assert last[37].embedding[0] > WARM_SAMPLES


def test_halves_of_walkers_in_a_crowd_leave_the_budget_for_someone_who_stops():
    def tracks(time_s):
        halves = [mover(key, time_s, 0.06 if time_s > 5 + key / 5 else 0.2) for key in range(30)]
        return [*halves, walker(30, time_s, 9.1)]

    *_, (_, last) = play(scheduler(), 9.7, tracks)
    assert last[30].time_s > 9.1


def test_ordinary_walkers_are_only_rechecked_unless_they_are_few():
    assert spent(scheduler(), 10, lambda s: [walker(1, s), walker(2, s)]) == 2 * 10 * SAMPLE_HZ
    assert spent(scheduler(), 10, lambda s: [walker(key, s) for key in range(3)]) < 10 * SAMPLE_HZ


@pytest.mark.parametrize("count", [3, 50])
def test_a_walker_who_stops_dead_is_replayed_from_well_before(count):
    def tracks(time_s):
        return [walker(key, time_s, 9.1 if key == 2 else 1e9) for key in range(count)]

    first = next(
        seen[2] for _, seen in play(scheduler(), 10, tracks) if 2 in seen and seen[2].time_s > 9.1
    )
    assert first.embedding[0] >= MAX_REPLAYED_SAMPLES - 1
    assert first.replayed[0].time_s < 8.6


@pytest.mark.parametrize(("action", "count"), [("fight", 2), ("fight", 1), ("walk", 2)])
def test_a_group_roi_is_sampled_only_when_several_may_be_fighting(action, count):
    planner = scheduler(action=ACTIONS.index(action))
    spent(planner, 3, lambda s: [mover(key, s) for key in range(count)])
    assert bool(planner.group) == ((action, count) == ("fight", 2))


def test_a_group_roi_that_the_budget_passes_over_is_not_given_out_stale():
    planner = scheduler(action=ACTIONS.index("fight"))
    for time_s, _ in play(planner, 20, lambda s: [mover(key, s) for key in range(20)]):
        assert not planner.group or time_s - planner.group[1].time_s < 1
    assert planner.inferences > 2 * MAX_BURST


@given(st.integers(0, 4), st.integers(1, 12))
def test_the_allowance_is_never_exceeded_and_what_is_left_out_is_counted(allowance, count):
    def crowd(time_s):
        return [mover(key, time_s) for key in range(count)]

    planner, before = scheduler(), 0
    for _ in play(planner, 1, crowd, allowance=allowance):
        assert planner.inferences - before <= allowance
        before = planner.inferences
    assert bool(planner.shed) == (count > 2 * allowance)


def test_teaching_samples_every_walker_and_the_group_roi():
    planner = scheduler(is_teaching=True)
    *_, (_, last) = play(planner, 4, lambda s: [walker(key, s) for key in range(3)])
    assert [one.embedding[0] for one in last.values()] == [4 * SAMPLE_HZ] * 3
    assert planner.group


@pytest.mark.parametrize(("left", "samples"), [(0.3, MAX_REPLAYED_SAMPLES), (0.0, WARM_SAMPLES)])
def test_a_large_track_that_appears_inside_the_picture_is_replayed(left, samples):
    planner, box = scheduler(), Box(left, 0.5, 0.3, 0.2)
    list(play(planner, 3, lambda _: []))
    list(play(planner, 0.1, lambda s: [Track(1, box, (0, 0), s, s, s, box)], start_s=3))
    assert planner.inferences == samples
