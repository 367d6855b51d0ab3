import json
import shutil
from types import SimpleNamespace

import pytest

from appliance.publish import identity
from appliance.publish.commands import Arm, Feedback
from tests.support.device import BASE, Publishing, end_of, event
from tests.support.mosquitto import Mosquitto, Subscriber, eventually, free_port

pytest_plugins = ["tests.support.fixtures"]

READ_ALL = "topic read #"
OPEN = "topic readwrite #"


def retained(broker):
    with Subscriber(broker) as late:
        late.publish("mark", "last")
        late.wait_for("mark")
        return {message.topic: message.text for message in late.messages if message.retained}


def wait_for_events(seen, count):
    def distinct():
        messages = list({(e["id"], e["phase"]): e for e in seen.events()}.values())
        return messages if len(messages) >= count else None

    return eventually(distinct, f"{count} events")


def test_events_queued_with_no_broker_drain_in_order_after_a_restart(tmp_path, broker, seen):
    with Publishing(tmp_path, SimpleNamespace(host="127.0.0.1", port=free_port())) as device:
        sent = [device.send(event("gate", "crossing", "once", direction="in")) for _ in range(60)]
        assert device.stats()["outbox"] == 60
    with Publishing(tmp_path, broker) as device:
        assert [e["id"] for e in wait_for_events(seen, 60)] == [e.id for e in sent]
        eventually(lambda: device.stats()["outbox"] == 0)
    assert {(m.qos, m.retained) for m in seen.on(f"{BASE}/events")} == {(1, False)}


def test_refused_events_are_kept_until_the_access_list_allows_them(tmp_path, broker, seen):
    broker.set_acl(READ_ALL)
    with Publishing(tmp_path, broker) as device:
        sent = [device.send(event()) for _ in range(3)]
        eventually(lambda: "refuses events" in (device.stats()["broker_error"] or ""))
        assert device.stats()["outbox"] == 3
        broker.set_acl(OPEN)
        assert [e["id"] for e in wait_for_events(seen, 3)] == [e.id for e in sent]
        eventually(lambda: device.stats() and retained(broker).get(f"{BASE}/available") == "online")


def test_access_list_that_shuts_on_a_running_device_is_named_as_the_cause(tmp_path, broker, seen):
    with Publishing(tmp_path, broker) as device:
        seen.wait_for(f"{BASE}/available", "online")
        broker.set_acl(f"{READ_ALL}\ntopic write {BASE}/stats")

        def is_named():
            device.send(event())
            return "refuses events" in (device.stats()["broker_error"] or "")

        eventually(is_named)
        seen.wait_for(f"{BASE}/stats", lambda sent: "refuses events" in sent.text)


@pytest.mark.parametrize("allowed", [f"{BASE}/events", f"{BASE}/#"])
def test_access_list_that_shuts_out_other_topics_holds_up_no_event(
    tmp_path, broker, seen, caplog, allowed
):
    broker.set_acl(f"{READ_ALL}\ntopic write {allowed}")
    with Publishing(tmp_path, broker, mqtt={"snapshots": True}) as device:
        (tmp_path / "state" / "a.jpg").write_bytes(b"picture")
        sent = [device.send(event(), snapshot="a.jpg") for _ in range(40)]
        assert [e["id"] for e in wait_for_events(seen, 40)] == [e.id for e in sent]
    assert "the broker refuses" in caplog.text
    assert broker.log.read_text().count(" as appliance") < 20


@pytest.mark.parametrize("is_wanted", [True, False])
def test_snapshot_leaves_only_when_asked_and_just_before_its_event(
    tmp_path, broker, seen, is_wanted
):
    with Publishing(tmp_path, broker, mqtt={"snapshots": is_wanted}) as device:
        (tmp_path / "state" / "a.jpg").write_bytes(b"picture")
        fall = device.send(event(), snapshot="a.jpg")
        device.send(end_of(fall))
        assert [e["snapshot"] for e in wait_for_events(seen, 2)] == ["a.jpg"] * 2
    topics = [m.topic for m in seen.messages if "snapshot/" in m.topic or "events" in m.topic]
    assert topics == [f"{BASE}/front/snapshot/{fall.id}"] * is_wanted + [f"{BASE}/events"] * 2


def test_snapshot_too_large_for_the_broker_does_not_block_its_event(tmp_path):
    with (
        Mosquitto(tmp_path, extra="max_packet_size 50000") as broker,
        Subscriber(broker) as seen,
        Publishing(tmp_path, broker, mqtt={"snapshots": True}) as device,
    ):
        (tmp_path / "state" / "a.jpg").write_bytes(bytes(100_000))
        device.send(event(), snapshot="a.jpg")
        wait_for_events(seen, 1)


def test_retained_topics_are_fresh_after_the_broker_restarts(tmp_path, broker):
    with Publishing(tmp_path, broker) as device:
        eventually(lambda: retained(broker).get(f"{BASE}/available") == "online")
        broker.kill()
        device.status(has_motion=True)
        device.send(end_of(device.send(event()), "lost"))
        broker.start()
        eventually(lambda: retained(broker).get(f"{BASE}/available") == "online")
        topics = retained(broker)
    assert (topics[f"{BASE}/front/motion"], topics[f"{BASE}/front/available"]) == ("ON", "online")
    assert json.loads(topics[f"{BASE}/front/state"])["last"]["action"]["fall"]["ended"] == "lost"
    assert f"{BASE}/stats" in topics


def test_online_comes_after_the_topics_that_it_covers(tmp_path, broker, seen):
    with Publishing(tmp_path, broker):
        online = seen.wait_for(f"{BASE}/available", "online")
    before = {message.topic for message in seen.messages[: seen.messages.index(online)]}
    leaves = ("available", "motion", "state", "armed/state")
    assert {f"{BASE}/front/{leaf}" for leaf in leaves} <= before


def test_shutdown_ends_events_and_leaves_nothing_online(tmp_path, broker, seen):
    with Publishing(tmp_path, broker) as device:
        device.status(has_motion=True)
        device.send(event())
    assert wait_for_events(seen, 2)[1]["ended"] == "shutdown"
    topics = retained(broker)
    said = [topics[f"{BASE}/{leaf}"] for leaf in ("available", "front/available", "front/motion")]
    assert said == ["offline", "offline", "OFF"]


def test_camera_that_left_the_configuration_leaves_the_broker(tmp_path, broker, seen):
    with Publishing(tmp_path, broker, {"front": {}, "back": {}}):
        seen.wait_for(f"{BASE}/back/state")
    with Publishing(tmp_path, broker):
        eventually(lambda: retained(broker)[f"{BASE}/available"] == "online")
    assert not [topic for topic, text in retained(broker).items() if "/back/" in topic + text]


@pytest.mark.parametrize("is_same_board", [False, True])
def test_clones_both_stay_connected_and_report_their_name(
    tmp_path, broker, seen, monkeypatch, is_same_board
):
    if is_same_board:
        monkeypatch.setattr(identity, "fingerprint", lambda _: "same")
    with Publishing(tmp_path / "one", broker):
        seen.wait_for(f"{BASE}/available", "online")
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    with Publishing(tmp_path / "one", broker) as one:
        with Publishing(tmp_path / "two", broker) as two:
            eventually(lambda: all([d.stats()["name_shared"] for d in (one, two)]))  # noqa: C419
            eventually(lambda: one.publisher.is_connected and two.publisher.is_connected)
        eventually(lambda: retained(broker)[f"{BASE}/available"] == "online")
    assert broker.log.read_text().count("already connected") <= 4 * is_same_board


def test_own_earlier_run_is_not_taken_for_a_clone(tmp_path, broker, seen):
    for _ in range(2):
        with Publishing(tmp_path, broker, mqtt={"commands": True}) as device:
            eventually(lambda: seen.publish(f"{BASE}/front/armed/set", "ON") or device.commands)
            assert not device.stats()["name_shared"]


def test_disarming_is_kept_across_a_restart_but_only_with_commands(tmp_path, broker, seen):
    with Publishing(tmp_path, broker, mqtt={"commands": True}) as device:
        eventually(lambda: seen.publish(f"{BASE}/front/armed/set", "OFF") or device.commands)
        seen.wait_for(f"{BASE}/front/armed/state", "OFF")
    assert device.commands[0] == Arm("front", False)
    for commands in (True, False):
        with Publishing(tmp_path, broker, mqtt={"commands": commands}) as device:
            assert device.publisher.is_armed_by_command("front") is not commands


def test_bad_commands_are_ignored_and_logged(tmp_path, broker, seen, caplog):
    arm, feedback = f"{BASE}/front/armed/set", f"{BASE}/front/feedback/set"
    seen.publish(arm, "OFF", retain=True)
    bad = [
        (arm, "maybe"),
        (arm, b"\xff\xfe"),
        (arm, "OFF" + " " * 2000),
        (f"{BASE}/nowhere/armed/set", "OFF"),
        (feedback, "[" * 1000),
        (feedback, '{"id": 3, "verdict": "normal"}'),
        (feedback, '{"id": "a", "verdict": "odd"}'),
    ]
    with Publishing(tmp_path, broker, mqtt={"commands": True}) as device:
        eventually(lambda: "it is retained" in caplog.text)
        seen.publish(arm, "OFF", retain=True)
        for topic, payload in bad:
            seen.publish(topic, payload)
        seen.publish(feedback, '{"id": "a", "verdict": "normal"}')
        assert eventually(lambda: device.commands) == [Feedback("front", "a", "normal")]
    assert caplog.text.count("ignored the command") == len(bad) + 2


def test_commands_are_ignored_unless_enabled(tmp_path, broker, seen):
    with Publishing(tmp_path, broker) as device:
        seen.wait_for(f"{BASE}/available", "online")
        seen.publish(f"{BASE}/front/armed/set", "OFF")
        device.send(event())
        eventually(lambda: device.stats()["outbox"] == 0)
    assert not device.commands


def test_discovery_is_repeated_when_home_assistant_restarts(tmp_path, broker, seen):
    with Publishing(tmp_path, broker):
        seen.wait_for(f"{BASE}/available", "online")
        first = len(seen.on("homeassistant/device/#"))
        assert first
        seen.publish("homeassistant/status", "online")
        eventually(lambda: len(seen.on("homeassistant/device/#")) >= 2 * first)
