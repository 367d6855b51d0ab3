"""Prints each fall and fight once, including those that happened while it was not running.

pip install paho-mqtt
python subscriber.py HOST [PORT]        # the login is MQTT_USERNAME and MQTT_PASSWORD
"""

import json
import os
import sys
from collections import deque
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

seen: deque[tuple[str, str]] = deque(maxlen=10_000)


def on_event(event: dict[str, Any]) -> None:
    if event["phase"] == "start" and event["label"] in ("fall", "fight"):
        print(f"{event['label']} at {event['device']}/{event['camera']}: {event['reason']}")
        sys.stdout.flush()


def on_message(_client: Client, _userdata: Any, message: MQTTMessage) -> None:
    try:
        event = json.loads(message.payload)
        # Delivery is at least once, so a message can come twice.
        if event["type"] == "action" and (event["id"], event["phase"]) not in seen:
            seen.append((event["id"], event["phase"]))
            on_event(event)
    except (ValueError, KeyError, TypeError):
        print(f"skipped a malformed message on {message.topic!r}", file=sys.stderr)


def on_connect(client: Client, _userdata: Any, _flags: Any, reason: Any, _properties: Any) -> None:
    if reason.is_failure:
        sys.exit(f"the broker refused: {reason}")
    client.subscribe("appliance/+/events", qos=1)


# With a fixed id and a kept session, the broker holds events while this is away.
client = Client(CallbackAPIVersion.VERSION2, "appliance-example", clean_session=False)
client.username_pw_set(os.environ.get("MQTT_USERNAME"), os.environ.get("MQTT_PASSWORD"))
client.on_connect = on_connect
client.on_subscribe = lambda *_: print("listening", file=sys.stderr)
client.on_message = on_message
client.connect(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1883)
client.loop_forever()
