"""The retained topics: what they say of the device and its cameras, and keeping the broker in step.

Only the newest payload of a topic is ever sent, and all are sent again after a reconnection.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from appliance.backoff import Backoff
from appliance.config import Settings
from appliance.publish import home_assistant, identity
from appliance.publish.client import Client, Message, PubAck
from appliance.publish.event_log import DEVICE, RecentEvents
from appliance.publish.outbox import Outbox
from appliance.publish.outbox_file import EventJson, priority
from appliance.publish.sender import SizeLimit, as_json
from appliance.storage import DEVICE_FOLDER

log = logging.getLogger(__name__)

# Names of the outbox's records.
_RETAINED = "retained"
_ARMED = "armed/"
# An empty payload removes a retained message.
_CLEARED = ""
# What Home Assistant's sensors read of an event in `state`.
_MAIN_FIELDS = (
    "id",
    "phase",
    "device",
    "camera",
    "type",
    "label",
    "start",
    "time",
    "ended",
    "test",
)


@dataclass(frozen=True)
class CameraStatus:
    is_online: bool = False
    has_motion: bool = False
    is_armed: bool = True
    """By schedule and command together."""
    occupancy: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    taught: tuple[str, ...] | None = None
    """None until the camera has loaded them."""


class RetainedTopics:
    """The payload that each topic should hold, and which of them the broker has yet to accept."""

    def __init__(
        self, settings: Settings, outbox: Outbox, client: Client, size_limit: SizeLimit
    ) -> None:
        """The topics of an earlier run are cleared, unless they are set again."""
        self._outbox, self._client, self._size_limit = outbox, client, size_limit
        self._availability_topic = f"{identity.base_topic(settings)}/available"
        self._owner = identity.fingerprint(settings.state_dir)
        stored = outbox.records.get(_RETAINED, {})
        # A clone inherits this list, but the topics on it are the original's.
        earlier_topics = stored["topics"] if stored.get("owner") == self._owner else ()
        self._is_list_changed = False
        self._payloads = dict.fromkeys(earlier_topics, _CLEARED)
        self._due: set[str] = set()
        self._in_flight: dict[str, Message] = {}
        # A refusal can cost the connection, so these are held back, and one is tried now and then.
        self._refused: dict[str, None] = {}
        self._retry = Backoff(5.0, 3600.0)

    @property
    def is_settled(self) -> bool:
        return not (self._in_flight or self._due.difference(self._refused))

    def set(self, topic: str, payload: str) -> None:
        if payload != self._payloads.get(topic):
            self._is_list_changed |= topic not in self._payloads
            self._payloads[topic] = payload
            self._due.add(topic)

    def set_in_steps(self, steps: Sequence[tuple[str, bytes]]) -> None:
        """While connected. The steps before a topic's last are sent once, and not kept."""
        last_steps = {topic: index for index, (topic, _) in enumerate(steps)}
        for index, (topic, payload) in enumerate(steps):
            if index == last_steps[topic]:
                self.set(topic, payload.decode())
                self._due.add(topic)
            elif topic not in self._refused and self._client.fits(topic, payload):
                self._client.publish(topic, payload, retain=True)

    def clear(self, topics: Iterable[str]) -> None:
        for topic in topics:
            self.set(topic, _CLEARED)

    def resend_all(self) -> None:
        self._due.update(self._payloads)

    def restart(self) -> None:
        """For a new connection."""
        self._in_flight.clear()
        self.resend_all()

    def store_list(self) -> None:
        """Of the topics that the broker may hold, so that a later run can clear unused ones."""
        if self._is_list_changed:
            self._is_list_changed = False
            self._outbox.put(_RETAINED, {"owner": self._owner, "topics": sorted(self._payloads)})

    def forget_refusals(self) -> None:
        self._refused.clear()
        self._retry.reset()

    def send(self) -> None:
        # One value of a topic at a time, so that a slow connection holds no queue of stale ones.
        ready = self._due.difference(self._in_flight, self._refused)
        if self._refused and not self._retry.wait_s:
            self._retry.fail()
            ready |= {next(iter(self._refused))}.difference(self._in_flight)
        for topic in sorted(ready, key=self._send_order):
            self._due.discard(topic)
            payload = self._payloads[topic]
            if self._size_limit.allows(topic, payload.encode()):
                self._in_flight[topic] = self._client.publish(topic, payload, retain=True)

    def on_puback(self, puback: PubAck) -> None:
        topic = puback.message.topic
        if puback.refusal and topic in self._payloads:
            self._hold_back(topic, puback.refusal)
        if self._in_flight.get(topic) is not puback.message:
            return
        del self._in_flight[topic]
        if puback.refusal:
            return
        if topic in self._refused:
            self.forget_refusals()
        if self._payloads[topic] == _CLEARED and topic not in self._due:
            del self._payloads[topic]
            self._is_list_changed = True

    def _hold_back(self, topic: str, reason: str) -> None:
        if not self._refused:
            log.warning("the broker refuses %s (%s); allow it in its access list", topic, reason)
            self._retry.fail()
        self._refused.pop(topic, None)
        self._refused[topic] = None
        self._due.add(topic)

    def _send_order(self, topic: str) -> tuple[bool, bool, str]:
        """`available` says that the rest are current, so it follows them."""
        return topic == self._availability_topic, topic.endswith("/available"), topic


class DeviceState:
    """Composes the payloads of the retained topics."""

    def __init__(
        self,
        settings: Settings,
        outbox: Outbox,
        recent: RecentEvents,
        client: Client,
        retained: RetainedTopics,
    ) -> None:
        self.statuses: dict[str, CameraStatus] = {}
        self._outbox, self._recent = outbox, recent
        self._client, self._retained = client, retained
        self._base = identity.base_topic(settings)
        self._stale_states: set[str] = set()
        self.set_topic("available", "online")
        self.configure(settings)

    def set_topic(self, suffix: str, payload: str) -> None:
        self._retained.set(f"{self._base}/{suffix}", payload)

    def configure(self, settings: Settings) -> None:
        """Takes settings with the same `device`, `mqtt` and `state_dir`."""
        for camera in self.statuses.keys() - settings.cameras.keys():
            suffixes = ("available", "motion", "state", "armed/state")
            self._retained.clear(f"{self._base}/{camera}/{suffix}" for suffix in suffixes)
        self.settings = settings
        self._discovery = home_assistant.Discovery(settings, settings.state_dir / DEVICE_FOLDER)
        self.statuses = {name: self.statuses.get(name, CameraStatus()) for name in settings.cameras}
        self._recent.keep_only(settings.cameras)
        self.mark_states_stale()
        for camera in settings.cameras:
            self._set_camera_topics(camera)
        self.send_discovery()

    def set_status(self, camera: str, status: CameraStatus) -> None:
        if (old := self.statuses.get(camera)) is None:
            return
        self.statuses[camera] = status
        self._set_camera_topics(camera)
        if (status.is_armed, status.occupancy) != (old.is_armed, old.occupancy):
            self._stale_states.add(camera)
        if status.taught != old.taught:
            self.send_discovery()

    def is_armed_by_command(self, camera: str) -> bool:
        """With commands off nothing could arm it again, so an earlier disarming does not count."""
        return not (self.settings.mqtt.commands and _ARMED + camera in self._outbox.records)

    def arm(self, camera: str, is_armed: bool) -> None:
        self._outbox.put(_ARMED + camera, None if is_armed else {"on": False})
        self._outbox.commit()
        self._set_camera_topics(camera)

    def set_all_offline(self) -> None:
        for camera, status in self.statuses.items():
            self.set_status(camera, replace(status, is_online=False, has_motion=False))

    def mark_states_stale(self) -> None:
        self._stale_states.update([DEVICE, *self.statuses])

    def refresh_states(self, changed_cameras: Iterable[str]) -> None:
        stale = self._stale_states.union(changed_cameras)
        if DEVICE in stale:
            self._set_state("state", self._recent.events_of(DEVICE))
        for camera in stale & self.statuses.keys():
            status = self.statuses[camera]
            state = self._recent.state_of(camera, self.settings.cameras[camera])
            state |= {"occupancy": status.occupancy, "armed": status.is_armed}
            self._set_state(f"{camera}/state", state)
        self._stale_states.clear()

    def send_discovery(self, restarted: bool = False) -> None:
        """Sends discovery to Home Assistant, which may just have `restarted`."""
        if self._client.is_connected:
            taught = {
                camera: labels
                for camera, status in self.statuses.items()
                if (labels := status.taught) is not None
            }
            self._retained.set_in_steps(self._discovery.messages(taught, restarted=restarted))

    def _set_state(self, suffix: str, state: dict[str, Any]) -> None:
        """Skipping it would leave an old state on the broker, so it is cut to fit."""
        topic, payload = f"{self._base}/{suffix}", ""
        for payload in map(as_json, _truncations(state)):
            if self._client.fits(topic, payload.encode()):
                break
        self.set_topic(suffix, payload)

    def _set_camera_topics(self, camera: str) -> None:
        status = self.statuses[camera]
        self.set_topic(f"{camera}/available", "online" if status.is_online else "offline")
        self.set_topic(f"{camera}/motion", _on_off(status.has_motion))
        self.set_topic(f"{camera}/armed/state", _on_off(self.is_armed_by_command(camera)))


def _truncations(state: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The state; then with only its events' main fields; then without the least important."""
    yield state
    last = [message for labels in state["last"].values() for message in labels.values()]
    ranked = [(False, message) for message in last] + [(True, m) for m in state["open"]]
    ranked.sort(key=lambda pair: (priority(pair[1]), pair[0]))
    for left_out in range(len(ranked) + 1):
        shorter: dict[str, Any] = state | {"open": [], "last": {}, "truncated": True}
        for is_open, message in ranked[left_out:]:
            if is_open:
                shorter["open"].append(_main_fields(message))
            else:
                labels = shorter["last"].setdefault(message["type"], {})
                labels[message["label"]] = _main_fields(message)
        yield shorter


def _main_fields(message: EventJson) -> EventJson:
    return {name: message[name] for name in _MAIN_FIELDS if name in message}


def _on_off(is_on: bool) -> str:
    return "ON" if is_on else "OFF"
