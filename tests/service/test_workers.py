"""Cameras in real worker processes, against Mosquitto."""

import json
import operator
import os
import signal
import subprocess
import sys
import zoneinfo
from importlib import resources

import psutil
import pytest

from appliance.config import load
from appliance.service import worker_process
from appliance.service.pool import worker_count
from tests.support import devices
from tests.support.device import (
    BASE,
    ROOT,
    Process,
    event_seen,
    serving,
    serving_page,
    stats_seen,
    write_config,
)
from tests.support.mjpeg_camera import mjpeg_camera, pictures_of
from tests.support.mosquitto import TIMEOUT_S, eventually
from tests.support.staged import STAGED, Stage
from tests.web.test_guard import ask

pytest_plugins = ["tests.support.fixtures"]

TWO_JOBS = {"APPLIANCE_JOBS": "2"}
DEMO = {"source": ROOT / "appliance/demo.mp4", "loop": True}


@pytest.fixture
def stages(tmp_path):
    stages = {name: Stage(tmp_path, name) for name in ("front", "back", "side")}
    for stage in stages.values():
        stage.cue("fall")
    return stages


@pytest.fixture
def still(tmp_path):
    return {name: Stage(tmp_path, name).camera() for name in ("front", "back")}


def cameras_of(stages, *names, **more):
    return {name: stages[name].camera(**more) for name in names or stages}


def workers_of(process):
    """The children of its fork server."""
    children = psutil.Process(process.pid).children()
    return [worker for child in children for worker in child.children()]


def reader_of(process, stage):
    def find():
        for worker in workers_of(process):
            if any(file.path == str(stage.video) for file in worker.open_files()):
                return worker
        return None

    return eventually(find)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def falls(seen, camera):
    return [e for e in seen.events() if (e["camera"], e["label"]) == (camera, "fall")]


def endings(seen, camera):
    return [event.get("ended") for event in falls(seen, camera)]


@pytest.mark.parametrize(
    ("cameras", "cores", "gigabytes", "workers"),
    [
        (1, 4, 4, 1),
        (3, 4, 4, 3),
        (32, 2, 4, 2),
        (8, 1, 4, 1),
        (8, 64, 256, 4),
        (64, 64, 256, 16),
        (4, 4, 0.43, 1),
    ],
)
def test_workers_are_bounded_by_cameras_cores_and_memory(cameras, cores, gigabytes, workers):
    assert worker_count(cameras, cores, gigabytes * 1e9) == workers


def test_crash_takes_down_only_its_own_cameras_which_come_back(tmp_path, broker, seen, stages):
    cameras = cameras_of(stages, evidence="clips")
    config = write_config(tmp_path, broker, cameras, {"commands": True})
    stages["side"].cue("fall fight")
    with Process(config, STAGED, TWO_JOBS) as process:
        event_seen(seen, label="fight")
        eventually(lambda: all(falls(seen, name) for name in stages))
        seen.publish(f"{BASE}/side/armed/set", "OFF")
        event_seen(seen, label="fight", ended="disarmed")
        worker = reader_of(process, stages["front"])
        assert reader_of(process, stages["side"]) == worker

        worker.send_signal(signal.SIGSEGV)
        for name in ("front", "side"):
            eventually(lambda name=name: endings(seen, name) == [None, "offline", None])
            assert "Segmentation fault" in event_seen(seen, camera=name, label="gap")["reason"]
            end = falls(seen, name)[1]
            assert (tmp_path / "state" / end["snapshot"]).exists()
            assert "clip" not in end
        availability = [sent.text for sent in seen.on(f"{BASE}/front/available")]
        assert availability[-3:] == ["online", "offline", "online"]
        assert endings(seen, "back") == [None]
        assert len([each for each in seen.events() if each["label"] == "fight"]) == 2

        everyone = psutil.Process(process.pid).children(recursive=True)
        assert process.stop() == 0
    for name in stages:
        end = event_seen(seen, camera=name, ended="shutdown")
        assert (tmp_path / "state" / end["clip"]).stat().st_size
    eventually(lambda: all(map(is_gone, everyone)))
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "state").rglob("*")} == {0}


def test_reloads_add_change_and_remove_cameras_and_spare_the_rest(tmp_path, broker, seen, stages):
    def reload(cameras, **more):
        reloads = process.log.count("reloaded")
        write_config(tmp_path, broker, cameras, **more)
        process.reload()
        eventually(lambda: process.log.count("reloaded") > reloads)

    config = write_config(tmp_path, broker, cameras_of(stages, "front"))
    with Process(config, STAGED, TWO_JOBS) as process:
        event_seen(seen, camera="front")
        assert not psutil.Process(process.pid).children()

        reload(cameras_of(stages))
        eventually(lambda: falls(seen, "back") and falls(seen, "side"))
        back, side = (reader_of(process, stages[name]) for name in ("back", "side"))

        reload(cameras_of(stages) | cameras_of(stages, "back", rotate=180))
        eventually(lambda: endings(seen, "back") == [None, "shutdown", None])

        kept = cameras_of(stages, "front") | cameras_of(stages, "back", rotate=180, evidence="none")
        reload(kept)
        event_seen(seen, camera="side", ended="shutdown")
        eventually(lambda: is_gone(side))
        stages["back"].cue("fall fight")
        assert "snapshot" not in event_seen(seen, label="fight")
        assert (endings(seen, "front"), len(falls(seen, "back"))) == ([None], 3)

        reload(kept, device="shed")
        event_seen(seen, device="shed", camera="back", label="fight")
        first_stats = seen.wait_for("appliance/shed/stats", lambda sent: sent.payload).json
        assert 0 <= first_stats["cameras"]["back"]["fps"] < 100
        assert workers_of(process) == [back]
        assert process.stop() == 0
    assert "Traceback" not in process.log


def test_no_process_outlives_a_killed_service_even_if_it_is_frozen(tmp_path, broker, seen, stages):
    with Process(write_config(tmp_path, broker, cameras_of(stages)), STAGED, TWO_JOBS) as process:
        eventually(lambda: all(falls(seen, name) for name in stages))
        everyone = psutil.Process(process.pid).children(recursive=True)
        reader_of(process, stages["back"]).suspend()
    eventually(lambda: all(map(is_gone, everyone)))


def test_signal_to_every_process_stops_them_cleanly(tmp_path, broker, seen, stages):
    """As Ctrl-C does, or a container's runtime."""
    with Process(write_config(tmp_path, broker, cameras_of(stages)), STAGED, TWO_JOBS) as process:
        eventually(lambda: all(falls(seen, name) for name in stages))
        everyone = psutil.Process(process.pid).children(recursive=True)
        for each in everyone:
            each.terminate()
        assert process.stop() == 0
    eventually(lambda: all(endings(seen, name) == [None, "shutdown"] for name in stages))
    eventually(lambda: all(map(is_gone, everyone)))


def test_worker_that_hangs_is_killed_and_is_offline_while_it_stays_down(
    tmp_path, broker, seen, still, monkeypatch
):
    monkeypatch.setattr("appliance.service.service.HEALTH_EVERY_S", 0.1)
    with serving(write_config(tmp_path, broker, still), jobs=2) as service:
        eventually(lambda: not service.problems() and service.stats)
        monkeypatch.setattr("appliance.service.health.STALLED_S", 4.0)
        monkeypatch.setattr("appliance.service.health.OFFLINE_S", 8.0)
        with monkeypatch.context() as patch:
            # Its successors end as soon as they start.
            patch.setattr(worker_process, "_run_child", operator.is_)
            service._pool.homes["front"].processes[0].suspend()
            assert "stuck" in event_seen(seen, camera="front", label="gap")["reason"]
            start = event_seen(seen, camera="front", label="offline")
            assert "worker process crashed" in start["reason"]
            assert {problem.camera for problem in service.problems()} == {"front"}
            assert service.live_view("front") is None
        assert event_seen(seen, id=start["id"], phase="end")["ended"] == "resolved"
    assert [each["label"] for each in seen.events()] == ["gap", "offline", "offline"]


def test_camera_that_hangs_gets_its_worker_restarted(tmp_path, broker, seen, still, monkeypatch):
    monkeypatch.setattr("appliance.service.service.HEALTH_EVERY_S", 0.1)
    monkeypatch.setattr("appliance.service.health.STALLED_S", 4.0)
    (folder := tmp_path / "state/front").mkdir(parents=True)
    # A pipe with no writer never opens.
    os.mkfifo(folder / "floor.json")
    with serving(write_config(tmp_path, broker, still), jobs=2) as service:
        assert "stuck" in event_seen(seen, camera="front", label="gap")["reason"]
        (folder / "floor.json").unlink()
        eventually(lambda: not service.problems())


def test_page_verdicts_test_events_and_stats_reach_a_worker(tmp_path, broker, seen, monkeypatch):
    monkeypatch.setattr("appliance.service.service.STATS_EVERY_S", 1.0)
    monkeypatch.setattr("appliance.service.test_event.DURATION_S", 0.1)
    config = write_config(tmp_path, broker, {"front": DEMO, "back": DEMO}, web={"port": 0})
    with serving_page(config, jobs=2) as service:
        fall = event_seen(seen, camera="back", label="fall")
        frame = json.loads(ask(service, "/api/cameras/back/live")[1])["frame"]
        assert frame["picture"].startswith("data:image/jpeg")
        assert frame["tracks"]
        assert json.loads(ask(service, "/api/cameras/back/normal")[1])["activity"]

        assert service.verdicts.give(fall["id"], "normal").result(TIMEOUT_S).is_learnt
        assert event_seen(seen, id=fall["id"], phase="end")["ended"] == "dismissed"

        command = [sys.executable, "-m", "appliance", "test-event", "fight", "--camera", "back"]
        subprocess.run([*command, "--config", config], check=True, timeout=TIMEOUT_S)
        assert (tmp_path / "state" / event_seen(seen, test=True)["snapshot"]).exists()

        stats = stats_seen(seen, lambda s: all(c["inferences"] for c in s["cameras"].values()))
        assert min(stats["inference_ms"], stats["cameras"]["back"]["fps"]) > 0
        assert service._evidence._bytes >= (tmp_path / "state" / fall["snapshot"]).stat().st_size


def test_one_accelerator_serves_all_workers_until_it_fails(tmp_path, broker, seen, monkeypatch):
    def record(listener, *request):
        served.add(listener)
        return run_on_device(listener, *request)

    served, run_on_device = set(), worker_process._Listener.run_on_device
    monkeypatch.setattr(worker_process._Listener, "run_on_device", record)
    devices.attach_coral(tmp_path / "state", monkeypatch)
    config = write_config(tmp_path, broker, {"front": DEMO, "back": DEMO}, accelerator="coral")
    with serving(config, jobs=2) as service:
        eventually(lambda: len(served) == 2)
        everyone = psutil.Process().children(recursive=True)
        (coral,) = [p for p in everyone if not is_gone(p) and "coral" in p.cmdline()]
        coral.kill()
        for name in ("front", "back"):
            event_seen(seen, camera=name, label="fall")
        assert service._read_stats()["accelerator"] == "cpu"
    assert "gap" not in [each["label"] for each in seen.events()]


def test_time_zone_from_a_file_without_a_name_reaches_a_worker(
    tmp_path, broker, seen, still, monkeypatch
):
    with resources.files("tzdata.zoneinfo").joinpath("UTC").open("rb") as file:
        zone = zoneinfo.ZoneInfo.from_file(file, key="local")
    config = write_config(tmp_path, broker, still)
    settings = load(config).model_copy(update={"timezone": zone})
    monkeypatch.setattr("tests.support.device.load", lambda _: settings)
    with serving(config, jobs=2):
        seen.wait_for(f"{BASE}/back/available", "online")


def test_cameras_run_in_the_service_where_no_process_can_start(tmp_path, broker, seen, still):
    (deep := tmp_path / ("x" * 120)).mkdir()
    environment = TWO_JOBS | {"TMPDIR": str(deep)}
    with Process(write_config(tmp_path, broker, still), environment=environment) as process:
        for name in still:
            seen.wait_for(f"{BASE}/{name}/available", "online")
        assert bool(workers_of(process)) != ("the cameras share one" in process.log)


def test_real_fall_comes_back_after_its_worker_is_killed(tmp_path, broker, seen, still, footage):
    stored = tmp_path / "state/hall/floor.json"
    with mjpeg_camera(pictures_of(footage / "actions/le2i/coffee-006.mp4", last_s=6.5)) as server:
        cameras = {"hall": {"source": server.url}, "back": still["back"]}
        config = write_config(tmp_path, broker, cameras)
        with Process(config, "tests.support.patient", TWO_JOBS) as process:
            eventually(lambda: stored.exists() and b"is_reported" in stored.read_bytes())
            event_seen(seen, label="fall")
            for worker in workers_of(process):
                worker.kill()
            eventually(lambda: endings(seen, "hall") == [None, "offline", None])
    assert falls(seen, "hall")[-1]["onset"] == "unseen"
