"""The whole service in this process, against Mosquitto."""

import gc
import json
import socket
import threading
import uuid
from contextlib import suppress

import cv2
import jsonschema
import numpy as np
import psutil
import pytest

from appliance.config import load
from appliance.errors import ApplianceError
from appliance.service.load import Budget
from appliance.service.pool import WorkerPool
from appliance.service.service import Service
from tests.support.device import BASE, ROOT, event_seen, serving, stats_seen, write_config
from tests.support.mosquitto import Subscriber, eventually
from tests.support.staged import Stage, add_cued_detector

pytest_plugins = ["tests.support.fixtures"]


@pytest.fixture
def stage(tmp_path, monkeypatch):
    add_cued_detector(monkeypatch.setattr)
    monkeypatch.setattr("appliance.service.service.STATS_EVERY_S", 0.3)
    monkeypatch.setattr("appliance.service.service.FIRST_STATS_S", 0.3)
    return Stage(tmp_path)


def test_event_its_snapshot_and_its_state_reach_a_subscriber(tmp_path, broker, seen, stage):
    config = write_config(tmp_path, broker, {"front": stage.camera()}, {"snapshots": True})
    with serving(config) as service:
        seen.wait_for(f"{BASE}/front/available", "online")
        stage.cue("fall")
        start = event_seen(seen, phase="start")
        seen.wait_for(f"{BASE}/front/state", lambda state: state.json["open"] == [start])
        stage.cue("")
        end = event_seen(seen, phase="end")
        state = seen.wait_for(
            f"{BASE}/front/state", lambda state: state.json["last"] and not state.json["open"]
        )
        assert service.recent_events() == [end]
        kept = service.evidence_path(end, "snapshot")
    assert (end["id"], end["start"], end["ended"]) == (start["id"], start["start"], "resolved")
    assert state.json["last"] == {"action": {"fall": end}}
    for message in (start, end):
        jsonschema.validate(message, json.loads((ROOT / "examples/event.schema.json").read_text()))
    [sent] = seen.on(f"{BASE}/front/snapshot/{start['id']}")
    assert sent.payload == kept.read_bytes()
    assert cv2.imdecode(np.frombuffer(sent.payload, np.uint8), 0).shape == (120, 160)


def test_stats_tell_of_the_device_and_of_each_camera(tmp_path, broker, seen, stage):
    (tmp_path / "notes.mp4").write_text("no video")
    cameras = {"front": stage.camera(events=["anomaly"]), "back": {"source": "notes.mp4"}}
    with serving(write_config(tmp_path, broker, cameras)) as service:
        stats = stats_seen(
            seen, lambda s: s["cameras"]["front"]["fps"] and s["cameras"]["back"]["last_error"]
        )
    assert (stats["accelerator"], stats["outbox"]) == ("cpu", 0)
    assert stats["detector_accelerator"] == "cpu"
    assert stats["config"] == service.settings.digest
    assert min(stats["memory_mb"], stats["disk_free_mb"]) > 0
    front, back = stats["cameras"].values()
    assert (front["online"], front["gated"], front["inferences"]) == (True, 1, 0)
    assert 0 <= front["learning"] < 1
    assert (back["online"], back["fps"]) == (False, 0)
    assert "not a video" in back["last_error"]


def test_detector_passes_are_counted_timed_and_charged(tmp_path, broker, seen, monkeypatch):
    charged, spend = [], Budget.spend

    def record(budget, camera, inferences, detector_passes):
        charged.append(detector_passes)
        spend(budget, camera, inferences, detector_passes)

    monkeypatch.setattr(Budget, "spend", record)
    cameras = {"front": {"source": ROOT / "appliance/demo.mp4", "events": ["presence"]}}
    with serving(write_config(tmp_path, broker, cameras)) as service:
        eventually(lambda: any(charged), "a pass of the detector")
        stats = service._read_stats()
    assert 0 < stats["cameras"]["front"]["detector_passes"] <= sum(charged)
    assert stats["detector_ms"] > 0


def test_file_that_ends_ends_its_events_and_goes_offline(tmp_path, broker, seen, stage):
    stage.cue("fall")
    with serving(write_config(tmp_path, broker, {"front": stage.camera(loop=False)})):
        assert event_seen(seen, phase="end")["ended"] == "eof"
        seen.wait_for(f"{BASE}/front/available", "offline")
        assert seen.on(f"{BASE}/available")[-1].text == "online"


def test_disarming_ends_a_fight_but_not_a_fall_and_outlasts_a_restart(
    tmp_path, broker, seen, stage
):
    config = write_config(tmp_path, broker, {"front": stage.camera()}, {"commands": True})
    stage.cue("fall fight")
    with serving(config):
        event_seen(seen, label="fight")
        seen.publish(f"{BASE}/front/armed/set", "OFF")
        assert event_seen(seen, phase="end", label="fight")["ended"] == "disarmed"
        seen.wait_for(f"{BASE}/front/state", lambda state: not state.json["armed"])
    assert event_seen(seen, phase="end", label="fall")["ended"] == "shutdown"
    with Subscriber(broker) as later, serving(config):
        event_seen(later, label="fall")
        stats_seen(later, lambda stats: stats["cameras"]["front"]["fps"])
        assert [each["label"] for each in later.events()] == ["fall"]
        later.publish(f"{BASE}/front/armed/set", "ON")
        event_seen(later, label="fight")


def test_feedback_reaches_the_anomaly_detector(tmp_path, broker, seen, stage, monkeypatch, caplog):
    monkeypatch.setattr(
        "appliance.rules.anomaly.AnomalyRule.mark_normal", lambda _, key: key == "known"
    )
    caplog.set_level("INFO")
    cameras = {"front": stage.camera(events=["anomaly"])}
    with serving(write_config(tmp_path, broker, cameras, {"commands": True})):
        seen.wait_for(f"{BASE}/available", "online")
        for key, answer in [
            ("known", "is normal, and its camera"),
            ("other", "is no known event"),
        ]:
            seen.publish(f"{BASE}/front/feedback/set", json.dumps({"id": key, "verdict": "normal"}))
            eventually(lambda expected=f"'{key}' {answer}": expected in caplog.text)


def test_fault_in_one_pipeline_ends_its_events_and_spares_the_other(tmp_path, broker, seen, stage):
    back = Stage(tmp_path, "back")
    for each in (stage, back):
        each.cue("fall")
    with serving(write_config(tmp_path, broker, {"front": stage.camera(), "back": back.camera()})):
        first = event_seen(seen, camera="front")
        stage.cue("fault")
        assert event_seen(seen, phase="end")["ended"] == "offline"
        stats_seen(seen, lambda s: "ZeroDivision" in str(s["cameras"]["front"]["last_error"]))
        stage.cue("fight")
        event_seen(seen, label="fight")
        assert [each["id"] for each in seen.events() if each["phase"] == "end"] == [first["id"]]


def test_second_service_is_kept_out_of_a_state_folder(tmp_path, broker, seen, stage):
    config = write_config(tmp_path, broker, {"front": stage.camera()})
    with serving(config), pytest.raises(ApplianceError, match="another service"):
        Service(load(config), WorkerPool()).__enter__()


def test_stopping_writes_the_clip_and_leaves_no_thread_or_descriptor(tmp_path, broker, seen, stage):
    config = write_config(tmp_path, broker, {"front": stage.camera(evidence="clips")})
    threads, descriptors = set(threading.enumerate()), psutil.Process().num_fds()
    stage.cue("fall")
    with serving(config):
        start = event_seen(seen)
    assert (tmp_path / "state" / start["clip"]).stat().st_size
    eventually(lambda: set(threading.enumerate()) <= threads)
    gc.collect()
    assert psutil.Process().num_fds() <= descriptors


def test_watchdog_is_fed_only_while_the_pipeline_makes_progress(
    tmp_path, broker, seen, stage, monkeypatch
):
    def is_fed():
        service.tick()
        with suppress(BlockingIOError):
            return systemd.recv(100) == b"WATCHDOG=1"
        return False

    monkeypatch.setattr("appliance.service.health.STALLED_S", 1.0)
    name = uuid.uuid4()
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    config = write_config(tmp_path, broker, {"front": stage.camera()})
    with socket.socket(type=socket.SOCK_DGRAM, family=socket.AF_UNIX) as systemd:
        systemd.bind(f"\0{name}")
        systemd.setblocking(False)
        with Service(load(config), WorkerPool()) as service:
            seen.wait_for(f"{BASE}/front/available", "online")
            eventually(is_fed)
            stage.cue("hang")
            eventually(lambda: not is_fed())
            seen.wait_for(f"{BASE}/front/available", "offline")
            stage.cue("")
            eventually(is_fed)
