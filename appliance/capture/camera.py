"""A source that is read for ever: it reconnects, and says when it is down."""

import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event

from appliance.capture import playback
from appliance.capture.decoding import Decoding, SoftwareDecoder
from appliance.capture.errors import CaptureError
from appliance.capture.live_clock import SMALLEST_STEP_S
from appliance.capture.orientation import UPRIGHT, Orientation
from appliance.capture.packets import Coding, Packet
from appliance.capture.relay import Relay
from appliance.capture.ring import PacketRing
from appliance.config.camera import CameraSettings
from appliance.config.source import Attached, Device
from appliance.frame import Frame

FIRST_RETRY_S = 0.5
# With a connection's time-out and the wait for a key frame, a camera is back within 10 s.
LONGEST_RETRY_S = 3.0
# A connection that lasted this long was sound, so the next attempt is prompt.
SOUND_S = 10.0
# Some cameras send a key frame only twice a minute, and connecting again would not hurry it.
LONGEST_WAIT_FOR_PICTURE_S = 60.0


@dataclass(frozen=True, slots=True)
class Outage:
    """No frames are coming. It is repeated for as long as that lasts."""

    reason: str
    """One line, which names the source and holds no secret."""
    time_s: float
    """On `time.monotonic`, and no earlier than the last frame."""
    is_final: bool = False
    """A file has been played to its end, and nothing follows."""


class Camera:
    def __init__(self, settings: CameraSettings) -> None:
        self.packets = PacketRing()
        """Stays empty unless clips are wanted and can be cut from the stream as it comes."""
        self.busy = False
        """For the reader to set after each frame: something is going on, so do not doze."""
        self.dropped_frames = 0
        self._settings = settings
        self._mounting = Orientation.from_settings(settings.rotate, settings.flip)
        self._keeps_packets = settings.evidence == "clips" and self._mounting == UPRIGHT
        self._time_s = float("-inf")
        self._is_broken = False

    def read(self, stop: Event) -> Generator[Frame | Outage, None, None]:
        """Yields something at least every 15 s, until stopped or a file ends."""
        retry_s = FIRST_RETRY_S
        while not stop.is_set():
            began_s = time.monotonic()
            try:
                with closing(self._connect(stop)) as items:
                    for item in items:
                        yield self._in_sequence(item) if isinstance(item, Frame) else item
            except CaptureError as error:
                yield self._outage(str(error))
            else:
                if not stop.is_set():
                    yield self._outage("the file has ended", is_final=True)
                return
            if time.monotonic() - began_s > SOUND_S:
                retry_s = FIRST_RETRY_S
            stop.wait(retry_s)
            retry_s = min(2 * retry_s, LONGEST_RETRY_S)

    def _connect(self, stop: Event) -> Generator[Frame | Outage, None, None]:
        # Each kind is imported only when it is used, which saves memory and time at the start.
        settings, source = self._settings, self._settings.source
        if isinstance(source, Path):
            return self._decode(playback.play_file(source, settings.loop, stop))
        if isinstance(source, Attached | Device):
            from appliance.capture import webcam

            connection = partial(webcam.read, source, settings.size, settings.fps)
        else:
            from appliance.capture import network

            assert settings.address
            connection = partial(network.read, settings.address, settings.certificate, settings.fps)
        return self._decode(Relay(connection).packets(stop))

    def _decode(
        self, packets: Generator[Packet, None, None]
    ) -> Generator[Frame | Outage, None, None]:
        coding: Coding | None = None
        decoding: Decoding | None = None
        with closing(packets):
            for packet in packets:
                if decoding is None or packet.coding is not coding:
                    coding = packet.coding
                    decoding = Decoding(
                        coding, SoftwareDecoder(coding), self._mounting, decoding is not None
                    )
                if self._keeps_packets:
                    self.packets.add(packet)
                yield from decoding.frames(packet)
                self.dropped_frames += decoding.dropped_frames
                decoding.dropped_frames = 0
        if decoding:
            yield from decoding.last_frames()

    def _in_sequence(self, frame: Frame) -> Frame:
        if self._is_broken or frame.time_s <= self._time_s:
            time_s = max(frame.time_s, self._time_s + SMALLEST_STEP_S)
            frame = replace(frame, time_s=time_s, after_break=frame.after_break or self._is_broken)
        self._time_s, self._is_broken = frame.time_s, False
        return frame

    def _outage(self, reason: str, is_final: bool = False) -> Outage:
        self._is_broken = self._time_s > float("-inf")
        self._time_s = max(self._time_s, time.monotonic()) if self._is_broken else self._time_s
        time_s = max(self._time_s, time.monotonic())
        return Outage(f"{self._settings.source}: {reason}", time_s, is_final)
