import cv2
import numpy as np
import pytest

from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.observation import Motion, Observation
from appliance.rules.lifecycle import EventLifecycle
from appliance.rules.tamper import TamperRule

STEP_S = 0.2


def room(seed=0):
    rng = np.random.default_rng(seed)
    picture = np.full((120, 160), 120, np.uint8)
    for _ in range(120):
        corner = rng.integers(-10, 160, 2)
        cv2.rectangle(picture, corner, corner + rng.integers(5, 30, 2), int(rng.integers(255)), -1)
    return picture.astype(np.float32)


ROOM = room()
COVER = np.full_like(ROOM, 20)
BLUR = cv2.GaussianBlur(ROOM, (0, 0), 2.5)


class Camera:
    def __init__(self, view=ROOM):
        self.rule, self.lifecycle = TamperRule(), EventLifecycle(CameraSettings.defaults())
        self.rng = np.random.default_rng(1)
        self.time_s, self.events, self.hints = 0.0, [], []
        self.show(view, 5)

    def show(self, scene, seconds, noise=1.0, after_break=False):
        for number in range(round(seconds / STEP_S)):
            self.time_s += STEP_S
            grain = noise * self.rng.standard_normal(scene.shape, np.float32)
            picture = np.clip(scene + grain, 0, 255).astype(np.uint8)
            frame = Frame(picture, self.time_s, None)
            break_s = 0.0 if after_break and not number else None
            motion = Motion(False, picture, picture, picture)
            report = self.rule.observe(Observation(frame, motion, (), {}, None, break_s=break_s))
            self.events += self.lifecycle.update(report.findings, self.time_s, None)
            self.hints += [report.hints] if report.hints else []
        return self

    @property
    def told(self):
        return [(event.label, event.ended or event.phase) for event in self.events]


@pytest.mark.parametrize(("label", "view"), [("covered", COVER), ("blurred", BLUR)])
def test_tampering_is_one_event_until_the_view_is_back(label, view):
    camera = Camera().show(view, 300)
    assert camera.told == [(label, "start")]
    assert camera.events[0].start_s == pytest.approx(5, abs=1.3)
    assert camera.events[0].time_s < 15
    assert all(hints.stop_learning for hints in camera.hints)
    assert camera.show(ROOM, 5).told == [(label, "start"), (label, "resolved")]


@pytest.mark.parametrize("view", [np.roll(ROOM, 16, 1), room(seed=7)], ids=["nudged", "turned"])
def test_moved_camera_says_so_once_and_settles(view):
    camera = Camera().show(view, 60)
    assert camera.told == [("moved", "start"), ("moved", "resolved")]
    assert sum(hints.new_view for hints in camera.hints) == 1
    assert camera.show(COVER, 10).told[2:] == [("covered", "start")]


@pytest.mark.parametrize(
    "view",
    [ROOM * 0.05 + 8, ROOM * 1.8, 255 - ROOM, np.roll(ROOM, 2, 1)],
    ids=["light off", "glare", "infrared", "settling bracket"],
)
def test_harmless_change_and_its_return_are_not_tampering(view):
    assert Camera().show(view, 100).show(ROOM, 20).told == []


def test_pitch_darkness_at_full_gain_is_not_a_cover():
    assert Camera().show(COVER, 30, noise=4).show(ROOM, 10).told == []


def test_hunting_lens_is_not_tampering():
    camera = Camera()
    for _ in range(8):
        camera.show(BLUR, 2.4).show(ROOM, 0.6)
    assert camera.told == []


def test_repeated_picture_is_frozen_until_a_new_one_comes():
    camera = Camera().show(ROOM, 100, noise=0)
    assert camera.told == [("frozen", "start")]
    assert camera.events[0].start_s == pytest.approx(5, abs=3)
    assert camera.show(ROOM, 6).told[1:] == [("frozen", "resolved")]


def test_still_room_with_rare_key_frames_is_not_frozen():
    camera = Camera()
    for _ in range(5):
        camera.show(ROOM + camera.rng.normal(0, 0.4, ROOM.shape), 55, noise=0)
    assert camera.told == []


def test_cover_outlasts_a_long_outage():
    camera = Camera().show(COVER, 10)
    camera.events += camera.lifecycle.interrupt("offline", camera.time_s)
    camera.time_s += 600
    assert camera.show(COVER, 10, after_break=True).told[2:] == [("covered", "start")]


def test_another_size_after_a_break_is_not_tampering():
    assert Camera().show(cv2.resize(ROOM, (184, 104)), 20, after_break=True).told == []


def test_lorry_that_leaves_a_bare_yard_is_not_a_cover():
    yard = np.full_like(ROOM, 110)
    parked = yard.copy()
    parked[30:100, 40:120] = ROOM[30:100, 40:120]
    assert Camera(parked).show(yard, 60).told == []


def test_dark_room_with_a_lit_window_is_not_a_cover_but_a_gap_in_a_cover_is():
    night, gap = np.full_like(ROOM, 6), np.full_like(ROOM, 6)
    night[30:36, 100:110] = 200
    gap[:, 136:] = ROOM[:, 136:]
    assert Camera().show(night, 60).told == []
    assert Camera().show(gap, 10).told == [("covered", "start")]


def test_darkness_before_the_infrared_lamp_is_not_a_cover():
    assert Camera().show(COVER, 6).show(ROOM * 0.7 + 40, 20).told == []


def test_a_car_that_has_left_a_bare_yard_is_no_blur():
    yard = np.full_like(ROOM, 110) + np.linspace(0, 40, 160, dtype=np.float32)
    yard[:24] = ROOM[:24]
    with_car = yard.copy()
    with_car[30:, 20:140] += ROOM[30:, 20:140] - cv2.blur(ROOM, (9, 9))[30:, 20:140]
    assert Camera(yard).show(with_car, 3).show(yard, 30).told == []
