"""Saves and loads a camera's state, on background threads.

Frames never wait for the disk, or for taught actions to be fitted to a new model.
"""

import json
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from appliance.anomaly.model import SceneModel
from appliance.anomaly.store import SceneStore
from appliance.background import in_background
from appliance.errors import ApplianceError, NewerFormatError
from appliance.frame import Image
from appliance.inference import custom_actions, taught_file
from appliance.inference.heads import Heads
from appliance.inference.model import Accelerator, Embedding, State, Tensor
from appliance.rules.absence import Attendance, Period
from appliance.rules.fall_memory import Fallen, Room
from appliance.state import floor_store
from appliance.state.mark_store import MarkStore, Movements
from appliance.state.teaching import load_heads
from appliance.storage import write_atomically

log = logging.getLogger(__name__)

# A save takes milliseconds, so one that is not done by then is stuck.
MAX_SAVE_S = 60.0
# A cancelled refit stops at its next inference, which should be over before the accelerator closes.
CANCEL_TIMEOUT_S = 1.0
# Watched time is saved this often, so a power cut makes at most this much count as unwatched.
SAVE_WATCHED_EVERY_S = 120.0
ATTENDANCE_VERSION = 1
SAVE_FLOOR_EVERY_S = 600.0

_Save = Callable[[], None]
_Stamp = tuple[int, int] | None
"""A file's inode and modification time, or None if it is missing."""


class _Saves:
    """One save at a time on a background thread. One that hangs is an error too."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._job: Future[None] | None = None
        self._began_s = 0.0

    def poll(self, next_save: Callable[[], _Save | None]) -> None:
        """Calls `next_save` unless a save is running, and starts what it returns.

        Raises if the last one failed, or has not ended in time. The next does its work again.
        """
        job = self._job
        if job and not job.done():
            if time.monotonic() - self._began_s > MAX_SAVE_S:
                raise ApplianceError(f"{self._what} cannot be saved: the disk does not answer")
            return
        self._job = None
        if save := next_save():
            self._job, self._began_s = in_background(f"saving {self._what}", save), time.monotonic()
        if job:
            job.result()

    def wait(self) -> None:
        """Before a last save, which does the work of one that failed or raises the same error."""
        if self._job:
            wait([self._job])
        self._job = None


class SceneSaver:
    """Runs the store on a background thread, with a detached copy of the scene model."""

    def __init__(self, store: SceneStore, model: SceneModel) -> None:
        self._store, self._model = store, model
        self._saves = _Saves("the learnt scene")
        self._detached: SceneModel | None = None

    def poll(self) -> None:
        self._saves.poll(self._next_save)

    def save(self) -> None:
        self._saves.wait()
        self._reattach()
        self._store.save(self._model)

    def _next_save(self) -> _Save:
        self._reattach()
        self._detached = self._model.detach()
        return partial(self._store.maintain, self._detached)

    def _reattach(self) -> None:
        detached, self._detached = self._detached, None
        if detached:
            self._model.reattach(detached)


class MarkSaver:
    """Runs the mark store on a background thread, and drops the marks that were undone."""

    def __init__(self, state_folder: Path, report_problem: Callable[[str], None]) -> None:
        self._store = MarkStore(state_folder)
        self.marks = self._store.load(report_problem)
        self._saves = _Saves("marks")
        self._undone: set[str] = set()

    def poll(self) -> None:
        self._saves.poll(self._next_save)

    def save(self) -> None:
        self._saves.wait()
        self._drop_undone()
        self._write(self.marks.marked, self.marks.recent)
        self._drop_undone()

    def _next_save(self) -> _Save | None:
        self._drop_undone()
        if not self._store.has_work(self.marks):
            return None
        return partial(self._write, dict(self.marks.marked), dict(self.marks.recent))

    def _write(self, marked: Movements, recent: Movements) -> None:
        self._undone = self._store.save(marked, recent)

    def _drop_undone(self) -> None:
        while self._undone:
            self.marks.marked.pop(self._undone.pop(), None)


class RoomStore:
    """`floor.json`. Who has fallen is written at once, and the floor map now and then."""

    def __init__(self, state_folder: Path, report_problem: Callable[[str], None]) -> None:
        self._path, self.room = state_folder / floor_store.NAME, Room()
        self._saves = _Saves("the floor map and who has fallen")
        self._may_write = True
        try:
            self.room = floor_store.decode(self._path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, NewerFormatError) as error:
            self._may_write = not isinstance(error, NewerFormatError)
            report_problem(
                f"{self._path} cannot be read ({error}), so the floor is learnt afresh, and "
                "someone who fell before this start is not looked for"
            )
        self._content, self._fallen = floor_store.encode(self.room), self.room.fallen
        self._checked_s = time.monotonic()

    def poll(self) -> None:
        self._saves.poll(self._next_save)

    def save(self) -> None:
        self._saves.wait()
        self._write(floor_store.encode(self.room), self.room.fallen)

    def _next_save(self) -> _Save | None:
        now_s = time.monotonic()
        if self.room.fallen == self._fallen and now_s - self._checked_s < SAVE_FLOOR_EVERY_S:
            return None
        self._checked_s = now_s
        return partial(self._write, floor_store.encode(self.room), self.room.fallen)

    def _write(self, content: bytes, fallen: list[Fallen]) -> None:
        if self._may_write and content != self._content:
            write_atomically(self._path, content)
        self._content, self._fallen = content, fallen


class AttendanceStore:
    """`absence.json`. It is written only when it changes, so never without `absence`."""

    def __init__(self, state_folder: Path, report_problem: Callable[[str], None]) -> None:
        self._path, self._report_problem = state_folder / "absence.json", report_problem
        self._saved = Attendance()
        self._saves = _Saves("the watched time")
        self._may_write = True

    def load(self) -> Attendance:
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["version"] > ATTENDANCE_VERSION:
                self._may_write = False
                raise ValueError("a newer release wrote it")
            judged_s = {entry: _finite(end_s) for entry, end_s in stored["judged_s"].items()}
            self._saved = Attendance(
                _periods(stored["periods"]), judged_s, _periods(stored["overdue"])
            )
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            self._report_problem(
                f"{self._path} cannot be read ({error}), so the time until now counts as unwatched"
            )
        return deepcopy(self._saved)

    def poll(self, attendance: Attendance) -> None:
        self._saves.poll(lambda: self._next_save(attendance))

    def save(self, attendance: Attendance) -> None:
        self._saves.wait()
        if attendance != self._saved:
            self._write(deepcopy(attendance))

    def _next_save(self, attendance: Attendance) -> _Save | None:
        is_due = _coarse(attendance) != _coarse(self._saved)
        return partial(self._write, deepcopy(attendance)) if is_due else None

    def _write(self, attendance: Attendance) -> None:
        if self._may_write:
            stored = {"version": ATTENDANCE_VERSION, **asdict(attendance)}
            write_atomically(self._path, json.dumps(stored).encode())
        self._saved = attendance


def _periods(stored: dict[str, dict[str, float]]) -> dict[str, Period]:
    periods = {}
    for entry, each in stored.items():
        start_s, end_s, watched_s = (_finite(each[k]) for k in ("start_s", "end_s", "watched_s"))
        if end_s <= start_s:
            raise ValueError("a period ends before it starts")
        periods[entry] = Period(start_s, end_s, watched_s, bool(each["has_moved"]))
    return periods


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError("a time is not finite")
    return float(value)


def _coarse(attendance: Attendance) -> object:
    """What is worth a write at once. Once someone has moved, watched time no longer matters."""
    periods = {
        entry: (each.end_s, None if each.has_moved else each.watched_s // SAVE_WATCHED_EVERY_S)
        for entry, each in attendance.periods.items()
    }
    return periods, attendance.overdue


@dataclass(frozen=True)
class _TaughtActions:
    stamp: _Stamp
    heads: Heads | None = None
    """None if the file has not changed, or cannot be used."""
    problems: tuple[str, ...] = ()


class TaughtActionsLoader:
    """Loads the taught actions whenever their file changes, and refits them to a new model."""

    def __init__(self, state_folder: Path, report_problem: Callable[[str], None]) -> None:
        self.pending_labels: tuple[str, ...] = ()
        """Of the refit that began at start-up, until it ends."""
        self._folder, self._path = state_folder, state_folder / taught_file.NAME
        self._report_problem = report_problem
        self._stamp: _Stamp = None
        self._job: tuple[Future[_TaughtActions], _CancellableAccelerator] | None = None

    def load(self, accelerator: Accelerator, refit_in_background: bool) -> Heads | None:
        """The first load, on the caller's thread. None if there is nothing to use yet."""
        if refit_in_background and (labels := self._labels_of_another_model()):
            self.pending_labels = labels
            return self.poll(accelerator)
        return self._apply(self._read(self._stamp, accelerator))

    def poll(self, accelerator: Accelerator) -> Heads | None:
        """New heads, if the last job loaded any. Starts the next unless that is still running."""
        heads = None
        if self._job:
            future, _ = self._job
            if not future.done():
                return None
            self._job, self.pending_labels = None, ()
            heads = self._apply(future.result())
        stamp, cancellable = self._stamp, _CancellableAccelerator(accelerator)
        future = in_background("taught actions", lambda: self._read(stamp, cancellable))
        self._job = future, cancellable
        return heads

    def cancel(self) -> None:
        """Drops the running job. The next `poll` does its work again."""
        if self._job:
            (future, accelerator), self._job = self._job, None
            accelerator.is_cancelled = True
            wait([future], CANCEL_TIMEOUT_S)

    def _apply(self, result: _TaughtActions) -> Heads | None:
        self._stamp = result.stamp
        for problem in result.problems:
            log.error("%s", problem)
            self._report_problem(problem)
        return result.heads

    def _read(self, last_stamp: _Stamp, accelerator: Accelerator) -> _TaughtActions:
        """Changes nothing, so any thread may run it."""
        if (stamp := _file_stamp(self._path)) == last_stamp:
            return _TaughtActions(stamp)
        is_gone = not self._folder.is_dir()
        problems = (f"{self._folder} is gone, and the taught actions with it",) if is_gone else ()
        try:
            return _TaughtActions(stamp, load_heads(self._folder, accelerator), problems)
        except ApplianceError as error:
            problem = f"{error}; the built-in actions still work"
            return _TaughtActions(stamp, None, (*problems, problem))

    def _labels_of_another_model(self) -> tuple[str, ...]:
        # A missing or damaged file is for `_read` to report.
        with suppress(ApplianceError), taught_file.opened(self._path) as (index, _):
            if not custom_actions.is_head_current(index):
                return taught_file.labels_in(index)
        return ()


class _CancellableAccelerator:
    def __init__(self, accelerator: Accelerator) -> None:
        self.is_cancelled = False
        self._accelerator = accelerator

    @property
    def name(self) -> str:
        return self._accelerator.name

    def infer(self, crop: Image, state: State | None) -> tuple[Embedding, State]:
        if self.is_cancelled:
            raise CancelledError
        return self._accelerator.infer(crop, state)

    def detect(self, crop: Image) -> tuple[Tensor, Tensor]:
        if self.is_cancelled:
            raise CancelledError
        return self._accelerator.detect(crop)


def _file_stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
