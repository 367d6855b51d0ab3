"""Turns events into the outbox's entries, and sees to it that every start gets its end.

What a subscriber that was away needs: open events, the last of each label, and line totals.

It is kept in the outbox's records, so it changes in the same transaction as the event it is of.
"""

import logging
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from appliance import clock
from appliance.config import CameraSettings
from appliance.events import Ending, Event
from appliance.evidence.recorder import PENDING, Outcome
from appliance.publish.outbox import Outbox
from appliance.publish.outbox_file import Entry, EventJson
from appliance.publish.sender import MAX_WAIT_S

MAX_RECENT = 200
DEVICE = ""
"""The `camera` of an event that concerns the whole device."""

_EVENT = "event/"
_TOTALS = "totals/"

Topic = tuple[str, str, str]
"""A camera, a type and a label."""


class History:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self.open: dict[str, Entry] = {}
        self.recent: dict[str, Entry] = {}
        """The latest message of each event, oldest event first."""
        self._last: dict[Topic, Entry] = {}
        stored = [Entry(**v) for name, v in outbox.records.items() if name.startswith(_EVENT)]
        for entry in sorted(stored, key=lambda entry: entry.number):
            self._index(entry)
        self.recent = dict(sorted(self.recent.items(), key=lambda item: item[1].start_number))

    def note(self, entry: Entry) -> None:
        message = entry.message
        self._outbox.put(_EVENT + message["id"], asdict(entry))
        self._index(entry)
        if message["type"] == "crossing" and not message.get("test"):
            self._count(message["camera"], message["label"], message["direction"])
        self._forget_oldest()

    def replace(self, entry: Entry) -> None:
        """With a corrected message of the same number, unless a later one has taken its place."""
        event_id = entry.message["id"]
        if (old := self.recent.get(event_id)) and old.number == entry.number:
            self._outbox.put(_EVENT + event_id, asdict(entry))
            for index in (self.recent, self.open, self._last):
                _replace_value(index, old, entry)

    def keep_only(self, cameras: Collection[str]) -> None:
        """Line totals stay, for a camera that returns to the configuration."""
        owners = {DEVICE, *cameras}
        self._last = {topic: entry for topic, entry in self._last.items() if topic[0] in owners}

    def events_of(self, camera: str) -> dict[str, Any]:
        render = self._outbox.render
        last: dict[str, dict[str, Any]] = {}
        for (owner, event_type, label), entry in self._last.items():
            if owner == camera:
                last.setdefault(event_type, {})[label] = render(entry)
        still_open = [render(e) for e in self.open.values() if e.message["camera"] == camera]
        return {"open": still_open, "last": last}

    def state(self, camera: str, settings: CameraSettings) -> dict[str, Any]:
        totals = self._outbox.records.get(_TOTALS + camera, {}).get("lines", {})
        return self.events_of(camera) | {
            "lines": {
                name: dict.fromkeys(line.names.values(), 0) | totals.get(name, {})
                for name, line in settings.lines.items()
            },
        }

    def _index(self, entry: Entry) -> None:
        message = entry.message
        self.recent[message["id"]] = entry
        if message["phase"] == "start":
            self.open[message["id"]] = entry
        else:
            self.open.pop(message["id"], None)
        topic = message["camera"], message["type"], message["label"]
        if not message.get("test") and not _would_hide(entry, self._last.get(topic)):
            self._last[topic] = entry

    def _count(self, camera: str, line: str, direction: str) -> None:
        totals = self._outbox.records.get(_TOTALS + camera, {}).get("lines", {})
        counts = totals.get(line, {})
        counts = counts | {direction: counts.get(direction, 0) + 1}
        self._outbox.put(_TOTALS + camera, {"lines": totals | {line: counts}})

    def _forget_oldest(self) -> None:
        if len(self.recent) <= MAX_RECENT:
            return
        needed = {entry.message["id"] for entry in self._last.values()} | self.open.keys()
        spare = [key for key in self.recent if key not in needed]
        if len(spare) > MAX_RECENT:
            # Passers-by must not push a fall off the list within the hour.
            newest = set(spare[-MAX_RECENT // 4 :])
            old = (key for key in spare if key not in newest)
            oldest = min(old, key=lambda key: min(self.recent[key].worth or 0, 2))
            del self.recent[oldest]
            self._outbox.put(_EVENT + oldest, None)


def _replace_value(index: dict[Any, Entry], old: Entry, new: Entry) -> None:
    index.update({key: new for key, entry in index.items() if entry is old})


def _would_hide(entry: Entry, last: Entry | None) -> bool:
    """One person getting up says nothing of another, who was lost from sight meanwhile."""
    return (
        last is not None
        and entry.message.get("ended") == "resolved"
        and last.message.get("ended") not in (None, "resolved")
        and entry.start_number < last.number
    )


log = logging.getLogger(__name__)

_EVIDENCE_FIELDS = ("snapshot", "clip")


@dataclass(frozen=True)
class _Held:
    entry: Entry
    outcome: Outcome
    deadline_s: float


class EventLog:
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

    def recent_events(self) -> list[EventJson]:
        """The latest message of each, newest first."""
        return [self._outbox.render(entry) for entry in reversed(self.history.recent.values())]

    def has_delivered(self, entry: Entry) -> bool:
        return self._outbox.accepted >= entry.number

    def _end(self, start: Entry, message: EventJson, time_s: float) -> Entry:
        message = message | {"phase": "end"}
        return self._add(message, start.start_s, max(time_s, start.time_s), start)

    def _add(self, message: EventJson, start_s: float, time_s: float, start: Entry | None) -> Entry:
        entry = self._outbox.add(message, start_s, time_s, start)
        self.history.note(entry)
        self.cameras_with_news.add(message["camera"])
        return entry
