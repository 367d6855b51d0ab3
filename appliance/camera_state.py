"""Saves a camera's learnt scene and loads its taught actions, on background threads.

Frames never wait for the disk, or for taught actions to be fitted to a new model.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from appliance.anomaly.model import SceneModel
from appliance.anomaly.store import SceneStore
from appliance.errors import ApplianceError
from appliance.frame import Image
from appliance.inference import taught_file
from appliance.inference.heads import Heads
from appliance.inference.model import Accelerator, Embedding, State, Tensor, describe
from appliance.teaching import load_heads

log = logging.getLogger(__name__)

# A save takes milliseconds, so one that is not done by then is stuck.
MAX_SAVE_S = 60.0
# A cancelled refit stops at its next inference, which should be over before the accelerator closes.
CANCEL_TIMEOUT_S = 1.0

_T = TypeVar("_T")
_Stamp = tuple[int, int] | None
"""A file's inode and modification time, or None if it is missing."""


class SceneSaver:
    """Runs the store on a background thread, with a detached copy of the scene model."""

    def __init__(self, store: SceneStore, model: SceneModel) -> None:
        self._store, self._model = store, model
        self._job: tuple[Future[None], SceneModel] | None = None
        self._began_s = 0.0

    def poll(self) -> None:
        """Takes the last job's result and starts the next, unless it is still running."""
        if self._job:
            future, detached = self._job
            if not future.done():
                if time.monotonic() - self._began_s > MAX_SAVE_S:
                    raise ApplianceError(
                        "the learnt scene cannot be saved: the disk does not answer"
                    )
                return
            self._job = None
            self._model.reattach(detached)
            future.result()
        copy, self._began_s = self._model.detach(), time.monotonic()
        self._job = _run_in_background("scene store", lambda: self._store.maintain(copy)), copy

    def save(self) -> None:
        if self._job:
            (future, detached), self._job = self._job, None
            # If it failed, the save below does its work or raises the same error.
            wait([future])
            self._model.reattach(detached)
        self._store.save(self._model)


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
        future = _run_in_background("taught actions", lambda: self._read(stamp, cancellable))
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
            if index["model"] != describe().hash:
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


def _run_in_background(name: str, work: Callable[[], _T]) -> Future[_T]:
    """On a daemon thread. An executor's threads would block the exit while a disk hangs."""
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future


def _file_stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
