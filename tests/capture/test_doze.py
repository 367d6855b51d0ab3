import numpy as np
import pytest

from appliance.capture.camera import Outage
from appliance.capture.doze import KeyFrameWatch
from appliance.frame import Frame
from tests.support.cameras import camera_of
from tests.support.paced import Clock
from tests.support.videos import scene, step_in, write_video

H264 = {"options": {"g": "30", "sc_threshold": "0"}}
CODINGS = {
    "reordered": H264,
    "in order": {"options": {**H264["options"], "bf": "0"}},
    "hevc": {"codec": "libx265", "options": {"x265-params": "log-level=none:keyint=30:scenecut=0"}},
    "mjpeg": {"codec": "mjpeg", "pixels": "yuvj420p"},
}


@pytest.fixture
def play(tmp_path, monkeypatch):
    def play(steps, doze=True, busy=lambda frame: step_in(frame.luma) is not None, **how):
        clock = Clock(monkeypatch)
        video = write_video(tmp_path / "a.mp4", map(scene, steps), **(how or H264))
        camera, seen = camera_of(video, doze=doze), []
        for frame in camera.read(clock.stop):
            if not isinstance(frame, Outage):
                camera.busy = busy(frame)
                seen.append((round(15 * (frame.time_s - 1000), 1), step_in(frame.luma)))
        assert camera.dropped_frames == 0
        return seen

    return play


def between(seen, first, last):
    return [tick for tick, _ in seen if first <= tick < last]


@pytest.mark.parametrize("coding", CODINGS)
def test_a_visit_is_seen_whole_and_at_its_true_time_with_little_else_decoded(play, coding):
    steps = [None] * 190 + list(range(50)) + [None] * 210
    dozing, awake = play(steps, **CODINGS[coding]), play(steps, doze=False, **CODINGS[coding])
    assert set(dozing) <= set(awake)
    assert [step for _, step in dozing if step is not None] == list(range(50))
    assert 0 < len(between(dozing, 70, 170)) <= 8
    assert 0 < len(between(dozing, 340, 410)) <= 6


def test_what_comes_and_goes_between_two_key_frames_is_missed(play):
    steps = [None] * 125 + list(range(20)) + [None] * 60
    assert {step for _, step in play(steps)} == {None}


def test_what_was_held_when_the_stream_ended_is_still_seen(play):
    assert [step for _, step in play([None] * 125 + list(range(9)))[-9:]] == list(range(9))


def test_a_busy_camera_stays_awake_in_a_still_scene(play):
    assert len(play([None] * 150, busy=lambda frame: True)) == 150


def test_rare_key_frames_keep_it_awake(play):
    assert len(play([None] * 330, options={"g": "150", "sc_threshold": "0"})) == 330


def test_a_stream_with_no_whole_key_frames_loses_nothing(play):
    steps = [None] * 190 + list(range(50))
    seen = play(steps, options={"g": "30", "intra-refresh": "1", "bf": "0"})
    assert [step for _, step in seen if step is not None] == list(range(50))


def framed(luma):
    return Frame(luma, 0.0, lambda: luma)


def test_sensor_noise_and_creeping_exposure_do_not_wake_it():
    random, watch = np.random.default_rng(0), KeyFrameWatch()
    ground = np.tile(np.linspace(30, 200, 1280), (720, 1))

    def shot(gain):
        return (ground * gain + random.normal(0, 5, ground.shape)).astype(np.uint8)

    watch.start(framed(shot(1)))
    assert not any(watch.differs(framed(shot(gain))) for gain in (1, 1.05, 1.1, 1.04))
    far_person = shot(1.04)
    far_person[300:340, 600:616] -= 25
    assert watch.differs(framed(far_person))


@pytest.mark.parametrize("was_real", [False, True])
def test_a_place_that_changes_for_no_reason_stops_waking_it(was_real):
    watch = KeyFrameWatch()
    watch.start(framed(scene(None)))
    assert watch.differs(framed(scene(0)))
    if was_real:
        watch.confirm()
    watch.start(framed(scene(None)))
    assert watch.differs(framed(scene(0))) == was_real
    assert watch.differs(framed(scene(30)))
