"""From a live source's packets to frames, dropping frames when their reader falls behind."""

import time
from collections.abc import Iterator
from typing import Protocol

import av

from appliance.capture.live_clock import SMALLEST_STEP_S
from appliance.capture.orientation import Orientation
from appliance.capture.packets import Coding, Packet
from appliance.capture.pictures import FrameMaker
from appliance.frame import Frame

# A frame that has waited longer is dropped, so that an overloaded board's alerts stay timely.
MOST_LATE_S = 2.0
# This much later still, decoding alone is too slow, and skips to a key frame.
HOPELESS_S = 2.0
# However late, a frame is given out this often.
LONGEST_GAP_S = 1.0


class Decoder(Protocol):
    def decode(self, packet: Packet) -> list[av.VideoFrame]:
        """The pictures that this packet completes. A damaged packet completes none."""

    def drain(self) -> list[av.VideoFrame]:
        """The pictures still inside. A key frame must come next."""


class SoftwareDecoder:
    def __init__(self, coding: Coding) -> None:
        self._context = coding.decoder

    def decode(self, packet: Packet) -> list[av.VideoFrame]:
        return self._decode(packet.data)

    def drain(self) -> list[av.VideoFrame]:
        pictures = self._decode(None)
        self._context.flush_buffers()
        return pictures

    def _decode(self, data: "av.Packet[av.stream.Stream] | None") -> list[av.VideoFrame]:
        try:
            return self._context.decode(data)
        except av.FFmpegError:
            return []


class Decoding:
    """One unbroken stream."""

    def __init__(
        self, coding: Coding, decoder: Decoder, mounting: Orientation, after_break: bool
    ) -> None:
        self.dropped_frames = 0
        self.grace_s = 0.0
        """Lateness that is no sign of overload, since packets were held back on purpose."""
        self._decoder = decoder
        self._maker = FrameMaker(coding.pixel_aspect, mounting)
        self._after_break = after_break
        self._skipping = False
        self._time_s = self._given_s = self._packet_s = float("-inf")
        self._step_s = SMALLEST_STEP_S

    def frames(self, packet: Packet) -> Iterator[Frame]:
        now_s = time.monotonic()
        late_s = now_s - packet.arrival_s - self.grace_s
        unwanted = late_s > MOST_LATE_S and now_s - self._given_s < LONGEST_GAP_S
        if packet.coding.has_only_key_frames:
            self._skipping = unwanted
        elif packet.is_key:
            self._skipping = False
        elif late_s > MOST_LATE_S + HOPELESS_S:
            self._skipping = True
        self._step_s, self._packet_s = packet.time_s - self._packet_s, packet.time_s
        pictures = [] if self._skipping else self._decoder.decode(packet)
        if self._skipping or unwanted:
            self.dropped_frames += self._skipping or len(pictures)
            return
        for picture in pictures:
            self._given_s = now_s
            yield self.frame_of(picture, packet.time_s)

    def last_frames(self) -> Iterator[Frame]:
        """Those that the decoder held back to put them in order."""
        step_s = min(self._step_s, LONGEST_GAP_S)
        for count, picture in enumerate(self._decoder.drain(), 1):
            yield self.frame_of(picture, self._packet_s + count * step_s)

    def key_picture(self, packet: Packet) -> av.VideoFrame | None:
        """Decodes a key frame by itself."""
        pictures = self._decoder.decode(packet) + self._decoder.drain()
        return pictures[-1] if pictures else None

    def frame_of(self, picture: av.VideoFrame, time_s: float) -> Frame:
        self._time_s = max(time_s, self._time_s + SMALLEST_STEP_S)
        after_break, self._after_break = self._after_break, False
        return self._maker.make(picture, self._time_s, after_break)
