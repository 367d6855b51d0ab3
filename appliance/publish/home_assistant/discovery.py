"""The retained messages that make Home Assistant's entities match the configuration."""

import hashlib
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from appliance.config import Settings
from appliance.publish.home_assistant.entities import (
    Entities,
    camera_entities,
    device_entities,
    identifier,
)
from appliance.storage import write_atomically

STATUS_TOPIC = "homeassistant/status"
FORMAT_VERSION = 1

Announcements = dict[str, dict[str, Any]]
"""Payloads by topic: one for the device, and one for each camera."""

_log = logging.getLogger(__name__)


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
        self._remember(wanted if restarted else everything, taught)
        return messages

    def _wanted(self, taught: Mapping[str, Sequence[str]]) -> Announcements:
        settings = self._settings
        root = f"{settings.mqtt.prefix}/{settings.device}"
        hub = {"name": settings.device, "model": "Smart camera appliance"}
        wanted = self._announcement(root, hub, device_entities(root))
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
        _log.warning("%s: %s; delete old entities in Home Assistant by hand", self._path, problem)

    def _remember(self, announced: Announcements, taught: Mapping[str, Sequence[str]]) -> None:
        if announced == self._announced or not self._may_write:
            return
        self._announced, self._taught = announced, dict(taught)
        stored = {"version": FORMAT_VERSION, "announced": announced, "taught": taught}
        try:
            write_atomically(self._path, json.dumps(stored).encode())
        except OSError as error:
            _log.warning("cannot write %s: %s", self._path, error.strerror)


def _unique_id(owner: str) -> str:
    return f"appliance_{hashlib.sha256(owner.encode()).hexdigest()[:12]}"


def _steps(
    everything: dict[str, Any], wanted: dict[str, Any] | None, restarted: bool
) -> Iterator[dict[str, Any] | None]:
    """From all that was ever announced on a topic to what is wanted there."""
    kept = wanted["components"] if wanted else {}
    departed = {
        key: {"platform": entity["platform"]}
        for key, entity in everything["components"].items()
        if key not in kept
    }
    # Home Assistant may have been away for the removal, and it removes only what it has been
    # told of since it started.
    if departed and restarted:
        yield everything
    if departed and wanted:
        yield wanted | {"components": kept | departed}
    yield wanted
