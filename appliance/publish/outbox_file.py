"""The outbox's file, on a disk that may be full, read-only or damaged."""

import logging
import sqlite3
from collections.abc import Callable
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
        self._path = path
        self._was_damaged = False
        self._retry = Backoff(1.0, 30.0)

    def open(self) -> None:
        if self._path:
            if rescue.is_unfinished(self._path):
                raise OSError("an earlier repair was not finished")
            self.database = Database(self._path)

    def write(self, change: Callable[[Database], None], is_last_chance: bool) -> None:
        """A disk that has refused is spared for a while. Raises only if the file is damaged."""
        if not self._path or (self._retry.wait_s and not is_last_chance):
            return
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

    def salvage(self, fault: Exception) -> list[dict[str, Any]]:
        """Every line that is whole. The next `write` begins a new file, if it may."""
        assert self._path
        self.close()
        try:
            if isinstance(fault, NewerFormatError):
                raise fault
            found = list(rescue.read(self._path))
        except NewerFormatError:
            self._report("was written by a newer version; upgrade, or move it away")
        except OSError as error:
            self._report(f"cannot be read ({_cause(error)})")
        else:
            self._was_damaged = not isinstance(fault, _REFUSALS)
            if self._was_damaged:
                log.error("%s is damaged (%s); what is whole in it is kept", self._path, fault)
            return found
        self._path = None
        return []

    def close(self) -> None:
        if self.database:
            self.database.close()
        self.database = None

    def _write_anew(self, path: Path, change: Callable[[Database], None]) -> None:
        rescue.make_way(path)
        database = Database(path)
        try:
            change(database)
        except BaseException:
            database.close()
            raise
        self.database = database
        rescue.finish(path, keep_copy=self._was_damaged)

    def _report(self, problem: str) -> None:
        problem = f"{self._path} {problem}"
        if not self.error:
            log.error("%s; events wait in memory, and would not survive a restart", problem)
        self.error = problem


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
