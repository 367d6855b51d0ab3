"""Snapshots on their way from a frame to the broker."""

import os
import threading
import time
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from appliance.capture.packets import PacketRing
from appliance.config import CameraSettings
from appliance.config.settings import RetentionSettings
from appliance.evidence import recorder as recorder_module
from appliance.evidence.recorder import EvidenceRecorder
from appliance.evidence.store import EvidenceStore
from appliance.frame import Frame
from appliance.publish import event_log, sender
from appliance.publish.publisher import AddEvent, Configure
from tests.publish.test_publisher import wait_for_events
from tests.support.device import BASE, Publishing, disk_refusing, end_of, event
from tests.support.mosquitto import TIMEOUT_S, eventually, free_port

pytest_plugins = ["tests.support.fixtures"]

LEFT, RIGHT = [[0, 0], [0.4, 0], [0.4, 1], [0, 1]], [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]
SNAPSHOTS = {"snapshots": True}
WHITE = np.full((48, 64, 3), 255, np.uint8)


@pytest.fixture
def patient(monkeypatch):
    """A loaded machine must not cost these tests their pictures."""
    for module in (event_log, sender):
        monkeypatch.setattr(module, "MAX_SNAPSHOT_WAIT_S", TIMEOUT_S)


def recorder_of(device):
    store = EvidenceStore(device.settings.state_dir, RetentionSettings())
    return EvidenceRecorder("front", device.settings.cameras["front"], PacketRing(), store)


def post_fall(recorder, device):
    fall, frame = event(), Frame(WHITE[..., 0], time.monotonic(), lambda: WHITE)
    evidence = recorder.record([fall], frame)[fall.id]
    request = AddEvent("front", fall, evidence.fields, evidence.pending_snapshot)
    device.post(request)
    return request


def pictures(seen):
    return seen.on(f"{BASE}/+/snapshot/+")


def test_slow_snapshot_is_written_and_sent_before_its_event(
    tmp_path, broker, seen, monkeypatch, patient
):
    go_on, encode = threading.Event(), recorder_module.jpeg
    monkeypatch.setattr(recorder_module, "jpeg", lambda picture: go_on.wait() and encode(picture))
    with Publishing(tmp_path, broker, mqtt=SNAPSHOTS) as device:
        fall = post_fall(recorder_of(device), device).event
        seen.wait_for(f"{BASE}/front/state", lambda sent: fall.id in sent.text)
        assert (device.outbox.depth, device.outbox.in_memory, seen.events()) == (1, 0, [])
        go_on.set()
        [message] = wait_for_events(seen, 1)
        assert pictures(seen)[0].payload == (tmp_path / "state" / message["snapshot"]).read_bytes()


@pytest.mark.parametrize("hung", [(recorder_module, "jpeg"), (EvidenceStore, "save")])
def test_hung_encoder_or_disk_costs_no_event(tmp_path, broker, seen, monkeypatch, hung):
    go_on = threading.Event()
    monkeypatch.setattr(*hung, lambda *_: go_on.wait() and b"")
    with Publishing(tmp_path, broker, mqtt=SNAPSHOTS) as device:
        recorder = recorder_of(device)
        falls = [post_fall(recorder, device).event for _ in range(10)]
        assert [each["id"] for each in wait_for_events(seen, 10)] == [fall.id for fall in falls]
    go_on.set()


def test_hung_read_costs_no_event(tmp_path, broker, seen):
    with Publishing(tmp_path, broker, mqtt=SNAPSHOTS) as device:
        os.mkfifo(hung := tmp_path / "state/a.jpg")
        for name in ("a.jpg", "b.jpg"):
            device.send(event(), snapshot=name)
        wait_for_events(seen, 2)
    hung.write_bytes(b"")


def test_event_names_no_file_that_could_not_be_written(tmp_path, broker, seen, patient):
    with Publishing(tmp_path, SimpleNamespace(host="127.0.0.1", port=free_port())) as device:
        (tmp_path / "state/front").touch()
        fall = post_fall(recorder_of(device), device).event
        eventually(lambda: "snapshot" not in device.publisher.recent_events()[0])
        device.send(end_of(fall))
    with Publishing(tmp_path, broker) as device:
        with disk_refusing():
            post_fall(recorder_of(device), device)
            messages = wait_for_events(seen, 3)
        assert not [each for each in messages if "snapshot" in each]


@pytest.mark.parametrize("by_restart", [False, True], ids=["reload", "restart"])
@pytest.mark.parametrize(
    ("before", "after", "is_sent"),
    [
        ({}, {}, True),
        ({}, {"rotate": 180}, True),
        ({"privacy": [LEFT, RIGHT]}, {"privacy": [RIGHT]}, True),
        ({}, {"evidence": "none"}, False),
        ({}, {"privacy": [LEFT]}, False),
        ({"privacy": [LEFT]}, {"privacy": [RIGHT]}, False),
        ({"privacy": [LEFT]}, {"privacy": [LEFT], "rotate": 180}, False),
        ({"privacy": [LEFT]}, {"privacy": [LEFT], "flip": "horizontal"}, False),
        ({}, None, False),
    ],
)
def test_waiting_snapshot_obeys_the_present_settings(
    tmp_path, broker, seen, patient, before, after, is_sent, by_restart
):
    cameras = {"back": {}} if after is None else {"front": after}
    broker.set_acl("topic read #")
    with Publishing(
        tmp_path,
        SimpleNamespace(host="127.0.0.1", port=free_port()) if by_restart else broker,
        {"front": before},
        SNAPSHOTS,
    ) as device:
        # The sender gets no further than this one while the broker refuses.
        device.send(event("gate", "crossing", "once", direction="in"))
        post_fall(recorder_of(device), device).pending_snapshot.result(TIMEOUT_S)
        if not by_restart:
            new = {name: CameraSettings(source="webcam", **more) for name, more in cameras.items()}
            settings = device.settings.model_copy(update={"cameras": new})
            device.post(Configure(settings))
        broker.set_acl("topic readwrite #")
        if not by_restart:
            wait_for_events(seen, 2)
    if by_restart:
        with Publishing(tmp_path, broker, cameras, SNAPSHOTS):
            wait_for_events(seen, 2)
    assert len(pictures(seen)) == is_sent
    for sent in pictures(seen):
        assert cv2.imdecode(np.frombuffer(sent.payload, np.uint8), 0).shape == WHITE.shape[:2]


def test_picture_that_lists_no_masks_is_not_sent_by_a_camera_that_has_one(tmp_path, broker, seen):
    with Publishing(tmp_path, broker, {"front": {"privacy": [LEFT]}}, SNAPSHOTS) as device:
        cv2.imwrite(str(tmp_path / "state/a.jpg"), WHITE)
        device.send(event(), snapshot="a.jpg")
        wait_for_events(seen, 1)
    assert not pictures(seen)
