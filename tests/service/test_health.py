"""Trouble reaches a subscriber as `health` events."""

import shutil

import pytest

from appliance.storage import DEVICE_FOLDER
from tests.support.device import BASE, Process, event_seen, serving, stats_seen, write_config
from tests.support.mjpeg_camera import mjpeg_camera
from tests.support.mosquitto import eventually
from tests.support.staged import STAGED, Stage, add_cued_detector
from tests.support.videos import scene

pytest_plugins = ["tests.support.fixtures"]


@pytest.fixture
def stage(tmp_path, monkeypatch):
    add_cued_detector(monkeypatch.setattr)
    monkeypatch.setattr("appliance.service.service.STATS_EVERY_S", 0.3)
    return Stage(tmp_path)


def test_camera_without_pictures_is_offline_until_it_is_back(tmp_path, broker, seen, monkeypatch):
    monkeypatch.setattr("appliance.service.health.OFFLINE_S", 1.0)
    with mjpeg_camera([scene(0)], drops=[(0, 1e9)]) as camera:
        config = write_config(tmp_path, broker, {"front": {"source": camera.url}})
        with serving(config):
            start = event_seen(seen, type="health", label="offline", camera="front")
            camera.drops = ()
            assert event_seen(seen, id=start["id"], phase="end")["ended"] == "resolved"


def test_overload_sheds_work_and_then_says_slow(tmp_path, broker, seen, stage, monkeypatch):
    monkeypatch.setattr("appliance.service.load.SLOW_S", 2.0)
    stage.cue("crawl")
    with serving(write_config(tmp_path, broker, {"front": stage.camera()})):
        stats_seen(seen, lambda stats: stats["cameras"]["front"]["shedding"])
        assert "short of CPU" in event_seen(seen, label="slow", camera="front")["reason"]
        assert seen.on(f"{BASE}/front/available")[-1].text == "online"


def test_refused_reload_is_reported_until_a_good_one(tmp_path, broker, seen, stage):
    with Process(write_config(tmp_path, broker, {"front": stage.camera()}), STAGED) as process:
        seen.wait_for(f"{BASE}/front/available", "online")
        write_config(tmp_path, broker, {"front": stage.camera(evidense="none")})
        process.reload()
        start = event_seen(seen, type="health", label="config", camera="")
        assert "evidense" in start["reason"]
        write_config(tmp_path, broker, {"front": stage.camera()})
        process.reload()
        assert event_seen(seen, id=start["id"], phase="end")["ended"] == "resolved"


def test_damaged_teaching_is_reported_and_stops_no_fall(tmp_path, broker, seen, stage):
    (folder := tmp_path / "state/front").mkdir(parents=True)
    (folder / "taught.zip").write_bytes(b"PK\x03\x04 cut short")
    stage.cue("fall")
    with serving(write_config(tmp_path, broker, {"front": stage.camera()})):
        assert "taught.zip" in event_seen(seen, label="state", phase="once")["reason"]
        event_seen(seen, label="fall")


def test_disk_that_refuses_is_reported(tmp_path, broker, seen, stage):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/front").write_text("in the way")
    stage.cue("fall")
    with serving(write_config(tmp_path, broker, {"front": stage.camera()})):
        event_seen(seen, type="health", label="disk", camera="")


def test_deleted_state_folder_gets_its_control_socket_back(tmp_path, broker, seen, stage):
    with serving(write_config(tmp_path, broker, {"front": stage.camera()})):
        shutil.rmtree(tmp_path / "state", ignore_errors=True)
        eventually((tmp_path / "state" / DEVICE_FOLDER / "control").exists)


def test_pipeline_fault_is_reported_and_keeps_what_was_learnt(tmp_path, broker, seen, stage):
    cameras = {"front": stage.camera(events=["action", "anomaly"])}
    with serving(write_config(tmp_path, broker, cameras)) as service:
        learnt = eventually(lambda: service.camera_view("front").learning_progress)
        stage.cue("fault")
        assert "ZeroDivisionError" in event_seen(seen, label="gap")["reason"]
        assert service.camera_view("front").learning_progress >= learnt
