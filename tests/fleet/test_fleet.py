import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from appliance.events import Event
from appliance.fleet.display import PlainLines, json_line, printable, render_screen
from appliance.fleet.state import Fleet

FALL = Event("1", "start", "action", "fall", 0, 1, 0.9, "went down").message("a", "front", 1.8e9)
STATS = {"cpu_percent": 5, "temperature_c": 40, "outbox": 0, "cameras": {"front": {"fps": 15}}}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


def send(fleet, topic, payload):
    text = payload if isinstance(payload, str) else json.dumps(payload)
    return fleet.receive(topic, text.encode())


def rendered(fleet, height=24):
    console = Console(file=io.StringIO(), width=100)
    console.print(render_screen(fleet, "broker", None, height))
    return console.file.getvalue()


def test_devices_are_sorted_by_their_worst_problem():
    fleet = Fleet()
    for name in ("a-fine", "b-hot", "c-blind", "d-gone", "e-fall"):
        send(fleet, f"{name}/available", "offline" if name == "d-gone" else "online")
        send(fleet, f"{name}/stats", STATS | {"temperature_c": 85 if name == "b-hot" else None})
    send(fleet, "c-blind/front/available", "offline")
    send(fleet, "e-fall/front/state", {"open": [FALL], "last": {"action": {"fall": FALL}}})
    order = [device.name for device in fleet.by_severity()]
    assert order == ["e-fall", "d-gone", "c-blind", "b-hot", "a-fine"]
    assert fleet.devices["e-fall"].last_event.label == "fall"
    assert "4 of 5 online, 4 in trouble, 0 events" in rendered(fleet)


def test_a_cleared_device_or_camera_is_removed():
    fleet = Fleet()
    for topic in ("a/available", "b/front/available"):
        send(fleet, topic, "offline")
        send(fleet, topic, "")
    assert [(device.name, device.problems()) for device in fleet.devices.values()] == [("b", [])]


@pytest.mark.parametrize("height", [8, 24, 61])
def test_a_large_fleet_fits_the_screen_with_the_newest_event_showing(height):
    fleet = Fleet()
    for number in range(300):
        send(fleet, f"d{number}/events", FALL | {"reason": f"number {number}"})
    lines = rendered(fleet, height).splitlines()
    assert len(lines) <= height
    assert "number 299" in lines[-1]


@pytest.mark.parametrize(
    "payload",
    [b"{", b"\xff\xfe\x00", b"[]", b"null", b"[" * 100_000, b"1" * 5000, b'{"outbox": NaN}'],
    ids=lambda payload: repr(payload[:12]),
)
@pytest.mark.parametrize("topic", ["events", "stats", "available", "front/state"])
def test_a_malformed_message_is_counted_and_skipped(topic, payload):
    fleet = Fleet()
    assert fleet.receive(f"a/{topic}", payload) is None
    assert (fleet.skipped, fleet.devices) == (1, {})


@given(st.sampled_from([*FALL, *STATS, "ended", "direction", "test"]), VALUES, st.text())
def test_whatever_a_field_holds_only_text_comes_out(key, value, name):
    fleet = Fleet()
    name = name.replace("/", "")
    for topic, payload in (("events", FALL), ("stats", STATS)):
        if update := send(fleet, f"{name}/{topic}", payload | {key: value}):
            assert json.loads(json_line(update), parse_constant=pytest.fail)
            assert (PlainLines()(update) or "").isprintable()
    assert all(line.isprintable() for line in rendered(fleet).split("\n"))


def test_escape_sequences_are_escaped():
    assert printable("é\x1b[2J\n\u202e\x9b") == r"é\x1b[2J\n\u202e\x9b"


def health(label, camera="", **changes):
    return FALL | {"id": label, "type": "health", "label": label, "camera": camera} | changes


def trouble(fleet):
    return json.loads(json_line(fleet.devices["a"]))["trouble"]


def test_open_health_events_are_trouble_of_their_device_until_they_end():
    fleet = Fleet()
    send(fleet, "a/available", "online")
    send(fleet, "a/front/available", "offline")
    assert send(fleet, "a/state", {"open": [health("config")], "last": {}})
    of_camera = [health("slow", "front"), health("offline", "front")]
    assert send(fleet, "a/front/state", {"open": of_camera, "last": {}})
    assert trouble(fleet) == ["front offline", "reload refused", "front: analysis too slow"]
    assert "1 in trouble" in rendered(fleet)
    assert send(fleet, "a/front/state", {"open": [], "last": {}})
    send(fleet, "a/state", "")
    assert trouble(fleet) == ["front offline"]


def test_health_of_a_device_is_followed_from_its_events_alone():
    fleet = Fleet()
    line = PlainLines()(send(fleet, "a/events", health("disk")))
    assert line.endswith("  a  disk full or failing  start  went down")
    send(fleet, "a/events", health("state", phase="once"))
    assert trouble(fleet) == ["disk full or failing"]
    send(fleet, "a/events", health("disk", phase="end", ended="resolved"))
    assert trouble(fleet) == []


@pytest.mark.parametrize("field", ["type", "label", "kind", "ended", "phase", "onset"])
@pytest.mark.parametrize("known", [FALL, health("disk")])
def test_words_of_a_newer_release_are_shown(field, known):
    fleet, message = Fleet(), known | {field: "{new}"}
    received = send(fleet, "a/events", message)
    send(fleet, "a/front/state", {"open": [message], "last": {"x": {"y": message}}})
    assert json.loads(json_line(received)) == message
    assert ("{new}" in rendered(fleet)) == (field not in ("kind", "onset"))
    assert fleet.skipped == 0


def test_trouble_is_printed_for_a_device_whose_retained_topics_never_came():
    fleet, lines = Fleet(), PlainLines()
    assert lines(send(fleet, "a/stats", STATS)) is None
    assert lines(send(fleet, "a/stats", STATS | {"too_large": ["t"]})) == "a: messages too large"
    assert lines(send(fleet, "a/stats", STATS)) == "a: unknown"
