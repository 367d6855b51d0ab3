"""Discovery and the blueprints, in a real Home Assistant. The device's topics are played here."""

import json
import shutil
import time
import uuid
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.config import Settings
from appliance.events import Event
from appliance.publish.commands import Feedback
from appliance.publish.home_assistant import STATUS_TOPIC, Discovery, identifier
from appliance.publish.publisher import SetStatus
from appliance.publish.state import CameraStatus
from tests.support import device as real
from tests.support.home_assistant import HomeAssistant
from tests.support.mosquitto import Mosquitto, Subscriber, eventually

SQUARE = [[0, 0], [1, 0], [1, 1]]
ODD = "{{ 7*7 }} \"é' {% x %}"
FRONT = {
    "source": "webcam",
    "zones": {"door": {"polygon": SQUARE, "intrusion": True}, ODD: {"polygon": SQUARE, "crowd": 2}},
    "lines": {
        "gate": {"from": [0.5, 0], "to": [0.5, 1], "names": {"right": "in", "left": "out"}},
        "slant": {"from": [0, 0], "to": [0.6, 0.9]},
    },
}
FALL, LAST_FALL = "binary_sensor.porch_front_fall", "sensor.porch_front_last_fall"
EVENT, ONLINE = "event.porch_front_event", "binary_sensor.porch_front_online"
AUTOMATIONS = {
    "fall.yaml": {"event": EVENT, "last_fall": LAST_FALL},
    "offline.yaml": {"online": ONLINE, "patience": {"seconds": 0}},
}


PROBLEMS = {
    name: {
        "problem": f"binary_sensor.{name}_problem",
        "last_loss": f"sensor.{name}_last_data_loss",
    }
    for name in ("porch", "porch_front")
}


def settings_for(cameras, **mqtt):
    return Settings.model_validate({"device": "porch", "mqtt": mqtt, "cameras": cameras})


def event(event_type, label, camera="front"):
    now_s = time.time()
    happening = Event(str(uuid.uuid4()), "start", event_type, label, now_s, now_s, 0.9, "went down")
    return happening.message("porch", camera, 0)


class Device:
    def __init__(self, client, folder):
        self.client, self.folder = client, folder
        self.state = {"open": [], "last": {}, "occupancy": {}, "lines": {}}

    def announce(self, settings, restarted=False):
        discovery = Discovery(settings, self.folder)
        for topic, payload in discovery.messages({"front": ["wave"]}, restarted=restarted):
            self.client.publish(topic, payload, retain=True)

    def set(self, topic, payload):
        text = payload if isinstance(payload, str) else json.dumps(payload)
        self.client.publish(f"appliance/porch/{topic}", text, retain=True)

    def come_online(self):
        self.set("front/state", self.state)
        for topic in ("available", "front/available"):
            self.set(topic, "online")

    def send(self, message):
        self.client.publish("appliance/porch/events", json.dumps(message))
        others = [other for other in self.state["open"] if other["id"] != message["id"]]
        self.state["open"] = others + [message] * (message["phase"] == "start")
        if not message.get("test"):
            self.state["last"].setdefault(message["type"], {})[message["label"]] = message
        self.set("front/state", self.state)
        return message

    def end(self, message, ended="resolved"):
        self.send(message | {"phase": "end", "ended": ended, "time": event("", "")["time"]})


@pytest.fixture
def site(tmp_path):
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as client:
        yield Device(client, tmp_path), HomeAssistant(tmp_path, broker, AUTOMATIONS)


def titles(home, about):
    return [sent["title"] for sent in home.notifications() if about in sent["title"].lower()]


def test_every_entity_follows_the_device(site):
    device, home = site
    device.announce(settings_for({"front": FRONT}, snapshots=True, commands=True))
    device.come_online()
    front = "binary_sensor.porch_front_"
    with home:
        home.wait_for({FALL: "off", ONLINE: "on", "sensor.porch_front_gate_in": "0"})
        device.set("front/motion", "ON")
        home.wait_for({f"{front}motion": "on"})
        for sensor, event_type, label, shown_as in [
            ("person", "presence", "person", "person"),
            ("vehicle", "presence", "vehicle", "vehicle"),
            ("animal", "presence", "animal", "animal"),
            ("fight", "action", "fight", "fight"),
            ("wave", "action", "wave", "wave"),
            ("anomaly", "anomaly", "speed", "anomaly"),
            ("tamper", "tamper", "covered", "tamper"),
            ("door_intrusion", "intrusion", "door", "intrusion"),
            ("7_7_e_x_crowd", "crowd", ODD, "crowd"),
        ]:
            home.wait_for({front + sensor: "off"})
            message = device.send(event(event_type, label))
            home.wait_for({front + sensor: "on", FALL: "off"})
            assert home.attributes(EVENT).items() >= (message | {"event_type": shown_as}).items()
            device.end(message)
            home.wait_for({front + sensor: "off"})

        fired = home.states()[EVENT]
        device.client.publish("appliance/porch/events", json.dumps(message))
        device.client.publish("appliance/porch/events", json.dumps(event("action", "fall", "back")))
        device.state["occupancy"] = {"door": {"person": 2, "vehicle": 0}, ODD: {"vehicle": 1}}
        device.state["lines"] = {"gate": {"in": 4}, "slant": {"right": 3}}
        device.set("front/state", device.state)
        camera = {"fps": 14.9, "learning": 0.25, "last_error": "x" * 300}
        device.set("stats", {"cpu_percent": 7, "temperature_c": None, "cameras": {"front": camera}})
        home.wait_for(
            {
                EVENT: fired,
                f"{front}door_occupancy": "on",
                "sensor.porch_front_door_person_count": "2",
                "sensor.porch_front_7_7_e_x_vehicle_count": "1",
                "sensor.porch_front_gate_in": "4",
                "sensor.porch_front_gate_out": "0",
                "sensor.porch_front_slant_up": "3",
                "sensor.porch_front_frame_rate": "14.9",
                "sensor.porch_front_learning": "25",
                "sensor.porch_front_last_error": "x" * 255,
                "sensor.porch_cpu": "7",
                "sensor.porch_temperature": "unknown",
            }
        )

        device.client.publish("appliance/porch/front/snapshot/1", b"\xff\xd8\xff")
        eventually(lambda: home.states()["image.porch_front_snapshot"] != "unknown")
        home.ask("switch", "turn_off", {"entity_id": "switch.porch_front_armed"})
        assert not device.client.wait_for("appliance/porch/front/armed/set", "OFF").retained

        earlier = len(titles(home, "offline"))
        device.set("available", "offline")
        home.wait_for({FALL: "unavailable", "binary_sensor.porch_online": "off"})
        assert eventually(lambda: titles(home, "offline")[earlier:]) == ["porch front is offline"]
        assert home.complaints() == []


def test_no_fall_is_missed_repeated_or_cleared_without_cause(site):
    device, home = site
    device.announce(settings_for({"front": {"source": "webcam"}}))
    device.come_online()
    with home:
        home.wait_for({FALL: "off", LAST_FALL: "unknown", EVENT: "unknown"})
        test_fall = device.send(event("action", "fall") | {"test": True})
        home.wait_for({FALL: "on"})
        device.end(test_fall)
        fall = device.send(event("action", "fall"))
        visit = device.send(event("presence", "person"))
        device.set("front/available", "offline")
        home.wait_for({FALL: "unavailable"})
        device.end(fall, "offline")
        device.end(visit)
        device.come_online()
        home.wait_for({FALL: "unknown"})
        device.end(device.send(event("presence", "person")))
        home.wait_for({FALL: "off"})
        time.sleep(3.5)  # The blueprint's wait for a missed fall must pass in silence.
        assert titles(home, "fall") == ["Test: fall at porch front", "Fall at porch front"]

    missed = device.send(event("action", "fall") | {"reason": "fell during the restart"})
    device.end(missed, "lost")
    with home:
        home.wait_for({FALL: "unknown", LAST_FALL: missed["start"][:19] + "+00:00"})
        eventually(lambda: titles(home, "fall"))
        time.sleep(3.5)
        (told,) = (sent for sent in home.notifications() if "Fall" in sent["title"])
        assert "fell during the restart" in told["message"]
        again = device.send(event("action", "fall"))
        home.wait_for({FALL: "on"})
        device.end(again)
        home.wait_for({FALL: "off"})
        assert home.complaints() == []


def test_an_alarm_just_before_a_short_break_is_told_once(tmp_path):
    uses = [
        ("fall.yaml", AUTOMATIONS["fall.yaml"]),
        ("alarm.yaml", {"event": EVENT, "last_alarm": "sensor.porch_front_last_alarm"}),
    ]
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as client:
        device = Device(client, tmp_path)
        device.announce(settings_for({"front": {"source": "webcam"}}))
        device.come_online()
        with HomeAssistant(tmp_path, broker, uses) as home:
            home.wait_for({FALL: "off", EVENT: "unknown"})
            device.send(event("action", "fall"))
            eventually(lambda: len(home.notifications()) >= len(uses))
            device.set("available", "offline")
            home.wait_for({EVENT: "unavailable"})
            device.come_online()
            home.wait_for({FALL: "on"})
            device.send(event("action", "fight"))
            eventually(lambda: titles(home, "fight"))
            assert titles(home, "fall") == ["Fall at porch front"] * len(uses)
            assert home.complaints() == []


def test_health_of_a_real_publisher_shows_while_its_camera_is_offline(tmp_path):
    uses = [("problem.yaml", inputs) for inputs in PROBLEMS.values()]
    of_device, of_camera = (inputs["problem"] for inputs in PROBLEMS.values())
    with (
        Mosquitto(tmp_path) as broker,
        real.Publishing(tmp_path, broker) as device,
        HomeAssistant(tmp_path, broker, uses) as home,
    ):
        home.wait_for({of_device: "off", of_camera: "off", FALL: "off"})
        device.post(SetStatus("front", CameraStatus()))
        offline = device.send(replace(real.event("offline", "health"), reason="no picture"))
        home.wait_for({of_device: "off", of_camera: "on", FALL: "unavailable"})
        eventually(lambda: home.attributes(EVENT).get("id") == offline.id)
        assert home.attributes(EVENT)["event_type"] == "health"
        assert home.attributes(of_camera)["reasons"] == {"offline": "no picture"}

        for label in ("config", "disk"):
            device.send(replace(real.event(label, "health"), reason=f"bad {label}"), "")
            eventually(lambda: home.attributes("event.porch_event").get("label") == label)  # noqa: B023
        device.send(real.end_of(offline))
        home.wait_for({of_device: "on", of_camera: "off"})

        device.run_on_publisher(lambda: shutil.rmtree(tmp_path / "state"))
        device.stats()
        eventually(lambda: len(home.notifications()) >= 4)
        assert [(sent["title"], sent["message"][:22]) for sent in home.notifications()] == [
            ("Problem at porch front", "no picture"),
            ("Problem at porch", "bad config"),
            ("Problem at porch", "bad disk"),
            ("Problem at porch", "the outbox was damaged"),
        ]
        assert home.complaints() == []


def test_any_alarm_is_told_with_its_picture_and_can_be_answered(tmp_path):
    last_alarm, picture = "sensor.porch_front_last_alarm", "image.porch_front_snapshot"
    uses = [
        ("alarm.yaml", {"event": EVENT, "last_alarm": last_alarm, "snapshot": picture}),
        ("alarm.yaml", {"event": "event.porch_event", "last_alarm": "sensor.porch_last_alarm"}),
    ]
    cameras = {"front": {"source": "webcam", "absence": ["06:00-10:00"]}}
    mqtt = {"commands": True, "snapshots": True}
    with Mosquitto(tmp_path) as broker, real.Publishing(tmp_path, broker, cameras, mqtt) as device:
        with (home := HomeAssistant(tmp_path, broker, uses)):
            home.wait_for({FALL: "off", last_alarm: "unknown"})
            for label, event_type in [("person", "presence"), ("walk", "action")]:
                device.send(real.event(label, event_type))
            fall = device.send(replace(real.event(), reason=ODD), snapshot="front/a.jpg")
            device.send(real.event("06:00-10:00", "absence"))
            disk = device.send(real.event("disk", "health"), "")
            home.wait_for({FALL: "on", "binary_sensor.porch_front_absence": "on"})
            eventually(lambda: len(home.notifications()) >= 3)
            sent = {each["title"]: each for each in home.notifications()}
            of_fall, of_disk = sent["Fall at porch front"], sent["Health (disk) at porch"]
            assert of_fall["message"].endswith(f": {ODD}.")
            assert of_fall["data"]["image"] == f"/api/image_proxy/{picture}"
            assert "image" not in sent["Absence (06:00-10:00) at porch front"]["data"]

            home.ask("phone", "tap", {"action": "another app's"})
            for button in of_fall["data"]["actions"]:
                home.ask("phone", "tap", {"action": button["action"]})
            eventually(lambda: len(device.commands) >= 2)
            home.ask("phone", "tap", {"action": of_disk["data"]["actions"][0]["action"]})
            eventually(lambda: len(device.commands) >= 3)
            for name in ("porch_front_seen", "porch_false_alarm"):
                home.ask("button", "press", {"entity_id": f"button.{name}"})
            eventually(lambda: len(device.commands) >= 5)
            assert device.commands == [
                Feedback("front", fall.id, "seen"),
                Feedback("front", fall.id, "normal"),
                Feedback("", disk.id, "seen"),
                Feedback("front", None, "seen"),
                Feedback("", None, "normal"),
            ]
            device.send(real.end_of(fall, "dismissed"))
            home.wait_for({FALL: "off"})
            # Past the wait after which the sensor would tell of a missed alarm.
            time.sleep(3.5)
            assert len(home.notifications()) == 3

        for label, event_type in [("fight", "action"), ("covered", "tamper")]:
            device.send(real.end_of(device.send(real.event(label, event_type))))
        with home:
            eventually(lambda: len(home.notifications()) >= 2)
            assert sorted(titles(home, "porch")) == [
                "Fight at porch front",
                "Tamper (covered) at porch front",
            ]
        assert home.complaints() == []


def test_discovery_suggests_no_unit_which_the_mqtt_schema_lacks(tmp_path):
    for _, payload in Discovery(settings_for({"front": FRONT}), tmp_path).messages({}):
        assert b"suggested_unit_of_measurement" not in payload


def test_what_leaves_the_configuration_leaves_home_assistant(site):
    device, home = site
    plain = {"source": "webcam"}
    door, gate = "binary_sensor.porch_front_door_occupancy", "sensor.porch_front_gate_in"
    back, side = "binary_sensor.porch_back_fall", "binary_sensor.porch_side_fall"
    device.announce(settings_for({"front": FRONT, "back": plain, "side": plain}))
    device.come_online()
    with home:
        home.wait_for({door: "off", gate: "0", back: "unavailable", side: "unavailable"})
        device.announce(settings_for({"front": FRONT | {"zones": {}}, "side": plain}))
        home.wait_for({door: None, gate: "0", back: None, side: "unavailable"})

    device.announce(settings_for({"front": plain}))
    device.client.messages.clear()
    with home:
        device.client.wait_for(STATUS_TOPIC, "online")
        assert {gate, side} <= set(home.ask()["registered"])
        device.announce(settings_for({"front": plain}), restarted=True)
        eventually(lambda: not {door, gate, back, side} & set(home.ask()["registered"]))
        home.wait_for({FALL: "off"})
        eventually(lambda: sorted(home.ask()["devices"]) == ["porch", "porch front"])
        device.announce(settings_for({"front": plain}, home_assistant=False))
        eventually(lambda: not home.ask()["devices"])


@given(st.sets(st.text(min_size=1), min_size=2))
def test_names_stay_apart_in_discovery_topics(names):
    identifiers = {identifier(name) for name in names}
    assert len(identifiers) == len(names)
    assert all(text.isascii() and not set(text) & set("/+# ") for text in identifiers)


@pytest.mark.parametrize(
    ("content", "is_kept"), [("{", False), ("[]", False), ('{"version": 2}', True)]
)
def test_an_unreadable_record_does_not_stop_discovery(tmp_path, content, is_kept):
    record = tmp_path / "home_assistant.json"
    record.write_text(content)
    assert len(Discovery(settings_for({"front": FRONT}), tmp_path).messages({})) == 2
    assert (record.read_text() == content) == is_kept


def test_a_taught_sensor_stays_while_its_camera_starts(tmp_path):
    settings = settings_for({"front": FRONT})
    before = Discovery(settings, tmp_path).messages({"front": ["wave"]})
    assert Discovery(settings, tmp_path).messages({}) == before
    assert b"wave" not in Discovery(settings, tmp_path).messages({"front": []})[-1][1]
