"""Reads a connection on a thread of its own.

The pipeline's pauses then lose no packets and skew no arrival times, and a call that hangs in a
driver or a name look-up neither hides an outage nor delays a stop.
"""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from appliance.capture.errors import CaptureError
from appliance.capture.packets import Packet

# Longer than a Wi-Fi stall, and well inside the 15 s in which a dead camera is to be reported.
SILENCE_S = 10.0
# Two seconds of raw 480p, or half a minute of a usual H.264 stream.
MOST_WAITING_BYTES = 16 * 2**20
STOP_CHECK_S = 0.5

Connection = Callable[[threading.Event], Generator[Packet, None, None]]
"""Connects, then yields packets until it fails or the event is set."""


class Relay:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._waiting: queue.SimpleQueue[Packet | Exception] = queue.SimpleQueue()
        self._abandoned = threading.Event()
        # Each is written by one thread only.
        self._bytes_in = self._bytes_out = 0

    def packets(self, stop: threading.Event) -> Iterator[Packet]:
        threading.Thread(target=self._read, name="capture", daemon=True).start()
        try:
            while (item := self._next(stop)) is not None:
                if isinstance(item, Exception):
                    raise item
                self._bytes_out += item.data.size
                yield item
        finally:
            self._abandoned.set()

    def _next(self, stop: threading.Event) -> Packet | Exception | None:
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
            with closing(self._connection(self._abandoned)) as packets:
                for packet in packets:
                    self._bytes_in += packet.data.size
                    self._waiting.put(packet)
                    while self._bytes_in - self._bytes_out > MOST_WAITING_BYTES:
                        if self._abandoned.wait(0.05):
                            return
                    if self._abandoned.is_set():
                        return
            self._waiting.put(CaptureError("the stream has ended"))
        except Exception as error:
            self._waiting.put(error)
