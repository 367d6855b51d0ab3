"""The service on a disk that is really full or read-only, and with a damaged outbox.

The disk is a small tmpfs in a namespace of its own, so no root is needed.
"""

import random
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.device import Process, event_seen, stats_seen, write_config
from tests.support.mediamtx import program
from tests.support.mosquitto import Mosquitto, Subscriber, eventually, free_port
from tests.support.staged import STAGED, Stage

pytest_plugins = ["tests.support.fixtures"]

OPEN, SHUT = "topic readwrite #", "topic read #\ntopic write appliance/porch/stats"


@pytest.fixture
def disk(tmp_path):
    """Commands after `disk.enter` find it as their state folder; from here it is `disk.path`."""
    (state := tmp_path / "state").mkdir()
    script = 'mount -t tmpfs -o size=20m,mode=700 none "$0"; echo mounted; cat'
    command = [program("unshare"), "--map-root-user", "--mount", "sh", "-ec", script, state]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        enter = ["nsenter", f"--target={holder.pid}", "-U", "-m", "--preserve-credentials", "--wd"]
        yield SimpleNamespace(
            enter=enter,
            path=Path(f"/proc/{holder.pid}/root{state}"),
            remount=lambda how: subprocess.run(
                [*enter, "mount", "-o", f"remount,bind,{how}", state], check=True
            ),
        )


@contextmanager
def filled(disk):
    with suppress(OSError), (disk.path / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    yield
    (disk.path / "filler").unlink()


@contextmanager
def read_only(disk):
    disk.remount("ro")
    yield
    disk.remount("rw")


def play_event(stage, seen, label):
    stage.cue(label)
    start = event_seen(seen, label=label)
    stage.cue("")
    event_seen(seen, label=label, phase="end")
    return start


def wait_for_no_disk_error(seen):
    eventually(lambda: not seen.on("+/+/stats")[-1].json["disk_error"], "stats with no disk error")


def distinct(seen):
    messages = (each for each in seen.events() if each["type"] != "health")
    return list({(each["id"], each["phase"]): each for each in messages}.values())


def assert_every_start_is_ended(messages):
    starts, ends = ([m["id"] for m in messages if m["phase"] == each] for each in ("start", "end"))
    assert starts == ends


def test_full_disk_costs_evidence_and_no_event(tmp_path, broker, seen, disk):
    stage = Stage(tmp_path)
    config = write_config(tmp_path, broker, {"front": stage.camera(events=["action", "anomaly"])})
    with Process(config, STAGED, wrapper=disk.enter) as process:
        assert "snapshot" in play_event(stage, seen, "fall")
        with filled(disk):
            assert "snapshot" not in play_event(stage, seen, "fight")
            broker.set_acl(SHUT)
            stage.cue("churn 4")
            stats = stats_seen(seen, lambda stats: stats["outbox_in_memory"] >= 1000)
            stage.cue("")
            assert "cannot be written" in stats["disk_error"]
            broker.set_acl(OPEN)
            play_event(stage, seen, "run")
        wait_for_no_disk_error(seen)
        assert "snapshot" in play_event(stage, seen, "walk")
        assert process.stop() == 0
    assert_every_start_is_ended(distinct(seen))
    assert seen.on("+/+/stats")[-1].json["outbox_dropped"] == 0
    assert "Traceback" not in process.log
    print(f"\n{len(distinct(seen))} messages, {stats['outbox_in_memory']} waiting in memory")


@pytest.mark.parametrize("fault", [filled, read_only])
@pytest.mark.parametrize("has_backlog", [False, True])
def test_service_starts_on_a_disk_that_refuses(tmp_path, broker, seen, disk, fault, has_backlog):
    stage = Stage(tmp_path)
    cameras = {"front": stage.camera(events=["action", "anomaly"])}
    if has_backlog:
        queue_backlog(tmp_path, stage, cameras, 100, disk.enter)
    faults = ExitStack()
    faults.enter_context(fault(disk))
    with Process(write_config(tmp_path, broker, cameras), STAGED, wrapper=disk.enter) as process:
        assert "snapshot" not in play_event(stage, seen, "fight")
        stats_seen(seen, lambda stats: stats["disk_error"])
        faults.close()
        assert "snapshot" in play_event(stage, seen, "run")
        wait_for_no_disk_error(seen)
        assert process.stop() == 0
    assert_every_start_is_ended(distinct(seen))
    assert len(distinct(seen)) >= 4 + 100 * has_backlog
    assert "Traceback" not in process.log


def queue_backlog(folder, stage, cameras, messages, wrapper=()):
    """Kills the service when at least so many are waiting for a broker that refuses them."""
    stage.cue("churn 4")
    with (
        Mosquitto(folder, acl=SHUT) as broker,
        Subscriber(broker) as seen,
        Process(write_config(folder, broker, cameras), STAGED, wrapper=wrapper),
    ):
        stats_seen(seen, lambda stats: stats["outbox"] >= messages)
    stage.cue("")


@pytest.fixture(scope="module")
def backlog(tmp_path_factory):
    """The bytes of an outbox that was closed with about a thousand messages in it."""
    folder = tmp_path_factory.mktemp("backlog")
    stage = Stage(folder)
    cameras = {"front": stage.camera(evidence="none")}
    queue_backlog(folder, stage, cameras, 1000)
    absent = SimpleNamespace(host="127.0.0.1", port=free_port())
    with Process(write_config(folder, absent, cameras), STAGED) as process:
        process.wait_for_log("front: online")
        assert process.stop() == 0
    return (folder / "state/.device/outbox.sqlite").read_bytes()


def overwritten(content, offset, length):
    return content[:offset] + random.Random(1).randbytes(length) + content[offset + length :]


@pytest.mark.parametrize(
    ("damage", "max_lost"),
    [
        pytest.param(lambda content: overwritten(content, 0, 100), 0, id="header"),
        pytest.param(lambda content: overwritten(content, 4096 * 50, 4096), 8, id="page"),
        pytest.param(lambda content: content[:-8192], 16, id="tail"),
        pytest.param(lambda content: overwritten(content, 0, len(content)), 10**6, id="all"),
        pytest.param(lambda _: b"", 10**6, id="emptied"),
    ],
)
def test_damaged_outbox_costs_only_what_is_gone(tmp_path, broker, seen, backlog, damage, max_lost):
    (tmp_path / "state/.device").mkdir(parents=True)
    (tmp_path / "state/.device/outbox.sqlite").write_bytes(damage(backlog))
    stage = Stage(tmp_path)
    with Process(write_config(tmp_path, broker, {"front": stage.camera()}), STAGED) as process:
        play_event(stage, seen, "fight")
        assert process.stop() == 0
    waiting = backlog.count(b'{"number":') - backlog.count(b'"value":{"number":')
    saved = distinct(seen)[:-2]
    print(f"\n{len(saved)} of {waiting} messages were saved")
    assert waiting - max_lost <= len(saved) <= waiting
    assert [each["time"] for each in saved] == sorted(each["time"] for each in saved)
    assert "is damaged" in process.log
    event_seen(seen, type="health", label="state")
    assert bool(seen.on("+/+/stats")[-1].json["outbox_dropped"]) == (len(saved) < waiting)
    assert (tmp_path / "state/.device/outbox.damaged").exists()
