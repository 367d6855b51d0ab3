"""Parses the commands that arrive on the `/set` topics."""

import json
import logging
from collections.abc import Container
from dataclasses import dataclass

from paho.mqtt.client import MQTTMessage

from appliance.events import Verdict

log = logging.getLogger(__name__)

MAX_COMMAND_BYTES = 1024
TOPICS = ("+/armed/set", "+/feedback/set", "feedback/set")


@dataclass(frozen=True)
class Arm:
    camera: str
    is_armed: bool


@dataclass(frozen=True)
class Feedback:
    camera: str
    """Empty on the device's own topic."""
    event_id: str | None
    """None from a button, which knows no event."""
    verdict: Verdict


Command = Arm | Feedback


def parse_command(message: MQTTMessage, base: str, cameras: Container[str]) -> Command | None:
    """None for an invalid one, which is logged."""
    try:
        return _parse(message, base, cameras)
    except ValueError as error:
        log.warning("ignored the command on %.200r: %s", message.topic, error)
        return None


def _parse(message: MQTTMessage, base: str, cameras: Container[str]) -> Command:
    """Raises ValueError, whose text does not repeat the payload."""
    levels = message.topic.removeprefix(f"{base}/").removesuffix("/set")
    camera, _, subject = levels.rpartition("/")
    if levels != "feedback" and camera not in cameras:
        raise ValueError("there is no such camera")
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
        case {"id": str(event_id), "verdict": "seen" | "normal" as verdict}:
            return Feedback(camera, event_id, verdict)
        case {"verdict": "seen" | "normal" as verdict, **others} if not others:
            return Feedback(camera, None, verdict)
    raise ValueError('expected {"id": "...", "verdict": "seen"}, or "normal"')
