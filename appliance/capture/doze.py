"""While nothing moves, decodes key frames only, and holds the packets between in case it does.

Tells whether a dozing camera's key frame differs from the one before.
"""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import cast

import cv2
import numpy as np

from appliance.capture.decoder import Decoding
from appliance.capture.packets import Packet
from appliance.frame import Frame
from appliance.motion.blobs import despeckle
from appliance.motion.picture import Plane, above, shrink

# Grey levels. Low, since a needless waking costs only CPU.
MIN_CHANGE = 8.0
MIN_CHANGED_PIXELS = 6
# What changed for no reason, such as leaves or a clock, must change this much more to wake it.
RESTLESS_MARGIN = 1.5
# For each key frame: at one every 2 s, the allowance halves in a little over two minutes.
RESTLESS_FADING = 0.99


class KeyFrameWatch:
    def __init__(self) -> None:
        self._last: Plane = np.zeros((0, 0), np.float32)
        self._restless: Plane = self._last
        self._unexplained: Plane | None = None

    def start(self, frame: Frame) -> None:
        """The camera falls asleep on this picture."""
        self._last = shrink(frame).astype(np.float32)
        if self._restless.shape != self._last.shape:
            self._restless = np.zeros_like(self._last)
        elif self._unexplained is not None:
            spread = cv2.dilate(self._unexplained, np.ones((3, 3), np.uint8))
            self._restless = np.maximum(self._restless, cast(Plane, spread))
        self._unexplained = None

    def differs(self, frame: Frame) -> bool:
        before, now = self._last, shrink(frame).astype(np.float32)
        if before.shape != now.shape:
            return True
        self._last = now
        self._restless *= RESTLESS_FADING
        # Exposure may creep, but a sudden change of light is worth a look.
        gain = min(max((cv2.mean(now)[0] + 1) / (cv2.mean(before)[0] + 1), 0.9), 1.1)
        change = cast(Plane, cv2.absdiff(now, before * gain))
        changed = above(change, np.maximum(RESTLESS_MARGIN * self._restless, MIN_CHANGE))
        if cv2.countNonZero(despeckle(changed)) < MIN_CHANGED_PIXELS:
            return False
        # A change of the whole picture says nothing of which places are restless.
        self._unexplained = change if cv2.countNonZero(changed) < changed.size / 2 else None
        return True

    def confirm(self) -> None:
        """The pipeline found something, so the last difference was real."""
        self._unexplained = None


# The gate needs this long to learn a scene, and a mover that pauses is often back within it.
SETTLE_S = 3.0
# Where key frames come more often, as in MJPEG, some of them are held too.
MIN_NAP_S = 0.9
# An alert is late by one nap at worst. With rarer key frames the camera stays awake.
MAX_NAP_S = 8.5
MAX_HELD_BYTES = 16 * 2**20


class Doze:
    def __init__(self, decoding: Decoding, is_busy: Callable[[], bool]) -> None:
        self._decoding = decoding
        self._is_busy = is_busy
        self._watch = KeyFrameWatch()
        self._held: list[Packet] = []
        """From the last key frame that was looked at; empty while awake."""
        self._held_bytes = 0
        self._busy_s: float | None = None
        self._key_s = float("-inf")
        self._can_doze = True

    def frames(self, packet: Packet) -> Iterator[Frame]:
        busy = self._is_busy()
        if busy:
            self._watch.confirm()
        if busy or self._busy_s is None:
            self._busy_s = packet.time_s
        keys_are_frequent = packet.is_key and packet.time_s - self._key_s <= MAX_NAP_S
        if packet.is_key:
            self._key_s = packet.time_s
        if self._held:
            yield from self._wake(packet) if busy else self._nap(packet)
        elif keys_are_frequent and self._can_doze and packet.time_s - self._busy_s >= SETTLE_S:
            yield from self._fall_asleep(packet)
        else:
            yield from self._decoding.frames(packet)

    def last_frames(self) -> Iterator[Frame]:
        """What a camera saw just before it died may be why it died."""
        yield from self._catch_up()
        yield from self._decoding.last_frames()

    def _fall_asleep(self, key: Packet) -> Iterator[Frame]:
        yield from self._decoding.last_frames()
        if frame := self._decoding.key_frame(key):
            self._watch.start(frame)
            self._held, self._held_bytes = [key], key.size
            yield frame
        else:
            # Its key frames are no whole pictures, as with intra refresh.
            self._can_doze = False
            yield from self._decoding.frames(key)

    def _nap(self, packet: Packet) -> Iterator[Frame]:
        nap_s = packet.time_s - self._held[0].time_s
        is_full = nap_s > MAX_NAP_S or self._held_bytes + packet.size > MAX_HELD_BYTES
        if packet.is_key and (is_full or nap_s >= MIN_NAP_S):
            frame = self._decoding.key_frame(packet)
            if frame and not self._watch.differs(frame):
                self._held, self._held_bytes = [packet], packet.size
                yield frame
            else:
                yield from self._wake(packet)
        elif is_full:
            yield from self._wake(packet)
        else:
            self._held.append(packet)
            self._held_bytes += packet.size

    def _wake(self, packet: Packet) -> Iterator[Frame]:
        self._held.append(packet)
        self._busy_s = packet.time_s
        yield from self._catch_up()

    def _catch_up(self) -> Iterator[Frame]:
        held, self._held = self._held, []
        if len(held) > 1:
            self._decoding.excuse_lateness_of(held[0])
            # The first is the key frame, which has been given out already.
            yield from islice(chain.from_iterable(map(self._decoding.frames, held)), 1, None)
