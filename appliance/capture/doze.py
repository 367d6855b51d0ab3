"""Doze: while nothing moves, only key frames are decoded.

Each key frame is compared with the one before, by frame differencing. The packets between them are
buffered, and are decoded after all if the two differ, so the start of a movement is not lost.
"""

import math
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.capture.decoder import DecodedStream
from appliance.capture.packets import Packet
from appliance.frame import Frame, Image
from appliance.thumbnail import despeckle, thumbnail

# Grey levels. Low, since a needless wake-up costs only CPU.
MIN_CHANGE = 8.0
MIN_CHANGED_PIXELS = 6
# Dynamic background, such as leaves or a clock, must change by this factor more than it did.
DYNAMIC_MARGIN = 1.5
# For each key frame: at one every 2 s, the raised threshold halves in a little over two minutes.
DYNAMIC_DECAY = 0.99

# The gate needs this long to learn a scene, and an object that pauses often moves again within it.
SETTLE_S = 3.0
# Where key frames come more often, as in MJPEG, some of them are buffered too.
MIN_CHECK_INTERVAL_S = 0.9
# An alert is late by one check interval at worst. With rarer key frames the camera stays awake.
MAX_CHECK_INTERVAL_S = 8.5
MAX_BUFFERED_BYTES = 16 * 2**20


class KeyFrameDifference:
    """Frame differencing with a threshold for each pixel, raised where wake-ups found nothing."""

    def __init__(self) -> None:
        self._reference: NDArray[np.float32] = np.zeros((0, 0), np.float32)
        self._dynamic = self._reference
        self._unconfirmed: NDArray[np.float32] | None = None

    def start(self, frame: Frame) -> None:
        """Sets the reference, as dozing starts. An unconfirmed change was dynamic background."""
        self._reference = thumbnail(frame).astype(np.float32)
        if self._dynamic.shape != self._reference.shape:
            self._dynamic = np.zeros_like(self._reference)
        elif self._unconfirmed is not None:
            dilated = cv2.dilate(self._unconfirmed, np.ones((3, 3), np.uint8))
            self._dynamic = np.maximum(self._dynamic, cast(NDArray[np.float32], dilated))
        self._unconfirmed = None

    def differs(self, frame: Frame) -> bool:
        before, now = self._reference, thumbnail(frame).astype(np.float32)
        if before.shape != now.shape:
            return True
        self._reference = now
        self._dynamic *= DYNAMIC_DECAY
        # Compensates for slow exposure drift, but not for a sudden illumination change.
        gain = min(max((cv2.mean(now)[0] + 1) / (cv2.mean(before)[0] + 1), 0.9), 1.1)
        change = cast(NDArray[np.float32], cv2.absdiff(now, before * gain))
        threshold = np.maximum(DYNAMIC_MARGIN * self._dynamic, MIN_CHANGE)
        changed = cast(Image, cv2.compare(change, threshold, cv2.CMP_GT))
        if cv2.countNonZero(despeckle(changed)) < MIN_CHANGED_PIXELS:
            return False
        # A global change says nothing of where the background is dynamic.
        self._unconfirmed = change if cv2.countNonZero(changed) < changed.size / 2 else None
        return True

    def confirm(self) -> None:
        """The pipeline found something, so the last difference was real."""
        self._unconfirmed = None


class Doze:
    """Wraps a `DecodedStream`, and skips decoding while the pipeline is not busy."""

    def __init__(self, decoded: DecodedStream, is_busy: Callable[[], bool]) -> None:
        self._decoded = decoded
        self._is_busy = is_busy
        self._difference = KeyFrameDifference()
        self._buffer: list[Packet] = []
        """From the last key frame that was checked; empty while awake."""
        self._buffered_bytes = 0
        self._busy_s: float | None = None
        self._key_s = float("-inf")
        self._key_interval_s = 0.0
        self._can_doze = True

    @property
    def next_check_s(self) -> float:
        """While it dozes, when the next key frame that it will decode is expected."""
        if not self._buffer:
            return -math.inf
        return self._buffer[0].time_s + max(self._key_interval_s, MIN_CHECK_INTERVAL_S)

    def frames(self, packet: Packet, due_s: float = -math.inf) -> Iterator[Frame]:
        busy = self._is_busy()
        if busy:
            self._difference.confirm()
        if busy or self._busy_s is None:
            self._busy_s = packet.time_s
        if packet.is_key:
            self._key_interval_s, self._key_s = packet.time_s - self._key_s, packet.time_s
        keys_are_frequent = packet.is_key and self._key_interval_s <= MAX_CHECK_INTERVAL_S
        if self._buffer:
            yield from self._wake(packet) if busy else self._doze(packet)
        elif keys_are_frequent and self._can_doze and packet.time_s - self._busy_s >= SETTLE_S:
            yield from self._start_dozing(packet)
        else:
            yield from self._decoded.frames(packet, due_s)

    def flush(self) -> Iterator[Frame]:
        """Decodes the buffer too, since the last moments before a failure may show its cause."""
        yield from self._decode_buffer()
        yield from self._decoded.flush()

    def _start_dozing(self, key: Packet) -> Iterator[Frame]:
        yield from self._decoded.flush()
        if frame := self._decoded.key_frame(key):
            self._difference.start(frame)
            self._buffer, self._buffered_bytes = [key], key.size
            yield frame
        else:
            # Its key frames are not whole pictures, as with intra refresh.
            self._can_doze = False
            yield from self._decoded.frames(key)

    def _doze(self, packet: Packet) -> Iterator[Frame]:
        interval_s = packet.time_s - self._buffer[0].time_s
        is_full = (
            interval_s > MAX_CHECK_INTERVAL_S
            or self._buffered_bytes + packet.size > MAX_BUFFERED_BYTES
        )
        if packet.is_key and (is_full or interval_s >= MIN_CHECK_INTERVAL_S):
            frame = self._decoded.key_frame(packet)
            if frame and not self._difference.differs(frame):
                self._buffer, self._buffered_bytes = [packet], packet.size
                yield frame
            else:
                yield from self._wake(packet)
        elif is_full:
            yield from self._wake(packet)
        else:
            self._buffer.append(packet)
            self._buffered_bytes += packet.size

    def _wake(self, packet: Packet) -> Iterator[Frame]:
        self._buffer.append(packet)
        self._busy_s = packet.time_s
        yield from self._decode_buffer()

    def _decode_buffer(self) -> Iterator[Frame]:
        buffered, self._buffer = self._buffer, []
        if len(buffered) > 1:
            self._decoded.allow_delay_of(buffered[0])
            # The first is the key frame, which has been yielded already.
            yield from islice(chain.from_iterable(map(self._decoded.frames, buffered)), 1, None)
