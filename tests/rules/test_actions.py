import pytest

from appliance.rules.actions import ActionRule
from tests.support import figures
from tests.support.predictions import RulePlayer, predicted_track


def outline(events):
    return [(event.phase, event.label) for event in events]


@pytest.fixture
def player():
    return RulePlayer(ActionRule(["run"]))


def test_each_runner_is_an_event(player):
    assert (
        outline(player.play(2, predicted_track("run"), predicted_track("run", key=2)))
        == [("start", "run")] * 2
    )


def test_breaking_into_a_run_ends_the_walk_at_once():
    player = RulePlayer(ActionRule(["walk", "run"]))
    events = player.play(3, predicted_track("walk")) + player.play(1.2, predicted_track("run"))
    assert outline(events) == [("start", "walk"), ("start", "run"), ("end", "walk")]
    assert events[-1].reason == "broke into a run"


def test_a_run_is_reported_once_the_runner_is_named_and_dated_from_before(player):
    assert player.play(2, predicted_track("run", kind="other")) == []
    (event,) = player.play(0.2, predicted_track("run"))
    assert (event.kind, event.start_s) == ("person", 0)


def test_vehicles_do_not_run(player):
    assert player.play(5, predicted_track("run", kind="vehicle")) == []


def test_only_the_chosen_actions_and_taught_ones_are_events(player):
    assert player.play(5, predicted_track("walk")) == []
    assert outline(player.play(2, predicted_track("wave"))) == [("start", "wave")]


def test_a_zone_excludes_an_action():
    ring = {"polygon": [[0, 0], [1, 0], [1, 1], [0, 1]], "exclude": ["walk"]}
    player = RulePlayer(ActionRule(["walk", "run"]), zones={"ring": ring})
    assert outline(player.play(3, predicted_track("walk"), predicted_track("run", key=2))) == [
        ("start", "run")
    ]


@pytest.mark.parametrize(("gait", "speed"), [("walk", 1.3), ("run", 3.0)])
def test_the_model_tells_running_from_walking(gait, speed):
    routine = figures.enter()
    routine.poses, routine.activities = routine.poses[:15], routine.activities[:15]
    pictures = figures.film(getattr(routine, gait)(6.4 / speed, speed))
    watcher = figures.pipeline(actions=["walk", "run", "fall", "fight"])
    assert {event.label for event in figures.watch(watcher, figures.frames(pictures))} == {gait}


def test_a_taught_action_that_takes_two_is_reported_of_the_groups_members(player):
    people = [predicted_track("hug", probability=0.1, key=key) for key in (1, 2, 3)]
    events = player.play(2, *people, group=predicted_track("hug", touching=(2,)))
    assert outline(events) == [("start", "hug")] * 2
