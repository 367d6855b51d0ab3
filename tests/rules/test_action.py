import pytest

from appliance.rules.actions import ActionRule
from tests.support import figures
from tests.support.recognised import Stage, mover


def outline(events):
    return [(event.phase, event.label) for event in events]


@pytest.fixture
def stage():
    return Stage(ActionRule(["run"]))


def test_each_runner_is_an_event(stage):
    assert outline(stage.play(2, mover("run"), mover("run", key=2))) == [("start", "run")] * 2


def test_vehicles_do_not_run(stage):
    assert stage.play(5, mover("run", kind="vehicle")) == []


def test_only_the_chosen_actions_and_taught_ones_are_events(stage):
    assert stage.play(5, mover("walk")) == []
    assert outline(stage.play(2, mover("wave"))) == [("start", "wave")]


def test_a_zone_excludes_an_action():
    ring = {"polygon": [[0, 0], [1, 0], [1, 1], [0, 1]], "exclude": ["walk"]}
    stage = Stage(ActionRule(["walk", "run"]), zones={"ring": ring})
    assert outline(stage.play(3, mover("walk"), mover("run", key=2))) == [("start", "run")]


@pytest.mark.parametrize(("gait", "speed"), [("walk", 1.3), ("run", 3.0)])
def test_the_model_tells_running_from_walking(gait, speed):
    routine = figures.enter()
    routine.poses, routine.activities = routine.poses[:15], routine.activities[:15]
    pictures = figures.film(getattr(routine, gait)(6.4 / speed, speed))
    watcher = figures.pipeline(actions=["walk", "run", "fall", "fight"])
    assert {event.label for event in figures.watch(watcher, figures.frames(pictures))} == {gait}


def test_a_taught_action_that_takes_two_is_reported_of_the_huddles_members(stage):
    people = [mover("hug", sure=0.1, key=key) for key in (1, 2, 3)]
    events = stage.play(2, *people, group=mover("hug", touching=(2,)))
    assert outline(events) == [("start", "hug")] * 2
