"""The state of every device, built from the MQTT messages on a broker.

Any message may be malformed or hostile, so each is validated and every collection is bounded.
"""

import json
import math
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Annotated, Any, NoReturn

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from appliance.events import title

MAX_PAYLOAD_BYTES = 1024 * 1024
# A time at the calendar's very end cannot be moved to the local zone.
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=timezone.utc) for year in (1900, 9000))

MAX_DEVICES = 100_000
MAX_CAMERAS = 256
MAX_OPEN_HEALTH = 32
DEDUPLICATION_WINDOW = 200_000
"""In messages: over six minutes at 500 a second."""
MAX_RECENT_EVENTS = 200

HOT_C = 80.0
"""Where a Raspberry Pi begins to throttle."""
LOW_DISK_MB = 200.0
MIN_BACKLOG = 10
"""A few messages are in any outbox for a moment."""
_ALARMS = {("action", "fall"), ("action", "fight")}


class _Message(BaseModel):
    """Unknown keys pass, since other devices may run a newer release."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class EventMessage(_Message):
    id: str = Field(min_length=1)
    phase: str
    type: str
    label: str
    time: Annotated[AwareDatetime, Field(gt=_EARLIEST, lt=_LATEST)]
    camera: str = ""
    reason: str = ""
    direction: str | None = None
    onset: str | None = None
    ended: str | None = None
    test: bool = False

    @property
    def heading(self) -> str:
        heading = title(self.type, self.label, self.direction, self.onset)
        return heading + (" (test)" if self.test else "")


class CameraStats(_Message):
    fps: float | None = None


class Stats(_Message):
    cpu_percent: float | None = None
    temperature_c: float | None = None
    disk_free_mb: float | None = None
    outbox: int | None = None
    outbox_dropped: int | None = None
    disk_error: str | None = None
    too_large: list[str] | None = None
    name_shared: bool | None = None
    clock_set: bool | None = None
    cameras: dict[str, CameraStats] = Field(default_factory=dict)


class State(_Message):
    """Of a camera, or of the whole device."""

    open: list[EventMessage]
    last: dict[str, dict[str, EventMessage]]


def parse_json(payload: bytes) -> Any:
    """Strict JSON, so that it can be written out again. Raises ValueError for anything else."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise ValueError("too large")
    try:
        return json.loads(payload, parse_constant=_reject_constant, parse_float=_parse_finite)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _reject_constant(text: str) -> NoReturn:
    raise ValueError(f"{text} is not JSON")


def _parse_finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _reject_constant(text)


@dataclass(slots=True)
class Device:
    """What one device last reported."""

    name: str
    online: bool | None = None
    stats: Stats = field(default_factory=Stats)
    cameras_online: dict[str, bool] = field(default_factory=dict)
    alarms: dict[str, list[str]] = field(default_factory=dict)
    """By camera, the open events that need a person."""
    health: dict[str, list[EventMessage]] = field(default_factory=dict)
    """The open `health` events, by camera; under "" are those of the whole device."""
    last_event: EventMessage | None = None

    @property
    def fps(self) -> float | None:
        """Of its slowest camera."""
        rates = [camera.fps for camera in self.stats.cameras.values() if camera.fps is not None]
        return min(rates, default=None)

    def problems(self) -> list[tuple[int, str]]:
        """Each with its severity, the worst (0) first."""
        found = [(0, alarm) for alarms in self.alarms.values() for alarm in alarms]
        if self.online is False:
            return [*found, (1, "offline")]
        stats = self.stats
        found += [(2, f"{name} offline") for name, up in self.cameras_online.items() if not up]
        found += [
            (2, f"{camera}: {event.heading}" if camera else event.heading)
            for camera, events in self.health.items()
            for event in events
            if event.label != "offline" or self.cameras_online.get(camera, True)
        ]
        checks = {
            "name used twice": stats.name_shared,
            "events dropped": stats.outbox_dropped,
            "backlog": (stats.outbox or 0) >= MIN_BACKLOG,
            "messages too large": stats.too_large,
            "disk error": stats.disk_error,
            "disk low": stats.disk_free_mb is not None and stats.disk_free_mb < LOW_DISK_MB,
            "hot": (stats.temperature_c or 0) >= HOT_C,
            "clock not set": stats.clock_set is False,
        }
        return found + [(3, text) for text, applies in checks.items() if applies]

    def record_event(self, event: EventMessage) -> None:
        if self.last_event is None or event.time >= self.last_event.time:
            self.last_event = event

    def update_health(self, event: EventMessage) -> None:
        """For a watcher whose access list lacks the device's `state`, which says the same."""
        others = [known for known in self.health.get("", []) if known.id != event.id]
        self.health[""] = (others + [event] * (event.phase == "start"))[-MAX_OPEN_HEALTH:]


@dataclass(frozen=True, slots=True)
class ReceivedEvent:
    device: str
    event: EventMessage
    message: dict[str, Any]


class Fleet:
    """All devices, and their recent events without duplicates."""

    def __init__(self) -> None:
        self.devices: dict[str, Device] = {}
        self.recent: deque[ReceivedEvent] = deque(maxlen=MAX_RECENT_EVENTS)
        self.events = 0
        self.skipped = 0
        self._seen: OrderedDict[int, None] = OrderedDict()

    def receive(self, topic: str, payload: bytes) -> ReceivedEvent | Device | None:
        """Takes a topic without its prefix. Returns a new event, or a device that reported."""
        name, *rest = topic.split("/")
        if not payload:
            self._remove(name, rest)
            return None
        device = self.devices.get(name) or Device(name)
        try:
            _require(name in self.devices or len(self.devices) < MAX_DEVICES)
            update = self._apply(device, rest, payload)
        except ValueError:
            self.skipped += 1
            return None
        self.devices[name] = device
        return update

    def by_severity(self) -> list[Device]:
        def rank(device: Device) -> tuple[float, str]:
            return min(device.problems(), default=(float("inf"), ""))[0], device.name

        return sorted(self.devices.values(), key=rank)

    def _apply(
        self, device: Device, topic: list[str], payload: bytes
    ) -> ReceivedEvent | Device | None:
        match topic:
            case ["events"]:
                return self._receive_event(device, parse_json(payload))
            case ["available"]:
                device.online = _is_online(payload)
            case ["stats"]:
                device.stats = Stats.model_validate(parse_json(payload))
            case ["state"]:
                return _apply_state(device, "", State.model_validate(parse_json(payload)))
            case [camera, "available"]:
                _put(device.cameras_online, camera, _is_online(payload))
            case [camera, "state"]:
                return _apply_state(device, camera, State.model_validate(parse_json(payload)))
            case _:
                raise ValueError("not a topic of a device")
        return device

    def _receive_event(self, device: Device, message: Any) -> ReceivedEvent | None:
        event = EventMessage.model_validate(message)
        key = hash((device.name, event.id, event.phase))
        if key in self._seen:
            return None
        self._seen[key] = None
        if len(self._seen) > DEDUPLICATION_WINDOW:
            self._seen.popitem(last=False)
        device.record_event(event)
        if event.type == "health" and not event.camera:
            device.update_health(event)
        self.events += 1
        self.recent.append(ReceivedEvent(device.name, event, message))
        return self.recent[-1]

    def _remove(self, name: str, topic: list[str]) -> None:
        """A retained topic was cleared: that device or camera has been removed."""
        if topic == ["available"]:
            self.devices.pop(name, None)
        elif (len(topic) == 2 or topic == ["state"]) and (device := self.devices.get(name)):
            camera = topic[0] if len(topic) == 2 else ""
            for by_camera in (device.cameras_online, device.alarms, device.health):
                by_camera.pop(camera, None)


def _apply_state(device: Device, camera: str, state: State) -> Device | None:
    alarms = [
        event.heading
        for event in state.open
        if (event.type, event.label) in _ALARMS or event.type in ("inactivity", "absence", "tamper")
    ]
    earlier_problems = device.problems()
    _put(device.alarms, camera, alarms)
    _put(device.health, camera, [event for event in state.open if event.type == "health"])
    for by_label in state.last.values():
        for event in by_label.values():
            device.record_event(event)
    return device if device.problems() != earlier_problems else None


def _is_online(payload: bytes) -> bool:
    _require(payload in (b"online", b"offline"))
    return payload == b"online"


def _put(by_camera: dict[str, Any], camera: str, value: Any) -> None:
    _require(camera in by_camera or len(by_camera.keys() - {""}) < MAX_CAMERAS)
    by_camera[camera] = value


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("malformed, or past a limit")
