"""Verdicts in the whole service, against Mosquitto."""

import json
import threading

import jsonschema
import pytest

from appliance.rules.absence import Attendance, Period
from appliance.service import camera_thread
from appliance.service.verdicts import Receipt
from appliance.state.camera_state import AttendanceStore
from tests.support.device import BASE, ROOT, event_seen, serving, write_config
from tests.support.mosquitto import eventually
from tests.support.staged import Stage, add_cued_detector

pytest_plugins = ["tests.support.fixtures"]


@pytest.fixture
def stage(tmp_path, monkeypatch):
    add_cued_detector(monkeypatch.setattr)
    return Stage(tmp_path)


def listening(service):
    heard = []
    service.verdicts.listen(lambda *verdict: heard.append(verdict))
    return heard


def test_seen_leaves_an_alarm_open_and_normal_ends_it_for_good(tmp_path, broker, seen, stage):
    config = write_config(tmp_path, broker, {"front": stage.camera()}, {"commands": True})
    with serving(config) as service:
        heard = listening(service)
        stage.cue("fall")
        key = event_seen(seen, phase="start")["id"]
        seen.publish(f"{BASE}/front/feedback/set", json.dumps({"id": key, "verdict": "seen"}))
        assert eventually(lambda: heard) == [(key, "seen")]
        assert [each["phase"] for each in service.recent_events()] == ["start"]
        seen.publish(f"{BASE}/front/feedback/set", json.dumps({"id": key, "verdict": "normal"}))
        assert event_seen(seen, phase="end")["ended"] == "dismissed"
        stage.cue("fall fight")
        event_seen(seen, label="fight")
        assert [each["label"] for each in seen.events()] == ["fall", "fall", "fight"]
        assert heard[1:] == [(key, "normal")]


def test_health_can_be_dismissed_through_any_camera(tmp_path, broker, seen, stage):
    with serving(write_config(tmp_path, broker, {"front": stage.camera()})) as service:
        service.report_reload("refused")
        key = event_seen(seen, label="config")["id"]
        assert service.verdicts.give(key, "normal", "front").result(30) == Receipt(True)
        service.report_reload(None)
        assert [each["ended"] for each in service.recent_events()] == ["dismissed"]


def test_listeners_hear_of_ended_and_forgotten_events(tmp_path, broker, seen, stage):
    config = write_config(tmp_path, broker, {"front": stage.camera()})
    stage.cue("fall")
    with serving(config):
        key = event_seen(seen, phase="start")["id"]
    stage.cue("")
    with serving(config) as service:
        heard = listening(service)
        assert service.verdicts.give(key, "seen", "back").result(30) == Receipt(False)
        assert service.verdicts.give(key, "seen").result(30) == Receipt(True)
        assert service.verdicts.give("forgotten", "seen").result(30) == Receipt(False)
        assert heard == [(key, "seen"), ("forgotten", "seen")]


def test_false_alarm_on_a_fall_that_was_not_seen_to_end_clears_the_state(
    tmp_path, broker, seen, stage, monkeypatch
):
    def wait_for_ending(ending):
        def has_it(sent):
            return sent.json["last"].get("action", {}).get("fall", {}).get("ended") == ending

        seen.wait_for(f"{BASE}/front/state", has_it)

    config = write_config(tmp_path, broker, {"front": stage.camera()})
    stage.cue("fall")
    with serving(config):
        key = event_seen(seen, phase="start")["id"]
    stage.cue("")
    wait_for_ending("shutdown")
    # The verdict comes before the camera has its pipeline.
    is_given, build = threading.Event(), camera_thread.CameraPipeline
    monkeypatch.setattr(
        camera_thread,
        "CameraPipeline",
        lambda *given, **named: is_given.wait() and build(*given, **named),
    )
    with serving(config) as service:
        receipt = service.verdicts.give(key, "normal")
        threading.Timer(0.3, is_given.set).start()
        assert receipt.result().is_known
        wait_for_ending("dismissed")
        kept = service.history.find(key)
    assert (kept.message["ended"], kept.verdict) == ("shutdown", "normal")
    assert len(seen.events()) == 2


def test_verdict_without_an_id_takes_the_cameras_latest_alarms(tmp_path, broker, seen, stage):
    config = write_config(tmp_path, broker, {"front": stage.camera()}, {"commands": True})
    with serving(config) as service:
        heard, ids = listening(service), {}
        for cue in ("fall", "fall fight", "fall fight walk"):
            stage.cue(cue)
            ids[cue.split()[-1]] = event_seen(seen, label=cue.split()[-1])["id"]
        seen.publish(f"{BASE}/front/feedback/set", '{"ID": "misspelt", "verdict": "normal"}')
        seen.publish(f"{BASE}/feedback/set", '{"verdict": "normal"}')
        seen.publish(f"{BASE}/front/feedback/set", '{"verdict": "seen"}')
        seen.publish(f"{BASE}/front/feedback/set", '{"verdict": "normal"}')
        assert event_seen(seen, phase="end")["label"] == "fight"
        assert heard == [(ids["fight"], "seen"), (ids["fall"], "seen"), (ids["fight"], "normal")]


def test_absence_is_kept_across_restarts_until_it_is_dismissed(tmp_path, broker, seen, stage):
    entry, folder = "06:00-07:00", tmp_path / "state" / "front"
    overdue = Attendance(overdue={entry: Period(0.0, 3600.0, 3600.0)})
    AttendanceStore(folder, pytest.fail).save(overdue)
    cameras = {"front": stage.camera(absence=[entry])}
    with serving(write_config(tmp_path, broker, cameras)) as service:
        start = event_seen(seen, type="absence", label=entry)
        jsonschema.validate(start, json.loads((ROOT / "examples/event.schema.json").read_text()))
        assert service.verdicts.give(start["id"], "normal").result(30) == Receipt(True)
    assert AttendanceStore(folder, pytest.fail).load().overdue == {}


def test_camera_that_never_came_online_reports_its_expected_time_unwatched(tmp_path, broker, seen):
    entry = "06:00-07:00"
    earlier = Attendance(periods={entry: Period(0.0, 3600.0)})
    AttendanceStore(tmp_path / "state" / "front", pytest.fail).save(earlier)
    cameras = {"front": {"source": "/dev/v4l/absent", "absence": [entry]}}
    with serving(write_config(tmp_path, broker, cameras)):
        assert entry in event_seen(seen, type="health", label="unwatched")["reason"]
