"""`appliance run` as a process: signals, reloads, secrets and real footage."""

import csv
import signal
import ssl
import subprocess
import sys

import pytest

from tests.support.certificates import Authority
from tests.support.device import BASE, Process, event_seen, stats_seen, unix_s, write_config
from tests.support.mosquitto import TIMEOUT_S, Mosquitto, Subscriber, eventually, free_port
from tests.support.staged import STAGED, Stage

pytest_plugins = ["tests.support.fixtures"]


@pytest.fixture
def stage(tmp_path):
    stage = Stage(tmp_path)
    stage.cue("fall")
    return stage


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signal_ends_open_events_and_exits_cleanly(tmp_path, broker, seen, stage, number):
    camera = stage.camera(events=["action", "anomaly"], evidence="clips")
    with Process(write_config(tmp_path, broker, {"front": camera}), STAGED) as process:
        event_seen(seen, phase="start")
        assert process.stop(number) == 0
    assert event_seen(seen, phase="end")["ended"] == "shutdown"
    seen.wait_for(f"{BASE}/available", "offline")
    assert "Traceback" not in process.log
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "state").rglob("*")} == {0}


def test_event_that_a_kill_left_open_is_ended_at_the_next_start(tmp_path, broker, seen, stage):
    config = write_config(tmp_path, broker, {"front": stage.camera(evidence="clips")})
    with Process(config, STAGED):
        start = event_seen(seen, phase="start")
    seen.wait_for(f"{BASE}/available", "offline")
    with Process(config):
        end = event_seen(seen, phase="end")
    assert (end["id"], end["start"], end["ended"]) == (start["id"], start["start"], "offline")
    assert all((tmp_path / "state" / end[name]).exists() for name in end.keys() & {"clip"})


def test_reload_changes_only_what_changed_and_refuses_what_is_wrong(tmp_path, broker, seen, stage):
    cameras = {"front": stage.camera()}
    config = write_config(tmp_path, broker, cameras)
    with Process(config, STAGED) as process:
        first = event_seen(seen)

        write_config(tmp_path, broker, {"front": stage.camera(evidense="none")})
        process.reload()
        process.wait_for_log('did you mean "evidence"')

        write_config(tmp_path, broker, cameras | {"back": stage.camera()})
        process.reload()
        event_seen(seen, camera="back")

        write_config(tmp_path, broker, cameras)
        process.reload()
        assert event_seen(seen, camera="back", phase="end")["ended"] == "shutdown"
        seen.wait_for(f"{BASE}/back/available", "")
        assert [each for each in seen.events() if each["camera"] == "front"] == [first]

        write_config(tmp_path, broker, cameras, accelerator="coral")
        process.reload()
        eventually(lambda: process.log.count("the old one keeps running") == 2)
        eventually(lambda: [each["camera"] for each in seen.events()].count("front") == 3)

        write_config(tmp_path, broker, cameras, device="shed")
        process.reload()
        event_seen(seen, device="shed")
        seen.wait_for(f"{BASE}/available", "")
        assert process.stop() == 0


def test_invalid_configuration_exits_78_with_one_line(tmp_path):
    (config := tmp_path / "appliance.yaml").write_text("cameras: {front: {}}")
    command = [sys.executable, "-m", "appliance", "run", config]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert (result.returncode, len(result.stderr.splitlines())) == (78, 1)


def test_tls_and_a_credential_work_and_no_secret_gets_out(tmp_path, stage):
    authority = Authority(tmp_path / "ca")
    cert, key = authority.issue("broker")
    own_cert, own_key = authority.issue("device")
    extra = f"cafile {authority.cert}\ncertfile {cert}\nkeyfile {key}\nrequire_certificate true"
    context = ssl.create_default_context(cafile=authority.cert)
    context.load_cert_chain(own_cert, own_key)
    mqtt = {"username": "porch", "tls": {"ca": authority.cert, "cert": own_cert, "key": own_key}}
    away = {"source": f"rtsp://admin:hushcamera@127.0.0.1:{free_port()}/a?token=hushtoken"}
    (credential := tmp_path / "mqtt-password").write_text("hushwrong\n")
    with (
        Mosquitto(tmp_path, users={"porch": "hush@#:/%"}, extra=extra) as broker,
        Subscriber(broker, login=("porch", "hush@#:/%"), tls_context=context) as seen,
        Process(
            write_config(tmp_path, broker, {"front": stage.camera(), "away": away}, mqtt),
            STAGED,
            {"CREDENTIALS_DIRECTORY": str(tmp_path)},
        ) as process,
    ):
        process.wait_for_log("refused the user name or password")
        credential.write_text("hush@#:/%\n")
        event_seen(seen, label="fall")
        stats_seen(seen, lambda stats: stats["cameras"]["away"]["last_error"])
        assert process.stop() == 0
    stored = [path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file()]
    for content in [process.log.encode(), *stored, *(sent.payload for sent in seen.messages)]:
        assert b"hush" not in content


def test_real_clips_give_a_subscriber_their_people_and_falls(tmp_path, broker, seen, footage):
    """The model has never seen this room."""
    folder = footage / "actions/urfd"
    with (folder / "labels.csv").open() as labels:
        rows = {row["file"].removesuffix("-cam0.mp4"): row for row in csv.DictReader(labels)}
    names = ["adl-01", "fall-06", "fall-11"]
    cameras = {name: {"source": folder / rows[name]["file"]} for name in names}
    with Process(write_config(tmp_path, broker, cameras), "tests.support.patient") as process:
        eventually(lambda: process.log.count("the file has ended") == len(names))
        assert process.stop() == 0
    seen.wait_for(f"{BASE}/available", "offline")
    starts, ends = ([e for e in seen.events() if e["phase"] == each] for each in ("start", "end"))
    assert {each["id"] for each in starts} == {each["id"] for each in ends}
    people = {e["camera"]: e for e in reversed(starts) if e["label"] == "person"}
    assert sorted(people) == names
    falls = [each for each in starts if each["label"] != "person"]
    assert sorted(each["camera"] for each in falls) == names[1:]
    for fall in falls:
        row = rows[fall["camera"]]
        assert (fall["type"], fall["label"], fall["kind"]) == ("action", row["label"], "person")
        # The person is in view within a second or two of a clip's beginning.
        after_s = unix_s(fall["start"]) - unix_s(people[fall["camera"]]["start"])
        assert float(row["start_s"]) - 2 <= after_s <= float(row["end_s"])
        assert (tmp_path / "state" / fall["snapshot"]).is_file()
        seen.wait_for(f"{BASE}/{fall['camera']}/motion", "ON")


def test_reload_to_no_evidence_drops_the_clip_of_a_camera_that_restarts(
    tmp_path, broker, seen, stage
):
    config = write_config(tmp_path, broker, {"front": stage.camera(evidence="clips")})
    with Process(config, STAGED) as process:
        clip = tmp_path / "state" / event_seen(seen)["clip"]
        write_config(tmp_path, broker, {"front": stage.camera(evidence="none", rotate=180)})
        process.reload()
        process.wait_for_log("reloaded")
        assert process.stop() == 0
    assert not clip.exists()
