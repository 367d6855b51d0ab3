"""Turns events into the outbox's entries, and sees to it that every start gets its end."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from appliance import clock
from appliance.events import Ending, Event
from appliance.publish.entry import Entry, Message
from appliance.publish.history import History
from appliance.publish.outbox import Outbox

log = logging.getLogger(__name__)

_EVIDENCE_FIELDS = ("snapshot", "clip")


class Journal:
    def __init__(self, device: str, outbox: Outbox) -> None:
        self.history = History(outbox)
        self.cameras_with_news: set[str] = set()
        self._device, self._outbox = device, outbox

    def add(self, camera: str, event: Event, extra: Mapping[str, Any]) -> Entry | None:
        """`extra` holds more fields for a first message; its end repeats them."""
        message = event.message(self._device, camera, 0.0) | dict(extra)
        shift_s = clock.suspended_s()
        if event.phase != "end":
            return self._add(message, event.start_s + shift_s, event.time_s + shift_s, None)
        if start := self.history.open.get(event.id):
            return self._end(start, start.message | message, event.time_s + shift_s)
        return None

    def end_open_events(self, camera: str, ending: Ending) -> None:
        """For those that a failed pipeline can no longer end."""
        for start in list(self.history.open.values()):
            if start.message["camera"] == camera:
                self._end(start, start.message | {"ended": ending}, clock.since_boot_s())

    def end_what_a_crash_left(self, state_dir: Path) -> None:
        boot, alive_s = self._outbox.previous_life
        for start in list(self.history.open.values()):
            message = start.message | {"ended": "offline"}
            for name in _EVIDENCE_FIELDS:
                if name in message and not (state_dir / message[name]).exists():
                    del message[name]
            self._end(start, message, alive_s if boot == start.boot else start.time_s)
            log.warning(
                "%s: ended a %s that a crash left open", message["camera"], message["label"]
            )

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
