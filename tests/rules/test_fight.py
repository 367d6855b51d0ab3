import pytest

from appliance.geometry import Box
from appliance.rules.fight import FightRule
from tests.support.predictions import RulePlayer, predicted_track

FIGHTING, IDLE = predicted_track("fight"), predicted_track("other")


def outline(events):
    return [(event.phase, event.label) for event in events]


@pytest.fixture
def player():
    return RulePlayer(FightRule())


def test_one_stray_sample_is_no_fight(player):
    assert player.play(2, IDLE) + player.play(0.2, FIGHTING) + player.play(9, IDLE) == []


def test_bursts_with_pauses_are_one_fight_traced_to_its_start(player):
    events = player.play(3, IDLE)
    for _ in range(4):
        events += player.play(2, FIGHTING) + player.play(3, IDLE)
    events += player.play(6, IDLE)
    assert outline(events) == [("start", "fight"), ("end", "fight")]
    assert events[0].start_s == pytest.approx(3, abs=0.5)


def test_those_who_fight_together_are_one_event_and_another_fight_is_its_own(player):
    near, far = Box(0.1, 0.1, 0.05, 0.25), Box(0.85, 0.7, 0.05, 0.25)
    pair = (
        predicted_track("fight", box=near),
        predicted_track("fight", key=2, box=Box(0.14, 0.1, 0.05, 0.25)),
    )
    assert len(player.play(3, *pair)) == 1
    assert len(player.play(3, *pair, predicted_track("fight", key=3, box=far))) == 1


def test_a_group_that_walks_on_and_a_distant_one_are_no_fight(player):
    distant = predicted_track("fight", key=2, box=Box(0.1, 0.1, 0.05, 0.1))
    assert player.play(10, predicted_track("fight", velocity=(0.12, 0)), distant) == []


def test_someone_long_at_peace_must_fight_for_more_than_a_burst(player):
    assert player.play(9, IDLE) + player.play(1, FIGHTING) + player.play(9, IDLE) == []
    (event,) = player.play(2, FIGHTING)
    assert event.start_s == pytest.approx(19, abs=0.5)


def test_where_little_moves_nobody_fights(player):
    assert player.play(5, FIGHTING, has_motion=False) == []


def test_vehicles_do_not_fight(player):
    assert player.play(5, predicted_track("fight", kind="vehicle")) == []


def test_a_fight_whose_tracks_keep_changing_is_found_once(player):
    events = [
        event for key in range(20) for event in player.play(0.2, predicted_track("fight", key=key))
    ]
    assert outline(events) == [("start", "fight")]


def test_an_onlooker_does_not_hide_a_fight(player):
    onlooker = predicted_track("other", key=2, box=Box(0.45, 0.4, 0.1, 0.3))
    assert outline(player.play(3, onlooker, FIGHTING)) == [("start", "fight")]


def test_a_fight_ends_when_everybody_has_gone(player):
    assert outline(player.play(2, FIGHTING) + player.play(6)) == [
        ("start", "fight"),
        ("end", "fight"),
    ]


def test_bodies_in_pieces_fight_if_their_group_does(player):
    pieces = [
        predicted_track("fight", probability=0.4, key=n, box=Box(0.3 + 0.1 * n, 0.4, 0.05, 0.1))
        for n in (1, 2)
    ]
    (event,) = player.play(2, *pieces, group=predicted_track("fight", touching=(2,)))
    assert event.label == "fight"


def test_a_calm_group_overrules_its_members_but_nobody_else(player):
    calm, far = predicted_track("other", touching=(2,)), Box(0.9, 0.1, 0.05, 0.25)
    assert (
        player.play(
            3,
            predicted_track("fight", probability=0.8),
            predicted_track("other", key=2),
            group=calm,
        )
        == []
    )
    assert len(player.play(3, IDLE, predicted_track("fight", key=3, box=far), group=calm)) == 1


@pytest.mark.parametrize(("heights_apart", "fights"), [(0.3, 1), (0.45, 2)])
@pytest.mark.parametrize("way", [(9 / 16, 0), (0, 1)])
def test_reach_is_the_same_across_a_wide_picture_as_down_it(player, way, heights_apart, fights):
    left, top = (0.1 + heights_apart * share for share in way)
    first = predicted_track("fight", box=Box(0.1, 0.1, 0.05, 0.25))
    second = predicted_track("fight", key=2, box=Box(left, top, 0.05, 0.25))
    assert len(player.play(3, first) + player.play(3, first, second)) == fights
