"""Every frame of a file, as fast as it decodes."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import av

from appliance.capture import containers
from appliance.capture.errors import CaptureError
from appliance.capture.orientation import UPRIGHT, Orientation
from appliance.capture.pictures import FrameMaker
from appliance.capture.timeline import Timeline
from appliance.frame import Frame

# After a pause this long, and this many usual steps, the scene is a new one.
BREAK_S = 10.0
BREAK_STEPS = 10
# Headers round their length, and count the last frame's time on screen.
LENGTH_TOLERANCE_S = 0.5
# Recorders whose clock was never set write 1904, 1970 or 2000.
EARLIEST_CREATION = datetime(2000, 1, 2, tzinfo=timezone.utc)
# These store no times of showing, and FFmpeg's guesses at them come out of order.
STAMPED_IN_CODED_ORDER = frozenset({"avi", "asf"})
TRANSPORT_PACKET_BYTES = (188, 192, 204)


class VideoFile:
    """A context manager, and an iterable of frames from time 0."""

    def __init__(self, path: Path | str, mounting: Orientation = UPRIGHT) -> None:
        self.path = path
        self.damage: str | None = None
        """After iteration: what was wrong with the file, if it could be read only in part."""
        self._mounting = mounting
        self._failed_packets = 0
        self._ends_badly = self._was_marked = False
        self._end_stamp_s = 0.0
        self._end_byte = 0
        try:
            with ExitStack() as on_failure:
                self._container = on_failure.enter_context(containers.open_file(Path(path)))
                self._stream = containers.video_stream(self._container)
                on_failure.pop_all()
        except CaptureError as error:
            raise CaptureError(f"{path}: {error}") from None
        self._in_coded_order = self._container.format.name in STAMPED_IN_CODED_ORDER
        self._ticks: tuple[Any, Any] = (None, None)
        duration = self._container.duration
        self.duration_s = duration / av.time_base if duration and duration > 0 else None
        self.created = _creation_time(self._container.metadata.get("creation_time", ""))

    def __enter__(self) -> "VideoFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[Frame]:
        timeline = Timeline(containers.declared_rate(self._stream))
        maker = FrameMaker(containers.pixel_aspect(self._stream), self._mounting)
        break_s = max(BREAK_S, BREAK_STEPS * timeline.step_s)
        last_s = None
        for picture in self._pictures():
            time_s = timeline.place(self._stamp_s(picture))
            yield maker.make(picture, time_s, last_s is not None and time_s - last_s > break_s)
            last_s = time_s
        if last_s is None:
            raise CaptureError(f"{self.path}: not a video: no picture in it can be decoded")
        self.damage = self._describe_damage(last_s, timeline.step_s)

    def _stamp_s(self, picture: av.VideoFrame) -> float | None:
        before, self._ticks = self._ticks, (picture.pts, picture.dts)
        with suppress(TypeError):
            # A bare stream that was copied into a container is stamped in that order too.
            self._in_coded_order |= picture.pts < before[0] and picture.dts > before[1]
        if not self._in_coded_order:
            return picture.time
        base = self._stream.time_base
        return None if picture.dts is None or not base else float(picture.dts * base)

    def _pictures(self) -> Iterator[av.VideoFrame]:
        try:
            # Sound is read too, since the header's length covers whichever runs longer.
            for packet in self._container.demux():
                if packet.pts is not None and packet.time_base:
                    end_s = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                    self._end_stamp_s = max(self._end_stamp_s, end_s)
                if packet.size and packet.stream_index == self._stream.index:
                    yield from self._decode(packet)
        except av.FFmpegError:
            self._ends_badly = True
        yield from self._decode(None)

    def _decode(self, packet: "av.Packet[av.stream.Stream] | None") -> list[av.VideoFrame]:
        try:
            pictures = self._stream.codec_context.decode(packet)
            failed = any(picture.is_corrupt for picture in pictures)
        except av.FFmpegError:
            pictures, failed = [], True
        if packet is None:
            self._ends_badly |= failed
        else:
            # The seam of two joined recordings is marked as corrupt too, but a key frame follows.
            self._failed_packets += failed or (self._was_marked and not packet.is_keyframe)
            self._was_marked = packet.is_corrupt and not packet.is_keyframe
            self._ends_badly = failed or packet.is_corrupt
            self._end_byte = (packet.pos or 0) + packet.size
        return pictures

    def _describe_damage(self, last_s: float, step_s: float) -> str | None:
        declared_s = self._declared_length_s()
        if self._end_stamp_s and declared_s - self._end_stamp_s > LENGTH_TOLERANCE_S + step_s:
            return f"truncated: it stops at {last_s:.1f} s of {declared_s:.1f} s"
        if self._ends_badly or self._has_loose_end():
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
        return self.duration_s or 0.0


def _creation_time(text: str) -> datetime | None:
    try:
        created = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        return None
    created = created if created.tzinfo else created.replace(tzinfo=timezone.utc)
    return created if created >= EARLIEST_CREATION else None
