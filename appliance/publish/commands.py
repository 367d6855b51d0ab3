"""Reads what the broker asks of a camera."""

import json
from dataclasses import dataclass

from paho.mqtt.client import MQTTMessage

MAX_COMMAND_BYTES = 1024
TOPICS = ("+/armed/set", "+/feedback/set")


@dataclass(frozen=True)
class Arm:
    camera: str
    is_armed: bool


@dataclass(frozen=True)
class MarkNormal:
    camera: str
    event_id: str


Command = Arm | MarkNormal


def parse(message: MQTTMessage) -> Command:
    """Raises ValueError, whose text does not repeat the payload."""
    camera, subject, _ = message.topic.split("/")[-3:]
    if message.retain:
        raise ValueError("it is retained, and would be obeyed at every connection; send it plain")
    if len(message.payload) > MAX_COMMAND_BYTES:
        raise ValueError(f"it is longer than {MAX_COMMAND_BYTES} bytes")
    if subject == "armed":
        word = message.payload.strip().upper()
        if word not in (b"ON", b"OFF"):
            raise ValueError("expected ON or OFF")
        return Arm(camera, word == b"ON")
    try:
        feedback = json.loads(message.payload)
    except (ValueError, RecursionError):
        feedback = None
    match feedback:
        case {"id": str(event_id), "verdict": "normal"}:
            return MarkNormal(camera, event_id)
    raise ValueError('expected {"id": "...", "verdict": "normal"}')
