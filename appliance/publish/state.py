"""What the retained topics say of the device and of each camera."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from appliance.config import Settings
from appliance.publish import home_assistant, identity
from appliance.publish.event_log import DEVICE, History
from appliance.publish.link import Link
from appliance.publish.outbox import Outbox
from appliance.publish.outbox_file import EventJson, importance
from appliance.publish.retained import Retained, SizeLimit
from appliance.publish.sender import as_json
from appliance.storage import DEVICE_FOLDER

_RETAINED = "retained"
_ARMED = "armed/"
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


class RetainedState:
    def __init__(self, settings: Settings, outbox: Outbox, history: History, link: Link) -> None:
        self.statuses: dict[str, CameraStatus] = {}
        self._outbox, self._history, self._link = outbox, history, link
        self._base = identity.base_topic(settings)
        self._owner = identity.fingerprint(settings.state_dir)
        earlier = outbox.records.get(_RETAINED, {})
        # A clone inherits this list, but the topics on it are the original's.
        inherited = earlier["topics"] if earlier.get("owner") == self._owner else ()
        self.size_limit = SizeLimit(link)
        self.retained = Retained(link, self.size_limit, self._base, inherited)
        self._stale_states: set[str] = set()
        self.post("available", "online")
        self.configure(settings)

    def post(self, leaf: str, payload: str) -> None:
        self.retained.set(f"{self._base}/{leaf}", payload)

    def configure(self, settings: Settings) -> None:
        """Takes settings with the same `device`, `mqtt` and `state_dir`."""
        for camera in self.statuses.keys() - settings.cameras.keys():
            leaves = ("available", "motion", "state", "armed/state")
            self.retained.clear(f"{self._base}/{camera}/{leaf}" for leaf in leaves)
        self.settings = settings
        self._discovery = home_assistant.Discovery(settings, settings.state_dir / DEVICE_FOLDER)
        self.statuses = {name: self.statuses.get(name, CameraStatus()) for name in settings.cameras}
        self._history.keep_only(settings.cameras)
        self.mark_states_stale()
        for camera in settings.cameras:
            self._show(camera)
        self.announce()

    def set_status(self, camera: str, status: CameraStatus) -> None:
        if (old := self.statuses.get(camera)) is None:
            return
        self.statuses[camera] = status
        self._show(camera)
        if (status.is_armed, status.occupancy) != (old.is_armed, old.occupancy):
            self._stale_states.add(camera)
        if status.taught != old.taught:
            self.announce()

    def is_armed_by_command(self, camera: str) -> bool:
        """With commands off nothing could arm it again, so an earlier disarming does not count."""
        return not (self.settings.mqtt.commands and _ARMED + camera in self._outbox.records)

    def arm(self, camera: str, is_armed: bool) -> None:
        self._outbox.put(_ARMED + camera, None if is_armed else {"on": False})
        self._outbox.commit()
        self._show(camera)

    def mark_states_stale(self) -> None:
        self._stale_states.update([DEVICE, *self.statuses])

    def refresh_states(self, cameras_with_news: Iterable[str]) -> None:
        stale = self._stale_states.union(cameras_with_news)
        if DEVICE in stale:
            self._post_state("state", self._history.events_of(DEVICE))
        for camera in stale & self.statuses.keys():
            status = self.statuses[camera]
            state = self._history.state(camera, self.settings.cameras[camera])
            state |= {"occupancy": status.occupancy, "armed": status.is_armed}
            self._post_state(f"{camera}/state", state)
        self._stale_states.clear()

    def remember_topics(self) -> None:
        """So that a later run can clear those that it has no use for."""
        if self.retained.topics_changed:
            self.retained.topics_changed = False
            self._outbox.put(_RETAINED, {"owner": self._owner, "topics": self.retained.topics})

    def announce(self, restarted: bool = False) -> None:
        """To Home Assistant, which may just have `restarted`."""
        if self._link.is_connected:
            taught = {
                camera: labels
                for camera, status in self.statuses.items()
                if (labels := status.taught) is not None
            }
            self.retained.set_in_steps(self._discovery.messages(taught, restarted=restarted))

    def _post_state(self, leaf: str, state: dict[str, Any]) -> None:
        """Skipping it would leave an old state on the broker, so it is cut to fit."""
        topic, payload = f"{self._base}/{leaf}", ""
        for payload in map(as_json, _ever_shorter(state)):
            if self._link.fits(topic, payload.encode()):
                break
        self.post(leaf, payload)

    def _show(self, camera: str) -> None:
        status = self.statuses[camera]
        self.post(f"{camera}/available", "online" if status.is_online else "offline")
        self.post(f"{camera}/motion", _switch(status.has_motion))
        self.post(f"{camera}/armed/state", _switch(self.is_armed_by_command(camera)))


def _ever_shorter(state: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The state; then with only its events' main fields; then without the least important."""
    yield state
    last = [message for labels in state["last"].values() for message in labels.values()]
    ranked = [(False, message) for message in last] + [(True, m) for m in state["open"]]
    ranked.sort(key=lambda pair: (importance(pair[1]), pair[0]))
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


def _switch(is_on: bool) -> str:
    return "ON" if is_on else "OFF"
