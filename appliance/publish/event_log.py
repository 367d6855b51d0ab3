"""The device's events: each goes into the outbox, and every start gets its end.

`RecentEvents` is what a subscriber that was away needs: the open events, the last of each label,
and the line totals. It is kept in the outbox's records, so it changes in the same transaction as
the event that changes it.
"""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from appliance import clock
from appliance.config import CameraSettings
from appliance.events import Ending, Event, new_id
from appliance.evidence.recorder import Outcome
from appliance.publish.outbox import Outbox
from appliance.publish.outbox_file import DEFAULT_PRIORITY, Entry, EventJson
from appliance.publish.sender import MAX_SNAPSHOT_WAIT_S

log = logging.getLogger(__name__)

MAX_RECENT = 200
DEVICE = ""
"""The `camera` of an event that concerns the whole device."""

_EVENT = "event/"
_TOTALS = "totals/"
_EVIDENCE_FIELDS = ("snapshot", "clip")

_LabelKey = tuple[str, str, str]
"""A camera, a type and a label."""


class RecentEvents:
    """The latest message of each recent event, indexed three ways."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self.open: dict[str, Entry] = {}
        self.latest: dict[str, Entry] = {}
        """The latest message of each event, oldest event first."""
        self._last: dict[_LabelKey, Entry] = {}
        stored = [Entry(**v) for name, v in outbox.records.items() if name.startswith(_EVENT)]
        for entry in sorted(stored, key=lambda entry: entry.number):
            self._index(entry)
        self.latest = dict(sorted(self.latest.items(), key=lambda item: item[1].start_number))

    def add(self, entry: Entry) -> None:
        message = entry.message
        self._outbox.put(_EVENT + message["id"], entry.as_dict())
        self._index(entry)
        if message["type"] == "crossing" and not message.get("test"):
            self._count(message["camera"], message["label"], message["direction"])
        self._forget_oldest()

    def replace(self, entry: Entry) -> None:
        """With a corrected message of the same number, unless a later one has taken its place."""
        event_id = entry.message["id"]
        if (old := self.latest.get(event_id)) and old.number == entry.number:
            self._outbox.put(_EVENT + event_id, entry.as_dict())
            for index in (self.latest, self.open, self._last):
                _replace_value(index, old, entry)

    def dismiss_ended(self, event_id: str) -> str | None:
        """A fall that was not seen to end was a false alarm. Returns its camera, if so."""
        entry = self.latest.get(event_id)
        if not entry or entry.message["label"] != "fall" or not _is_unresolved(entry):
            return None
        self.replace(replace(entry, message=entry.message | {"ended": "dismissed"}))
        # Someone else may have been lost from sight meanwhile.
        self._last.pop(key := _label_key(entry), None)
        for each in sorted(self.latest.values(), key=lambda each: each.number):
            if _label_key(each) == key:
                self._index(each)
        return key[0]

    def keep_only(self, cameras: Collection[str]) -> None:
        """Line totals stay, for a camera that returns to the configuration."""
        owners = {DEVICE, *cameras}
        self._last = {key: entry for key, entry in self._last.items() if key[0] in owners}

    def events_of(self, camera: str) -> dict[str, Any]:
        render = self._outbox.render
        last: dict[str, dict[str, Any]] = {}
        for (owner, event_type, label), entry in self._last.items():
            if owner == camera:
                last.setdefault(event_type, {})[label] = render(entry)
        still_open = [render(e) for e in self.open.values() if e.message["camera"] == camera]
        return {"open": still_open, "last": last}

    def state_of(self, camera: str, settings: CameraSettings) -> dict[str, Any]:
        totals = self._outbox.records.get(_TOTALS + camera, {}).get("lines", {})
        return self.events_of(camera) | {
            "lines": {
                name: dict.fromkeys(line.names.values(), 0) | totals.get(name, {})
                for name, line in settings.lines.items()
            },
        }

    def _index(self, entry: Entry) -> None:
        message = entry.message
        self.latest[message["id"]] = entry
        if message["phase"] == "start":
            self.open[message["id"]] = entry
        else:
            self.open.pop(message["id"], None)
        key = _label_key(entry)
        if not message.get("test") and not _would_hide(entry, self._last.get(key)):
            self._last[key] = entry

    def _count(self, camera: str, line: str, direction: str) -> None:
        totals = self._outbox.records.get(_TOTALS + camera, {}).get("lines", {})
        counts = totals.get(line, {})
        counts = counts | {direction: counts.get(direction, 0) + 1}
        self._outbox.put(_TOTALS + camera, {"lines": totals | {line: counts}})

    def _forget_oldest(self) -> None:
        if len(self.latest) <= MAX_RECENT:
            return
        needed = {entry.message["id"] for entry in self._last.values()} | self.open.keys()
        removable = [key for key in self.latest if key not in needed]
        if len(removable) > MAX_RECENT:
            # Passers-by must not push a fall off the list within the hour.
            newest = set(removable[-MAX_RECENT // 4 :])
            old = (key for key in removable if key not in newest)
            oldest = min(
                old, key=lambda key: min(self.latest[key].drop_priority or 0, DEFAULT_PRIORITY)
            )
            del self.latest[oldest]
            self._outbox.put(_EVENT + oldest, None)


@dataclass(frozen=True)
class _Held:
    """A stored entry that is not sent until its snapshot has been written."""

    entry: Entry
    outcome: Outcome
    deadline_s: float


class EventLog:
    def __init__(
        self,
        device: str,
        outbox: Outbox,
        recent: RecentEvents,
        wake: Callable[[], None],
        on_entry: Callable[[Entry], None] = lambda _: None,
    ) -> None:
        """`wake` is called from another thread when `release_held` has work to do.

        `on_entry` sees each new message before it is committed.
        """
        self._on_entry = on_entry
        self._device, self._outbox, self._recent, self._wake = device, outbox, recent, wake
        self._changed_cameras: set[str] = set()
        self._held: dict[int, _Held] = {}

    @property
    def held_numbers(self) -> Collection[int]:
        """Of the entries whose snapshot is still being written."""
        return self._held.keys()

    @property
    def wait_s(self) -> float | None:
        """Until the first held entry goes without its snapshot."""
        first = next(iter(self._held.values()), None)
        return None if first is None else max(first.deadline_s - time.monotonic(), 0.001)

    def add(
        self, camera: str, event: Event, fields: Mapping[str, Any], outcome: Outcome | None = None
    ) -> None:
        """An end repeats the `fields` of its start. `outcome` is that of writing its snapshot."""
        message = event.message(self._device, camera, 0.0) | dict(fields)
        shift_s = clock.suspended_s()
        if event.phase != "end":
            entry = self._add(message, event.start_s + shift_s, event.time_s + shift_s, None)
            if outcome:
                self._held[entry.number] = _Held(
                    entry, outcome, time.monotonic() + MAX_SNAPSHOT_WAIT_S
                )
                outcome.add_done_callback(lambda _: self._wake())
        elif start := self._recent.open.get(event.id):
            self._end(start, start.message | message, event.time_s + shift_s)

    def take_changed_cameras(self) -> set[str]:
        """Those whose events have changed since the last call."""
        cameras, self._changed_cameras = self._changed_cameras, set()
        return cameras

    def report_losses(self) -> bool:
        """Makes a `health` event of each loss that the outbox has had. Whether there was any."""
        reasons = self._outbox.take_losses()
        for reason in reasons:
            now_s = time.monotonic()
            event = Event(new_id(), "once", "health", "state", now_s, now_s, 1.0, reason)
            self.add(DEVICE, event, {})
        return bool(reasons)

    def release_held(self) -> bool:
        """Whether a message has changed, as it does when a file that it names was not written."""
        has_changed = False
        for number, held in list(self._held.items()):
            is_done = held.outcome.done()
            if is_done or time.monotonic() >= held.deadline_s:
                del self._held[number]
            if is_done and (missing := held.outcome.result()):
                message = {k: v for k, v in held.entry.message.items() if k not in missing}
                entry = replace(held.entry, message=message)
                self._outbox.replace(entry)
                self._recent.replace(entry)
                self._changed_cameras.add(message["camera"])
                has_changed = True
        return has_changed

    def end_event(self, event_id: str, ending: Ending) -> None:
        if start := self._recent.open.get(event_id):
            self._end(start, start.message | {"ended": ending}, clock.since_boot_s())
        elif ending == "dismissed" and (camera := self._recent.dismiss_ended(event_id)):
            self._changed_cameras.add(camera)

    def end_open_events(self, camera: str, ending: Ending) -> None:
        """For those that a failed pipeline can no longer end. Only a shutdown ends `health`."""
        for start in list(self._recent.open.values()):
            may_end = ending == "shutdown" or start.message["type"] != "health"
            if may_end and start.message["camera"] == camera:
                self.end_event(start.message["id"], ending)

    def end_all_open_events(self) -> None:
        for camera in dict.fromkeys(e.message["camera"] for e in self._recent.open.values()):
            self.end_open_events(camera, "shutdown")

    def end_after_crash(self, state_dir: Path) -> None:
        boot, alive_s = self._outbox.last_alive
        for start in list(self._recent.open.values()):
            self._end_abandoned(start, state_dir, alive_s if boot == start.boot else start.time_s)

    def end_after_worker_crash(self, camera: str, state_dir: Path) -> None:
        """The service holds `health` events, so they go on."""
        for start in list(self._recent.open.values()):
            if start.message["camera"] == camera and start.message["type"] != "health":
                self._end_abandoned(start, state_dir, clock.since_boot_s())

    def recent_events(self) -> list[EventJson]:
        """The latest message of each, newest first."""
        return [self._outbox.render(entry) for entry in reversed(self._recent.latest.values())]

    def is_delivered(self, event_id: str) -> bool:
        """Whether the broker has accepted the latest message of a recent event."""
        entry = self._recent.latest.get(event_id)
        return entry is not None and self._outbox.accepted >= entry.number

    def _end_abandoned(self, start: Entry, state_dir: Path, time_s: float) -> None:
        message = start.message | {"ended": "offline"}
        for name in _EVIDENCE_FIELDS:
            if name in message and not (state_dir / message[name]).exists():
                del message[name]
        self._end(start, message, time_s)
        owner = message["camera"] or self._device
        log.warning("%s: ended a %s that a crash left open", owner, message["label"])

    def _end(self, start: Entry, message: EventJson, time_s: float) -> None:
        message = message | {"phase": "end"}
        self._add(message, start.start_s, max(time_s, start.time_s), start)

    def _add(self, message: EventJson, start_s: float, time_s: float, start: Entry | None) -> Entry:
        entry = self._outbox.add(message, start_s, time_s, start)
        self._recent.add(entry)
        self._changed_cameras.add(message["camera"])
        self._on_entry(entry)
        return entry


def _replace_value(index: dict[Any, Entry], old: Entry, new: Entry) -> None:
    index.update({key: new for key, entry in index.items() if entry is old})


def _label_key(entry: Entry) -> _LabelKey:
    return entry.message["camera"], entry.message["type"], entry.message["label"]


def _is_unresolved(entry: Entry) -> bool:
    """It has ended, but nobody knows whether all is well."""
    return entry.message.get("ended") not in (None, "resolved", "dismissed")


def _would_hide(entry: Entry, last: Entry | None) -> bool:
    """One person getting up says nothing of another, who was lost from sight meanwhile."""
    return (
        last is not None
        and entry.message.get("ended") in ("resolved", "dismissed")
        and _is_unresolved(last)
        and entry.start_number < last.number
    )
