"""The outbox: messages that await the broker's PUBACK, and records that must agree with them.

Every change is made in memory, and `commit` moves all of it to the disk in one transaction. After
a disk error it stays in memory for a later try, so publishing carries on. Times are stored in
seconds since boot and become times of day when they are sent, since the wall clock may be unset
or may jump.
"""

import logging
from collections import OrderedDict
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from appliance import clock
from appliance.checked_lines import DamageError
from appliance.events import utc_text
from appliance.publish.outbox_file import (
    FILE_ERRORS,
    LINES,
    Database,
    Entry,
    EventJson,
    OutboxFile,
    Row,
    numbers_to_drop,
)

log = logging.getLogger(__name__)

MAX_ON_DISK = 100_000
MAX_IN_MEMORY = 10_000
# Making room reads the whole table, so it is done for many at once.
DROPPED_SHARE = 0.01
MAX_CORRECTIONS = 50

_PROGRESS = "progress"


@dataclass
class Progress:
    """Entry numbers and counts. It is stored with every commit, under these field names."""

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


class ClockCorrection:
    """Gives entries their time of day, and corrects unsent ones when the wall clock jumps."""

    def __init__(self, progress: Progress) -> None:
        self.boot = clock.boot_id()
        self._progress = progress
        self._epoch_s = float("-inf")

    def new_entry(
        self, number: int, message: EventJson, start_s: float, time_s: float, start: Entry | None
    ) -> Entry:
        anchor, epoch_s = number, self._epoch_s
        if start and not self._was_sent_with_unset_clock(start):
            anchor, epoch_s = start.anchor, start.epoch_s
        start_number, boot = (start.number, start.boot) if start else (number, self.boot)
        return Entry(number, start_number, message, boot, start_s, time_s, epoch_s, anchor)

    def render(self, entry: Entry) -> EventJson:
        epoch_s = self.epoch_of(entry)
        start, time = utc_text(epoch_s + entry.start_s), utc_text(epoch_s + entry.time_s)
        flag = {} if clock.is_set(epoch_s + entry.time_s) else {"clock_unset": True}
        return entry.message | {"start": start, "time": time} | flag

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

    def epoch_of(self, entry: Entry) -> float:
        for boot, after, last, epoch_s in reversed(self._progress.corrections):
            if boot == entry.boot and after < entry.anchor <= last:
                return epoch_s
        return entry.epoch_s

    def _was_sent_with_unset_clock(self, entry: Entry) -> bool:
        is_sealed = entry.boot == self.boot and entry.number <= self._progress.sealed
        return is_sealed and not clock.is_set(self.epoch_of(entry) + entry.time_s)


class Outbox:
    """For one thread. With no path, it lives in memory alone."""

    def __init__(
        self,
        path: Path | None,
        max_on_disk: int = MAX_ON_DISK,
        max_in_memory: int = MAX_IN_MEMORY,
    ) -> None:
        self.records: dict[str, Any] = {}
        self.is_queueing = True
        """False with no broker: new entries are numbered, but not kept. Older ones stay."""
        self._losses: list[str] = []
        self._is_overflowing = False
        self._max_on_disk, self._max_in_memory = max_on_disk, max_in_memory
        self._file = OutboxFile(path)
        self._unsaved: OrderedDict[int, Row] = OrderedDict()
        """The entries that are not on the disk, in order."""
        self._progress = Progress()
        self._changed: set[str] = set()
        self._taken: dict[int, Entry] = {}
        self._replaced: dict[int, Entry] = {}
        self._revision = self._last_on_disk = self._salvaged_count = 0
        self._open()
        self.last_alive = self._progress.alive
        """The boot ID and the time of the last commit of the run before."""
        self._clock = ClockCorrection(self._progress)
        self.follow_clock()

    @property
    def depth(self) -> int:
        return self._progress.depth

    @property
    def dropped(self) -> int:
        return self._progress.dropped

    @property
    def accepted(self) -> int:
        """The number of the last entry that the broker accepted."""
        return self._progress.accepted

    @property
    def in_memory(self) -> int:
        return len(self._unsaved)

    @property
    def losses(self) -> tuple[str, ...]:
        """A sentence for each overflow or damage since `take_losses`."""
        return tuple(self._losses)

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
        entry = self._clock.new_entry(progress.last, message, start_s, time_s, start)
        if self.is_queueing:
            self._unsaved[entry.number] = entry.as_row()
            progress.depth += 1
        if self.in_memory > self._max_in_memory + self._salvaged_count:
            self._drop_from_memory()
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
        """The next entries to send. They are sealed, and committed first."""
        try:
            entries = self._file.read_after(after, limit)
        except FILE_ERRORS as error:
            self._recover(error)
            entries = []
        unsaved = (row for row in self._unsaved.values() if row.number > after)
        entries += (
            Entry(**LINES.decode(row.line)) for row in islice(unsaved, limit - len(entries))
        )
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
        while self._unsaved and next(iter(self._unsaved)) <= number:
            self._unsaved.popitem(last=False)

    def take_losses(self) -> list[str]:
        losses, self._losses = self._losses, []
        return losses

    def render(self, entry: Entry) -> EventJson:
        return self._clock.render(self._replaced.get(entry.number, entry))

    def epoch_of(self, entry: Entry) -> float:
        """The Unix time of its boot, as corrected."""
        return self._clock.epoch_of(entry)

    def follow_clock(self) -> bool:
        """Whether the wall clock has jumped."""
        has_jumped = self._clock.follow_clock()
        if has_jumped and self.depth:
            self._changed.add(_PROGRESS)
        return has_jumped

    def check_file(self) -> None:
        """Finds a file that was deleted or cut short while there was nothing to write."""
        try:
            self._file.check()
        except FILE_ERRORS as error:
            self._recover(error)

    def commit(self, is_final: bool = False) -> None:
        # A second try puts what was salvaged into a new file.
        for _ in range(2):
            try:
                if self._changed:
                    self._file.write(self._write, is_final)
                return
            except FILE_ERRORS as error:
                self._recover(error)

    def close(self) -> None:
        self.check_file()
        self.commit(is_final=True)
        if self.in_memory and self.disk_error:
            log.error("%d unsent events are lost: %s", self.in_memory, self.disk_error)
        self._file.close()

    def _open(self) -> None:
        try:
            self._file.open()
            if disk := self._file.database:
                self._load(disk.records())
                self._last_on_disk = self._progress.last
                if disk.count_after(self.accepted) != self.depth:
                    raise DamageError("messages are missing")
        except FILE_ERRORS as error:
            found = self._file.salvage(error)
            self._load([line for line in found if "revision" in line])
            self._restore(
                found, is_depth_known=any(line.get("name") == _PROGRESS for line in found)
            )

    def _recover(self, error: Exception) -> None:
        unsent = range(self.accepted + 1, self._last_on_disk + 1)
        self._restore(self._file.salvage(error, unsent), is_depth_known=True)

    def _load(self, records: list[dict[str, Any]]) -> None:
        for record in sorted(records, key=lambda record: record["revision"]):
            self.records[record["name"]] = record["value"]
            self._revision = record["revision"]
        self._progress = Progress(**self.records.pop(_PROGRESS, {}))

    def _write(self, disk: Database) -> None:
        progress = self._progress
        dropped = 0
        self._revision += 1
        progress.alive = self._clock.boot, clock.since_boot_s()
        with disk.transaction():
            disk.add_rows(self._unsaved.values())
            disk.update(self._replaced.values())
            disk.remove_up_to(progress.accepted)
            if (excess := progress.depth - self._max_on_disk) > 0:
                dropped = disk.drop(progress.sealed, excess + _drop_count(self._max_on_disk))
            counts = {"depth": progress.depth - dropped, "dropped": progress.dropped + dropped}
            values = {name: self.records.get(name) for name in self._changed}
            disk.put_records(values | {_PROGRESS: asdict(progress) | counts}, self._revision)
        self._count_dropped(dropped)
        self._unsaved.clear()
        self._last_on_disk, self._salvaged_count = progress.last, 0
        self._changed.clear()
        self._replaced = {n: entry for n, entry in self._replaced.items() if n in self._taken}

    def _restore(self, salvaged: list[dict[str, Any]], is_depth_known: bool) -> None:
        """Moves what was salvaged into memory, from where the next commit writes a new file."""
        progress = self._progress
        entries = [Entry(**line) for line in salvaged if "revision" not in line]
        entries += self._taken.values()
        rows = {e.number: e.as_row() for e in entries if e.number > progress.accepted}
        self._unsaved = OrderedDict(sorted((self._unsaved | rows).items()))
        numbers = [entry.number for entry in entries]
        numbers += [value["number"] for value in self.records.values() if "number" in value]
        if max(numbers, default=0) > progress.last:
            # How far sending had got is lost, so all of them may have been sent.
            progress.last = progress.sealed = max(numbers)
        self._salvaged_count, self._last_on_disk = self.in_memory, 0
        lost, damage = max(progress.depth - self.in_memory, 0), self._file.damage
        if damage and not is_depth_known:
            self._losses.append(f"the outbox was damaged ({damage}); unsent events may be lost")
            lost = 1
        elif damage or lost:
            cause = damage or "it could not be read"
            self._losses.append(f"the outbox was damaged ({cause}); unsent messages lost: {lost}")
        progress.dropped += lost
        progress.depth = self.in_memory
        self._changed |= {_PROGRESS, *self.records}

    def _drop_from_memory(self) -> None:
        """As `Database.drop`, but only events whose start has been neither sent nor stored."""
        begun_after = max(self._progress.sealed, self._last_on_disk)
        candidates = sorted(
            (row.drop_priority, row.number, row.start_number)
            for row in self._unsaved.values()
            if row.drop_priority is not None and row.start_number > begun_after
        )
        pairs = ((number, start_number) for _, number, start_number in candidates)
        numbers = numbers_to_drop(pairs, _drop_count(self._max_in_memory)) & self._unsaved.keys()
        for number in numbers:
            del self._unsaved[number]
        self._count_dropped(len(numbers))

    def _count_dropped(self, messages: int) -> None:
        if messages:
            log.warning(
                "the outbox is full; its %d least important messages were dropped", messages
            )
            if not self._is_overflowing:
                self._is_overflowing = True
                self._losses.append("the outbox is full; its least important events are dropped")
        self._progress.depth -= messages
        self._progress.dropped += messages


def _drop_count(capacity: int) -> int:
    return max(round(capacity * DROPPED_SHARE), 1)
