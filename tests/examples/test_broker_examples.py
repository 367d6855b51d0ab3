"""The subscriber and the Mosquitto settings that the docs hand out, on real brokers."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from itertools import product
from pathlib import Path

from appliance.events import Event
from tests.support.mosquitto import Mosquitto, Subscriber, eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
USERS = dict.fromkeys(["porch", "shed", "watcher", "homeassistant"], "secret")
EVENTS = "appliance/porch/events"


def fall(name):
    event = Event(name, "start", "action", "fall", 0, 1, 0.9, name)
    return json.dumps(event.message("porch", "front", 0))


def guarded_broker(folder):
    return Mosquitto(folder, users=USERS, acl=(EXAMPLES / "mosquitto/acl").read_text())


def login(broker, name, topic="#"):
    return Subscriber(broker, topic, login=(name, "secret"))


@contextmanager
def example_subscriber(broker):
    command = [sys.executable, EXAMPLES / "subscriber.py", broker.host, str(broker.port)]
    secrets = {"MQTT_USERNAME": "watcher", "MQTT_PASSWORD": "secret"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=secrets, **pipes) as process:
        try:
            assert process.stderr.readline() == "listening\n"
            yield process.stdout
        finally:
            process.kill()


def test_the_subscriber_prints_each_fall_once_even_if_it_was_stopped(tmp_path):
    with guarded_broker(tmp_path) as broker, login(broker, "porch") as device:
        with example_subscriber(broker):
            pass
        device.publish(EVENTS, fall("while away"))
        with example_subscriber(broker) as output:
            for payload in (fall("while away"), "[", "7", fall("later")):
                device.publish(EVENTS, payload)
            assert output.readline() == "fall at porch/front: while away\n"
            assert output.readline() == "fall at porch/front: later\n"


def test_the_access_list_confines_each_login(tmp_path):
    picture, armed = "appliance/porch/front/snapshot/1", "appliance/porch/front/armed/set"
    config = "homeassistant/device/porch/x/config"
    with (
        guarded_broker(tmp_path) as broker,
        login(broker, "porch") as porch,
        login(broker, "shed") as shed,
        login(broker, "watcher") as watcher,
        login(broker, "homeassistant") as home,
    ):
        attempts = product(("shed", "watcher", "homeassistant"), (EVENTS, picture, armed))
        for name, topic in (*attempts, ("shed", config), ("shed", "homeassistant/status")):
            # Mosquitto may hang up on a client that it refuses.
            with login(broker, name, "none") as client:
                client.publish(topic, name)
        for topic in (config, picture, EVENTS):
            porch.publish(topic, "porch")
        shed.publish("appliance/shed/events", "last")

        def heard(client):
            client.wait_for("appliance/shed/events")
            return [(sent.topic, sent.text) for sent in client.messages[:-1]]

        own = [(config, "porch"), (picture, "porch"), (EVENTS, "porch")]
        assert heard(home) == [(armed, "homeassistant"), *own]
        assert heard(watcher) == [(EVENTS, "porch")]
        assert heard(shed) == []
        assert porch.wait_for(armed).text == "homeassistant"


def test_shared_subscribers_split_the_events(tmp_path):
    shared = "$share/workers/appliance/+/events"
    with (
        guarded_broker(tmp_path) as broker,
        login(broker, "porch") as device,
        login(broker, "watcher", shared) as first,
        login(broker, "watcher", shared) as second,
    ):
        for number in range(10):
            device.publish(EVENTS, number)
        eventually(lambda: len(first.messages + second.messages) >= 10)
    assert sorted(first.events() + second.events()) == list(range(10))
    assert 0 < len(first.messages) < 10


def test_the_bridge_holds_events_while_the_centre_is_down(tmp_path):
    centre = Mosquitto(tmp_path, users={"site-1": "change-me"})
    bridge = (EXAMPLES / "mosquitto/bridge.conf").read_text()
    bridge = re.sub(r"address .*\nbridge_capath .*", f"address 127.0.0.1:{centre.port}", bridge)
    with (
        centre,
        Subscriber(centre, login=("site-1", "change-me")) as office,
        Mosquitto(tmp_path, extra=bridge) as site,
        Subscriber(site) as device,
    ):
        office.wait_for("bridges/site-1", "1")
        centre.kill()
        device.wait_for("bridges/site-1", "0")
        device.publish("appliance/porch/front/snapshot/1", "picture")
        device.publish(EVENTS, fall("held"))
        site.freeze()
        centre.start()
        eventually(office.subscribed.is_set)
        site.thaw()
        assert office.wait_for(EVENTS).json["reason"] == "held"
        assert office.on("appliance/+/+/snapshot/+") == []
        site.kill()
        office.wait_for("bridges/site-1", "0")
