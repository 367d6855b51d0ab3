"""A real fall, from a real MJPEG server to Mosquitto, through stalls, drops and reloads."""

import random
import time

import pytest

from tests.support.device import Process, event_seen, write_config
from tests.support.mjpeg_camera import mjpeg_camera, pictures_of
from tests.support.mosquitto import eventually

pytest_plugins = ["tests.support.fixtures"]

# In the cut clip someone walks in, goes down between these times, and stays down.
FALL_S, DOWN_S = 3.8, 5.0
FLOOR = {"polygon": [[0, 0], [1, 0], [1, 1], [0, 1]]}


@pytest.fixture(scope="module")
def pictures(footage):
    return pictures_of(footage / "actions/le2i/coffee-006.mp4", last_s=DOWN_S + 1.5)


def open_events(seen, label):
    events = [event for event in seen.events() if event["label"] == label]
    ended = {event["id"] for event in events if event["phase"] == "end"}
    return [event for event in events if event["id"] not in ended]


def play(tmp_path, broker, pictures, check, stalls=(), drops=(), reloads=(), **camera):
    """`reloads` are times, each with the camera's and the device's new keys."""
    with mjpeg_camera(pictures, stalls, drops) as server:

        def write(camera, device):
            return write_config(
                tmp_path, broker, {"hall": {"source": server.url, **camera}}, **device
            )

        with Process(write(camera, {}), "tests.support.patient") as process:
            eventually(lambda: server.began_s)
            for time_s, *keys in reloads:
                time.sleep(max(time_s - server.time_s, 0))
                write(*keys)
                process.reload()
            last_s = max([DOWN_S, *(end_s for _, end_s in [*stalls, *drops])])
            time.sleep(max(last_s - server.time_s, 0) + 1)
            eventually(lambda: process.log.count("reloaded") >= bool(reloads))
            eventually(check)
            assert "Traceback" not in process.log


@pytest.mark.parametrize(
    "faults",
    [
        {"stalls": [(FALL_S - 0.5, FALL_S + 2)]},
        {"drops": [(FALL_S + 0.4, FALL_S + 0.7)]},
        {"reloads": [(FALL_S + 0.4, {"zones": {"floor": FLOOR}}, {})]},
        {"reloads": [(DOWN_S + 3, {}, {"retention": {"days": 3}})]},
    ],
    ids=["stall", "drop", "zones", "retention"],
)
def test_fall_is_open_after_a_fault(tmp_path, broker, seen, pictures, faults):
    play(tmp_path, broker, pictures, lambda: open_events(seen, "fall"), **faults)
    assert [event["phase"] for event in seen.events() if event["label"] == "fall"] == ["start"]


def test_short_drop_ends_no_event_and_inactivity_still_fires(tmp_path, broker, seen, pictures):
    def check():
        return open_events(seen, "fall") and open_events(seen, "floor")

    zones = {"floor": FLOOR | {"inactivity": 4}}
    play(tmp_path, broker, pictures, check, drops=[(DOWN_S + 2, DOWN_S + 5)], zones=zones)
    assert not [event for event in seen.events() if event["phase"] == "end"]


def test_fall_starts_again_when_a_reload_restarts_the_service(tmp_path, broker, seen, pictures):
    def check():
        return any(event["device"] == "shed" for event in open_events(seen, "fall"))

    play(tmp_path, broker, pictures, check, reloads=[(DOWN_S + 4, {}, {"device": "shed"})])
    assert event_seen(seen, label="fall", phase="end")["ended"] == "shutdown"


@pytest.mark.parametrize("seed", range(3))
def test_any_faults_leave_the_fall_open_or_say_why_not(tmp_path, broker, seen, pictures, seed):
    """tests/test_pipeline.py tries many more, without waiting for real time."""
    rng = random.Random(seed)
    stall_s, drop_s, reload_s = (rng.uniform(2, DOWN_S + 2) for _ in range(3))
    play(
        tmp_path,
        broker,
        pictures,
        lambda: open_events(seen, "fall") or open_events(seen, "gap"),
        stalls=[(stall_s, stall_s + rng.uniform(0.5, 3))],
        drops=[(drop_s, drop_s + rng.uniform(0.1, 3))],
        reloads=[(reload_s, {"zones": {"floor": FLOOR | {"intrusion": True}}}, {})],
    )


def test_fall_outlives_kill_9_with_no_picture_on_disk(tmp_path, broker, seen, pictures):
    def starts():
        return [e for e in seen.events() if (e["label"], e["phase"]) == ("fall", "start")]

    stored = tmp_path / "state/hall/floor.json"
    with mjpeg_camera(pictures) as server:
        config = write_config(
            tmp_path, broker, {"hall": {"source": server.url, "evidence": "none"}}
        )
        with Process(config, "tests.support.patient"):
            eventually(
                lambda: starts() and stored.exists() and b"is_reported" in stored.read_bytes()
            )
        with Process(config, "tests.support.patient") as process:
            eventually(lambda: len({event["id"] for event in starts()}) == 2)
            assert "Traceback" not in process.log
    first, again = starts()[0], starts()[-1]
    assert (first["onset"], again["onset"]) == ("sudden", "unseen")
    assert again["box"] == pytest.approx(first["box"], abs=0.1)
    assert stored.stat().st_size < 5000
    assert not [path for path in tmp_path.rglob("*") if path.suffix in (".jpg", ".mp4")]
