import pytest

from appliance.detectors.action import ActionDetector
from appliance.geometry import Box
from tests.support import figures
from tests.support.recognised import Stage, mover

FIGHTING, IDLE = mover("fight"), mover("other")


def outline(events):
    return [(event.phase, event.label) for event in events]


@pytest.fixture
def stage():
    return Stage(ActionDetector(["fight", "run"]))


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


def test_each_runner_is_an_event(stage):
    assert outline(stage.play(2, mover("run"), mover("run", key=2))) == [("start", "run")] * 2


@pytest.mark.parametrize("action", ["run", "fight"])
def test_vehicles_do_neither(stage, action):
    assert stage.play(5, mover(action, kind="vehicle")) == []


def test_only_the_chosen_actions_and_taught_ones_are_events(stage):
    assert stage.play(5, mover("walk")) == []
    assert outline(stage.play(2, mover("wave"))) == [("start", "wave")]


def test_a_zone_excludes_an_action():
    ring = {"polygon": [[0, 0], [1, 0], [1, 1], [0, 1]], "exclude": ["fight"]}
    stage = Stage(ActionDetector(["fight", "run"]), zones={"ring": ring})
    assert outline(stage.play(3, FIGHTING, mover("run", key=2))) == [("start", "run")]


@pytest.mark.parametrize(("gait", "speed"), [("walk", 1.3), ("run", 3.0)])
def test_the_model_tells_running_from_walking(gait, speed):
    routine = figures.enter()
    routine.poses, routine.activities = routine.poses[:15], routine.activities[:15]
    pictures = figures.film(getattr(routine, gait)(6.4 / speed, speed))
    watcher = figures.pipeline(actions=["walk", "run", "fall", "fight"])
    assert {event.label for event in figures.watch(watcher, figures.frames(pictures))} == {gait}
