"""`health` events, and the losses that the outbox reports."""

import os
import shutil
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.publish.outbox import Outbox
from appliance.publish.publisher import EndOpenEvents
from tests.publish.test_outbox import add, add_whole, after_power_cut, drain
from tests.publish.test_publisher import wait_for_events
from tests.support.device import BASE, Publishing, disk_refusing, end_of, event, event_seen
from tests.support.mosquitto import eventually, free_port

pytest_plugins = ["tests.support.fixtures"]


def empty(path):
    os.truncate(path, 0)


def empty_with_its_log(path):
    for file in path.parent.glob(f"{path.name}*"):
        empty(file)


DELETIONS = [
    pytest.param(lambda path: path.unlink(), id="file"),
    pytest.param(lambda path: path.with_name(f"{path.name}-wal").unlink(), id="log"),
    pytest.param(lambda path: shutil.rmtree(path.parent), id="folder"),
    pytest.param(lambda path: shutil.rmtree(path.parents[1]), id="state folder"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state/.device/outbox.sqlite"


@pytest.fixture
def no_broker():
    return SimpleNamespace(host="127.0.0.1", port=free_port())


def with_backlog(path, events):
    outbox = Outbox(path)
    added = [entry for _ in range(events) for entry in add_whole(outbox)]
    outbox.commit()
    return outbox, added


@pytest.mark.parametrize(("camera", "suffix"), [("front", "front/state"), ("", "state")])
def test_health_is_in_the_state_until_it_ends(tmp_path, broker, seen, camera, suffix):
    with Publishing(tmp_path, broker) as device:
        slow = device.send(event("slow", "health"), camera)
        device.post(EndOpenEvents(camera, "offline"))
        state = seen.wait_for(f"{BASE}/{suffix}", lambda sent: sent.json["open"]).json
        assert [(each["id"], each["camera"]) for each in state["open"]] == [(slow.id, camera)]
        device.send(end_of(slow), camera)
        assert wait_for_events(seen, 2)[1]["ended"] == "resolved"
        eventually(lambda: not seen.on(f"{BASE}/{suffix}")[-1].json["open"])


@pytest.mark.parametrize("camera", ["front", ""])
def test_health_is_ended_at_shutdown_and_after_a_crash(tmp_path, broker, seen, camera):
    with Publishing(tmp_path / "first", broker) as device:
        device.send(event("disk", "health"), camera)
        eventually(lambda: device.stats()["outbox"] == 0 and not device.outbox.has_changes)
        device.run_on_publisher(lambda: shutil.copytree(tmp_path / "first", tmp_path / "crashed"))
    event_seen(seen, label="disk", camera=camera, ended="shutdown")
    with Publishing(tmp_path / "crashed", broker):
        event_seen(seen, label="disk", camera=camera, ended="offline")


@pytest.mark.parametrize("delete", DELETIONS)
def test_deleted_outbox_loses_nothing(path, delete):
    # More than SQLite's page cache holds.
    outbox, added = with_backlog(path, 700)
    delete(path)
    added += add_whole(outbox)
    outbox.commit()
    assert list(outbox.losses) == [
        "the outbox was damaged (it was deleted); unsent messages lost: 0"
    ]
    assert outbox.dropped == 0
    assert drain(after_power_cut(path)) == added


@pytest.mark.parametrize("cut", [empty, empty_with_its_log])
@pytest.mark.parametrize("events", [5, 1200])
def test_outbox_that_is_emptied_while_open_keeps_what_it_can_and_counts_the_rest(path, cut, events):
    outbox, added = with_backlog(path, events)
    cut(path)
    outbox.check_file()
    outbox.commit()
    assert len(outbox.losses) == 1
    saved = drain(after_power_cut(path))
    numbers = {entry.number for entry in saved}
    assert saved == [entry for entry in added if entry.number in numbers]
    assert len(saved) + outbox.dropped == len(added)
    assert saved[-10:] == added[-10:]


@settings(max_examples=30, derandomize=True)
@given(
    st.lists(st.sampled_from(["add", "add", "send", "commit", "restart", "empty", "delete"])),
)
def test_every_message_is_sent_once_and_in_order_or_counted(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("state") / "device/outbox.sqlite"
    outbox, added, sent = Outbox(path), [], []
    for step in steps:
        if step == "add":
            added += [entry for _ in range(5) for entry in add_whole(outbox)]
        elif step == "send":
            sent += drain(outbox, limit=7)
        elif step == "commit":
            outbox.commit()
        elif step == "restart":
            outbox.close()
            outbox = Outbox(path)
        else:
            with suppress(FileNotFoundError):
                empty_with_its_log(path) if step == "empty" else shutil.rmtree(path.parent)
    sent += drain(outbox)
    assert sent == [entry for entry in added if entry in sent]
    assert len(sent) + outbox.dropped == len(added)
    assert "empty" in steps or not outbox.dropped
    outbox.close()


def test_log_is_read_when_the_file_was_emptied_after_a_crash(path):
    _, added = with_backlog(path, 5)
    copy = shutil.copytree(path.parent, path.parent.with_name("crashed")) / path.name
    empty(copy)
    outbox = Outbox(copy)
    assert (drain(outbox), outbox.dropped, len(outbox.losses)) == (added, 0, 1)


def test_sound_outbox_reports_no_loss(path):
    with disk_refusing():
        Outbox(path).close()
    for _ in range(2):
        outbox, _ = with_backlog(path, 1200)
        drain(outbox)
        outbox.commit()
        outbox.close()
        assert (outbox.losses, outbox.dropped) == ((), 0)


def test_full_outbox_is_reported_once_until_it_has_drained(path):
    outbox = Outbox(path, max_on_disk=10)
    for times in (1, 2):
        for _ in range(30):
            add(outbox, event("gate", "crossing", "once"))
            outbox.commit()
        assert len(outbox.losses) == times
        drain(outbox)


def test_outbox_that_was_emptied_while_stopped_is_reported(tmp_path, path, broker, seen, no_broker):
    with Publishing(tmp_path, no_broker) as device:
        device.send(event())
    empty(path)
    with Publishing(tmp_path, broker) as device:
        report = event_seen(seen, type="health", label="state", phase="once", camera="")
        assert "may be lost" in report["reason"]
        assert device.stats()["outbox_dropped"] == 1
    with Publishing(tmp_path, broker) as device:
        assert device.stats()["outbox_dropped"] == 1
    assert len({each["id"] for each in seen.events()}) == 1


@pytest.mark.parametrize("damage", [*DELETIONS[2:], pytest.param(empty, id="emptied")])
def test_damage_to_a_running_outbox_is_reported_and_its_events_arrive(
    tmp_path, path, broker, seen, no_broker, damage
):
    with Publishing(tmp_path, no_broker) as device:
        fall = device.send(event())
        device.stats()
        device.run_on_publisher(lambda: damage(path))
    with Publishing(tmp_path, broker):
        arrived = {(each["id"] == fall.id, each["phase"]) for each in wait_for_events(seen, 3)}
    assert arrived == {(True, "start"), (True, "end"), (False, "once")}


def test_idle_device_notices_that_its_folder_is_gone(tmp_path, path, broker, seen):
    with Publishing(tmp_path, broker) as device:
        eventually(lambda: device.publisher.is_connected and not device.outbox.has_changes)
        device.run_on_publisher(lambda: shutil.rmtree(tmp_path / "state"))
        device.stats()
        assert "deleted" in event_seen(seen, type="health", label="state")["reason"]
        assert path.exists()
