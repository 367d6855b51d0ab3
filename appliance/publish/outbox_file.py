"""The outbox's file, on a disk that may be full or read-only. It may be damaged or deleted."""

import logging
import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from appliance.publish import rescue
from appliance.publish.backoff import Backoff
from appliance.publish.database import Database
from appliance.publish.lines import DamageError, NewerFormatError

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
            if rescue.is_unfinished(self._path):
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
            found = list(rescue.read(self._path))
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
        rescue.make_way(path)
        database = Database(path)
        try:
            change(database)
        except BaseException:
            database.close()
            raise
        self.database = database
        rescue.finish(path, keep_copy=bool(self.damage))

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
