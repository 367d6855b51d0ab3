"""Threads for calls that may hang for ever, such as those to a server or a failing disk."""

import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")


def in_background(name: str, call: Callable[[], _Result]) -> Future[_Result]:
    """On a daemon thread: a pool's threads are joined at exit, so one that hung would stop it."""
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future


class WorkQueue:
    """A worker thread with a bounded queue, for jobs that may be dropped but must not block."""

    def __init__(self, name: str, max_queued: int) -> None:
        self._max_queued = max_queued
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def is_idle(self) -> bool:
        """No job waits, though one may be running."""
        return self._jobs.empty()

    def offer(self, job: Callable[[], object]) -> bool:
        """Returns False, and drops the job, if the queue is full."""
        has_room = self._jobs.qsize() < self._max_queued
        if has_room:
            self._jobs.put(job)
        return has_room

    def force(self, job: Callable[[], object]) -> None:
        """Ignores the bound, for a rare job that must follow those before it."""
        self._jobs.put(job)

    def finish(self, timeout_s: float | None) -> None:
        self._jobs.put(None)
        self._thread.join(timeout_s)

    def _run(self) -> None:
        while job := self._jobs.get():
            try:
                job()
            except Exception:
                log.exception("a fault in the %s thread", self._thread.name)
            del job
