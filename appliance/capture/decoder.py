"""From a live source's packets to frames, dropping frames when their reader falls behind."""

import time
from collections.abc import Callable, Iterator
from typing import Protocol

import av

from appliance.capture.packets import Codec, Packet
from appliance.capture.pictures import FrameMaker, Orientation
from appliance.frame import Frame

# A frame that has waited longer is dropped, so that an overloaded board's alerts stay timely.
MAX_LATE_S = 2.0
# This much later still, decoding alone is too slow, and skips to a key frame.
HOPELESS_S = 2.0
# However late, a frame is given out this often.
MAX_GAP_S = 1.0


class Decoder(Protocol):
    def decode(self, packet: Packet) -> list[av.VideoFrame]:
        """The pictures that this packet completes. A damaged packet completes none."""

    def drain(self) -> list[av.VideoFrame]:
        """The pictures still inside. A key frame must come next."""

    def close(self) -> None: ...


class SoftwareDecoder:
    def __init__(self, coding: Codec) -> None:
        self._context = coding.decoder

    def decode(self, packet: Packet) -> list[av.VideoFrame]:
        return self._decode(packet.data)

    def drain(self) -> list[av.VideoFrame]:
        pictures = self._decode(None)
        self._context.flush_buffers()
        return pictures

    def close(self) -> None:
        # The ring keeps the coding for a while, and should not keep its pictures too.
        self._context.flush_buffers()

    def _decode(self, data: "av.Packet[av.stream.Stream] | None") -> list[av.VideoFrame]:
        try:
            return self._context.decode(data)
        except av.FFmpegError:
            return []


class Decoding:
    """One unbroken stream."""

    def __init__(
        self, coding: Codec, decoder: Decoder, mounting: Orientation, on_drop: Callable[[], None]
    ) -> None:
        self.coding = coding
        self._grace_s = 0.0
        self._decoder = decoder
        self._maker = FrameMaker(coding.pixel_aspect, mounting)
        self._on_drop = on_drop
        self._is_skipping = False
        self._given_s = self._packet_s = float("-inf")
        self._step_s = self._reordering_s = 0.0

    def frames(self, packet: Packet) -> Iterator[Frame]:
        now_s = time.monotonic()
        # Delay before arrival is no sign of overload, and is excused until it has been made up.
        age_s = now_s - packet.time_s
        self._grace_s = max(packet.arrival_s - packet.time_s, min(self._grace_s, age_s))
        late_s = age_s - self._grace_s
        unwanted = late_s > MAX_LATE_S and now_s - self._given_s < MAX_GAP_S
        if packet.is_dispensable:
            self._is_skipping = unwanted
        elif packet.is_key:
            self._is_skipping = False
        elif late_s > MAX_LATE_S + HOPELESS_S:
            self._is_skipping = True
        self._step_s = min(abs(packet.time_s - self._packet_s), MAX_GAP_S)
        self._packet_s = packet.time_s
        pictures = [] if self._is_skipping else self._decoder.decode(packet)
        if self._is_skipping or unwanted:
            self._on_drop()
            return
        for index, picture in enumerate(pictures, 1):
            self._given_s = now_s
            early_s = self._step_s * (1 - index / len(pictures))
            yield self._maker.make(picture, packet.time_s - early_s)

    def excuse_lateness_of(self, packet: Packet) -> None:
        """It was held back on purpose, so that being as late is no sign of overload."""
        self._grace_s = time.monotonic() - packet.time_s

    def last_frames(self) -> Iterator[Frame]:
        """Those that the decoder held back to put them in order. A key frame must come next."""
        pictures = self._decoder.drain()
        self._reordering_s = len(pictures) * self._step_s
        for count, picture in enumerate(pictures, 1):
            yield self._maker.make(picture, self._packet_s + count * self._step_s)

    def key_frame(self, packet: Packet) -> Frame | None:
        """Decodes a key frame by itself, and gives it the time that `frames` would."""
        pictures = self._decoder.decode(packet) + self._decoder.drain()
        if not pictures:
            return None
        return self._maker.make(pictures[-1], packet.time_s + self._reordering_s)

    def close(self) -> None:
        self._decoder.close()
