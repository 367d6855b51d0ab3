import numpy as np
import pytest

from appliance.capture.camera import Outage
from appliance.capture.doze import KeyFrameDifference
from appliance.frame import Frame
from tests.support.cameras import camera_of
from tests.support.paced import FakeClock
from tests.support.videos import scene, step_in, write_video

H264 = {"options": {"g": "30", "sc_threshold": "0"}}
CODECS = {
    "reordered": H264,
    "in order": {"options": {**H264["options"], "bf": "0"}},
    "hevc": {"codec": "libx265", "options": {"x265-params": "log-level=none:keyint=30:scenecut=0"}},
    "mjpeg": {"codec": "mjpeg", "pixels": "yuvj420p"},
}


@pytest.fixture
def play(tmp_path):
    def play(steps, doze=True, busy=lambda frame: step_in(frame.luma) is not None, **how):
        clock = FakeClock()
        video = write_video(tmp_path / "a.mp4", map(scene, steps), **(how or H264))
        camera, seen = camera_of(video, clock, doze=doze), []
        for frame in camera.read(clock.stop):
            if not isinstance(frame, Outage):
                camera.busy = busy(frame)
                seen.append((round(15 * (frame.time_s - 1000), 1), step_in(frame.luma)))
        assert camera.dropped_frames == 0
        return seen

    return play


def between(seen, first, last):
    return [tick for tick, _ in seen if first <= tick < last]


@pytest.mark.parametrize("codec", CODECS)
def test_a_visit_is_seen_whole_and_at_its_true_time_with_little_else_decoded(play, codec):
    steps = [None] * 190 + list(range(50)) + [None] * 210
    dozing, awake = play(steps, **CODECS[codec]), play(steps, doze=False, **CODECS[codec])
    assert set(dozing) <= set(awake)
    assert [step for _, step in dozing if step is not None] == list(range(50))
    assert 0 < len(between(dozing, 70, 170)) <= 8
    assert 0 < len(between(dozing, 340, 410)) <= 6


def test_a_dozing_camera_wakes_once_a_second_and_checks_key_frames_on_time(tmp_path):
    clock, wakes_s = FakeClock(), set()
    clock.advance = lambda wait_s: (FakeClock.advance(clock, wait_s), wakes_s.add(clock.time_s))
    video = write_video(tmp_path / "a.mp4", [scene(None)] * 301, **CODECS["in order"])
    for frame in camera_of(video, clock, doze=True).read(clock.stop):
        assert frame.time_s == pytest.approx(clock.time_s, abs=0.002)
        if frame.time_s > 1019:
            break
    assert len({round(time_s, 3) for time_s in wakes_s if 1008.5 < time_s < 1018.5}) == 10


def test_what_comes_and_goes_between_two_key_frames_is_missed(play):
    steps = [None] * 125 + list(range(20)) + [None] * 60
    assert {step for _, step in play(steps)} == {None}


def test_packets_buffered_when_the_stream_ends_are_decoded(play):
    assert [step for _, step in play([None] * 125 + list(range(9)))[-9:]] == list(range(9))


def test_a_busy_camera_stays_awake_in_a_still_scene(play):
    assert len(play([None] * 150, busy=lambda frame: True)) == 150


def test_rare_key_frames_keep_it_awake(play):
    assert len(play([None] * 330, options={"g": "150", "sc_threshold": "0"})) == 330


def test_a_stream_with_no_whole_key_frames_loses_nothing(play):
    steps = [None] * 190 + list(range(50))
    seen = play(steps, options={"g": "30", "intra-refresh": "1", "bf": "0"})
    assert [step for _, step in seen if step is not None] == list(range(50))


def frame_of(luma):
    return Frame(luma, 0.0, lambda: luma)


def test_sensor_noise_and_exposure_drift_do_not_wake_the_camera():
    random, difference = np.random.default_rng(0), KeyFrameDifference()
    ground = np.tile(np.linspace(30, 200, 1280), (720, 1))

    def noisy_picture(gain):
        return (ground * gain + random.normal(0, 5, ground.shape)).astype(np.uint8)

    difference.start(frame_of(noisy_picture(1)))
    assert not any(
        difference.differs(frame_of(noisy_picture(gain))) for gain in (1, 1.05, 1.1, 1.04)
    )
    far_person = noisy_picture(1.04)
    far_person[300:340, 600:616] -= 25
    assert difference.differs(frame_of(far_person))


@pytest.mark.parametrize("was_real", [False, True])
def test_dynamic_background_stops_waking_the_camera(was_real):
    difference = KeyFrameDifference()
    difference.start(frame_of(scene(None)))
    assert difference.differs(frame_of(scene(0)))
    if was_real:
        difference.confirm()
    difference.start(frame_of(scene(None)))
    assert difference.differs(frame_of(scene(0))) == was_real
    assert difference.differs(frame_of(scene(30)))
