"""Messages that the broker has not accepted yet, and the records that must agree with them.

Every change is made in memory, and `commit` moves all of it to the disk in one transaction. A
disk that refuses simply leaves it in memory for a later try, so publishing carries on.

Gives the outbox's entries their time of day, by a wall clock that may be unset or jump.

How far the outbox has got. It is stored with every change.
"""

import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from appliance import clock
from appliance.events import utc_text
from appliance.publish.outbox_file import (
    FAULTS,
    DamageError,
    Database,
    Entry,
    EventJson,
    OutboxFile,
)


@dataclass
class Progress:
    last: int = 0
    sealed: int = 0
    """Entries up to here may have been sent, so they never change and are never dropped."""
    accepted: int = 0
    depth: int = 0
    dropped: int = 0
    corrections: list[tuple[str, int, int, float]] = field(default_factory=list)
    """A boot, the entries after one number up to another, and their true epoch."""
    alive: tuple[str, float] = ("", 0.0)
    """The boot and the time of the last commit."""


MAX_CORRECTIONS = 50


class Dating:
    def __init__(self, progress: Progress) -> None:
        self.boot = clock.boot_id()
        self._progress = progress
        self._epoch_s = float("-inf")

    def entry(
        self, number: int, message: EventJson, start_s: float, time_s: float, start: Entry | None
    ) -> Entry:
        anchor, epoch_s = number, self._epoch_s
        if start and not self._was_sent_with_unset_clock(start):
            anchor, epoch_s = start.anchor, start.epoch_s
        start_number, boot = (start.number, start.boot) if start else (number, self.boot)
        return Entry(number, start_number, message, boot, start_s, time_s, epoch_s, anchor)

    def render(self, entry: Entry) -> EventJson:
        epoch_s = self._epoch_of(entry)
        start, time = utc_text(epoch_s + entry.start_s), utc_text(epoch_s + entry.time_s)
        doubt = {} if clock.is_set(epoch_s + entry.time_s) else {"clock_unset": True}
        return entry.message | {"start": start, "time": time} | doubt

    def follow_clock(self) -> bool:
        """After a jump, gives this boot's unsent entries their right time and returns true."""
        epoch_s, progress = clock.epoch_s(), self._progress
        if abs(epoch_s - self._epoch_s) < clock.MIN_JUMP_S:
            return False
        now_s = clock.since_boot_s()
        if clock.is_set(self._epoch_s + now_s) and not clock.is_set(epoch_s + now_s):
            return False
        self._epoch_s = epoch_s
        if progress.last > progress.sealed and clock.is_set(epoch_s + now_s):
            span = self.boot, progress.sealed
            kept = [old for old in progress.corrections if tuple(old[:2]) != span]
            progress.corrections = [*kept, (*span, progress.last, epoch_s)][-MAX_CORRECTIONS:]
        return True

    def _epoch_of(self, entry: Entry) -> float:
        for boot, after, last, epoch_s in reversed(self._progress.corrections):
            if boot == entry.boot and after < entry.anchor <= last:
                return epoch_s
        return entry.epoch_s

    def _was_sent_with_unset_clock(self, entry: Entry) -> bool:
        is_sealed = entry.boot == self.boot and entry.number <= self._progress.sealed
        return is_sealed and not clock.is_set(self._epoch_of(entry) + entry.time_s)


log = logging.getLogger(__name__)

MAX_ON_DISK = 100_000
MAX_IN_MEMORY = 10_000
# Making room reads the whole table, so it is done for many at once.
DROPPED_SHARE = 0.01

_PROGRESS = "progress"


class Outbox:
    """For one thread. With no path, it lives in memory alone."""

    def __init__(
        self,
        path: Path | None,
        most_on_disk: int = MAX_ON_DISK,
        most_in_memory: int = MAX_IN_MEMORY,
    ) -> None:
        self.records: dict[str, Any] = {}
        self.losses: list[str] = []
        """A sentence for each time that messages were dropped or the file was damaged. The caller
        takes them out."""
        self.in_memory = 0
        self._is_overflowing = False
        self._most_on_disk, self._most_in_memory = most_on_disk, most_in_memory
        self._file, self._memory = OutboxFile(path), Database(None)
        self._progress = Progress()
        self._changed: set[str] = set()
        self._taken: dict[int, Entry] = {}
        self._replaced: dict[int, Entry] = {}
        self._revision = self._last_on_disk = self._rescued = 0
        self._open()
        self.previous_life = self._progress.alive
        self._dating = Dating(self._progress)
        self.follow_clock()

    @property
    def depth(self) -> int:
        return self._progress.depth

    @property
    def dropped(self) -> int:
        return self._progress.dropped

    @property
    def accepted(self) -> int:
        """The number of the last entry that the broker took."""
        return self._progress.accepted

    @property
    def has_changes(self) -> bool:
        return bool(self._changed)

    @property
    def disk_error(self) -> str | None:
        return self._file.error

    def add(
        self, message: EventJson, start_s: float, time_s: float, start: Entry | None = None
    ) -> Entry:
        """Times are on `clock.since_boot_s`. An end names its start, and is of the same boot."""
        progress = self._progress
        progress.last += 1
        entry = self._dating.entry(progress.last, message, start_s, time_s, start)
        with self._memory.transaction():
            self._memory.add(entry)
            progress.depth += 1
            self.in_memory += 1
            if self.in_memory > self._most_in_memory + self._rescued:
                unsaved_after = max(progress.sealed, self._last_on_disk)
                gone = self._memory.drop_least_worth(unsaved_after, _batch(self._most_in_memory))
                self.in_memory -= gone
                self._count_dropped(gone)
        self._changed.add(_PROGRESS)
        return entry

    def replace(self, entry: Entry) -> None:
        """Corrects the message of an entry that has not been sent."""
        self._replaced[entry.number] = entry
        self._changed.add(_PROGRESS)

    def put(self, name: str, value: Any) -> None:
        """Sets a record, or with None removes it. The value must not be changed afterwards."""
        if value != self.records.get(name):
            if value is None:
                del self.records[name]
            else:
                self.records[name] = value
            self._changed.add(name)

    def take(self, after: int, limit: int) -> list[Entry]:
        """The next entries to send. They are sealed, and on the disk if it will have them."""
        try:
            self._file.check()
            entries = disk.after(after, limit) if (disk := self._file.database) else []
        except FAULTS as fault:
            self._recover(fault)
            entries = []
        entries += self._memory.after(after, limit - len(entries))
        if entries and entries[-1].number > self._progress.sealed:
            self._progress.sealed = entries[-1].number
            self._changed.add(_PROGRESS)
            self.commit()
        self._taken |= {entry.number: entry for entry in entries}
        return entries

    def accept(self, number: int) -> None:
        """The broker has this entry, which was the oldest."""
        del self._taken[number]
        self._replaced.pop(number, None)
        self._progress.accepted = number
        self._progress.depth -= 1
        self._is_overflowing &= self.depth > 0
        self._changed.add(_PROGRESS)
        if number > self._last_on_disk:
            with self._memory.transaction():
                self._memory.remove_up_to(number)
            self.in_memory -= 1

    def render(self, entry: Entry) -> EventJson:
        return self._dating.render(self._replaced.get(entry.number, entry))

    def follow_clock(self) -> bool:
        """Whether the wall clock has jumped."""
        has_jumped = self._dating.follow_clock()
        if has_jumped and self.depth:
            self._changed.add(_PROGRESS)
        return has_jumped

    def check_file(self) -> None:
        """Finds a file that was deleted or cut short while there was nothing to write."""
        try:
            self._file.check()
        except FAULTS as fault:
            self._recover(fault)

    def commit(self, is_last_chance: bool = False) -> None:
        # A second try puts what was salvaged into a new file.
        for _ in range(2):
            try:
                if self._changed:
                    self._file.write(self._write, is_last_chance)
                return
            except FAULTS as fault:
                self._recover(fault)

    def close(self) -> None:
        self.check_file()
        self.commit(is_last_chance=True)
        if self.in_memory and self.disk_error:
            log.error("%d unsent events are lost: %s", self.in_memory, self.disk_error)
        self._file.close()
        self._memory.close()

    def _open(self) -> None:
        try:
            self._file.open()
            if disk := self._file.database:
                self._load(disk.records())
                self._last_on_disk = self._progress.last
                if disk.count_after(self.accepted) != self.depth:
                    raise DamageError("messages are missing")
        except FAULTS as fault:
            found = self._file.salvage(fault)
            self._load([line for line in found if "revision" in line])
            self._adopt(found, is_depth_known=any(line.get("name") == _PROGRESS for line in found))

    def _recover(self, fault: Exception) -> None:
        unsent = range(self.accepted + 1, self._last_on_disk + 1)
        self._adopt(self._file.salvage(fault, unsent), is_depth_known=True)

    def _load(self, records: list[dict[str, Any]]) -> None:
        for record in sorted(records, key=lambda record: record["revision"]):
            self.records[record["name"]] = record["value"]
            self._revision = record["revision"]
        self._progress = Progress(**self.records.pop(_PROGRESS, {}))

    def _write(self, disk: Database) -> None:
        progress = self._progress
        gone = 0
        self._revision += 1
        progress.alive = self._dating.boot, clock.since_boot_s()
        with disk.transaction():
            disk.add_rows(self._memory.rows())
            disk.update(self._replaced.values())
            disk.remove_up_to(progress.accepted)
            if (excess := progress.depth - self._most_on_disk) > 0:
                gone = disk.drop_least_worth(progress.sealed, excess + _batch(self._most_on_disk))
            counts = {"depth": progress.depth - gone, "dropped": progress.dropped + gone}
            values = {name: self.records.get(name) for name in self._changed}
            disk.put_records(values | {_PROGRESS: asdict(progress) | counts}, self._revision)
        self._count_dropped(gone)
        with self._memory.transaction():
            self._memory.remove_up_to(progress.last)
        self._last_on_disk, self.in_memory, self._rescued = progress.last, 0, 0
        self._changed.clear()
        self._replaced = {n: entry for n, entry in self._replaced.items() if n in self._taken}

    def _adopt(self, salvaged: list[dict[str, Any]], is_depth_known: bool) -> None:
        """Moves what is whole into memory, from where the next commit writes a new file."""
        progress = self._progress
        entries = [Entry(**line) for line in salvaged if "revision" not in line]
        entries += self._taken.values()
        with self._memory.transaction():
            for entry in entries:
                if entry.number > progress.accepted:
                    self._memory.add(entry)
        numbers = [entry.number for entry in entries]
        numbers += [value["number"] for value in self.records.values() if "number" in value]
        if max(numbers, default=0) > progress.last:
            # How far sending had got is lost, so all of them may have been sent.
            progress.last = progress.sealed = max(numbers)
        self.in_memory = self._rescued = self._memory.count_after(progress.accepted)
        self._last_on_disk = 0
        lost, damage = max(progress.depth - self.in_memory, 0), self._file.damage
        if damage and not is_depth_known:
            self.losses.append(f"the outbox was damaged ({damage}); unsent events may be lost")
            lost = 1
        elif damage or lost:
            cause = damage or "it could not be read"
            self.losses.append(f"the outbox was damaged ({cause}); unsent messages lost: {lost}")
        progress.dropped += lost
        progress.depth = self.in_memory
        self._changed |= {_PROGRESS, *self.records}

    def _count_dropped(self, messages: int) -> None:
        if messages:
            log.warning(
                "the outbox is full; its %d least important messages were dropped", messages
            )
            if not self._is_overflowing:
                self._is_overflowing = True
                self.losses.append("the outbox is full; its least important events are dropped")
        self._progress.depth -= messages
        self._progress.dropped += messages


def _batch(most: int) -> int:
    return max(round(most * DROPPED_SHARE), 1)
