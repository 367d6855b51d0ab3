"""Home Assistant's MQTT discovery: entities made from the topics that the device publishes anyway.

`Discovery` makes the retained messages that keep the entities in step with the configuration. The
rest defines the entities, whose Jinja templates run in Home Assistant.
"""

import hashlib
import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from appliance.config import CameraSettings, Settings
from appliance.config.camera import LineSettings, ZoneSettings
from appliance.config.settings import MqttSettings
from appliance.events import NAMED_KINDS, ROUTINE_ACTIONS, ROUTINE_TYPES, ZONE_RULES, EventType
from appliance.geometry import USUAL_ASPECT, crossing_directions
from appliance.publish.identity import base_topic
from appliance.storage import write_atomically

log = logging.getLogger(__name__)

STATUS_TOPIC = "homeassistant/status"
FORMAT_VERSION = 1

Entity = dict[str, Any]
Entities = Iterator[tuple[str, Entity]]
Announcements = dict[str, dict[str, Any]]
"""Payloads by topic: one for the device, and one for each camera."""

_MEASURED = {"state_class": "measurement"}
_PERCENT = {**_MEASURED, "unit_of_measurement": "%", "suggested_display_precision": 0}
_SIZE = {**_MEASURED, "device_class": "data_size", "unit_of_measurement": "MB"}
_COUNTER = {"state_class": "total_increasing", "enabled_by_default": False}

_DEVICE_DIAGNOSTICS: dict[str, tuple[str, Entity]] = {
    "cpu_percent": ("CPU", {**_PERCENT, "icon": "mdi:cpu-64-bit"}),
    "memory_mb": ("Memory", _SIZE),
    "disk_free_mb": ("Free disk", _SIZE),
    "temperature_c": (
        "Temperature",
        {**_MEASURED, "device_class": "temperature", "unit_of_measurement": "°C"},
    ),
    "accelerator": ("Accelerator", {"icon": "mdi:chip"}),
    "inference_ms": ("Inference time", {**_MEASURED, "unit_of_measurement": "ms"}),
    "detector_ms": ("Detector time", {**_MEASURED, "unit_of_measurement": "ms"}),
    "outbox": ("Outbox", {**_MEASURED, "icon": "mdi:tray-full"}),
}
_CAMERA_DIAGNOSTICS: dict[str, tuple[str, Entity]] = {
    "fps": ("Frame rate", {**_MEASURED, "unit_of_measurement": "fps"}),
    "dropped_frames": ("Dropped frames", _COUNTER),
    "shed_inferences": ("Shed inferences", _COUNTER),
}

_VERDICT_BUTTONS = {"seen": ("Seen", "mdi:eye-check"), "normal": ("False alarm", "mdi:bell-cancel")}
_ALARM_FIELDS = ["id", "device", "camera", "type", "label", "start", "reason"]
# Home Assistant records no attributes of over 16 kB.
_MAX_ALARMS = 20

# Only `resolved` and `dismissed` say that all is well. After any other ending nobody knows, until a
# person has come into view and left again.
_AFTER_A_FALL = (
    "{% set fall = value_json['last'].get('action', {}).get('fall') %}"
    "{% set visit = value_json['last'].get('presence', {}).get('person') %}"
    "{% set visited = fall and visit and visit.get('ended') == 'resolved'"
    " and visit.start > fall.time %}"
    "{% set quiet = 'OFF' if not fall or fall.get('ended') in ['resolved', 'dismissed']"
    " or visited else 'None' %}"
)


class Discovery:
    """Remembers on disk what it has announced, so that a later configuration can take it back."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings = settings
        self._path = folder / "home_assistant.json"
        self._may_write = True
        self._announced: Announcements = {}
        self._taught: dict[str, Sequence[str]] = {}
        self._load()

    def messages(
        self, taught: Mapping[str, Sequence[str]], *, restarted: bool = False
    ) -> list[tuple[str, bytes]]:
        """To publish in order, retained. `restarted`: Home Assistant has just said `online`.

        A camera that is missing from `taught` is still starting, and keeps the labels it had.
        """
        taught = {
            name: list(taught.get(name, self._taught.get(name, ())))
            for name in self._settings.cameras
        }
        wanted = self._wanted(taught) if self._settings.mqtt.home_assistant else {}
        everything = dict(wanted)
        for topic, old in self._announced.items():
            new = wanted.get(topic, {"components": {}})
            everything[topic] = old | new | {"components": old["components"] | new["components"]}
        messages = [
            (topic, json.dumps(payload, separators=(",", ":")).encode() if payload else b"")
            for topic in everything
            for payload in _steps(everything[topic], wanted.get(topic), restarted)
        ]
        self._save(wanted if restarted else everything, taught)
        return messages

    def _wanted(self, taught: Mapping[str, Sequence[str]]) -> Announcements:
        settings = self._settings
        root = base_topic(settings)
        hub = {"name": settings.device, "model": "Smart camera appliance"}
        wanted = self._announcement(root, hub, device_entities(root, settings.mqtt))
        for name, camera in settings.cameras.items():
            device = {
                "name": f"{settings.device} {name}",
                "model": "Camera",
                "via_device": _unique_id(root),
            }
            entities = camera_entities(root, name, camera, settings.mqtt, taught[name])
            wanted |= self._announcement(f"{root}/{name}", device, entities)
        return wanted

    def _announcement(
        self, owner: str, device: dict[str, str], entities: Entities
    ) -> Announcements:
        own_id, release = _unique_id(owner), version("appliance")
        # The device's name is a level of its own, so an access list can confine it there.
        topic = f"homeassistant/device/{identifier(self._settings.device)}/{own_id}/config"
        components = {key: {**entity, "unique_id": f"{own_id}_{key}"} for key, entity in entities}
        return {
            topic: {
                "device": {"identifiers": [own_id], "sw_version": release, **device},
                "origin": {"name": "appliance", "sw_version": release},
                "components": components,
            }
        }

    def _load(self) -> None:
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["version"] <= FORMAT_VERSION:
                self._taught = dict(stored["taught"])
                self._announced = {
                    topic: {**payload, "components": dict(payload["components"])}
                    for topic, payload in stored["announced"].items()
                }
                return
            self._may_write = False
            problem = "a newer release wrote it"
        except FileNotFoundError:
            return
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            problem = "it cannot be read"
        log.warning("%s: %s; delete old entities in Home Assistant by hand", self._path, problem)

    def _save(self, announced: Announcements, taught: Mapping[str, Sequence[str]]) -> None:
        if announced == self._announced or not self._may_write:
            return
        self._announced, self._taught = announced, dict(taught)
        stored = {"version": FORMAT_VERSION, "announced": announced, "taught": taught}
        try:
            write_atomically(self._path, json.dumps(stored).encode())
        except OSError as error:
            log.warning("cannot write %s: %s", self._path, error.strerror)


def identifier(name: str) -> str:
    """Fit for a discovery topic, and different for every name."""
    if re.fullmatch(r"[A-Za-z0-9_-]+", name):
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)}-{digest}"


def device_entities(root: str, mqtt: MqttSettings) -> Entities:
    yield "online", _connectivity(root)
    yield "event", {**_event(root, "", [], ["health"]), **_while_online(root)}
    yield from _problems(root, root)
    yield from _alarms(root, root, mqtt)
    for key, (name, options) in _DEVICE_DIAGNOSTICS.items():
        yield key, _diagnostic(root, name, f"value_json.get('{key}')", options)


def camera_entities(
    root: str, name: str, camera: CameraSettings, mqtt: MqttSettings, taught: Sequence[str]
) -> Entities:
    own = f"{root}/{name}"
    actions = [*camera.actions, *taught] if "action" in camera.events else list(taught)
    for key, entity in _sensors(own, camera, actions):
        yield key, {"state_topic": f"{own}/state", **entity, **_while_online(root, own)}
    yield "online", {**_connectivity(own), **_while_online(root)}
    labels = [*NAMED_KINDS, *actions]
    yield "event", {**_event(root, name, labels, get_args(EventType)), **_while_online(root)}
    yield from _problems(root, own)
    yield from _alarms(root, own, mqtt)
    if "fall" in actions:
        yield "last_fall", _last(own, "Last fall", "action", "fall", "mdi:human-handsdown")
    if mqtt.snapshots:
        image = {"platform": "image", "name": "Snapshot", "content_type": "image/jpeg"}
        yield "snapshot", {**image, "image_topic": f"{own}/snapshot/+"}
    if mqtt.commands:
        switch = {"platform": "switch", "name": "Armed", "icon": "mdi:shield-home", "qos": 1}
        topics = {"state_topic": f"{own}/armed/state", "command_topic": f"{own}/armed/set"}
        yield "armed", {**switch, **topics, **_while_online(root)}
    yield from _camera_diagnostics(root, name, camera)


def _literal(text: str) -> str:
    """A user's name as a string in a template, whatever quotes and braces it holds."""
    return json.dumps(text, ensure_ascii=False)


def _while_online(*owners: str) -> Entity:
    topics = [{"topic": f"{owner}/available"} for owner in owners]
    return {"availability": topics, "availability_mode": "all"}


def _connectivity(owner: str) -> Entity:
    return {
        "platform": "binary_sensor",
        "name": "Online",
        "device_class": "connectivity",
        "entity_category": "diagnostic",
        "state_topic": f"{owner}/available",
        "payload_on": "online",
        "payload_off": "offline",
    }


def _diagnostic(root: str, name: str, value: str, options: Entity) -> Entity:
    return {
        "platform": "sensor",
        "name": name,
        "entity_category": "diagnostic",
        "state_topic": f"{root}/stats",
        "value_template": "{{ " + value + " }}",
        **options,
        **_while_online(root),
    }


def _camera_diagnostics(root: str, name: str, camera: CameraSettings) -> Entities:
    stats = f"value_json.get('cameras', {{}}).get({_literal(name)}, {{}})"
    for key, (title, options) in _CAMERA_DIAGNOSTICS.items():
        yield key, _diagnostic(root, title, f"{stats}.get('{key}')", options)
    # A state holds 255 characters.
    error = f"({stats}.get('last_error') or 'None')[:255]"
    yield "last_error", _diagnostic(root, "Last error", error, {"icon": "mdi:alert-circle-outline"})
    if "anomaly" in camera.events:
        percent = f"(({stats}.get('learning') or 0) * 100) | round"
        yield "learning", _diagnostic(root, "Learning", percent, {**_PERCENT, "icon": "mdi:school"})


def _sensors(own: str, camera: CameraSettings, actions: Sequence[str]) -> Entities:
    motion = {"platform": "binary_sensor", "name": "Motion", "device_class": "motion"}
    yield "motion", {**motion, "state_topic": f"{own}/motion"}
    if "presence" in camera.events:
        for kind in NAMED_KINDS:
            yield kind, _while_open(kind.capitalize(), "occupancy", "presence", kind)
    for label in actions:
        is_danger = label in ("fall", "fight")
        name = label.replace("_", " ").capitalize()
        sensor = _while_open(name, "safety" if is_danger else None, "action", label)
        yield f"action_{identifier(label)}", sensor
    if "anomaly" in camera.events:
        yield "anomaly", _while_open("Anomaly", "problem", "anomaly")
    if "tamper" in camera.events:
        yield "tamper", _while_open("Tamper", "tamper", "tamper")
    if camera.absence:
        yield "absence", _while_open("Absence", "problem", "absence")
    for name, zone in camera.zones.items():
        yield from _zone(name, zone)
    for name, line in camera.lines.items():
        yield from _line(name, line)


def _while_open(
    name: str, device_class: str | None, event_type: str, label: str | None = None
) -> Entity:
    matching = f"value_json.open | selectattr('type', 'eq', '{event_type}')"
    if label is not None:
        matching += f" | selectattr('label', 'eq', {_literal(label)})"
    is_fall = (event_type, label) == ("action", "fall")
    before, otherwise = (_AFTER_A_FALL, "quiet") if is_fall else ("", "'OFF'")
    return {
        "platform": "binary_sensor",
        "name": name,
        "device_class": device_class,
        "value_template": f"{before}{{{{ 'ON' if {matching} | list else {otherwise} }}}}",
    }


def _zone(name: str, zone: ZoneSettings) -> Entities:
    key = identifier(name)
    counts = f"value_json.occupancy.get({_literal(name)}, {{}})"
    occupied = {
        "platform": "binary_sensor",
        "name": f"{name} occupancy",
        "device_class": "occupancy",
        "value_template": f"{{{{ 'ON' if {counts}.values() | sum else 'OFF' }}}}",
    }
    yield f"zone_occupancy_{key}", occupied
    for kind in zone.kinds:
        count = {"platform": "sensor", "name": f"{name} {kind} count", **_MEASURED}
        value = f"{{{{ {counts}.get('{kind}', 0) }}}}"
        yield f"zone_{kind}_{key}", {**count, "icon": "mdi:counter", "value_template": value}
    for rule in ZONE_RULES:
        if getattr(zone, rule):
            title = f"{name} {rule.replace('_', ' ')}"
            yield f"zone_{rule}_{key}", _while_open(title, "problem", rule, name)


def _line(name: str, line: LineSettings) -> Entities:
    """Whether a slanted line is crossed "right" or "down" depends on the picture's shape, which
    is not known yet. So each side's sensor counts both, and has the likelier for its name."""
    (x0, y0), (x1, y1) = line.start, line.end
    descends = (x1 > x0) == (y1 > y0)
    sides = [("right", "up"), ("left", "down")] if descends else [("right", "down"), ("left", "up")]
    is_upright = "left" in crossing_directions(line.start, line.end, USUAL_ASPECT)
    if line.names:
        is_upright = "left" in line.names or "right" in line.names
    renamed = {str(seen): given for seen, given in line.names.items()}
    totals = f"value_json.lines.get({_literal(name)}, {{}})"
    for side in sides:
        seen = side[0] if is_upright else side[1]
        directions = dict.fromkeys(renamed.get(direction, direction) for direction in side)
        total = " + ".join(f"{totals}.get({_literal(direction)}, 0)" for direction in directions)
        counter = {
            "platform": "sensor",
            "name": f"{name} {renamed.get(seen, seen)}",
            "state_class": "total_increasing",
            "icon": "mdi:counter",
            "value_template": f"{{{{ {total} }}}}",
        }
        yield f"line_{seen}_{identifier(name)}", counter


def _problems(root: str, owner: str) -> Entities:
    """From `health` events. They do not depend on the camera's being online."""
    state = f"{owner}/state"
    reasons = (
        "{% set found = namespace(reasons={}) %}"
        "{% for event in value_json.open if event.type == 'health' %}"
        "{% set found.reasons = dict(found.reasons, **{event.label: event.get('reason', '')}) %}"
        "{% endfor %}{{ {'reasons': found.reasons} | to_json }}"
    )
    problem = {
        **_while_open("Problem", "problem", "health"),
        "state_topic": state,
        "json_attributes_topic": state,
        "json_attributes_template": reasons,
    }
    yield "problem", {**problem, **_while_online(root)}
    yield "last_loss", _last(owner, "Last data loss", "health", "state", "mdi:database-alert")


def _alarms(root: str, owner: str, mqtt: MqttSettings) -> Entities:
    """The last alarm of each label, which `alarm.yaml` catches up from, and the verdicts."""
    found = (
        "{% set found = namespace(alarms=[]) %}"
        "{% for labels in value_json['last'].values() %}{% for event in labels.values()"
        f" if event.type not in {list(ROUTINE_TYPES)}"
        f" and (event.type != 'action' or event.label not in {list(ROUTINE_ACTIONS)}) %}}"
        "{% set found.alarms = found.alarms"
        f" + [dict(event.items() | selectattr(0, 'in', {_ALARM_FIELDS}))] %}}"
        "{% endfor %}{% endfor %}"
        f"{{% set alarms = (found.alarms | sort(attribute='id'))[-{_MAX_ALARMS}:] %}}"
    )
    topic = f"{owner}/feedback/set"
    attributes = f"'alarms': alarms, 'feedback_topic': {_literal(topic if mqtt.commands else '')}"
    last = {
        "platform": "sensor",
        "name": "Last alarm",
        "device_class": "timestamp",
        "icon": "mdi:alarm-light",
        "state_topic": f"{owner}/state",
        "value_template": found + "{{ alarms[-1].start if alarms else None }}",
        "json_attributes_topic": f"{owner}/state",
        "json_attributes_template": found + "{{ {" + attributes + "} | to_json }}",
    }
    yield "last_alarm", last
    for verdict, (name, icon) in _VERDICT_BUTTONS.items() if mqtt.commands else ():
        button = {"platform": "button", "name": name, "icon": icon, "qos": 1}
        press = {"command_topic": topic, "payload_press": json.dumps({"verdict": verdict})}
        yield f"verdict_{verdict}", {**button, **press, **_while_online(root)}


def _event(root: str, camera: str, labels: Sequence[str], types: Sequence[str]) -> Entity:
    labels = list(dict.fromkeys(labels))
    known = json.dumps(labels, ensure_ascii=False)
    template = (
        "{% set event = value_json %}"
        f"{{% if event.camera == {_literal(camera)} and event.phase != 'end'"
        " and event.id != this.attributes.get('id') %}"
        f"{{% set by_label = event.type in ['presence', 'action'] and event.label in {known} %}}"
        "{{ dict(event, event_type=event.label if by_label else event.type) | to_json }}"
        "{% endif %}"
    )
    return {
        "platform": "event",
        "name": "Event",
        "state_topic": f"{root}/events",
        "qos": 1,
        "event_types": list(dict.fromkeys([*labels, *types])),
        "value_template": template,
    }


def _last(own: str, name: str, event_type: str, label: str, icon: str) -> Entity:
    """Retained and never unavailable, so it shows an event that Home Assistant was away for."""
    event = f"value_json['last'].get('{event_type}', {{}}).get('{label}', {{}})"
    return {
        "platform": "sensor",
        "name": name,
        "device_class": "timestamp",
        "icon": icon,
        "state_topic": f"{own}/state",
        "value_template": f"{{{{ {event}.get('start') }}}}",
        "json_attributes_topic": f"{own}/state",
        "json_attributes_template": f"{{{{ {event} | to_json }}}}",
    }


def _unique_id(owner: str) -> str:
    return f"appliance_{hashlib.sha256(owner.encode()).hexdigest()[:12]}"


def _steps(
    everything: dict[str, Any], wanted: dict[str, Any] | None, restarted: bool
) -> Iterator[dict[str, Any] | None]:
    """From all that was ever announced on a topic to what is wanted there."""
    kept = wanted["components"] if wanted else {}
    removed = {
        key: {"platform": entity["platform"]}
        for key, entity in everything["components"].items()
        if key not in kept
    }
    # Home Assistant may have been away for the removal, and it removes only what it has been
    # told of since it started.
    if removed and restarted:
        yield everything
    if removed and wanted:
        yield wanted | {"components": kept | removed}
    yield wanted
