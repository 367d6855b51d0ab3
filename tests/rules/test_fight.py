from dataclasses import replace

import pytest

from appliance.geometry import Box
from appliance.rules.fight import FightRule
from tests.support.predictions import RulePlayer, predicted_track

LEFT = Box(0.4, 0.4, 0.08, 0.3)


def person(action, key=1, box=LEFT, is_detected=True, **more):
    def at(time_s):
        detected = {"detected_s": time_s} if is_detected else {}
        return predicted_track(action, key=key, box=box, **detected, **more)(time_s)

    return at


def pair(action, key=1, box=LEFT, **more):
    beside = replace(box, left=box.right - 0.01)
    return person(action, key, box, **more), person(action, key + 1, beside, **more)


FIGHTING, IDLE = pair("fight"), pair("other")


def outline(events):
    return [(event.phase, event.label) for event in events]


@pytest.fixture
def player():
    return RulePlayer(FightRule())


def test_a_stray_sample_or_two_is_no_fight(player):
    assert player.play(2, *IDLE) + player.play(0.4, *FIGHTING) + player.play(9, *IDLE) == []


def test_bursts_with_pauses_are_one_fight_traced_to_its_start(player):
    events = player.play(3, *IDLE)
    for _ in range(4):
        events += player.play(2, *FIGHTING) + player.play(3, *IDLE)
    events += player.play(6, *IDLE)
    assert outline(events) == [("start", "fight"), ("end", "fight")]
    assert events[0].start_s == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize("in_view_s", [0.2, 30])
def test_a_fight_takes_as_long_to_report_however_long_they_were_in_view(player, in_view_s):
    player.play(in_view_s, *IDLE)
    (event,) = player.play(3, *FIGHTING)
    assert event.time_s - in_view_s == pytest.approx(1.0)


@pytest.mark.parametrize(
    "second",
    [
        None,
        person("fight", 2, replace(LEFT, left=0.47), is_detected=False),
        person("fight", 2, replace(LEFT, left=0.47), kind="animal"),
        person("fight", 2, replace(LEFT, left=0.47), moved_s=-9),
        person("fight", 2, replace(LEFT, height=0.15)),
        person("other", 2, replace(LEFT, left=0.8)),
    ],
    ids=["alone", "a chair", "a pet", "a still onlooker", "their own trunk", "someone far off"],
)
def test_one_person_is_no_fight(player, second):
    assert player.play(10, person("fight"), *filter(None, [second])) == []


def test_something_that_is_a_second_person_for_a_moment_makes_no_fight(player):
    alone = person("fight")
    assert player.play(3, alone) + player.play(0.6, *FIGHTING) + player.play(3, alone) == []


def test_two_who_become_one_track_fight_for_as_long_as_it_does(player):
    events = player.play(1, *FIGHTING) + player.play(20, person("fight"))
    assert outline(events) == [("start", "fight")]


def test_those_who_fight_together_are_one_event_and_another_fight_is_its_own(player):
    near, far = (pair("fight", k, Box(x, x, 0.05, 0.25)) for k, x in ((1, 0.1), (3, 0.7)))
    assert len(player.play(3, *near)) == 1
    assert len(player.play(3, *near, *far)) == 1


def test_a_group_that_walks_on_is_no_fight(player):
    assert player.play(10, *pair("fight", velocity=(0.12, 0))) == []


@pytest.mark.parametrize(
    ("rows", "height", "fights"),
    [
        (72, 0.25, 1),
        (72, 0.18, 0),
        (360, 0.11, 1),
        (360, 0.09, 0),
        (1080, 0.07, 1),
        (1080, 0.05, 0),
    ],
)
def test_smaller_people_may_fight_where_the_source_has_more_pixels(player, rows, height, fights):
    fighters = pair("fight", box=Box(0.4, 0.4, 0.03, height))
    assert len(player.play(3, *fighters, rows=rows)) == fights


def test_where_little_moves_nobody_fights(player):
    assert player.play(5, *FIGHTING, has_motion=False) == []


def test_vehicles_do_not_fight(player):
    assert player.play(5, *pair("fight", kind="vehicle")) == []


def test_a_fight_whose_tracks_keep_changing_is_found_once(player):
    events = [event for key in range(20) for event in player.play(0.2, *pair("fight", 2 * key))]
    assert outline(events) == [("start", "fight")]


def test_an_onlooker_does_not_hide_a_fight(player):
    onlooker = person("other", 3, replace(LEFT, left=0.35))
    assert outline(player.play(3, onlooker, *FIGHTING)) == [("start", "fight")]


def test_a_fight_ends_when_everybody_has_gone(player):
    events = player.play(2, *FIGHTING) + player.play(6)
    assert outline(events) == [("start", "fight"), ("end", "fight")]


def test_doubtful_people_fight_if_their_group_does(player):
    doubtful = pair("fight", probability=0.35)
    (event,) = player.play(2, *doubtful, group=predicted_track("fight", touching=(2,)))
    assert event.label == "fight"


def test_a_calm_group_overrules_its_members_but_nobody_else(player):
    calm, far = predicted_track("other", touching=(2,)), Box(0.85, 0.1, 0.05, 0.25)
    assert player.play(3, *pair("fight", probability=0.7), group=calm) == []
    assert len(player.play(3, *IDLE, *pair("fight", 3, far), group=calm)) == 1


@pytest.mark.parametrize(("heights_apart", "fights"), [(0.3, 1), (0.45, 2)])
@pytest.mark.parametrize("way", [(9 / 16, 0), (0, 1)])
def test_reach_is_the_same_across_a_wide_picture_as_down_it(player, way, heights_apart, fights):
    left, top = (0.1 + heights_apart * share for share in way)
    first = pair("fight", 1, Box(0.1, 0.1, 0.02, 0.25))
    second = pair("fight", 3, Box(left, top, 0.02, 0.25))
    assert len(player.play(3, *first) + player.play(3, *first, *second)) == fights
