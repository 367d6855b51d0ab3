"""Video files: read as fast as they decode (`VideoFile`), or played in real time as a camera.

Frame times are seconds from the first frame, repaired where the timestamps are missing or wrong.
A truncated or damaged file gives what it can, and says what was wrong.
"""

import math
import re
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from threading import Event
from typing import Any

import av
from av.container import InputContainer

from appliance.capture import packets
from appliance.capture.packets import Codec, Packet
from appliance.capture.pictures import UPRIGHT, FrameConverter, Orientation
from appliance.capture.timestamps import REORDERING_S, Timeline
from appliance.clock import parse_iso
from appliance.errors import CaptureError
from appliance.frame import GRID_S, Frame

# Headers round their length, and count the last frame's time on screen.
LENGTH_TOLERANCE_S = 0.5
TRANSPORT_PACKET_BYTES = (188, 192, 204)
# The join of two concatenated files is marked as corrupt too, but a key frame follows this soon.
JOIN_PACKETS = 2

# After a pause this long, and this many frame periods, the scene is a new one.
BREAK_S = 10.0
BREAK_STEPS = 10
# Recorders whose clock was never set write 1904, 1970 or 2000.
EARLIEST_CREATION = datetime(2000, 1, 2, tzinfo=timezone.utc)
# These store no presentation timestamps (PTS), and FFmpeg's guesses at them come out of order.
DECODE_ORDER_FORMATS = frozenset({"avi", "asf"})
# The device's own clips are known by their name or, once renamed, by x264's recorded settings.
OWN_CLIP_NAME = re.compile(r"[a-z_]+-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.mp4")
OWN_CLIP_X264_SETTINGS = re.compile(
    rb"x264 - core [ -~]* subme=0 [ -~]* threads=1 [ -~]* keyint=10 [ -~]* crf=27\.0 "
)
HEAD_BYTES = 16_384

# A longer pause in a recording is cut short, or it would look like a camera that has frozen.
MAX_WAIT_S = 5.0
# Waiting on an event costs twice the CPU of sleeping, so short waits are slept.
MAX_SLEEP_S = 0.25


_Stamped = tuple[av.VideoFrame, float | None]


@dataclass(frozen=True, slots=True)
class Gap:
    """A stretch of a file with no picture."""

    start_s: float
    length_s: float
    is_closed_up: bool = False
    """It is implausibly long, so the frames' times leave it out."""


class DamageCheck:
    """Collects the signs of truncation and corruption while a file is read."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self.is_truncated = False
        self._container = container
        self._stream = stream
        self._failed_packets = 0
        self._packets_since_corrupt: int | None = None
        # FFmpeg unwraps a transport stream's clock by making its first stamps negative.
        self._origin_s = min(container.start_time or 0, 0) / av.time_base
        self._end_stamp_s = 0.0
        self._end_byte = 0

    def on_read(self, packet: "av.Packet[Any]") -> None:
        """Of any stream, since the header's length covers whichever runs longest."""
        if packet.pts is not None and packet.time_base:
            end_s = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
            self._end_stamp_s = max(self._end_stamp_s, end_s - self._origin_s)

    def on_decoded(self, packet: "av.Packet[Any]", failed: bool) -> None:
        self.is_truncated = failed or packet.is_corrupt
        self._end_byte = (packet.pos or 0) + packet.size
        if failed or self._packets_since_corrupt == JOIN_PACKETS:
            self._failed_packets += 1
            self._packets_since_corrupt = None
        elif packet.is_keyframe:
            self._packets_since_corrupt = None
        elif self._packets_since_corrupt is not None:
            self._packets_since_corrupt += 1
        elif packet.is_corrupt:
            self._packets_since_corrupt = 0

    def describe(self, last_s: float, step_s: float) -> str | None:
        declared_s = self._declared_length_s()
        if self._end_stamp_s and declared_s - self._end_stamp_s > LENGTH_TOLERANCE_S + step_s:
            return f"truncated: it stops at {last_s:.1f} s of {declared_s:.1f} s"
        if self.is_truncated or self._has_partial_packet():
            return f"truncated: it stops in the middle of a frame, at {last_s:.1f} s"
        if self._failed_packets:
            return f"damaged: {self._failed_packets} of its frames did not decode cleanly"
        return None

    def _has_partial_packet(self) -> bool:
        """These formats declare no length, and FFmpeg ignores a truncation in them."""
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


class VideoFile:
    """A context manager, and an iterable of frames from time 0."""

    def __init__(self, path: Path | str, mounting: Orientation = UPRIGHT) -> None:
        """`mounting` turns the camera's pictures upright. The device's own clips are so already."""
        self.path = path
        self.damage: str | None = None
        """After iteration: what was wrong with the file, if it could be read only in part."""
        self.gaps: list[Gap] = []
        try:
            with ExitStack() as on_failure:
                self._container = on_failure.enter_context(packets.open_file(Path(path)))
                self._stream = packets.video_stream(self._container)
                on_failure.pop_all()
        except CaptureError as error:
            raise CaptureError(f"{path}: {error}") from None
        self._mounting = UPRIGHT if mounting == UPRIGHT or _is_own_clip(Path(path)) else mounting
        self._in_decode_order = self._container.format.name in DECODE_ORDER_FORMATS
        self._ticks: tuple[Any, Any] = (None, None)
        duration = self._container.duration
        self.duration_s = duration / av.time_base if duration and duration > 0 else None
        self.created = creation_time(self._container)
        """With no time zone where the recorder wrote its local time."""
        self._timeline = Timeline(packets.declared_rate(self._stream), self.duration_s)
        self.step_s = self._timeline.step_s

    def __enter__(self) -> "VideoFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def measure_s(self) -> float:
        """The length, from the packets where the header has none or a rough one. Consumes them."""
        if self.duration_s and self._container.format.name != "dhav":
            return self.duration_s
        last_s = -self.step_s
        with suppress(av.FFmpegError):
            for packet in packets.video_packets(self._stream):
                ticks = packet.pts if packet.dts is None else packet.dts
                last_s = self._timeline.place(packets.seconds(ticks, self._stream.time_base))
        return last_s + self.step_s

    def __iter__(self) -> Iterator[Frame]:
        timeline = self._timeline
        converter = FrameConverter(packets.pixel_aspect(self._stream), self._mounting)
        break_s = max(BREAK_S, BREAK_STEPS * timeline.step_s)
        damage = DamageCheck(self._container, self._stream)
        last_s = None
        stamped = ((picture, self._stamp_s(picture)) for picture in self._pictures(damage))
        for picture, stamp_s in _without_outlier_stamps(stamped, break_s):
            time_s = timeline.place(stamp_s)
            pause_s = 0.0 if last_s is None else timeline.skipped_s or time_s - last_s
            if last_s is not None and pause_s > break_s:
                self.gaps.append(Gap(last_s, pause_s, bool(timeline.skipped_s)))
            yield converter.convert(picture, time_s, pause_s > break_s)
            last_s = time_s
        if last_s is None:
            raise CaptureError(f"{self.path}: not a video: no picture in it can be decoded")
        self.damage = damage.describe(last_s, timeline.step_s)

    def _stamp_s(self, picture: av.VideoFrame) -> float | None:
        before, self._ticks = self._ticks, (picture.pts, picture.dts)
        with suppress(TypeError):
            # A bare stream that was copied into a container is stamped in that order too.
            self._in_decode_order |= picture.pts < before[0] and picture.dts > before[1]
        ticks = picture.dts if self._in_decode_order else picture.pts
        return packets.seconds(ticks, self._stream.time_base)

    def _pictures(self, damage: DamageCheck) -> Iterator[av.VideoFrame]:
        try:
            for packet in self._container.demux():
                damage.on_read(packet)
                if packet.size and packet.stream_index == self._stream.index:
                    pictures, failed = self._decode(packet)
                    damage.on_decoded(packet, failed)
                    yield from pictures
        except av.FFmpegError:
            damage.is_truncated = True
        pictures, failed = self._decode(None)
        damage.is_truncated |= failed
        yield from pictures

    def _decode(self, packet: "av.Packet[Any] | None") -> tuple[list[av.VideoFrame], bool]:
        """The pictures that it completes, and whether anything was wrong."""
        try:
            pictures = self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            return [], True
        return pictures, any(picture.is_corrupt for picture in pictures)


def _without_outlier_stamps(stamped: Iterator[_Stamped], break_s: float) -> Iterator[_Stamped]:
    """Discards a timestamp far ahead if the next one returns: it is damage, and not a gap."""
    last_s = None
    for picture, stamp_s in stamped:
        is_jump = last_s is not None and stamp_s is not None and stamp_s - last_s > break_s
        if is_jump and last_s is not None and (following := next(stamped, None)):
            next_s = following[1]
            comes_back = next_s is not None and -REORDERING_S < next_s - last_s < break_s
            yield picture, None if comes_back else stamp_s
            picture, stamp_s = following
        yield picture, stamp_s
        last_s = stamp_s


def _is_own_clip(path: Path) -> bool:
    if OWN_CLIP_NAME.fullmatch(path.name):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(OWN_CLIP_X264_SETTINGS.search(file.read(HEAD_BYTES)))


def creation_time(container: InputContainer) -> datetime | None:
    if container.format.name == "dhav":
        # Dahua's stamps are the recorder's local time, which FFmpeg counts as if it were UTC.
        began = datetime.fromtimestamp((container.start_time or 0) / av.time_base, timezone.utc)
        return began.replace(tzinfo=None) if began >= EARLIEST_CREATION else None
    text = container.metadata.get("creation_time", "")
    try:
        created = parse_iso(text)
    except ValueError:
        return None
    created = created if created.tzinfo else created.replace(tzinfo=timezone.utc)
    return created if created >= EARLIEST_CREATION else None


class Clock:
    """The monotonic time by which a source is played and its lateness is judged."""

    def now_s(self) -> float:
        return time.monotonic()

    def wait_until(self, due_s: float, stop: Event) -> bool:
        """Returns whether `stop` is set."""
        wait_s = due_s - time.monotonic()
        if wait_s > MAX_SLEEP_S:
            return stop.wait(wait_s)
        if wait_s > 0:
            time.sleep(wait_s)
        return stop.is_set()


SYSTEM_CLOCK = Clock()


def play_file(
    path: Path, loop: bool, stop: Event, clock: Clock = SYSTEM_CLOCK
) -> Generator[Packet, None, None]:
    is_first = True
    while not stop.is_set():
        with packets.open_file(path) as container:
            yield from play_stream(packets.video_stream(container), stop, clock, is_first)
        is_first = False
        if not loop:
            return


def play_stream(
    stream: av.VideoStream, stop: Event, clock: Clock = SYSTEM_CLOCK, on_grid: bool = False
) -> Iterator[Packet]:
    """Started on the analysis grid, a file gives the same events as under `analyze`."""
    codec = Codec(stream)
    timeline = Timeline(packets.declared_rate(stream))
    due_s, last_s = clock.now_s(), None
    if on_grid:
        due_s = math.ceil(due_s / GRID_S) * GRID_S
    # What precedes a truncation is still played.
    with suppress(av.InvalidDataError):
        for data in packets.video_packets(stream):
            offset_s = timeline.place(codec.stamp_s(data))
            due_s += 0.0 if last_s is None else min(offset_s - last_s, MAX_WAIT_S)
            last_s = offset_s
            if clock.wait_until(due_s, stop):
                return
            yield Packet(data, codec, due_s, due_s)
    if last_s is None:
        raise CaptureError("not a video: it holds no pictures")
    clock.wait_until(due_s + min(timeline.step_s, MAX_WAIT_S), stop)
