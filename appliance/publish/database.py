"""The outbox's two tables, in a file or in memory."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from appliance.publish import lines
from appliance.publish.entry import Entry
from appliance.storage import give_to_folder_owner, make_private_folder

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
PRAGMA user_version = {lines.VERSION};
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
            if (version := self._one("PRAGMA user_version")) > lines.VERSION:
                raise lines.NewerFormatError
            if not (version or is_new):
                raise lines.DamageError("its tables are gone")
            self._sql.executescript(_SET_UP)
            if self._one("PRAGMA quick_check(1)") != "ok":
                raise lines.DamageError("its pages do not fit together")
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
        return [
            Entry(**lines.decode(line)) for (line,) in self._sql.execute(query, (number, limit))
        ]

    def readable(self, numbers: range) -> Iterator[dict[str, Any]]:
        """The entries that the page cache or the open files still hold, passing over the rest.

        Newest first: those are the likeliest to be cached, and each failed read evicts a page.
        """
        query = "SELECT line FROM entries WHERE number <= ? ORDER BY number DESC LIMIT 1"
        number = numbers.stop - 1
        while number in numbers:
            with suppress(sqlite3.Error, lines.DamageError):
                if not (row := self._sql.execute(query, (number,)).fetchone()):
                    return
                entry = lines.decode(row[0])
                number = min(number, entry["number"])
                yield entry
            number -= 1

    def add(self, entry: Entry) -> None:
        self.add_rows(
            [(entry.number, entry.start_number, entry.worth, lines.encode(asdict(entry)))]
        )

    def update(self, entries: Iterable[Entry]) -> None:
        lines_by_number = [(lines.encode(asdict(entry)), entry.number) for entry in entries]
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
        return [lines.decode(line) for (line,) in self._sql.execute("SELECT line FROM records")]

    def put_records(self, values: Mapping[str, Any], revision: int) -> None:
        """A value of None removes its record."""
        for name, value in values.items():
            if value is None:
                self._sql.execute("DELETE FROM records WHERE name = ?", (name,))
            else:
                line = lines.encode({"name": name, "revision": revision, "value": value})
                self._sql.execute(
                    "INSERT INTO records VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET line = ?",
                    (name, line, line),
                )

    def _one(self, query: str, *values: int) -> Any:
        return self._sql.execute(query, values).fetchone()[0]
