"""While nothing moves, decodes key frames only, and holds the packets between in case it does."""

from collections.abc import Callable, Iterator
from itertools import chain, islice

from appliance.capture.decoding import Decoding
from appliance.capture.key_frame_watch import KeyFrameWatch
from appliance.capture.packets import Packet
from appliance.frame import Frame

# The gate needs this long to learn a scene, and a mover that pauses is often back within it.
SETTLE_S = 3.0
# Where key frames come more often, as in MJPEG, some of them are held too.
SHORTEST_NAP_S = 0.9
# An alert is late by one nap at worst. With rarer key frames the camera stays awake.
LONGEST_NAP_S = 8.5
MOST_HELD_BYTES = 16 * 2**20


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
        keys_are_frequent = packet.is_key and packet.time_s - self._key_s <= LONGEST_NAP_S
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
        is_full = nap_s > LONGEST_NAP_S or self._held_bytes + packet.size > MOST_HELD_BYTES
        if packet.is_key and (is_full or nap_s >= SHORTEST_NAP_S):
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
