"""Turns events into the outbox's entries, and sees to it that every start gets its end."""

import logging
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from appliance import clock
from appliance.events import Ending, Event
from appliance.evidence.witness import PENDING, Outcome
from appliance.publish.entry import Entry, Message
from appliance.publish.history import DEVICE, History
from appliance.publish.outbox import Outbox
from appliance.publish.snapshots import MAX_WAIT_S

log = logging.getLogger(__name__)

_EVIDENCE_FIELDS = ("snapshot", "clip")


@dataclass(frozen=True)
class _Held:
    entry: Entry
    outcome: Outcome
    deadline_s: float


class Journal:
    def __init__(
        self, device: str, outbox: Outbox, wake: Callable[[], None] = lambda: None
    ) -> None:
        """`wake` is called from another thread when `release_held` has work to do."""
        self.history = History(outbox)
        self.cameras_with_news: set[str] = set()
        self.held: dict[int, _Held] = {}
        """By number, stored entries whose snapshot is still being written."""
        self._device, self._outbox, self._wake = device, outbox, wake

    @property
    def wait_s(self) -> float | None:
        """Until the first held entry goes without its snapshot."""
        first = next(iter(self.held.values()), None)
        return None if first is None else max(first.deadline_s - time.monotonic(), 0.001)

    def add(self, camera: str, event: Event, extra: Mapping[str, Any]) -> Entry | None:
        """`extra` holds more fields for a first message; its end repeats them."""
        message = event.message(self._device, camera, 0.0) | dict(extra)
        outcome: Outcome | None = message.pop(PENDING, None)
        shift_s = clock.suspended_s()
        if event.phase != "end":
            entry = self._add(message, event.start_s + shift_s, event.time_s + shift_s, None)
            if outcome:
                self.held[entry.number] = _Held(entry, outcome, time.monotonic() + MAX_WAIT_S)
                outcome.add_done_callback(lambda _: self._wake())
            return entry
        if start := self.history.open.get(event.id):
            return self._end(start, start.message | message, event.time_s + shift_s)
        return None

    def report_losses(self) -> bool:
        """Makes a `health` event of each loss that the outbox has had. Whether there was any."""
        reasons, self._outbox.losses = self._outbox.losses, []
        for reason in reasons:
            now_s = time.monotonic()
            event = Event(str(uuid.uuid4()), "once", "health", "state", now_s, now_s, 1.0, reason)
            self.add(DEVICE, event, {})
        return bool(reasons)

    def release_held(self) -> bool:
        """Whether a message has changed, as it does when a file that it names was not written."""
        has_changed = False
        for number, held in list(self.held.items()):
            is_done = held.outcome.done()
            if is_done or time.monotonic() >= held.deadline_s:
                del self.held[number]
            if is_done and (missing := held.outcome.result()):
                message = {k: v for k, v in held.entry.message.items() if k not in missing}
                entry = replace(held.entry, message=message)
                self._outbox.replace(entry)
                self.history.replace(entry)
                self.cameras_with_news.add(message["camera"])
                has_changed = True
        return has_changed

    def end_open_events(self, camera: str, ending: Ending) -> None:
        """For those that a failed pipeline can no longer end. Only a shutdown ends `health`."""
        for start in list(self.history.open.values()):
            may_end = ending == "shutdown" or start.message["type"] != "health"
            if may_end and start.message["camera"] == camera:
                self._end(start, start.message | {"ended": ending}, clock.since_boot_s())

    def end_all_open_events(self) -> None:
        for camera in dict.fromkeys(e.message["camera"] for e in self.history.open.values()):
            self.end_open_events(camera, "shutdown")

    def end_what_a_crash_left(self, state_dir: Path) -> None:
        boot, alive_s = self._outbox.previous_life
        for start in list(self.history.open.values()):
            message = start.message | {"ended": "offline"}
            for name in _EVIDENCE_FIELDS:
                if name in message and not (state_dir / message[name]).exists():
                    del message[name]
            self._end(start, message, alive_s if boot == start.boot else start.time_s)
            owner = message["camera"] or self._device
            log.warning("%s: ended a %s that a crash left open", owner, message["label"])

    def recent_events(self) -> list[Message]:
        """The latest message of each, newest first."""
        return [self._outbox.render(entry) for entry in reversed(self.history.recent.values())]

    def has_delivered(self, entry: Entry) -> bool:
        return self._outbox.accepted >= entry.number

    def _end(self, start: Entry, message: Message, time_s: float) -> Entry:
        message = message | {"phase": "end"}
        return self._add(message, start.start_s, max(time_s, start.time_s), start)

    def _add(self, message: Message, start_s: float, time_s: float, start: Entry | None) -> Entry:
        entry = self._outbox.add(message, start_s, time_s, start)
        self.history.note(entry)
        self.cameras_with_news.add(message["camera"])
        return entry
