"""Messages that the broker has not accepted yet, and the records that must agree with them.

Every change is made in memory, and `commit` moves all of it to the disk in one transaction. A
disk that refuses simply leaves it in memory for a later try, so publishing carries on.
"""

import logging
import sqlite3
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from appliance import clock
from appliance.events import utc_text
from appliance.publish import rescue
from appliance.publish.backoff import Backoff
from appliance.publish.database import Database
from appliance.publish.entry import Entry, Message
from appliance.publish.lines import DamageError, NewerFormatError

log = logging.getLogger(__name__)

MOST_ON_DISK = 100_000
MOST_IN_MEMORY = 10_000
# Making room reads the whole table, so it is done for many at once.
DROPPED_SHARE = 0.01
MOST_CORRECTIONS = 50

_PROGRESS = "progress"


@dataclass
class _Progress:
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


class Outbox:
    """For one thread. With no path, it lives in memory alone."""

    def __init__(
        self,
        path: Path | None,
        most_on_disk: int = MOST_ON_DISK,
        most_in_memory: int = MOST_IN_MEMORY,
    ) -> None:
        self.boot = clock.boot_id()
        self.records: dict[str, Any] = {}
        self.disk_error: str | None = None
        self.in_memory = 0
        self._path = path
        self._most_on_disk, self._most_in_memory = most_on_disk, most_in_memory
        self._disk: Database | None = None
        self._memory = Database(None)
        self._progress = _Progress()
        self._changed: set[str] = set()
        self._taken: dict[int, Entry] = {}
        self._revision = self._last_on_disk = self._rescued = 0
        self._was_damaged = False
        self._retry = Backoff(1.0, 30.0)
        self._epoch_s = float("-inf")
        if path:
            self._open(path)
        self.previous_life = self._progress.alive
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

    def add(
        self, message: Message, start_s: float, time_s: float, start: Entry | None = None
    ) -> Entry:
        """Times are on `clock.since_boot_s`. An end names its start, and is of the same boot."""
        progress = self._progress
        number = progress.last = progress.last + 1
        anchor, epoch_s = number, self._epoch_s
        if start and not self._was_sent_with_unset_clock(start):
            anchor, epoch_s = start.anchor, start.epoch_s
        start_number, boot = (start.number, start.boot) if start else (number, self.boot)
        entry = Entry(number, start_number, message, boot, start_s, time_s, epoch_s, anchor)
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
            entries = self._disk.after(after, limit) if self._disk else []
        except (sqlite3.Error, DamageError) as error:
            self._rescue(error)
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
        self._progress.accepted = number
        self._progress.depth -= 1
        self._changed.add(_PROGRESS)
        if number > self._last_on_disk:
            with self._memory.transaction():
                self._memory.remove_up_to(number)
            self.in_memory -= 1

    def render(self, entry: Entry) -> Message:
        epoch_s = self._epoch_of(entry)
        start, time = utc_text(epoch_s + entry.start_s), utc_text(epoch_s + entry.time_s)
        doubt = {} if clock.is_set(epoch_s + entry.time_s) else {"clock_unset": True}
        return entry.message | {"start": start, "time": time} | doubt

    def follow_clock(self) -> bool:
        """After a jump, gives this boot's unsent entries their right time and returns true."""
        epoch_s, progress = clock.epoch_s(), self._progress
        if abs(epoch_s - self._epoch_s) < clock.SMALLEST_JUMP_S:
            return False
        now_s = clock.since_boot_s()
        if clock.is_set(self._epoch_s + now_s) and not clock.is_set(epoch_s + now_s):
            return False
        self._epoch_s = epoch_s
        if progress.last > progress.sealed and clock.is_set(epoch_s + now_s):
            span = self.boot, progress.sealed
            kept = [old for old in progress.corrections if tuple(old[:2]) != span]
            progress.corrections = [*kept, (*span, progress.last, epoch_s)][-MOST_CORRECTIONS:]
            self._changed.add(_PROGRESS)
        return True

    def commit(self) -> None:
        if not (self._path and self._changed) or self._retry.wait_s:
            return
        try:
            if self._disk:
                self._write(self._disk)
            else:
                self._write_anew(self._path)
        except (sqlite3.OperationalError, OSError) as error:
            self._report(f"{self._path} cannot be written ({_cause(error)})")
            self._retry.fail()
        except sqlite3.Error as error:
            self._rescue(error)
            self._retry.fail()
        else:
            if self.disk_error:
                log.info("%s can be written again", self._path)
            self.disk_error = None
            self._retry.reset()

    def close(self) -> None:
        self._retry.reset()
        self.commit()
        if self.in_memory and self.disk_error:
            log.error("%d unsent events are lost: %s", self.in_memory, self.disk_error)
        self._close_disk()
        self._memory.close()

    def _open(self, path: Path) -> None:
        try:
            if rescue.is_unfinished(path):
                raise OSError("an earlier repair was not finished")
            self._disk = Database(path)
            self._load(self._disk.records())
            self._last_on_disk = self._progress.last
            if self._disk.count_after(self.accepted) != self.depth:
                raise DamageError("messages are missing")
        except NewerFormatError:
            self._leave_alone("was written by a newer version; upgrade, or move it away")
        except (sqlite3.Error, DamageError, OSError) as error:
            self._rescue(error)

    def _load(self, records: list[dict[str, Any]]) -> None:
        for record in sorted(records, key=lambda record: record["revision"]):
            self.records[record["name"]] = record["value"]
            self._revision = record["revision"]
        self._progress = _Progress(**self.records.pop(_PROGRESS, {}))

    def _write(self, disk: Database) -> None:
        progress = self._progress
        gone = 0
        self._revision += 1
        progress.alive = self.boot, clock.since_boot_s()
        with disk.transaction():
            disk.add_rows(self._memory.rows())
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

    def _write_anew(self, path: Path) -> None:
        rescue.make_way(path)
        disk = Database(path)
        try:
            self._write(disk)
        except BaseException:
            disk.close()
            raise
        self._disk = disk
        rescue.finish(path, keep_copy=self._was_damaged)

    def _rescue(self, error: Exception) -> None:
        """Moves what is whole into memory, from where the next commit writes a new file."""
        assert self._path
        is_starting = self._epoch_s == float("-inf")
        self._close_disk()
        try:
            found = list(rescue.read(self._path))
        except NewerFormatError:
            self._leave_alone("was written by a newer version; upgrade, or move it away")
            return
        except OSError as unreadable:
            self._leave_alone(f"cannot be read ({_cause(unreadable)})")
            return
        if is_starting:
            self._load([line for line in found if "revision" in line])
        entries = [Entry(**line) for line in found if "revision" not in line]
        self._adopt([*entries, *self._taken.values()])
        self._was_damaged = not isinstance(error, sqlite3.OperationalError | OSError)
        if self._was_damaged:
            log.error("%s is damaged (%s); %d messages were saved", self._path, error, self.depth)

    def _adopt(self, entries: list[Entry]) -> None:
        progress = self._progress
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
        progress.dropped += max(progress.depth - self.in_memory, 0)
        progress.depth = self.in_memory
        self._changed |= {_PROGRESS, *self.records}

    def _leave_alone(self, problem: str) -> None:
        self._close_disk()
        self._report(f"{self._path} {problem}")
        self._path = None
        self._adopt(list(self._taken.values()))

    def _close_disk(self) -> None:
        if self._disk:
            self._disk.close()
        self._disk = None

    def _report(self, problem: str) -> None:
        if not self.disk_error:
            log.error("%s; events wait in memory, and would not survive a restart", problem)
        self.disk_error = problem

    def _count_dropped(self, messages: int) -> None:
        if messages:
            log.warning(
                "the outbox is full; its %d least important messages were dropped", messages
            )
        self._progress.depth -= messages
        self._progress.dropped += messages

    def _epoch_of(self, entry: Entry) -> float:
        for boot, after, last, epoch_s in reversed(self._progress.corrections):
            if boot == entry.boot and after < entry.anchor <= last:
                return epoch_s
        return entry.epoch_s

    def _was_sent_with_unset_clock(self, entry: Entry) -> bool:
        is_sealed = entry.boot == self.boot and entry.number <= self._progress.sealed
        return is_sealed and not clock.is_set(self._epoch_of(entry) + entry.time_s)


def _batch(most: int) -> int:
    return max(round(most * DROPPED_SHARE), 1)


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
