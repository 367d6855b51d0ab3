"""Reads a connection on a thread of its own.

The pipeline's pauses then lose no packets and skew no arrival times, and a call that hangs in a
driver or a name look-up neither hides an outage nor delays a stop.
"""

import queue
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Generic, TypeVar

from appliance.capture.errors import CaptureError
from appliance.capture.packets import Packet, Shot

# Longer than a Wi-Fi stall, and well inside the 15 s in which a dead camera is to be reported.
SILENCE_S = 10.0
# Two seconds of raw 480p.
MOST_WAITING_BYTES = 16 * 2**20
STOP_CHECK_S = 0.5

Item = TypeVar("Item", Packet, Shot)


class Relay(Generic[Item]):
    def __init__(
        self,
        connection: Callable[[threading.Event], Generator[Item, None, None]],
        on_drop: Callable[[], None],
        max_bytes: int = MOST_WAITING_BYTES,
    ) -> None:
        """`connection` yields until it fails, or until the event that it is given is set."""
        self._connection: Callable[[threading.Event], Generator[Item, None, None]] = connection
        self._on_drop = on_drop
        self._max_bytes = max_bytes
        self._waiting: queue.SimpleQueue[Item | Exception] = queue.SimpleQueue()
        self._abandoned = threading.Event()
        # Each is written by one thread only.
        self._bytes_in = self._bytes_out = self._dropped = 0

    def items(self, stop: threading.Event) -> Generator[Item, None, None]:
        threading.Thread(target=self._read, name="capture", daemon=True).start()
        reported = 0
        try:
            while (item := self._next(stop)) is not None:
                if isinstance(item, Exception):
                    raise item
                self._bytes_out += item.size
                while reported < self._dropped:
                    reported += 1
                    self._on_drop()
                yield item
        finally:
            self._abandoned.set()

    def _next(self, stop: threading.Event) -> Item | Exception | None:
        deadline_s = time.monotonic() + SILENCE_S
        while not stop.is_set():
            try:
                return self._waiting.get(timeout=STOP_CHECK_S)
            except queue.Empty:
                if time.monotonic() > deadline_s:
                    return CaptureError(f"no video has come for {SILENCE_S:.0f} s")
        return None

    def _read(self) -> None:
        try:
            with closing(self._connection(self._abandoned)) as items:
                for item in items:
                    self._pass_on(item)
                    if self._abandoned.is_set():
                        return
            self._waiting.put(CaptureError("the stream has ended"))
        except Exception as error:
            self._waiting.put(error)

    def _pass_on(self, item: Item) -> None:
        while self._bytes_in - self._bytes_out > self._max_bytes:
            if item.is_dispensable:
                self._dropped += 1
                return
            if self._abandoned.wait(0.05):
                return
        self._bytes_in += item.size
        self._waiting.put(item)
