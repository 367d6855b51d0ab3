"""Pretend events, for trying an alert."""

import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, get_args

from appliance.config import CameraSettings
from appliance.config.camera import Action
from appliance.config.fields import suggestion
from appliance.errors import ApplianceError, UsageError
from appliance.events import Event, EventType, Kind
from appliance.geometry import Box
from appliance.publish.publisher import PublisherThread

# Long enough to see a sensor turn on.
LASTS_S = 3.0
TIMEOUT_S = 15.0
NO_ANSWER = "the broker has not answered"
MARK = {"test": True}

_ZONE_RULES: tuple[EventType, ...] = (
    "intrusion",
    "loitering",
    "inactivity",
    "left_object",
    "crowd",
)
_BUILT_IN: dict[EventType, tuple[str, ...]] = {
    "action": get_args(Action),
    "presence": ("person", "vehicle"),
    "anomaly": ("speed", "direction", "place", "appearance", "hour"),
    "tamper": ("covered", "blurred", "moved", "frozen"),
}


def first_message(name: str, settings: CameraSettings, taught: Iterable[str] = ()) -> Event:
    """`name` is a label, a type, or `type:label` where the label alone is not enough."""
    known = [(event_type, label) for event_type, labels in _BUILT_IN.items() for label in labels]
    known += [("action", label) for label in taught]
    for zone_name, zone in settings.zones.items():
        known += [(rule, zone_name) for rule in _ZONE_RULES if getattr(zone, rule)]
    known += [("crossing", line) for line in settings.lines]
    matches = [pair for pair in known if name == pair[1]]
    matches += [pair for pair in known if name in (pair[0], ":".join(pair))]
    if not matches:
        labels = dict.fromkeys(label for _, label in known)
        raise UsageError(f'this camera has no event "{name}"; {suggestion(name, labels)}')
    return _event(*matches[0], settings)


def play(
    courier: PublisherThread,
    camera: str,
    event: Event,
    keep_snapshot: Callable[[], Mapping[str, Any]],
) -> None:
    """Through the running service. Raises if the broker does not take it."""
    entry = courier.ask(
        lambda publisher: publisher.event_log.add(
            camera, event, keep_snapshot().get(event.id, {}) | MARK
        )
    )
    if event.phase == "start":
        time.sleep(LASTS_S)
        entry = courier.ask(lambda publisher: publisher.event_log.add(camera, ending(event), {}))
    deadline_s = time.monotonic() + TIMEOUT_S
    while entry and not courier.ask(lambda publisher: publisher.event_log.has_delivered(entry)):
        trouble = courier.ask(lambda publisher: publisher.lasting_trouble)
        if trouble or time.monotonic() > deadline_s:
            raise ApplianceError(f"{trouble or NO_ANSWER}; the test event waits in the outbox")
        time.sleep(0.05)


def ending(start: Event) -> Event:
    return replace(start, phase="end", time_s=time.monotonic(), ended="resolved")


def _event(event_type: EventType, label: str, settings: CameraSettings) -> Event:
    now_s = time.monotonic()
    reason = "a test; nothing has happened"
    event = Event(str(uuid.uuid4()), "start", event_type, label, now_s, now_s, 1.0, reason)
    if event_type == "tamper":
        return event
    kind: Kind = "vehicle" if label == "vehicle" else "person"
    zones = (label,) if event_type in _ZONE_RULES else ()
    event = replace(event, kind=kind, box=Box(0.4, 0.3, 0.2, 0.5), zones=zones)
    if event_type != "crossing":
        return event
    line = settings.lines[label]
    is_upright = abs(line.end[1] - line.start[1]) > abs(line.end[0] - line.start[0])
    direction = next(iter(line.names.values()), "right" if is_upright else "down")
    return replace(event, phase="once", direction=direction)
