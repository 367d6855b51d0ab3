import pytest

from appliance.geometry import Box
from appliance.rules.fight import FightRule
from tests.support.recognised import Stage, mover

FIGHTING, IDLE = mover("fight"), mover("other")


def outline(events):
    return [(event.phase, event.label) for event in events]


@pytest.fixture
def stage():
    return Stage(FightRule())


def test_one_stray_sample_is_no_fight(stage):
    assert stage.play(2, IDLE) + stage.play(0.2, FIGHTING) + stage.play(9, IDLE) == []


def test_flurries_with_pauses_are_one_fight_traced_to_its_start(stage):
    events = stage.play(3, IDLE)
    for _ in range(4):
        events += stage.play(2, FIGHTING) + stage.play(3, IDLE)
    events += stage.play(6, IDLE)
    assert outline(events) == [("start", "fight"), ("end", "fight")]
    assert events[0].start_s == pytest.approx(3, abs=0.5)


def test_those_who_fight_together_are_one_event_and_another_fight_is_its_own(stage):
    near, far = Box(0.1, 0.1, 0.05, 0.25), Box(0.85, 0.7, 0.05, 0.25)
    pair = mover("fight", box=near), mover("fight", key=2, box=Box(0.14, 0.1, 0.05, 0.25))
    assert len(stage.play(3, *pair)) == 1
    assert len(stage.play(3, *pair, mover("fight", key=3, box=far))) == 1


def test_a_group_that_walks_on_and_a_distant_one_are_no_fight(stage):
    distant = mover("fight", key=2, box=Box(0.1, 0.1, 0.05, 0.1))
    assert stage.play(10, mover("fight", velocity=(0.12, 0)), distant) == []


def test_someone_long_at_peace_must_fight_for_more_than_a_flurry(stage):
    assert stage.play(9, IDLE) + stage.play(1, FIGHTING) + stage.play(9, IDLE) == []
    (event,) = stage.play(2, FIGHTING)
    assert event.start_s == pytest.approx(19, abs=0.5)


def test_where_little_moves_nobody_fights(stage):
    assert stage.play(5, FIGHTING, is_astir=False) == []


def test_vehicles_do_not_fight(stage):
    assert stage.play(5, mover("fight", kind="vehicle")) == []


def test_a_fight_whose_tracks_keep_changing_is_found_once(stage):
    events = [event for key in range(20) for event in stage.play(0.2, mover("fight", key=key))]
    assert outline(events) == [("start", "fight")]


def test_an_onlooker_does_not_hide_a_fight(stage):
    onlooker = mover("other", key=2, box=Box(0.45, 0.4, 0.1, 0.3))
    assert outline(stage.play(3, onlooker, FIGHTING)) == [("start", "fight")]


def test_a_fight_ends_when_everybody_has_gone(stage):
    assert outline(stage.play(2, FIGHTING) + stage.play(6)) == [
        ("start", "fight"),
        ("end", "fight"),
    ]


def test_bodies_in_pieces_fight_if_their_huddle_does(stage):
    pieces = [
        mover("fight", sure=0.4, key=n, box=Box(0.3 + 0.1 * n, 0.4, 0.05, 0.1)) for n in (1, 2)
    ]
    (event,) = stage.play(2, *pieces, group=mover("fight", touching=(2,)))
    assert event.label == "fight"


def test_a_calm_huddle_overrules_its_members_but_nobody_else(stage):
    calm, far = mover("other", touching=(2,)), Box(0.9, 0.1, 0.05, 0.25)
    assert stage.play(3, mover("fight", sure=0.8), mover("other", key=2), group=calm) == []
    assert len(stage.play(3, IDLE, mover("fight", key=3, box=far), group=calm)) == 1


@pytest.mark.parametrize(("heights_apart", "fights"), [(0.3, 1), (0.45, 2)])
@pytest.mark.parametrize("way", [(9 / 16, 0), (0, 1)])
def test_reach_is_the_same_across_a_wide_picture_as_down_it(stage, way, heights_apart, fights):
    left, top = (0.1 + heights_apart * share for share in way)
    first = mover("fight", box=Box(0.1, 0.1, 0.05, 0.25))
    second = mover("fight", key=2, box=Box(left, top, 0.05, 0.25))
    assert len(stage.play(3, first) + stage.play(3, first, second)) == fights
