"""The one thread that touches the outbox and the broker. It sleeps unless there is work."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from appliance.publish.publisher import Publisher

log = logging.getLogger(__name__)

MOST_WAITING = 10_000
# Jobs that are waiting share one write to the disk, but the first must not wait long for it.
# In CPU time, or a busy board would write once for every job and fall further behind.
BATCH_S = 0.01
# How long a backlog may hold up a shutdown. It is safe on the disk anyway.
FAREWELL_S = 3.0

_Result = TypeVar("_Result")


class Courier:
    def __init__(self, publisher: Publisher) -> None:
        self.progress_s = time.monotonic()
        self._publisher = publisher
        self._jobs: queue.Queue[Callable[[Publisher], object]] = queue.Queue(MOST_WAITING)
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, name="courier", daemon=True)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._is_stopping = True
        self._publisher.link.wake()
        self._thread.join()

    def post(self, job: Callable[[Publisher], object]) -> None:
        """From any other thread. Jobs run in order."""
        self._jobs.put(job)
        self._publisher.link.wake()

    def ask(self, job: Callable[[Publisher], _Result], timeout_s: float = 30.0) -> _Result:
        answer: Future[_Result] = Future()

        def do(publisher: Publisher) -> None:
            try:
                answer.set_result(job(publisher))
            except Exception as error:
                answer.set_exception(error)

        self.post(do)
        return answer.result(timeout_s)

    def _run(self) -> None:
        publisher = self._publisher
        while not (self._is_stopping and self._jobs.empty()):
            self.progress_s = time.monotonic()
            publisher.follow_clock()
            publisher.flush(has_news=self._do_jobs())
            if self._jobs.empty() and not self._is_stopping:
                publisher.wait()
            else:
                publisher.wait(0.0)
        publisher.leave(FAREWELL_S)

    def _do_jobs(self) -> bool:
        had_any = not self._jobs.empty()
        until_s = time.thread_time() + BATCH_S
        while not self._jobs.empty() and time.thread_time() < until_s:
            try:
                self._jobs.get()(self._publisher)
            except Exception:
                log.exception("a fault in publishing")
        return had_any
