"""A thread for work that may be skipped but must never be waited for."""

import logging
import queue
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)


class Background:
    def __init__(self, name: str, most_waiting: int) -> None:
        self._most_waiting = most_waiting
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def offer(self, job: Callable[[], object]) -> bool:
        """False if too much is waiting already."""
        has_room = self._jobs.qsize() < self._most_waiting
        if has_room:
            self._jobs.put(job)
        return has_room

    def insist(self, job: Callable[[], object]) -> None:
        """For a rare job that must follow those before it."""
        self._jobs.put(job)

    def finish(self, patience_s: float | None) -> None:
        self._jobs.put(None)
        self._thread.join(patience_s)

    def _run(self) -> None:
        while job := self._jobs.get():
            try:
                job()
            except Exception:
                log.exception("a fault in the %s thread", self._thread.name)
            del job
