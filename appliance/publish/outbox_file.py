"""The outbox's stored form: an SQLite file on a disk that may fill up, fail or be wiped.

Each row holds a checked line, so a flipped bit is never published as an event. A damaged file keeps
a `.rescue` name until a new one holds its content, so a power cut during the repair loses nothing
more.
"""

import logging
import os
import secrets
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from appliance.backoff import Backoff
from appliance.checked_lines import DamageError, LineFormat
from appliance.errors import NewerFormatError
from appliance.storage import give_to_folder_owner, make_private_folder

log = logging.getLogger(__name__)

VERSION = 1
LINES = LineFormat(VERSION)

# When the outbox is full, the lowest priority is dropped first.
DEFAULT_PRIORITY = 2
_PRIORITY_BY_ACTION = {"fall": 4, "fight": 3, "walk": 0, "run": 0}
_PRIORITY_BY_TYPE = {
    "inactivity": 4,
    "absence": 4,
    "tamper": 3,
    "health": 3,
    "crossing": 1,
    "presence": 0,
}

# The column `worth` holds the priority.
# One writer needs no shared memory, which a full disk would refuse. What is deleted is zeroed,
# so that a salvage does not find it and send it again.
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
PRAGMA wal_autocheckpoint = 250;
PRAGMA journal_size_limit = 1100000;
PRAGMA cache_size = -500;
CREATE TABLE IF NOT EXISTS entries (
    number INTEGER PRIMARY KEY, start_number INTEGER NOT NULL, worth INTEGER, line BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS records (name TEXT PRIMARY KEY, line BLOB NOT NULL);
PRAGMA user_version = {VERSION};
"""

EventJson = dict[str, Any]


FILE_ERRORS = (sqlite3.Error, DamageError, NewerFormatError, OSError)
"""After any of these, `OutboxFile.salvage` gets what is left."""
_DISK_ERRORS = (sqlite3.OperationalError, OSError)
"""The disk is full, read-only or failing; the file itself may be sound."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A message in the outbox. Its times count from a boot, so the wall clock can be corrected."""

    number: int
    """Its place in the order of delivery."""
    start_number: int
    """That of its event's first message, which may be itself."""
    message: EventJson
    """`start` and `time` are filled in when it is sent."""
    boot: str
    start_s: float
    time_s: float
    epoch_s: float
    """The Unix time of the boot, by the wall clock when it was queued."""
    anchor: int
    """The entry whose clock it shares: an end keeps to its start's, so that durations hold."""

    @property
    def drop_priority(self) -> int | None:
        """None for a start, which may only be dropped together with its end."""
        return None if self.message["phase"] == "start" else priority(self.message)

    def as_dict(self) -> dict[str, Any]:
        """Shares `message`, which `dataclasses.asdict` would spend most of its time copying."""
        return {name: getattr(self, name) for name in self.__slots__}

    def as_row(self) -> "Row":
        return Row(self.number, self.start_number, self.drop_priority, LINES.encode(self.as_dict()))


class Row(NamedTuple):
    """An entry as it is stored."""

    number: int
    start_number: int
    drop_priority: int | None
    line: bytes


def priority(message: EventJson) -> int:
    if message.get("test"):
        return 0
    if message["type"] == "action":
        return _PRIORITY_BY_ACTION.get(message["label"], DEFAULT_PRIORITY)
    return _PRIORITY_BY_TYPE.get(message["type"], DEFAULT_PRIORITY)


def numbers_to_drop(candidates: Iterable[tuple[int, int]], count: int) -> set[int]:
    """At least `count` entries, in whole events, from pairs of `number` and `start_number`."""
    numbers: set[int] = set()
    for pair in candidates:
        if len(numbers) >= count:
            break
        numbers.update(pair)
    return numbers


class Database:
    """The two tables of an open file: the entries, and the named records."""

    def __init__(self, path: Path) -> None:
        if is_new := not path.exists():
            make_private_folder(path.parent)
            path.touch(0o600)
            give_to_folder_owner(path)
        self._sql = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            self._sql.execute("PRAGMA locking_mode = EXCLUSIVE")
            if (version := self._scalar("PRAGMA user_version")) > VERSION:
                raise NewerFormatError
            if not (version or is_new):
                raise DamageError("its tables are gone")
            self._sql.executescript(_SCHEMA)
            if self._scalar("PRAGMA quick_check(1)") != "ok":
                raise DamageError("its pages do not fit together")
        except BaseException:
            self.close()
            if is_new:
                # The next start would take an unfinished file for a damaged one.
                for file in _with_wal(path):
                    file.unlink(missing_ok=True)
            raise

    def close(self) -> None:
        self._sql.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._sql:
            yield

    def count_after(self, number: int) -> int:
        return int(self._scalar("SELECT count(*) FROM entries WHERE number > ?", number))

    def read_after(self, number: int, limit: int) -> list[Entry]:
        query = "SELECT line FROM entries WHERE number > ? ORDER BY number LIMIT ?"
        return [
            Entry(**LINES.decode(line)) for (line,) in self._sql.execute(query, (number, limit))
        ]

    def read_surviving(self, numbers: range) -> Iterator[dict[str, Any]]:
        """The entries that the page cache or the open files still hold, passing over the rest.

        Newest first: those are the likeliest to be cached, and each failed read evicts a page.
        """
        query = "SELECT line FROM entries WHERE number <= ? ORDER BY number DESC LIMIT 1"
        number = numbers.stop - 1
        while number in numbers:
            with suppress(sqlite3.Error, DamageError):
                if not (row := self._sql.execute(query, (number,)).fetchone()):
                    return
                entry = LINES.decode(row[0])
                number = min(number, entry["number"])
                yield entry
            number -= 1

    def update(self, entries: Iterable[Entry]) -> None:
        lines_by_number = [(LINES.encode(entry.as_dict()), entry.number) for entry in entries]
        self._sql.executemany("UPDATE entries SET line = ? WHERE number = ?", lines_by_number)

    def add_rows(self, rows: Iterable[Row]) -> None:
        self._sql.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)

    def remove_up_to(self, number: int) -> None:
        self._sql.execute("DELETE FROM entries WHERE number <= ?", (number,))

    def drop(self, begun_after: int, count: int) -> int:
        """Whole events, by priority and then by age. Returns how many messages were dropped."""
        query = (
            "SELECT number, start_number FROM entries WHERE worth IS NOT NULL AND start_number > ?"
            " ORDER BY worth, number LIMIT ?"
        )
        candidates = self._sql.execute(query, (begun_after, count)).fetchall()
        numbers = numbers_to_drop(candidates, count)
        removal = "DELETE FROM entries WHERE number = ?"
        return max(self._sql.executemany(removal, [(n,) for n in numbers]).rowcount, 0)

    def records(self) -> list[dict[str, Any]]:
        return [LINES.decode(line) for (line,) in self._sql.execute("SELECT line FROM records")]

    def put_records(self, values: Mapping[str, Any], revision: int) -> None:
        """A value of None removes its record."""
        for name, value in values.items():
            if value is None:
                self._sql.execute("DELETE FROM records WHERE name = ?", (name,))
            else:
                line = LINES.encode({"name": name, "revision": revision, "value": value})
                self._sql.execute(
                    "INSERT INTO records VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET line = ?",
                    (name, line, line),
                )

    def _scalar(self, query: str, *values: int) -> Any:
        return self._sql.execute(query, values).fetchone()[0]


class OutboxFile:
    """Opens, checks and repairs the `Database`. With no path, nothing is ever stored."""

    def __init__(self, path: Path | None) -> None:
        self.database: Database | None = None
        self.error: str | None = None
        self.damage: str | None = None
        """What was wrong at the last `salvage`, unless it was only a disk error."""
        self._path = path
        self._stats: dict[Path, os.stat_result] = {}
        self._retry = Backoff(1.0, 30.0)

    def open(self) -> None:
        if self._path:
            if _rescue_files(self._path):
                raise OSError("an earlier repair was not finished")
            # SQLite would begin anew in silence, and delete the write-ahead log.
            stats = _stats_of(self._path)
            if stats and not (self._path in stats and stats[self._path].st_size):
                raise DamageError("it was emptied")
            self.database = Database(self._path)
            self._stats = _stats_of(self._path)

    def check(self) -> None:
        """Raises if a file was deleted or cut short: SQLite does not notice either."""
        if self._path and self.database:
            stats = _stats_of(self._path)
            for file, before in self._stats.items():
                if file not in stats or not os.path.samestat(stats[file], before):
                    raise DamageError("it was deleted")
                if stats[file].st_size < before.st_size:
                    raise DamageError("it was cut short")

    def read_after(self, number: int, limit: int) -> list[Entry]:
        self.check()
        return self.database.read_after(number, limit) if self.database else []

    def write(self, change: Callable[[Database], None], is_final: bool) -> None:
        """Backs off after a disk error. Raises only if the file is damaged."""
        if not self._path or (self._retry.wait_s and not is_final):
            return
        self.check()
        try:
            if self.database:
                change(self.database)
            else:
                self._write_new_file(self._path, change)
        except _DISK_ERRORS as error:
            self._report(f"cannot be written ({_describe(error)})")
            self._retry.fail()
        except sqlite3.Error:
            self._retry.fail()
            raise
        else:
            if self.error:
                log.info("%s can be written again", self._path)
            self.error = None
            self._retry.reset()
        # A file that was deleted during the write stays listed, so the next check notices.
        self._stats |= _stats_of(self._path)

    def salvage(self, cause: Exception, unsent: range = range(0)) -> list[dict[str, Any]]:
        """Every line with a good checksum. The next `write` begins a new file, if it may."""
        assert self._path
        self.damage = None
        try:
            if isinstance(cause, NewerFormatError):
                raise cause
            found = list(_salvage_lines(self._path))
            found += self.database.read_surviving(unsent) if self.database else ()
        except NewerFormatError:
            self._report("was written by a newer version; upgrade, or move it away")
        except OSError as error:
            self._report(f"cannot be read ({_describe(error)})")
        else:
            if not isinstance(cause, _DISK_ERRORS):
                self.damage = str(cause)
                log.error("%s is damaged (%s); what is whole in it is kept", self._path, cause)
            return found
        finally:
            self.close()
        self._path = None
        return []

    def close(self) -> None:
        if self.database:
            self.database.close()
        self.database, self._stats = None, {}

    def _write_new_file(self, path: Path, change: Callable[[Database], None]) -> None:
        _begin_repair(path)
        database = Database(path)
        try:
            change(database)
        except BaseException:
            database.close()
            raise
        self.database = database
        _finish_repair(path, keep_copy=bool(self.damage))

    def _report(self, problem: str) -> None:
        problem = f"{self._path} {problem}"
        if not self.error:
            log.error("%s; events wait in memory, and would not survive a restart", problem)
        self.error = problem


def _with_wal(path: Path) -> tuple[Path, Path]:
    return path, Path(f"{path}-wal")


def _rescue_files(path: Path) -> list[Path]:
    """There are none unless a repair is unfinished."""
    return list(path.parent.glob(f"{path.name}*.rescue"))


def _salvage_lines(path: Path) -> Iterator[dict[str, Any]]:
    """In no order, with old revisions of a record among them."""
    for file in [*_rescue_files(path), *filter(Path.exists, _with_wal(path))]:
        yield from LINES.find(file.read_bytes())


def _begin_repair(path: Path) -> None:
    for file in filter(Path.exists, _with_wal(path)):
        if next(LINES.find(file.read_bytes()), None) or not _rescue_files(path):
            file.rename(f"{file}.{secrets.token_hex(4)}.rescue")
        else:
            file.unlink()


def _finish_repair(path: Path, keep_copy: bool) -> None:
    for file in sorted(_rescue_files(path), key=lambda file: file.stat().st_size):
        if keep_copy:
            file.replace(path.with_suffix(".damaged"))
        else:
            file.unlink()


def _stats_of(path: Path) -> dict[Path, os.stat_result]:
    """Of the file and its write-ahead log, where they exist."""
    stats = {}
    for file in _with_wal(path):
        with suppress(OSError):
            stats[file] = file.stat()
    return stats


def _describe(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
