"""Every topic of one device. All of it runs on the courier's thread."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from paho.mqtt.client import MQTTMessage

from appliance import clock
from appliance.config import Settings
from appliance.events import Ending, Event
from appliance.publish import commands, home_assistant, identity
from appliance.publish.entry import Entry, Message
from appliance.publish.flow import Answer
from appliance.publish.history import History
from appliance.publish.link import Connected, Link
from appliance.publish.outbox import Outbox
from appliance.publish.retained import Retained
from appliance.publish.sender import Sender, as_json

log = logging.getLogger(__name__)

# The first connection waits this long for the cameras, so that none is called offline in haste.
CAMERA_GRACE_S = 3.0
# An acknowledgement is worth no write of its own while more are coming; a crash only repeats it.
LAZY_COMMIT_S = 0.2
LONGEST_WAIT_S = 10.0

DEVICE_FOLDER = ".device"

_RETAINED = "retained"
_ARMED = "armed/"
_EVIDENCE_FIELDS = ("snapshot", "clip")


@dataclass(frozen=True)
class CameraStatus:
    is_online: bool = False
    has_motion: bool = False
    is_armed: bool = True
    """By schedule and command together."""
    occupancy: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    taught: tuple[str, ...] | None = None
    """None until the camera has loaded them."""


class Publisher:
    def __init__(
        self, settings: Settings, outbox: Outbox, obey: Callable[[commands.Command], None]
    ) -> None:
        self._settings, self._outbox, self._obey = settings, outbox, obey
        self._base = f"{settings.mqtt.prefix}/{settings.device}"
        self._available = f"{self._base}/available"
        self.link = Link(settings.mqtt, identity.client_id(settings), self._available)
        self.history = History(outbox)
        self.stats: dict[str, Any] = {}
        self._given_stats: Mapping[str, Any] = {}
        self._reported_error: str | None = None
        self._sender = Sender(outbox, self.link, self._base, self._snapshot_of)
        self._twins = identity.TwinWatch(settings.device)
        self._owner = identity.fingerprint(settings.state_dir)
        earlier = outbox.records.get(_RETAINED, {})
        # A clone inherits this list, but the topics on it are the original's.
        inherited = earlier["topics"] if earlier.get("owner") == self._owner else ()
        self._retained = Retained(self.link, self._base, inherited)
        self._statuses: dict[str, CameraStatus] = {}
        self._unheard = set(settings.cameras)
        self._dial_by_s = time.monotonic() + CAMERA_GRACE_S
        self._stale_states: set[str] = set()
        self._commit_by_s: float | None = None
        self._is_leaving = False
        self._retained.set(self._available, "online")
        self.configure(settings)
        self._end_what_a_crash_left()

    @property
    def trouble(self) -> str | None:
        """Why events are not getting through, if that is known."""
        return self._sender.refusal or self.link.failure

    def configure(self, settings: Settings) -> None:
        """Takes settings that differ in their cameras alone."""
        for camera in self._statuses.keys() - settings.cameras.keys():
            leaves = ("available", "motion", "state", "armed/state")
            self._retained.clear(f"{self._base}/{camera}/{leaf}" for leaf in leaves)
        self._settings = settings
        self._discovery = home_assistant.Discovery(settings, settings.state_dir / DEVICE_FOLDER)
        self._statuses = {
            name: self._statuses.get(name, CameraStatus()) for name in settings.cameras
        }
        self.history.keep_only(settings.cameras)
        for camera in settings.cameras:
            self._show(camera)
            self._stale_states.add(camera)
        self._announce()

    def is_armed_by_command(self, camera: str) -> bool:
        """With commands off nothing could arm it again, so an earlier disarming does not count."""
        return not (self._settings.mqtt.commands and _ARMED + camera in self._outbox.records)

    def set_status(self, camera: str, status: CameraStatus) -> None:
        self._unheard.discard(camera)
        if (old := self._statuses.get(camera)) is None:
            return
        self._statuses[camera] = status
        self._show(camera)
        if (status.is_armed, status.occupancy) != (old.is_armed, old.occupancy):
            self._stale_states.add(camera)
        if status.taught != old.taught:
            self._announce()

    def add_event(self, camera: str, event: Event, extra: Mapping[str, Any]) -> Entry | None:
        """`extra` holds more fields for a first message; its end repeats them."""
        message = event.message(self._settings.device, camera, 0.0) | dict(extra)
        shift_s = clock.suspended_s()
        if event.phase != "end":
            return self._add(message, event.start_s + shift_s, event.time_s + shift_s, None)
        if start := self.history.open.get(event.id):
            time_s = max(event.time_s + shift_s, start.time_s)
            return self._add(start.message | message, start.start_s, time_s, start)
        return None

    def has_delivered(self, entry: Entry) -> bool:
        return self._outbox.accepted >= entry.number

    def end_open_events(self, camera: str, ending: Ending) -> None:
        """For those that a failed pipeline can no longer end."""
        for start in list(self.history.open.values()):
            if start.message["camera"] == camera:
                message = start.message | {"phase": "end", "ended": ending}
                self._add(message, start.start_s, max(clock.since_boot_s(), start.time_s), start)

    def set_stats(self, stats: Mapping[str, Any]) -> None:
        outbox = self._outbox
        self._given_stats, self._reported_error = stats, outbox.disk_error
        self.stats = {
            **stats,
            "instance": self._twins.instance,
            "name_shared": self._twins.is_name_shared,
            "outbox": outbox.depth,
            "outbox_dropped": outbox.dropped,
            "outbox_in_memory": outbox.in_memory if outbox.disk_error else 0,
            "disk_error": outbox.disk_error or stats["disk_error"],
            "broker_error": self.trouble,
        }
        self._retained.set(f"{self._base}/stats", as_json(self.stats))

    def recent_events(self) -> list[Message]:
        return [self._outbox.render(entry) for entry in reversed(self.history.recent.values())]

    def follow_clock(self) -> None:
        if self._outbox.follow_clock():
            log.info("the clock has jumped; unsent events follow it")
            self._stale_states.update(self._statuses)

    def flush(self, has_news: bool) -> None:
        """Stores and sends all that is due. `has_news` is whether anything was just added."""
        if self.link.is_connected:
            self._retained.send()
            self._sender.send()
        self._commit(at_once=has_news)
        for camera in self._stale_states & self._statuses.keys():
            status = self._statuses[camera]
            state = self.history.state(camera, self._settings.cameras[camera])
            state |= {"occupancy": status.occupancy, "armed": status.is_armed}
            self._retained.set(f"{self._base}/{camera}/state", as_json(state))
        self._stale_states.clear()
        if self._reported_error != self._outbox.disk_error:
            self._refresh_stats()
        if self.link.is_connected:
            self._retained.send()

    def wait(self, timeout_s: float = LONGEST_WAIT_S) -> None:
        now_s = time.monotonic()
        grace_s = self._dial_by_s - now_s if self._unheard else 0.0
        commit_s = self._commit_by_s and max(self._commit_by_s - now_s, 0.001)
        waits = [s for s in (max(grace_s, 0.0), commit_s, self._sender.wait_s) if s]
        for news in self.link.wait(min([timeout_s, *waits]), may_dial=grace_s <= 0):
            if isinstance(news, Connected):
                if self.link.is_connected:
                    self._on_connection()
            elif isinstance(news, Answer):
                self._on_answer(news)
            else:
                self._on_message(news)

    def leave(self, patience_s: float) -> None:
        """Sends what it can, then says that the device is offline."""
        self._is_leaving = True
        self._unheard.clear()
        for camera, status in self._statuses.items():
            self.end_open_events(camera, "shutdown")
            self.set_status(camera, replace(status, is_online=False, has_motion=False))
        self._flush_until(lambda: not self._outbox.depth or bool(self.trouble), patience_s)
        self._refresh_stats()
        self._retained.set(self._available, "offline")
        self._flush_until(lambda: self._retained.is_settled or not self.link.is_connected, 1.0)
        self.link.close(keep_will=not self._retained.is_settled)

    def _refresh_stats(self) -> None:
        if self._given_stats:
            self.set_stats(self._given_stats)

    def _flush_until(self, is_done: Callable[[], bool], patience_s: float) -> None:
        deadline_s = time.monotonic() + patience_s
        self.flush(has_news=True)
        while not is_done() and (left_s := deadline_s - time.monotonic()) > 0:
            self.wait(left_s)
            self.flush(has_news=False)

    def _add(self, message: Message, start_s: float, time_s: float, start: Entry | None) -> Entry:
        entry = self._outbox.add(message, start_s, time_s, start)
        self.history.note(entry)
        self._stale_states.add(message["camera"])
        return entry

    def _end_what_a_crash_left(self) -> None:
        boot, alive_s = self._outbox.previous_life
        for start in list(self.history.open.values()):
            message = start.message | {"phase": "end", "ended": "offline"}
            for name in _EVIDENCE_FIELDS:
                if name in message and not (self._settings.state_dir / message[name]).exists():
                    del message[name]
            time_s = max(start.time_s, alive_s) if boot == start.boot else start.time_s
            self._add(message, start.start_s, time_s, start)
            log.warning(
                "%s: ended a %s that a crash left open", message["camera"], message["label"]
            )

    def _commit(self, at_once: bool) -> None:
        if self._retained.topics_changed:
            self._retained.topics_changed = False
            self._outbox.put(_RETAINED, {"owner": self._owner, "topics": self._retained.topics})
        now_s = time.monotonic()
        if at_once or self._outbox.disk_error or now_s >= (self._commit_by_s or float("inf")):
            self._outbox.commit()
            self._commit_by_s = None
        elif self._outbox.has_changes and not self._commit_by_s:
            self._commit_by_s = now_s + LAZY_COMMIT_S

    def _show(self, camera: str) -> None:
        status, topic = self._statuses[camera], f"{self._base}/{camera}"
        self._retained.set(f"{topic}/available", "online" if status.is_online else "offline")
        self._retained.set(f"{topic}/motion", _switch(status.has_motion))
        self._retained.set(f"{topic}/armed/state", _switch(self.is_armed_by_command(camera)))

    def _announce(self, restarted: bool = False) -> None:
        if self.link.is_connected:
            taught = {
                camera: labels
                for camera, status in self._statuses.items()
                if (labels := status.taught) is not None
            }
            self._retained.set_in_steps(self._discovery.messages(taught, restarted=restarted))

    def _on_connection(self) -> None:
        self._sender.restart()
        self._retained.restart()
        self._announce()
        self._refresh_stats()
        self.link.subscribe(self._available)
        self.link.subscribe(f"{self._base}/stats")
        if self._settings.mqtt.home_assistant:
            self.link.subscribe(home_assistant.STATUS_TOPIC)
        if self._settings.mqtt.commands:
            for topic in commands.TOPICS:
                self.link.subscribe(f"{self._base}/{topic}", show_retain_flag=True)

    def _on_answer(self, answer: Answer) -> None:
        was_refused = self._sender.refusal
        self._sender.note(answer)
        self._retained.note(answer)
        if was_refused and not self._sender.refusal:
            self._retained.forget_refusals()

    def _on_message(self, message: MQTTMessage) -> None:
        topic, payload = message.topic, bytes(message.payload)
        if self._is_leaving:
            return
        if topic.endswith("/set") and topic.startswith(f"{self._base}/"):
            self._on_command(message)
        elif message.retain:
            return
        elif topic == f"{self._base}/stats":
            if self._twins.is_new_twin(payload):
                self._refresh_stats()
        elif topic == self._available:
            if payload != b"online":
                # A clone has left, or the will of an earlier connection has come late.
                self._retained.repeat()
        elif topic == home_assistant.STATUS_TOPIC and payload == b"online":
            self._announce(restarted=True)
            self._retained.repeat()

    def _on_command(self, message: MQTTMessage) -> None:
        if not self._settings.mqtt.commands:
            return
        try:
            command = commands.parse(message)
            if command.camera not in self._statuses:
                raise ValueError("there is no such camera")
        except ValueError as error:
            log.warning("ignored the command on %.200r: %s", message.topic, error)
            return
        if isinstance(command, commands.Arm):
            self._outbox.put(_ARMED + command.camera, None if command.is_armed else {"on": False})
            self._outbox.commit()
            self._show(command.camera)
        self._obey(command)

    def _snapshot_of(self, message: Message) -> bytes | None:
        if not self._settings.mqtt.snapshots or message["phase"] == "end":
            return None
        try:
            return (self._settings.state_dir / str(message["snapshot"])).read_bytes()
        except (KeyError, OSError):
            return None


def _switch(is_on: bool) -> str:
    return "ON" if is_on else "OFF"
