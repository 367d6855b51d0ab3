"""Real falls through breaks in the stream and changes of the rules."""

from datetime import timezone
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.accelerators import open_accelerator
from appliance.camera_pipeline import CameraPipeline
from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.stream_clock import OFFLINE_S
from tests.support import figures
from tests.support.mjpeg_camera import RATE_HZ, pictures_of

FALLS = {"coffee-006": 5.0, "coffee-012": 4.56, "coffee-018": 5.12}
"""When each is down."""
FLOOR = {"polygon": [[0, 0], [1, 0], [1, 1], [0, 1]]}


def settings(**keys):
    return CameraSettings.model_validate({"source": "webcam", **keys})


@cache
def fall(footage, name):
    return pictures_of(footage / f"actions/le2i/{name}.mp4", last_s=FALLS[name] + 1.5)


class Player:
    def __init__(self, pictures, **keys):
        self.camera = CameraPipeline(settings(**keys), open_accelerator("cpu"), timezone.utc, None)
        self.pictures, self.events, self._number, self._is_broken = pictures, [], 0, False

    def play(self, seconds, picture=None):
        for _ in range(round(seconds * RATE_HZ)):
            luma = self.pictures[min(self._number, len(self.pictures) - 1)]
            luma = luma if picture is None else picture
            frame = Frame(luma, self._number / RATE_HZ, luma.copy, self._is_broken)
            self.events += self.camera.pipeline.step(frame).events
            self._number, self._is_broken = self._number + 1, False
        return self

    def drop(self, seconds):
        self._number, self._is_broken = self._number + round(seconds * RATE_HZ), True
        return self

    def reload(self, **keys):
        self.events += self.camera.configure(settings(**keys), timezone.utc)
        return self

    def phases(self, label):
        return [event.ended or event.phase for event in self.events if event.label == label]


@pytest.fixture
def fallen(footage):
    player = Player(fall(footage, "coffee-006"), zones={"floor": FLOOR | {"inactivity": 8}})
    assert player.play(9).phases("fall") == ["start"]
    return player


def test_break_of_under_ten_seconds_ends_nothing(fallen):
    fallen.drop(9.5).play(8)
    assert [fallen.phases(label) for label in ("fall", "person", "floor")] == [["start"]] * 3


@pytest.mark.parametrize("break_s", [11, 7200])
def test_fall_starts_again_after_a_long_break_and_keeps_its_beginning(fallen, break_s):
    assert fallen.drop(break_s).play(8).phases("fall") == ["start", "offline", "start"]
    first, _, second = (event for event in fallen.events if event.label == "fall")
    assert second.id != first.id
    assert second.start_s == pytest.approx(first.start_s)
    assert 9 + break_s < second.time_s < 9 + break_s + 4
    assert fallen.phases("floor") == ["start"]


@pytest.mark.parametrize("break_s", [11, 7200])
def test_fall_does_not_start_again_if_they_have_gone(footage, break_s):
    pictures = pictures_of(footage / "actions/le2i/coffee-000.mp4", last_s=4.7)
    player = Player(pictures).play(8).drop(break_s).play(10, pictures[0])
    assert player.phases("fall") == ["start", "offline"]


def test_break_to_another_view_ends_the_fall_for_good(footage, fallen):
    [road] = pictures_of(footage / "scenes/cdnet2014/highway.mp4", last_s=0.01)
    assert fallen.drop(1).play(8, road).phases("fall") == ["start", "offline"]


def test_long_outage_ends_events_while_it_lasts(fallen):
    pipeline = fallen.camera.pipeline
    assert pipeline.wait(18.0) == []
    assert {(event.ended, event.time_s) for event in pipeline.wait(19.5)} == {("offline", 19.5)}


def test_fall_that_a_gap_hides_is_reported_as_health(footage):
    player = Player(fall(footage, "coffee-006")).play(3.5).drop(2.5).play(8)
    assert (player.phases("fall"), player.phases("gap")) == ([], ["once"])


def test_fall_in_a_gap_is_reported_once_as_a_fall_or_as_health(footage):
    player = Player(fall(footage, "coffee-006")).play(2.5).drop(3.5).play(8)
    assert player.phases("fall") + player.phases("gap") in (["start"], ["once"])


def test_gap_in_a_still_room_is_not_reported(footage):
    assert Player(fall(footage, "coffee-006")[:1]).play(3).drop(5).play(8).events == []


def test_reload_ends_only_the_events_whose_rule_is_gone(fallen):
    fallen.play(8).reload(zones={"door": FLOOR | {"intrusion": True}}).play(2)
    phases = [fallen.phases(label) for label in ("fall", "floor", "door")]
    assert phases == [["start"], ["start", "disarmed"], ["start"]]
    assert fallen.reload(actions=["fight"]).play(1).phases("fall") == ["start", "disarmed"]


def test_fault_in_anomaly_detection_is_reported_and_stops_no_fall(footage):
    player = Player(fall(footage, "coffee-006"))
    player.camera.anomaly.observe = lambda _: 1 / 0
    assert player.play(9).phases("fall") == ["start"]
    assert ["ZeroDivisionError" in each for each in player.camera.take_problems()] == [True]


@pytest.mark.parametrize("name", FALLS)
def test_falls_are_found_while_load_is_shed(footage, name):
    player = Player(fall(footage, name))
    player.camera.pipeline.scheduler.is_shedding = True
    assert player.play(9).phases("fall") == ["start"]
    assert player.camera.learning_progress == 0


FAULT = st.tuples(
    st.floats(0.1, 4), st.one_of(st.floats(0.1, 3), st.floats(3, OFFLINE_S - 1), st.none())
)
"""How long to play first, and then a drop's length, or None for a reload."""


@given(name=st.sampled_from(list(FALLS)), faults=st.lists(FAULT, min_size=1, max_size=4))
def test_any_drops_and_reloads_leave_the_fall_open_or_say_why_not(footage, name, faults):
    player = Player(fall(footage, name), events=["action"]).play(1)
    for number, (play_s, drop_s) in enumerate(faults):
        player.play(play_s)
        if drop_s:
            player.drop(drop_s)
        else:
            player.reload(events=["action"], zones={f"zone{number}": FLOOR | {"intrusion": True}})
    player.play(14)
    assert player.phases("fall")[-1:] == ["start"] or player.phases("gap")
    times_s = [event.time_s for event in player.events]
    assert times_s == sorted(times_s)


def test_result_has_an_observation_only_if_the_frame_was_analysed():
    pipeline, frames = figures.pipeline(), figures.frames([figures.room()] * 60, fps=30)
    analysed = [(frame, pipeline.step(frame).observation) for frame in frames]
    assert {observation is None for _, observation in analysed} == {False, True}
    assert all(one.time_s == frame.time_s for frame, one in analysed if one)
