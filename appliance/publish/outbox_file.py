"""The outbox's file, on a disk that may be full or read-only. It may be damaged or deleted.

The outbox's two tables, in a file or in memory.

Gets what can be got out of an outbox that SQLite cannot open, and makes way for a new one.

The old files keep a `.rescue` name until the new one holds their content, so a power cut at any
step loses nothing more.

The outbox's stored form: JSON lines that vouch for themselves.

Each has a checksum and a version, so it can be found in the bytes of a file that SQLite can no
longer read, and a flipped bit is never published as an event.

A message in the outbox, and what it is worth when there is no room for all.
"""

import json
import logging
import os
import re
import secrets
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from appliance.backoff import Backoff
from appliance.storage import give_to_folder_owner, make_private_folder

EventJson = dict[str, Any]

_WORTH_BY_ACTION = {"fall": 4, "fight": 3, "walk": 0, "run": 0}
_WORTH_BY_TYPE = {"inactivity": 4, "tamper": 3, "health": 3, "crossing": 1, "presence": 0}
_USUAL_WORTH = 2


@dataclass(frozen=True, slots=True)
class Entry:
    """Its times count from a boot, so that they can be put right when the wall clock is."""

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
    """The Unix time of the boot, as believed when it was queued."""
    anchor: int
    """The entry whose clock it shares: an end keeps to its start's, so that durations hold."""

    @property
    def worth(self) -> int | None:
        """None for a start, which may only be dropped together with its end."""
        return None if self.message["phase"] == "start" else importance(self.message)


def importance(message: EventJson) -> int:
    if message.get("test"):
        return 0
    if message["type"] == "action":
        return _WORTH_BY_ACTION.get(message["label"], _USUAL_WORTH)
    return _WORTH_BY_TYPE.get(message["type"], _USUAL_WORTH)


VERSION = 1

_LINE = re.compile(rb"@(\d{1,4}):([0-9a-f]{8}):(\{[ -~]*\})\n")


class DamageError(Exception):
    pass


class NewerFormatError(Exception):
    pass


def encode(value: dict[str, Any]) -> bytes:
    # With no @ inside, the start of a line is never mistaken.
    body = json.dumps(value, separators=(",", ":")).replace("@", r"\u0040").encode()
    return b"@%d:%08x:%s\n" % (VERSION, zlib.crc32(body, VERSION), body)


def decode(line: object) -> dict[str, Any]:
    match = _LINE.fullmatch(line) if isinstance(line, bytes) else None
    if not match or int(match[2], 16) != zlib.crc32(match[3], int(match[1])):
        raise DamageError("a checksum is wrong")
    if int(match[1]) > VERSION:
        raise NewerFormatError
    value: dict[str, Any] = json.loads(match[3])
    return value


def find_all(content: bytes) -> Iterator[dict[str, Any]]:
    for piece in re.finditer(rb"@[ -?A-~]+\n", content):
        try:
            yield decode(piece[0])
        except DamageError:
            continue


def is_unfinished(path: Path) -> bool:
    return bool(_set_aside(path))


def read(path: Path) -> Iterator[dict[str, Any]]:
    """Every whole line, in no order, with old versions of a record among them."""
    for file in [*_set_aside(path), *_in_use(path)]:
        yield from find_all(file.read_bytes())


def make_way(path: Path) -> None:
    for file in _in_use(path):
        if next(find_all(file.read_bytes()), None) or not is_unfinished(path):
            file.rename(f"{file}.{secrets.token_hex(4)}.rescue")
        else:
            file.unlink()


def finish(path: Path, keep_copy: bool) -> None:
    for file in sorted(_set_aside(path), key=lambda file: file.stat().st_size):
        if keep_copy:
            file.replace(path.with_suffix(".damaged"))
        else:
            file.unlink()


def _in_use(path: Path) -> list[Path]:
    return [file for file in (path, Path(f"{path}-wal")) if file.exists()]


def _set_aside(path: Path) -> list[Path]:
    return list(path.parent.glob(f"{path.name}*.rescue"))


Row = tuple[int, int, int | None, bytes]

# One writer needs no shared memory, which a full disk would refuse. What is deleted is zeroed,
# so that a rescue does not find it and send it again.
_SET_UP = f"""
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


class Database:
    def __init__(self, path: Path | None) -> None:
        is_new = not (path and path.exists())
        if path and is_new:
            make_private_folder(path.parent)
            path.touch(0o600)
            give_to_folder_owner(path)
        self._sql = sqlite3.connect(path or ":memory:", timeout=0, check_same_thread=False)
        try:
            self._sql.execute("PRAGMA locking_mode = EXCLUSIVE")
            if (version := self._one("PRAGMA user_version")) > VERSION:
                raise NewerFormatError
            if not (version or is_new):
                raise DamageError("its tables are gone")
            self._sql.executescript(_SET_UP)
            if self._one("PRAGMA quick_check(1)") != "ok":
                raise DamageError("its pages do not fit together")
        except BaseException:
            self.close()
            if path and is_new:
                # The next start would take an unfinished file for a damaged one.
                for file in (path, Path(f"{path}-wal")):
                    file.unlink(missing_ok=True)
            raise

    def close(self) -> None:
        self._sql.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._sql:
            yield

    def count_after(self, number: int) -> int:
        return int(self._one("SELECT count(*) FROM entries WHERE number > ?", number))

    def after(self, number: int, limit: int) -> list[Entry]:
        query = "SELECT line FROM entries WHERE number > ? ORDER BY number LIMIT ?"
        return [Entry(**decode(line)) for (line,) in self._sql.execute(query, (number, limit))]

    def readable(self, numbers: range) -> Iterator[dict[str, Any]]:
        """The entries that the page cache or the open files still hold, passing over the rest.

        Newest first: those are the likeliest to be cached, and each failed read evicts a page.
        """
        query = "SELECT line FROM entries WHERE number <= ? ORDER BY number DESC LIMIT 1"
        number = numbers.stop - 1
        while number in numbers:
            with suppress(sqlite3.Error, DamageError):
                if not (row := self._sql.execute(query, (number,)).fetchone()):
                    return
                entry = decode(row[0])
                number = min(number, entry["number"])
                yield entry
            number -= 1

    def add(self, entry: Entry) -> None:
        self.add_rows([(entry.number, entry.start_number, entry.worth, encode(asdict(entry)))])

    def update(self, entries: Iterable[Entry]) -> None:
        lines_by_number = [(encode(asdict(entry)), entry.number) for entry in entries]
        self._sql.executemany("UPDATE entries SET line = ? WHERE number = ?", lines_by_number)

    def rows(self) -> Iterator[Row]:
        return self._sql.execute("SELECT * FROM entries")

    def add_rows(self, rows: Iterable[Row]) -> None:
        self._sql.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)

    def remove_up_to(self, number: int) -> None:
        self._sql.execute("DELETE FROM entries WHERE number <= ?", (number,))

    def drop_least_worth(self, begun_after: int, wanted: int) -> int:
        """Whole events only, oldest first among equals. Returns how many messages went."""
        query = (
            "SELECT number, start_number FROM entries WHERE worth IS NOT NULL AND start_number > ?"
            " ORDER BY worth, number LIMIT ?"
        )
        doomed: set[int] = set()
        for pair in self._sql.execute(query, (begun_after, wanted)).fetchall():
            if len(doomed) < wanted:
                doomed.update(pair)
        removal = "DELETE FROM entries WHERE number = ?"
        return max(self._sql.executemany(removal, [(n,) for n in doomed]).rowcount, 0)

    def records(self) -> list[dict[str, Any]]:
        return [decode(line) for (line,) in self._sql.execute("SELECT line FROM records")]

    def put_records(self, values: Mapping[str, Any], revision: int) -> None:
        """A value of None removes its record."""
        for name, value in values.items():
            if value is None:
                self._sql.execute("DELETE FROM records WHERE name = ?", (name,))
            else:
                line = encode({"name": name, "revision": revision, "value": value})
                self._sql.execute(
                    "INSERT INTO records VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET line = ?",
                    (name, line, line),
                )

    def _one(self, query: str, *values: int) -> Any:
        return self._sql.execute(query, values).fetchone()[0]


log = logging.getLogger(__name__)

FAULTS = (sqlite3.Error, DamageError, NewerFormatError, OSError)
"""After any of these, `salvage` gets what is left."""
_REFUSALS = (sqlite3.OperationalError, OSError)


class OutboxFile:
    def __init__(self, path: Path | None) -> None:
        self.database: Database | None = None
        self.error: str | None = None
        self.damage: str | None = None
        """What was wrong at the last `salvage`, unless the disk only refused."""
        self._path = path
        self._stats: dict[Path, os.stat_result] = {}
        self._retry = Backoff(1.0, 30.0)

    def open(self) -> None:
        if self._path:
            if is_unfinished(self._path):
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

    def write(self, change: Callable[[Database], None], is_last_chance: bool) -> None:
        """A disk that has refused is spared for a while. Raises only if the file is damaged."""
        if not self._path or (self._retry.wait_s and not is_last_chance):
            return
        self.check()
        try:
            if self.database:
                change(self.database)
            else:
                self._write_anew(self._path, change)
        except _REFUSALS as error:
            self._report(f"cannot be written ({_cause(error)})")
            self._retry.fail()
        except sqlite3.Error:
            self._retry.fail()
            raise
        else:
            if self.error:
                log.info("%s can be written again", self._path)
            self.error = None
            self._retry.reset()
        # A file that went during the write stays on the list, for the next check to miss.
        self._stats |= _stats_of(self._path)

    def salvage(self, fault: Exception, unsent: range = range(0)) -> list[dict[str, Any]]:
        """Every line that is whole. The next `write` begins a new file, if it may."""
        assert self._path
        self.damage = None
        try:
            if isinstance(fault, NewerFormatError):
                raise fault
            found = list(read(self._path))
            found += self.database.readable(unsent) if self.database else ()
        except NewerFormatError:
            self._report("was written by a newer version; upgrade, or move it away")
        except OSError as error:
            self._report(f"cannot be read ({_cause(error)})")
        else:
            if not isinstance(fault, _REFUSALS):
                self.damage = str(fault)
                log.error("%s is damaged (%s); what is whole in it is kept", self._path, fault)
            return found
        finally:
            self.close()
        self._path = None
        return []

    def close(self) -> None:
        if self.database:
            self.database.close()
        self.database, self._stats = None, {}

    def _write_anew(self, path: Path, change: Callable[[Database], None]) -> None:
        make_way(path)
        database = Database(path)
        try:
            change(database)
        except BaseException:
            database.close()
            raise
        self.database = database
        finish(path, keep_copy=bool(self.damage))

    def _report(self, problem: str) -> None:
        problem = f"{self._path} {problem}"
        if not self.error:
            log.error("%s; events wait in memory, and would not survive a restart", problem)
        self.error = problem


def _stats_of(path: Path) -> dict[Path, os.stat_result]:
    """Of the file and its write-ahead log, where they exist."""
    stats = {}
    for file in (path, Path(f"{path}-wal")):
        with suppress(OSError):
            stats[file] = file.stat()
    return stats


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
