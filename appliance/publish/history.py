"""What a subscriber that was away needs: open events, the last of each label, and line totals.

It is kept in the outbox's records, so it changes in the same transaction as the event it is of.
"""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from appliance.config import CameraSettings
from appliance.publish.entry import Entry
from appliance.publish.outbox import Outbox

MOST_RECENT = 200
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
        if len(self.recent) <= MOST_RECENT:
            return
        needed = {entry.message["id"] for entry in self._last.values()} | self.open.keys()
        spare = [key for key in self.recent if key not in needed]
        if len(spare) > MOST_RECENT:
            # Passers-by must not push a fall off the list within the hour.
            newest = set(spare[-MOST_RECENT // 4 :])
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
