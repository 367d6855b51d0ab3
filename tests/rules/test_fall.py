from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.geometry import Box
from appliance.inference.heads import ACTIONS, POSTURES
from appliance.rules.base import NO_FINDINGS
from appliance.rules.fall import EMPTY_S, LOST_S, FallRule
from appliance.rules.sudden_fall import HeightMap
from models.synthetic.figures import falls
from models.synthetic.figures.routine import Routine
from models.synthetic.figures.skeleton import pose
from models.synthetic.figures.view import View
from tests.support import figures, predictions
from tests.support.predictions import MIDDLE, RulePlayer

# As long as a body in a room.
predicted_track = partial(predictions.predicted_track, box=Box(0.3, 0.4, 0.3, 0.3))
FALLING, LYING, WALKING = (
    predicted_track("fall", "down"),
    predicted_track("other", "down"),
    predicted_track("walk"),
)
BED = {"bed": {"polygon": [[0.3, 0.3], [0.7, 0.3], [0.7, 0.75], [0.3, 0.75]], "exclude": ["fall"]}}
TALL = Box(0.4, 0.2, 0.1, 0.5)
BESIDE_BED = Box(0.4, 0.55, 0.2, 0.3)


def outline(events):
    return [(event.phase, event.ended) for event in events]


@pytest.fixture
def down():
    player = RulePlayer(FallRule())
    events = player.play(2, WALKING) + player.play(0.6, FALLING) + player.play(3, LYING)
    assert outline(events) == [("start", None)]
    assert 1.5 < events[0].start_s <= 2.0 < events[0].time_s < 4
    return player


def test_a_stumble_is_no_fall():
    player = RulePlayer(FallRule())
    assert player.play(0.4, predicted_track("fall", "low")) + player.play(5, WALKING) == []


def test_lying_down_without_falling_is_no_fall():
    assert RulePlayer(FallRule()).play(20, LYING) == []


@pytest.mark.parametrize(("is_sure", "events"), [(True, 0), (False, 1)])
def test_only_a_sure_animal_does_not_fall(is_sure, events):
    track = predicted_track("fall", "down", kind="animal", is_kind_sure=is_sure)
    assert len(RulePlayer(FallRule()).play(3, track)) == events


@pytest.mark.parametrize(("is_sure", "events"), [(True, 0), (False, 1)])
def test_a_candidate_that_proves_to_be_an_animal_does_not_fall(is_sure, events):
    player = RulePlayer(FallRule())
    assert player.play(0.6, predicted_track("fall", "down", kind="other", is_kind_sure=False)) == []
    animal = predicted_track("other", "down", kind="animal", is_kind_sure=is_sure)
    assert len(player.play(3, animal)) == events


def test_a_vehicle_does_not_fall():
    assert RulePlayer(FallRule()).play(3, predicted_track("fall", "down", kind="vehicle")) == []


@pytest.mark.parametrize(("left", "count"), [(0.61, 1), (0.9, 2)])
def test_a_body_in_two_pieces_is_one_fall_but_two_people_apart_are_two(left, count):
    player, box = RulePlayer(FallRule()), Box(left, 0.5, 0.1, 0.1)
    player.play(1, predicted_track("walk", key=2, box=box, origin=Box(left, 0.2, 0.1, 0.1)))
    events = player.play(0.6, FALLING, predicted_track("fall", "down", key=2, box=box))
    assert (
        len(events + player.play(5, LYING, predicted_track("other", "down", key=2, box=box)))
        == count
    )


def test_only_standing_up_resolves_it(down):
    assert down.play(20, predicted_track("other", "low")) + down.play(0.6, WALKING) == []
    assert down.play(1, FALLING) + down.play(5, LYING) == []
    assert outline(down.play(2, WALKING)) == [("end", "resolved")]


def test_a_helper_who_stands_over_them_does_not_resolve_it(down):
    helper = predicted_track("walk", key=2, origin=Box(0, 0, 0.1, 0.3), touching=(1,))
    assert down.play(10, predicted_track("other", "upright", touching=(2,)), helper) == []


def test_nor_does_one_whose_blob_is_apart_but_whose_box_overlaps(down):
    helper = predicted_track("walk", key=2, box=Box(0.5, 0.1, 0.1, 0.5))
    assert down.play(10, predicted_track("other", "upright"), helper) == []


def test_losing_the_track_is_not_getting_up(down):
    assert outline(down.play(LOST_S + 1)) == [("end", "lost")]


def test_an_empty_floor_ends_it_in_the_light_but_not_in_the_dark(down):
    nobody = predicted_track("other", "low", hidden=True, moved_s=0)
    assert down.play(7200, nobody, brightness=10, step_s=10) == []
    assert outline(down.play(EMPTY_S + 20, nobody, step_s=10)) == [("end", "lost")]


@pytest.mark.parametrize("left_behind", [(), (predicted_track("other", "low", hidden=True),)])
def test_someone_who_leaves_in_dropped_frames_hides_no_later_fall(down, left_behind):
    assert down.play(0.6, WALKING) + down.play(5, *left_behind) == []
    events = down.play(2, predicted_track("walk", key=2), *left_behind)
    events += down.play(0.6, predicted_track("fall", "down", key=2), *left_behind)
    events += down.play(LOST_S, predicted_track("other", "down", key=2), *left_behind)
    assert outline(events) == [("start", None), ("end", "lost")]
    assert [event.track for event in events] == [2, 1]


def test_a_drop_onto_an_excluded_bed_is_no_fall_even_on_sitting_up():
    player = RulePlayer(FallRule(), zones=BED)
    assert player.play(0.6, FALLING) + player.play(60, LYING) == []
    assert player.play(10, predicted_track("other", "low", box=BESIDE_BED)) == []


def test_a_fall_out_of_an_excluded_bed_is_reported_from_when_it_happened():
    player = RulePlayer(FallRule(), zones=BED)
    assert player.play(0.6, FALLING) + player.play(60, LYING) == []
    events = player.play(0.6, predicted_track("fall", "down", box=BESIDE_BED))
    events += player.play(3, predicted_track("other", "down", box=BESIDE_BED))
    assert outline(events) == [("start", None)]
    assert events[0].start_s > 59


@given(st.lists(st.tuples(*map(st.sampled_from, ((0.2, 1, 3), ACTIONS, POSTURES))), max_size=12))
def test_one_person_has_one_fall_open_at_a_time(script):
    player = RulePlayer(FallRule())
    events = [
        event
        for seconds, *doing in script
        for event in player.play(seconds, predicted_track(*doing))
    ]
    events += player.play(3, WALKING)
    assert [event.phase for event in events] == ["start", "end"] * (len(events) // 2)
    assert not events or any(action == "fall" for _, action, _ in script)


def seen(routine, view=figures.VIEW, hide=None, **settings):
    pictures = figures.film(routine, view=view)
    for picture in pictures if hide else ():
        picture[hide] = 110
    return outline(figures.watch(figures.pipeline(**settings), figures.frames(pictures)))


def standing(heading):
    return Routine(np.random.default_rng(5), heading=heading).rest(0.4, 4)


def off_a_chair():
    seated = figures.enter(2).move("sit", 1.5, pose(pitch=-10, hip=80, knee=85)).rest(1.5, 5)
    return falls.fall(seated, "slump").rest(3, 0)


@pytest.mark.parametrize(
    ("routine", "how"),
    [
        (figures.fallen(1, "backward"), {}),
        (figures.fallen(1), {"view": View(256, 192, distance_m=2.2, tilt=25, span_m=2.0)}),
        (figures.fallen(1), {"view": View(256, 192, distance_m=3, tilt=85, span_m=3.0)}),
        (falls.fall(standing(180).walk(1, 0.7)).rest(3, 0), {}),
        (off_a_chair(), {}),
        (figures.fallen(1), {"hide": np.s_[105:160, 155:]}),
        (falls.fall(standing(90)).rest(3, 0), {}),
    ],
    ids=["backward", "close", "ceiling", "toward", "off a chair", "behind a sofa", "at once"],
)
def test_the_model_finds_a_fall(routine, how):
    assert seen(routine, **how) == [("start", None)]


def test_the_model_lets_someone_bend_and_lie_down_slowly():
    bends = figures.enter().move("bend", 1, pose(pitch=70, bend=30, hip=88, arm=85)).rest(1)
    assert seen(falls.lie_down(bends.move("rise", 1, pose()), 4.5).rest(3)) == []


def test_a_zone_excludes_the_models_fall():
    floor = {"polygon": [[0, 0.3], [1, 0.3], [1, 1], [0, 1]], "exclude": ["fall"]}
    assert seen(figures.fallen(1, "backward"), zones={"floor": floor}) == []


def test_a_fall_stays_open_for_two_hours_and_through_the_dark_until_they_get_up():
    routine = figures.fallen()
    lying = round(routine.duration_s * figures.FPS) - 1
    pictures = figures.film(falls.get_up(routine).walk(2.5))
    watcher, floor = figures.pipeline(), pictures[lying]
    assert outline(figures.watch(watcher, figures.frames(pictures[:lying]))) == [("start", None)]
    time_s = lying / figures.FPS
    for picture, seconds in ((floor, 3600), (floor // 16, 3000), (floor, 600)):
        # Every frame while the light changes, and then few, to keep the test short.
        change = figures.frames([picture] * 25, time_s, fps=5)
        wait = figures.frames([picture] * (seconds // 20 + 1), time_s + 5, fps=0.05)
        assert figures.watch(watcher, change + wait) == []
        time_s = wait[-1].time_s + 0.2
    events = figures.watch(watcher, figures.frames(pictures[lying:], time_s))
    assert outline(events) == [("end", "resolved")]


def test_a_fall_that_was_replayed_late_is_found_with_its_true_start():
    def after_replay(time_s):
        track, seen = LYING(time_s)
        earlier = [
            at(time_s - 0.2 * (7 - n))[1] for n, at in enumerate([FALLING] * 3 + [LYING] * 4)
        ]
        return track, replace(seen, replayed=tuple(earlier))

    player = RulePlayer(FallRule())
    (event,) = player.play(4, WALKING) + player.play(0.2, after_replay) + player.play(1, LYING)
    assert event.start_s == pytest.approx(2.3)


@pytest.mark.parametrize(("walker_height", "count"), [(None, 0), (0.7, 0), (0.12, 1)])
def test_something_small_that_drops_is_a_fall_only_where_people_are_small(walker_height, count):
    player, small = RulePlayer(FallRule()), Box(0.45, 0.5, 0.06, 0.05)
    if walker_height:
        box = Box(0.45, 0.55 - walker_height / 2, 0.05, walker_height)
        player.play(1, predicted_track("walk", key=2, box=box, origin=replace(box, left=0.1)))
    events = player.play(0.6, predicted_track("fall", "down", box=small))
    assert len(events + player.play(3, predicted_track("other", "down", box=small))) == count


@pytest.mark.parametrize(("seen_before", "count"), [(Box(0.4, 0.5, 0.15, 0.2), 0), (TALL, 1)])
def test_a_short_box_is_a_fall_only_if_it_has_dropped(seen_before, count):
    """The shoulders of someone at a desk, against someone who falls towards the camera."""
    player, short = RulePlayer(FallRule()), Box(0.4, 0.5, 0.15, 0.2)
    player.play(3, predicted_track("other", box=seen_before))
    events = player.play(0.6, predicted_track("fall", "down", box=short))
    assert len(events + player.play(3, predicted_track("other", "down", box=short))) == count


@pytest.mark.parametrize(
    ("kind", "origin_top", "count"), [("other", 0.4, 0), ("other", 0.1, 1), ("person", 0.4, 1)]
)
def test_what_was_never_named_must_have_moved_to_fall(kind, origin_top, count):
    player, how = RulePlayer(FallRule()), {"kind": kind, "origin": Box(0.3, origin_top, 0.3, 0.3)}
    player.play(10, predicted_track("other", "low", **how))
    events = player.play(0.6, predicted_track("fall", "down", **how))
    assert len(events + player.play(3, predicted_track("other", "down", **how))) == count


def test_someone_who_is_rising_when_the_wait_ends_has_not_fallen():
    player = RulePlayer(FallRule())
    assert player.play(1.2, FALLING) + player.play(5, predicted_track("other", "low")) == []


@pytest.mark.parametrize(("down_s", "count"), [(1.0, 0), (3, 1)])
def test_a_less_sure_fall_must_stay_down_for_longer(down_s, count):
    player = RulePlayer(FallRule())
    events = player.play(0.6, predicted_track("fall", "down", 0.65)) + player.play(down_s, LYING)
    assert len(events + player.play(3, predicted_track("other", "low"))) == count


@pytest.mark.parametrize(("probability", "count"), [(0.65, 0), (0.95, 1)])
def test_only_a_sure_fall_counts_on_what_looks_like_a_bed(probability, count):
    player = RulePlayer(FallRule(is_on_furniture=lambda _: True))
    events = player.play(0.6, predicted_track("fall", "down", probability)) + player.play(4, LYING)
    assert len(events) == count


def test_a_far_walker_whom_the_detector_cannot_name_sets_the_height():
    box = Box(0.45, 0.5, 0.02, 0.1)
    walker = predicted_track("walk", kind="other", box=box, origin=replace(box, left=0.1))

    def unnamed(time_s):
        track, prediction = walker(time_s)
        return track, replace(prediction, person_score=0.9)

    RulePlayer(height_map := HeightMapRule()).play(1, unnamed)
    assert height_map.height_at(MIDDLE) == 0.1


def test_one_odd_walker_does_not_set_the_height():
    player = RulePlayer(height_map := HeightMapRule())
    for key, height in enumerate((0.7, 0.2, 0.6), 1):
        box = Box(0.45, 0.55 - height / 2, 0.1, height)
        player.play(1, predicted_track("walk", key=key, box=box, origin=replace(box, left=0.1)))
    assert height_map.height_at(MIDDLE) == 0.6


def test_height_map_is_reset_when_the_camera_is_moved():
    player, giant = RulePlayer(FallRule()), Box(0.3, 0.0, 0.4, 1.0)
    player.play(1, predicted_track("walk", key=2, box=giant, origin=replace(giant, left=-0.2)))
    player.play(0.2, new_view=True)
    assert outline(player.play(0.6, FALLING) + player.play(3, LYING)) == [("start", None)]


class HeightMapRule(HeightMap):
    def observe(self, observation):
        self.update(observation)
        return NO_FINDINGS


@pytest.mark.parametrize(("own_heights", "is_walker"), [(0.25, False), (0.35, True)])
@pytest.mark.parametrize("way", [(9 / 16, 0), (0, 1)])
def test_travel_is_the_same_across_a_wide_picture_as_down_it(way, own_heights, is_walker):
    dx, dy = (own_heights * MIDDLE.height * share for share in way)
    origin = replace(MIDDLE, left=MIDDLE.left - dx, top=MIDDLE.top - dy)
    RulePlayer(height_map := HeightMapRule()).play(
        1, predicted_track("walk", box=MIDDLE, origin=origin)
    )
    assert (height_map.height_at(MIDDLE) == MIDDLE.height) == is_walker
