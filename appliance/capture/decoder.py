"""Decodes a live stream's packets to frames, and drops frames when the reader falls behind."""

import math
from collections.abc import Callable, Iterator
from typing import Protocol

import av

from appliance.capture.packets import Codec, Packet
from appliance.capture.pictures import FrameConverter, Orientation
from appliance.frame import Frame

# A frame that has waited longer is dropped, so that an overloaded board's alerts stay timely.
MAX_LATE_S = 2.0
# This much later still, decoding alone is too slow, so packets are skipped to a key frame.
SKIP_TO_KEY_FRAME_S = 2.0
# However late, a frame is yielded this often.
MAX_GAP_S = 1.0


class Decoder(Protocol):
    def decode(self, packet: Packet) -> list[av.VideoFrame]:
        """The pictures that this packet completes. A damaged packet completes none."""

    def drain(self) -> list[av.VideoFrame]:
        """The pictures still buffered. A key frame must come next."""

    def close(self) -> None: ...


class SoftwareDecoder:
    def __init__(self, codec: Codec) -> None:
        self._context = codec.decoder

    def decode(self, packet: Packet) -> list[av.VideoFrame]:
        return self._decode(packet.data)

    def drain(self) -> list[av.VideoFrame]:
        pictures = self._decode(None)
        self._context.flush_buffers()
        return pictures

    def close(self) -> None:
        # The ring buffer keeps the codec for a while, and should not keep its pictures too.
        self._context.flush_buffers()

    def _decode(self, data: "av.Packet[av.stream.Stream] | None") -> list[av.VideoFrame]:
        try:
            return self._context.decode(data)
        except av.FFmpegError:
            return []


class DecodedStream:
    """The frames of one unbroken stream, with the policy for dropping late ones."""

    def __init__(
        self,
        codec: Codec,
        decoder: Decoder,
        mounting: Orientation,
        on_drop: Callable[[], None],
        now_s: Callable[[], float],
    ) -> None:
        self._now_s = now_s
        self.codec = codec
        self._allowed_delay_s = 0.0
        self._decoder = decoder
        self._converter = FrameConverter(codec.pixel_aspect, mounting)
        self._on_drop = on_drop
        self._is_skipping = False
        self._yielded_s = self._packet_s = float("-inf")
        self._step_s = self._reordering_s = 0.0

    def frames(self, packet: Packet, due_s: float = -math.inf) -> Iterator[Frame]:
        """Frames before `due_s` repeat the last picture, and are decoded only for those after."""
        now_s = self._now_s()
        # Delay before arrival is no sign of overload, and is allowed for until it has been made up.
        age_s = now_s - packet.time_s
        self._allowed_delay_s = max(
            packet.arrival_s - packet.time_s, min(self._allowed_delay_s, age_s)
        )
        late_s = age_s - self._allowed_delay_s
        is_too_late = late_s > MAX_LATE_S and now_s - self._yielded_s < MAX_GAP_S
        if packet.is_droppable:
            self._is_skipping = is_too_late
        elif packet.is_key:
            self._is_skipping = False
        elif late_s > MAX_LATE_S + SKIP_TO_KEY_FRAME_S:
            self._is_skipping = True
        self._step_s = min(abs(packet.time_s - self._packet_s), MAX_GAP_S)
        self._packet_s = packet.time_s
        repeat = self._converter.repeat(packet.time_s) if packet.time_s < due_s else None
        is_needed = not (self._is_skipping or (repeat and packet.is_droppable))
        pictures = self._decoder.decode(packet) if is_needed else []
        if self._is_skipping or is_too_late:
            self._on_drop()
            return
        if repeat and (len(pictures) == 1 or not is_needed):
            yield repeat
            return
        for index, picture in enumerate(pictures, 1):
            self._yielded_s = now_s
            early_s = self._step_s * (1 - index / len(pictures))
            yield self._converter.convert(picture, packet.time_s - early_s)

    def allow_delay_of(self, packet: Packet) -> None:
        """The packet was buffered on purpose, so a delay as long as its own is no overload."""
        self._allowed_delay_s = self._now_s() - packet.time_s

    def flush(self) -> Iterator[Frame]:
        """Flushes the decoder's reorder buffer. A key frame must come next."""
        pictures = self._decoder.drain()
        self._reordering_s = len(pictures) * self._step_s
        for count, picture in enumerate(pictures, 1):
            yield self._converter.convert(picture, self._packet_s + count * self._step_s)

    def key_frame(self, packet: Packet) -> Frame | None:
        """Decodes a key frame by itself, and gives it the time that `frames` would."""
        pictures = self._decoder.decode(packet) + self._decoder.drain()
        if not pictures:
            return None
        return self._converter.convert(pictures[-1], packet.time_s + self._reordering_s)

    def close(self) -> None:
        self._decoder.close()
