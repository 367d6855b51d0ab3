"""The running service's history: a thread that writes it, and reading with what is not yet written.

Whoever adds an event only puts it in a dictionary, so no disk can delay delivery. After a disk
error it stays there for a later try. A damaged file keeps a `.rescue` name until a new one holds
what was whole in it, so a power cut during the repair loses nothing more.
"""

import logging
import math
import mmap
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from appliance import clock
from appliance.backoff import Backoff
from appliance.checked_lines import DamageError
from appliance.config.settings import RetentionSettings
from appliance.events import Verdict
from appliance.evidence.store import SWEEP_INTERVAL_S, spare_bytes, stored_evidence
from appliance.history import database
from appliance.history.counts import Count, Periods, tally
from appliance.history.database import FILE_ERRORS, Database, describe_error, is_damage
from appliance.history.record import Filter, Position, Record, Series

log = logging.getLogger(__name__)

MAX_EVENTS = 1_000_000
# Alarms may take as many places again.
MAX_IN_MEMORY = 10_000
# The outbox commits first, and events that come together share a transaction.
WRITE_DELAY_S = 1.0
POLL_S = 10.0
# So that a burst cannot take the file far past its limit before the hourly sweep.
MAX_WRITES_PER_SWEEP = 10_000
# Evidence gives way to the history, and the history leaves this share of the reserve free.
RESERVE_SHARE = 0.5
CLOSE_TIMEOUT_S = 5.0

_Result = TypeVar("_Result")


class _DiskFullError(OSError):
    pass


class _Answer(NamedTuple):
    event_id: str
    verdict: Verdict | None


class History:
    """For any thread. Reading waits for the disk; nothing else does."""

    def __init__(self, state_dir: Path, retention: RetentionSettings) -> None:
        self.error: str | None = None
        self._state_dir, self._path = state_dir, database.history_path(state_dir)
        self._boot, self._ages = clock.boot_id(), clock.AgeClock()
        self._lock, self._wake, self._stop = threading.Lock(), threading.Event(), threading.Event()
        self._unsaved: dict[str, Record] = {}
        self._open_ids: set[str] = set()
        self._answers: list[_Answer] = []
        self._totals: Counter[Series] = Counter()
        self._losses: list[str] = []
        self._is_overflowing = self._was_trimmed = self._was_opened = False
        self._damage: Exception | None = None
        self._epoch_s, self._writes = -math.inf, 0
        self._retry = Backoff(1.0, 30.0)
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        self.configure(retention)

    def configure(self, retention: RetentionSettings) -> None:
        self._max_age_s = retention.days * 86400
        self._swept_s = -math.inf
        self._wake.set()

    def start(self, recent: Iterable[Record] = ()) -> None:
        """`recent` is what the outbox has: a crash or an earlier release may not have kept it."""
        with self._lock:
            self._unsaved = {record.id: record for record in recent} | self._unsaved
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._wake.set()
        self._thread.join(CLOSE_TIMEOUT_S)
        if self._unsaved:
            log.error("%d events are not in the history: %s", len(self._unsaved), self.error)

    def add(self, record: Record) -> None:
        record, series = replace(record, kept_s=self._ages.later_s()), record.series
        is_end = record.message["phase"] == "end"
        # The end of an event that was kept must not be lost.
        capacity = MAX_IN_MEMORY * (3 if is_end else 2 if series.is_alarm else 1)
        with self._lock:
            self._totals[series] += not is_end
            (self._open_ids.add if record.is_open else self._open_ids.discard)(record.id)
            if len(self._unsaved) < capacity or record.id in self._unsaved:
                self._unsaved[record.id] = record
            elif not self._is_overflowing:
                self._is_overflowing = True
                self._losses.append("the history cannot be written, and events are left out of it")
        self._wake.set()

    def set_verdict(self, event_id: str, verdict: Verdict | None) -> None:
        with self._lock:
            self._answers = [*self._answers[-MAX_IN_MEMORY:], _Answer(event_id, verdict)]
        self._wake.set()

    def take_losses(self) -> list[str]:
        """A sentence for each damage or overflow since the last call."""
        with self._lock:
            losses, self._losses = self._losses, []
        return losses

    def totals(self) -> dict[Series, int]:
        """How many events have begun since the service started."""
        with self._lock:
            return dict(self._totals)

    def find(self, event_id: str) -> Record | None:
        found = self._select(
            lambda disk: filter(None, [disk.find(event_id)]), lambda each: each.id == event_id
        )
        return found[0] if found else None

    def newest(self, chosen: Filter, before: Position | None, limit: int) -> list[Record]:
        end = before or (math.inf, "")
        return self._select(
            lambda disk: disk.newest(chosen, before, limit),
            lambda each: chosen.takes(each) and each.position < end,
            limit,
        )

    def still_open(self) -> list[Record]:
        return self._select(Database.still_open, lambda each: each.is_open)

    def series(self) -> set[Series]:
        unsaved = {record.series for record in self._snapshot()[0].values()}
        return unsaved.union(self._read(Database.series) or ())

    def count(self, chosen: Filter, periods: Periods) -> list[Count]:
        unsaved = [
            r for r in self._snapshot()[0].values() if chosen.takes(r) and r.series.is_counted
        ]

        def read(disk: Database) -> list[tuple[Series, float, int]]:
            stored = list(disk.count(chosen, periods.end_of))
            unsaved[:] = [record for record in unsaved if not disk.has(record.id)]
            return stored

        stored = self._read(read) or []
        return tally([*stored, *((each.series, each.began_s, 1) for each in unsaved)], periods)

    def _snapshot(self) -> tuple[dict[str, Record], list[_Answer]]:
        with self._lock:
            return dict(self._unsaved), self._answers

    def _select(
        self,
        query: Callable[[Database], Iterable[Record]],
        is_wanted: Callable[[Record], bool],
        limit: int | None = None,
    ) -> list[Record]:
        """Newest first, as they will be once everything is written."""
        unsaved, answers = self._snapshot()
        wanted = _newest_first(filter(is_wanted, unsaved.values()))[:limit]

        def read(disk: Database) -> list[Record]:
            return [*query(disk), *filter(None, (disk.find(each.id) for each in wanted))]

        found = {record.id: record for record in [*wanted, *(self._read(read) or ())]}
        for key in found.keys() & unsaved.keys():
            found[key] = unsaved[key].after(found[key])
        for key, verdict in answers:
            if key in found:
                found[key] = found[key].with_verdict(verdict)
        return _newest_first(filter(is_wanted, found.values()))[:limit]

    def _read(self, query: Callable[[Database], _Result]) -> _Result | None:
        """None if the file cannot be read. The writer then repairs it, or reports why not."""
        try:
            with closing(Database(self._path)) as disk:
                result = query(disk)
        except FILE_ERRORS as error:
            if is_damage(error):
                self._request_repair(error)
            return None
        if disk.damaged_rows:
            self._request_repair(DamageError("a checksum is wrong"))
        return result

    def _request_repair(self, damage: Exception) -> None:
        self._damage = damage
        self._wake.set()

    def _run(self) -> None:
        is_last = False
        while not is_last:
            self._wake.wait(POLL_S)
            is_last = self._stop.wait(max(WRITE_DELAY_S * self._was_opened, self._retry.wait_s))
            self._wake.clear()
            try:
                self._write_what_is_due()
            except Exception as error:
                if is_damage(error):
                    self._damage = error
                else:
                    self._report(error)
                self._retry.fail()
                self._wake.set()
            else:
                if self.error:
                    log.info("%s can be written again", self._path)
                self.error = None
                self._retry.reset()

    def _write_what_is_due(self) -> None:
        interval_s = min(SWEEP_INTERVAL_S, self._max_age_s / 10)
        is_sweep_due = time.monotonic() - self._swept_s > interval_s
        is_sweep_due |= self._writes > MAX_WRITES_PER_SWEEP
        has_jumped = abs(clock.epoch_s() - self._epoch_s) >= clock.MIN_JUMP_S
        is_changed = self._unsaved or self._answers or self._damage or not self._path.exists()
        if not (is_changed or is_sweep_due or has_jumped or self.error):
            return
        with closing(self._open()) as disk:
            try:
                self._write(disk)
            finally:
                # Also on a disk that is nearly full, since expiry makes room.
                self._follow_clock(disk)
                if is_sweep_due:
                    self._sweep(disk)
            if disk.damaged_rows:
                raise DamageError("a checksum is wrong")

    def _open(self) -> Database:
        path = self._path
        if self._damage and path.exists():
            self._was_opened = False
            log.error("%s is damaged (%s); what is whole in it is kept", path, self._damage)
            path.rename(f"{path}.{secrets.token_hex(4)}.rescue")
            self._lose(f"the history was damaged ({self._damage}); some events may be lost")
        elif self._was_opened and not path.exists():
            self._lose("the history was deleted")
        if not path.exists():
            self._was_opened, self._damage = False, None
            Path(f"{path}-journal").unlink(missing_ok=True)
            database.create(path)
        disk = Database(path)
        try:
            if not self._was_opened:
                self._take_up(disk)
        except BaseException:
            disk.close()
            raise
        return disk

    def _take_up(self, disk: Database) -> None:
        """Finishes a repair, ends what a lost outbox left open, and lists stray evidence."""
        disk.check()
        for rescue in self._path.parent.glob(f"{self._path.name}.*.rescue"):
            self._add_in_batches(disk, _salvage(rescue))
            rescue.replace(self._path.with_suffix(".damaged"))
        self._damage = None
        with disk.transaction():
            for record in disk.still_open():
                if record.id not in self._open_ids and record.id not in self._unsaved:
                    message = record.message | {"phase": "end", "ended": "offline"}
                    disk.put(replace(record, message=message))
        stray = stored_evidence(self._state_dir, disk.has)
        # On a full disk they are listed at a later start, and expiry goes ahead.
        with suppress(_DiskFullError):
            self._add_in_batches(disk, (Record.of_evidence(*each) for each in stray))
        self._was_opened, self._swept_s = True, -math.inf

    def _write(self, disk: Database) -> None:
        records, answers = self._snapshot()
        if not (records or answers):
            return
        self._require_room()
        with disk.transaction():
            disk.add(records.values())
            for event_id, verdict in answers:
                disk.set_verdict(event_id, verdict)
        self._writes += len(records)
        with self._lock:
            self._unsaved = {k: r for k, r in self._unsaved.items() if records.get(k) is not r}
            written = set(map(id, answers))
            self._answers = [each for each in self._answers if id(each) not in written]
            self._is_overflowing = False

    def _add_in_batches(self, disk: Database, records: Iterator[Record]) -> None:
        while batch := list(islice(records, database.ROWS_PER_STATEMENT)):
            self._require_room()
            with disk.transaction():
                disk.add(batch)

    def _require_room(self) -> None:
        if spare_bytes(self._state_dir, RESERVE_SHARE) < 0:
            raise _DiskFullError("the disk is nearly full")

    def _follow_clock(self, disk: Database) -> None:
        epoch_s = clock.epoch_s()
        if clock.is_set(epoch_s + clock.since_boot_s()):
            disk.follow_clock(self._boot, epoch_s, self._ages.later_s())
        self._epoch_s = epoch_s

    def _sweep(self, disk: Database) -> None:
        self._swept_s, self._writes = time.monotonic(), 0
        disk.expire(self._ages.earlier_s() - self._max_age_s)
        if disk.trim(MAX_EVENTS) and not self._was_trimmed:
            self._was_trimmed = True
            self._lose(f"the history is full at {MAX_EVENTS:,} events; the oldest are removed")

    def _lose(self, reason: str) -> None:
        with self._lock:
            self._losses.append(reason)

    def _report(self, error: Exception) -> None:
        problem, is_fault = (
            f"{self._path} {describe_error(error)}",
            not isinstance(error, FILE_ERRORS),
        )
        if not self.error:
            log.error("%s; new events wait in memory", problem, exc_info=is_fault)
        self.error = problem


def _newest_first(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: record.position, reverse=True)


def _salvage(path: Path) -> Iterator[Record]:
    # An empty file cannot be mapped.
    with suppress(ValueError), path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        yield from (Record(**line) for line in database.LINES.find(content))
