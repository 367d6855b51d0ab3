"""A broker with a Maximum Packet Size, and a backlog, hold up no event."""

import json
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

from appliance.publish.client import _PacketLimit
from appliance.publish.publisher import AddEvent
from tests.publish.test_publisher import wait_for_events
from tests.support.device import BASE, Publishing, end_of, event
from tests.support.mosquitto import Mosquitto, Subscriber, eventually, free_port

pytest_plugins = ["tests.support.fixtures"]


@contextmanager
def limited_to(size, folder, **mqtt):
    with (
        Mosquitto(folder, extra=f"max_packet_size {size}") as broker,
        Subscriber(broker) as seen,
        Publishing(folder, broker, mqtt=mqtt) as device,
    ):
        yield device, seen


def test_discovery_and_snapshot_that_are_too_large_are_skipped_and_named(tmp_path, caplog):
    with limited_to(4096, tmp_path, snapshots=True) as (device, seen):
        (tmp_path / "state/a.jpg").write_bytes(bytes(5000))
        sent = [device.send(event(), snapshot="a.jpg") for _ in range(3)]
        assert [each["id"] for each in wait_for_events(seen, 3)] == [each.id for each in sent]
        stats = seen.wait_for(f"{BASE}/stats", lambda sent: "snapshot" in sent.text).json
    snapshot, *discovery = stats["too_large"]
    assert snapshot == f"{BASE}/front/snapshot/+"
    assert {topic.split("/")[0] for topic in discovery} == {"homeassistant"}
    assert all(caplog.text.count(f"skipped {topic}:") == 1 for topic in stats["too_large"])
    assert "connection lost" not in caplog.text


def test_events_pass_a_broker_that_hangs_up_without_having_stated_its_limit(tmp_path, monkeypatch):
    connected = _PacketLimit.on_connected
    monkeypatch.setattr(_PacketLimit, "on_connected", lambda limit, _: connected(limit, None))
    with limited_to(4096, tmp_path) as (device, seen):
        sent = [device.send(event("gate", "crossing", "once", direction="in")) for _ in range(50)]
        assert [each["id"] for each in wait_for_events(seen, 50)] == [each.id for each in sent]


def test_event_that_is_too_large_loses_text_until_it_fits(tmp_path):
    with limited_to(1000, tmp_path) as (device, seen):
        device.send(replace(event(), reason="é" * 2000))
        device.send(event(zones=("z" * 2000,)))
        wordy, zoned = wait_for_events(seen, 2)
    assert wordy["reason"].startswith("é" * 30)
    assert wordy["reason"].endswith("...")
    assert (zoned["label"], zoned["zones"]) == ("fall", [])


def test_event_that_cannot_fit_is_kept_and_the_cause_is_named(tmp_path, broker, seen):
    with limited_to(200, tmp_path) as (device, _):
        fall = device.send(event())
        eventually(lambda: "size of 200 bytes" in (device.stats()["broker_error"] or ""))
    with Publishing(tmp_path, broker):
        assert wait_for_events(seen, 1)[0]["id"] == fall.id


def test_state_that_is_too_large_still_shows_the_fall(tmp_path):
    with limited_to(1500, tmp_path) as (device, seen):
        for number in range(20):
            device.send(end_of(device.send(event(f"zone {number}", "intrusion"))))
        fall = device.send(event())
        state = seen.wait_for(f"{BASE}/front/state", lambda sent: fall.id in sent.text).json
    assert state["truncated"]
    assert state["open"][0]["id"] == state["last"]["action"]["fall"]["id"] == fall.id


def test_state_tells_of_a_new_fall_ahead_of_the_backlog(tmp_path, broker, seen):
    crossings = [event("gate", "crossing", "once", direction="in") for _ in range(600)]
    with Publishing(tmp_path, SimpleNamespace(host="127.0.0.1", port=free_port())) as device:
        device.post(*(AddEvent("front", crossing) for crossing in crossings))
    with Publishing(tmp_path, broker) as device:
        fall = event()
        accepted = device.run_on_publisher(
            lambda: device.outbox.accepted, after=[AddEvent("front", fall)]
        )
        wait_for_events(seen, 601)
    told = next(sent for sent in seen.messages if fall.id in sent.text)
    assert json.loads(told.text)["open"][0]["id"] == fall.id
    before = [m for m in seen.messages[: seen.messages.index(told)] if m.topic.endswith("events")]
    assert len(before) <= accepted + 100
