"""The history's stored form: an SQLite file with a row for each event.

A row's checked line holds the whole `Record`; the other columns only index it. Events are indexed
by series and start, so a page of a rare label, or a count, reads no other rows.

It uses a rollback journal, which a reader needs no shared memory or free disk for. Readers and the
writer then wait for each other, so every statement is kept short.
"""

import math
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from appliance import clock
from appliance.checked_lines import DamageError, LineFormat
from appliance.errors import NewerFormatError
from appliance.events import Verdict
from appliance.history.record import Filter, Position, Record, Series
from appliance.storage import DEVICE_FOLDER, write_atomically

VERSION = 1
LINES = LineFormat(VERSION)
MAX_LOCK_WAIT_S = 10.0
ROWS_PER_STATEMENT = 2000
# A smaller step of the wall clock makes up for drift, and says nothing about earlier events.
MIN_CORRECTION_S = 60.0

FILE_ERRORS = (sqlite3.Error, DamageError, NewerFormatError, OSError)

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE series (
    number INTEGER PRIMARY KEY, camera TEXT, type TEXT, label TEXT, direction TEXT, kind TEXT,
    is_counted INTEGER, UNIQUE (camera, type, label, direction, kind, is_counted));
CREATE TABLE events (
    id TEXT NOT NULL UNIQUE, series INTEGER NOT NULL, began_s REAL NOT NULL, kept_s REAL NOT NULL,
    boot INTEGER NOT NULL, epoch_s INTEGER NOT NULL, is_open INTEGER NOT NULL, line BLOB NOT NULL);
CREATE INDEX by_series ON events (series, began_s, id);
CREATE INDEX by_age ON events (kept_s);
CREATE INDEX by_clock ON events (boot, epoch_s);
CREATE INDEX still_open ON events (is_open) WHERE is_open;
PRAGMA user_version = {VERSION};
COMMIT;
"""


def history_path(state_dir: Path) -> Path:
    return state_dir / DEVICE_FOLDER / "history.sqlite"


def is_damage(error: Exception) -> bool:
    """Otherwise the disk is full, read-only or failing, and the file itself may be sound."""
    return isinstance(error, DamageError) or type(error) is sqlite3.DatabaseError


def describe_error(error: Exception) -> str:
    if isinstance(error, NewerFormatError):
        return "was written by a newer version; upgrade, or move it away"
    if is_damage(error):
        return f"is damaged ({error})"
    return f"cannot be used ({getattr(error, 'strerror', None) or error})"


def create(path: Path) -> None:
    """Under another name first, so that an unfinished file is never taken for a damaged one."""
    draft = path.with_suffix(".new")
    write_atomically(draft, b"")
    with closing(sqlite3.connect(draft)) as sql:
        sql.executescript(_SCHEMA)
    draft.replace(path)


class Database:
    """One connection, for one thread. Reading passes over damaged rows, and counts them."""

    def __init__(self, path: Path) -> None:
        self.damaged_rows = 0
        self._numbers: dict[Series, int] = {}
        uri = f"{path.absolute().as_uri()}?mode=rw"
        self._sql = sqlite3.connect(uri, MAX_LOCK_WAIT_S, uri=True)
        try:
            if (version := self._scalar("PRAGMA user_version")) > VERSION:
                raise NewerFormatError
            if not version:
                raise DamageError("it was emptied")
            # What has expired is zeroed, so that it is gone and no salvage brings it back.
            self._sql.execute("PRAGMA secure_delete = ON")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._sql.close()

    def check(self) -> None:
        if self._scalar("PRAGMA quick_check(1)") != "ok":
            raise DamageError("its pages do not fit together")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._sql:
            yield

    def series(self) -> list[Series]:
        return list(self._read_series())

    def has(self, event_id: str) -> bool:
        return bool(self._scalar("SELECT count(*) FROM events WHERE id = ?", event_id))

    def find(self, event_id: str) -> Record | None:
        return next(iter(self._records("id = ?", event_id)), None)

    def still_open(self) -> list[Record]:
        return self._records("is_open")

    def newest(self, chosen: Filter, before: Position | None, limit: int) -> list[Record]:
        end = min(before or (math.inf, ""), (chosen.until_s, ""))
        return self._page(chosen, "began_s >= ? AND (began_s, id) < (?, ?)", "DESC", limit)(
            chosen.since_s, *end
        )

    def oldest_first(self, chosen: Filter) -> Iterator[Record]:
        """No lock is held while the caller has a record."""
        condition = "(began_s, id) > (?, ?) AND began_s < ?"
        page = self._page(chosen, condition, "ASC", ROWS_PER_STATEMENT)
        position = chosen.since_s, ""
        while records := page(*position, chosen.until_s):
            position = records[-1].position
            yield from records

    def count(
        self, chosen: Filter, end_of: Callable[[float], float]
    ) -> Iterator[tuple[Series, float, int]]:
        """Each series' events in each period that has any, with the time of the first.

        `end_of` gives the end of the period that holds a time.
        """
        span = "FROM events WHERE series = ? AND began_s >= ? AND began_s < ?"
        for series, number in self._read_series().items():
            if not (series.is_counted and chosen.takes_series(series)):
                continue
            from_s, until_s = chosen.since_s, chosen.until_s
            first = f"SELECT min(began_s) {span}"
            while (first_s := self._scalar(first, number, from_s, until_s)) is not None:
                from_s = min(end_of(first_s), until_s)
                total = self._scalar(f"SELECT count(*) {span}", number, first_s, from_s)
                yield series, first_s, total

    def add(self, records: Iterable[Record]) -> None:
        """Each is merged with what is stored of its event."""
        for record in records:
            stored = self.find(record.id)
            if (merged := record.after(stored)) is not stored:
                self.put(merged)

    def set_verdict(self, event_id: str, verdict: Verdict | None) -> None:
        if record := self.find(event_id):
            self.put(record.with_verdict(verdict))

    def put(self, record: Record) -> None:
        line = LINES.encode({name: getattr(record, name) for name in record.__slots__})
        times = record.began_s, record.kept_s, _boot_number(record.boot), round(record.epoch_s)
        self._sql.execute(
            "INSERT INTO events VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (id) DO UPDATE"
            " SET (series, began_s, kept_s, boot, epoch_s, is_open, line)"
            " = (?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            (record.id, self._number_of(record.series), *times, record.is_open, line),
        )

    def follow_clock(self, boot: str, epoch_s: float, now_s: float) -> None:
        """Redates this boot's events by a wall clock that is set, and starts unknown ages."""
        number = _boot_number(boot)
        for side, limit_s in (("<", epoch_s - MIN_CORRECTION_S), (">", epoch_s + MIN_CORRECTION_S)):
            self._change({"epoch_s": epoch_s}, f"boot = ? AND epoch_s {side} ?", number, limit_s)
        self._change({"kept_s": now_s}, "kept_s < ?", clock.EARLIEST_TRUE_TIME_S)

    def expire(self, cutoff_s: float) -> None:
        while self._remove("kept_s < ? AND NOT is_open", ROWS_PER_STATEMENT, cutoff_s):
            pass
        self._numbers.clear()
        with self.transaction():
            self._sql.execute(
                "DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM events WHERE series = number)"
            )

    def trim(self, max_events: int) -> int:
        """Removes the oldest, but alarms only when nothing else is left. Returns how many."""
        excess = left = max(int(self._scalar("SELECT count(*) FROM events")) - max_events, 0)
        routine = [number for series, number in self._read_series().items() if not series.is_alarm]
        # The plus makes SQLite walk the index by age, and not sort whole series.
        for condition in (f"+series IN ({_listed(routine)}) AND NOT is_open", "NOT is_open"):
            while left and (removed := self._remove(condition, min(left, ROWS_PER_STATEMENT))):
                left -= removed
        return excess - left

    def _page(
        self, chosen: Filter, condition: str, order: str, limit: int
    ) -> Callable[..., list[Record]]:
        numbers = [n for series, n in self._read_series().items() if chosen.takes_series(series)]
        rows = (
            f"rowid IN (SELECT rowid FROM events WHERE series IN ({_listed(numbers)})"
            f" AND {condition} ORDER BY began_s {order}, id {order} LIMIT {limit})"
        )
        return lambda *values: sorted(
            self._records(rows, *values), key=lambda each: each.position, reverse=order == "DESC"
        )

    def _change(self, fields: dict[str, Any], condition: str, *values: float) -> None:
        """The new fields must not meet the condition."""
        while records := self._records(f"{condition} LIMIT {ROWS_PER_STATEMENT}", *values):
            with self.transaction():
                for record in records:
                    self.put(replace(record, **fields))

    def _remove(self, condition: str, limit: int, *values: float) -> int:
        oldest = f"SELECT rowid FROM events WHERE {condition} ORDER BY kept_s LIMIT {limit}"
        with self.transaction():
            removal = self._sql.execute(f"DELETE FROM events WHERE rowid IN ({oldest})", values)
        return removal.rowcount

    def _records(self, condition: str, *values: object) -> list[Record]:
        records = []
        rows = self._sql.execute(f"SELECT line FROM events WHERE {condition}", values).fetchall()
        for (line,) in rows:
            try:
                records.append(Record(**LINES.decode(line)))
            except DamageError:
                self.damaged_rows += 1
        return records

    def _read_series(self) -> dict[Series, int]:
        rows = self._sql.execute("SELECT * FROM series").fetchall()
        self._numbers = {Series(*fields): number for number, *fields in rows}
        return self._numbers

    def _number_of(self, series: Series) -> int:
        if series not in self._numbers and series not in self._read_series():
            self._sql.execute("INSERT INTO series VALUES (NULL, ?, ?, ?, ?, ?, ?)", series)
            self._read_series()
        return self._numbers[series]

    def _scalar(self, query: str, *values: float | str) -> Any:
        return self._sql.execute(query, values).fetchall()[0][0]


def _boot_number(boot: str) -> int:
    """Shorter than its id, for the index."""
    return zlib.crc32(boot.encode())


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))
