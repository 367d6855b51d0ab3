"""A real fall through the whole pipeline, and then a new one on the same state folder."""

import json
from datetime import timezone

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.accelerators.cpu import Cpu
from appliance.camera_pipeline import CameraPipeline
from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.geometry import Box
from appliance.rules.fall_memory import HASH_BITS, Fallen, Room, perceptual_hash
from appliance.state import floor_store
from tests.accuracy.copies import RATE_HZ, Cut, under_noise

WHOLE = Box(0, 0, 1, 1)
LEFT_HALF = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]


@pytest.fixture(scope="module")
def fall(footage):
    """Someone walks in, falls and stays down."""
    return Cut(footage / "actions/le2i/coffee-006.mp4", to_s=6.5).pictures()


@pytest.fixture(scope="module")
def empty(footage):
    """The same room, without them."""
    return Cut(footage / "actions/le2i/coffee-066.mp4", -0.1).pictures()[-1]


class Run:
    def __init__(self, folder, is_live=True, **camera):
        settings = CameraSettings(source="webcam", events=["action"], **camera)
        self.pipeline = CameraPipeline(settings, Cpu(), timezone.utc, folder, is_live)
        self._frames = 0

    def play(self, pictures):
        events = []
        for luma in under_noise(pictures):
            self._frames += 1
            events += self.pipeline.step(Frame(luma, self._frames / RATE_HZ, luma.copy)).events
        return [event for event in events if event.label == "fall"]

    def hold(self, picture, seconds):
        return self.play([picture] * round(seconds * RATE_HZ))

    def stop(self):
        self.pipeline.finish("shutdown", self._frames / RATE_HZ)
        self.pipeline.save()


@pytest.fixture(scope="module")
def stored(fall, tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    run = Run(folder)
    assert len(run.play(fall) + run.hold(fall[-1], 2)) == 1
    run.stop()
    return (folder / floor_store.NAME).read_bytes()


@pytest.fixture
def folder(stored, tmp_path):
    (tmp_path / floor_store.NAME).write_bytes(stored)
    return tmp_path


def outline(events):
    return [(event.phase, event.onset, event.ended) for event in events]


def test_fall_starts_again_through_two_restarts_and_ends_when_they_get_up(folder, fall):
    for _ in range(2):
        run = Run(folder)
        assert outline(run.hold(fall[-1], 5)) == [("start", "unseen", None)]
        run.pipeline.save()
    assert run.hold(fall[-1], 70) == []
    assert outline(run.play(fall[::-1])) == [("end", "unseen", "resolved")]
    run.stop()
    assert floor_store.decode((folder / floor_store.NAME).read_bytes()).fallen == []


@pytest.mark.parametrize(
    "change",
    [lambda luma: cv2.convertScaleAbs(luma, alpha=0.4), lambda luma: np.roll(luma, 10, axis=1)],
    ids=["dimmer", "shifted"],
)
def test_they_are_found_although_the_picture_has_changed(folder, fall, change):
    assert outline(Run(folder).hold(change(fall[-1]), 10)) == [("start", "unseen", None)]


def test_nothing_is_reported_if_they_have_gone_and_they_are_then_forgotten(folder, empty):
    run = Run(folder)
    assert run.hold(empty, 62) == []
    run.stop()
    room = floor_store.decode((folder / floor_store.NAME).read_bytes())
    assert room.fallen == []
    assert room.map.footfalls.any()


def test_floor_is_forgotten_if_the_camera_moved_meanwhile(folder, empty):
    run = Run(folder)
    assert run.pipeline.room.map.footfalls.any()
    run.hold(np.roll(empty, 40, axis=1), 12)
    assert not run.pipeline.room.map.footfalls.any()


def test_still_picture_alone_is_no_fall(tmp_path, fall):
    assert Run(tmp_path, down_after=5).hold(fall[-1], 20) == []


def test_recordings_neither_take_up_a_fall_nor_write(folder, stored, fall):
    run = Run(folder, is_live=False)
    assert run.hold(fall[-1], 3) == []
    run.stop()
    assert (folder / floor_store.NAME).read_bytes() == stored


def test_dismissed_fall_does_not_come_back(folder, fall):
    run = Run(folder)
    [start] = run.hold(fall[-1], 3)
    run.pipeline.dismiss(start.id, 3.0)
    run.stop()
    assert Run(folder).hold(fall[-1], 5) == []


def test_fall_outlives_a_fault_of_the_pipeline(fall):
    run = Run(None)
    run.play(fall + fall[-1:] * 20)
    run.pipeline.maintain()
    run.pipeline.restart()
    assert outline(run.hold(fall[-1], 3)) == [("start", "unseen", None)]


def test_timer_that_a_restart_cut_short_runs_again(folder, fall):
    path = folder / floor_store.NAME
    path.write_bytes(path.read_bytes().replace(b'"is_reported": true', b'"is_reported": false'))
    run = Run(folder, down_after=8)
    assert run.hold(fall[-1], 7) == []
    assert outline(run.hold(fall[-1], 3)) == [("start", "unseen", None)]


@pytest.mark.parametrize(
    ("content", "is_kept"),
    [(b"", False), (b"[1]", False), (b'{"version": 1}', False), (b'{"version": 2}', True)],
)
def test_unreadable_file_is_reported_and_a_newer_one_is_kept(tmp_path, fall, content, is_kept):
    (path := tmp_path / floor_store.NAME).write_bytes(content)
    run = Run(tmp_path)
    [problem] = run.pipeline.take_problems()
    assert "floor.json cannot be read" in problem
    run.hold(fall[0], 0.5)
    run.stop()
    assert (path.read_bytes() == content) == is_kept


@given(st.data())
def test_any_change_to_the_file_is_refused_or_usable(data):
    room = Room(views=[5], fallen=[Fallen(Box(0.1, 0.2, 0.3, 0.4), True, 2**HASH_BITS - 1, None)])
    assert floor_store.decode(floor_store.encode(room)).fallen == room.fallen
    stored = json.loads(floor_store.encode(room))
    holder = data.draw(st.sampled_from([stored, stored["fallen"][0]]))
    leaves = st.none() | st.floats() | st.integers() | st.text("0f", max_size=70)
    holder[data.draw(st.sampled_from(sorted(holder)))] = data.draw(leaves | st.lists(leaves))
    try:
        room = floor_store.decode(json.dumps(stored).encode())
    except ValueError:
        return
    floor_store.encode(room)
    for fallen in room.fallen:
        perceptual_hash(np.zeros((48, 64), np.uint8), fallen.box)


@given(st.integers(0, 2**32 - 1))
def test_nothing_under_a_mask_reaches_a_hash(seed):
    rng = np.random.default_rng(seed)
    one, other = (cv2.resize(rng.integers(0, 256, (12, 16), np.uint8), (160, 120)) for _ in "ab")
    other[:, 80:] = one[:, 80:]
    assert perceptual_hash(one, WHOLE) != perceptual_hash(other, WHOLE)
    assert perceptual_hash(one, WHOLE, [LEFT_HALF]) == perceptual_hash(other, WHOLE, [LEFT_HALF])
    assert perceptual_hash(one, WHOLE, [LEFT_HALF]) is not None
    assert perceptual_hash(one, Box(0.1, 0.1, 0.3, 0.5), [LEFT_HALF]) is None
