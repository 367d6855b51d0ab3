"""Notes, while a file is read, the signs that it was cut short or damaged."""

from typing import Any

import av
from av.container import InputContainer

# Headers round their length, and count the last frame's time on screen.
LENGTH_TOLERANCE_S = 0.5
TRANSPORT_PACKET_BYTES = (188, 192, 204)
# The seam of two joined recordings is marked as corrupt too, but a key frame follows this soon.
SEAM_PACKETS = 2


class Damage:
    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self.ends_badly = False
        self._container = container
        self._stream = stream
        self._failed_packets = 0
        self._since_mark: int | None = None
        # FFmpeg unwraps a transport stream's clock by making its first stamps negative.
        self._origin_s = min(container.start_time or 0, 0) / av.time_base
        self._end_stamp_s = 0.0
        self._end_byte = 0

    def note_read(self, packet: "av.Packet[Any]") -> None:
        """Of any stream, since the header's length covers whichever runs longest."""
        if packet.pts is not None and packet.time_base:
            end_s = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
            self._end_stamp_s = max(self._end_stamp_s, end_s - self._origin_s)

    def note_decoded(self, packet: "av.Packet[Any]", failed: bool) -> None:
        self.ends_badly = failed or packet.is_corrupt
        self._end_byte = (packet.pos or 0) + packet.size
        if failed or self._since_mark == SEAM_PACKETS:
            self._failed_packets += 1
            self._since_mark = None
        elif packet.is_keyframe:
            self._since_mark = None
        elif self._since_mark is not None:
            self._since_mark += 1
        elif packet.is_corrupt:
            self._since_mark = 0

    def describe(self, last_s: float, step_s: float) -> str | None:
        declared_s = self._declared_length_s()
        if self._end_stamp_s and declared_s - self._end_stamp_s > LENGTH_TOLERANCE_S + step_s:
            return f"truncated: it stops at {last_s:.1f} s of {declared_s:.1f} s"
        if self.ends_badly or self._has_loose_end():
            return f"truncated: it stops in the middle of a frame, at {last_s:.1f} s"
        if self._failed_packets:
            return f"damaged: {self._failed_packets} of its frames did not decode cleanly"
        return None

    def _has_loose_end(self) -> bool:
        """These formats declare no length, and FFmpeg passes over a cut in them."""
        name, size = self._container.format.name, self._container.size or 0
        if name == "mpegts":
            return all(size % unit for unit in TRANSPORT_PACKET_BYTES)
        return name == "yuv4mpegpipe" and self._end_byte < size

    def _declared_length_s(self) -> float:
        stream = self._stream
        if self._container.format.name == "avi" and stream.time_base:
            # FFmpeg scales a cut AVI file's duration down, but leaves its count of frames.
            return float(stream.frames * stream.time_base)
        return (self._container.duration or 0) / av.time_base
