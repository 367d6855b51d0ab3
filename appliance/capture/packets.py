"""Compressed video: demuxing it from FFmpeg's inputs, buffering it, and remuxing it to MP4.

A connection yields `Packet`s, or `RawFrame`s if its video is not compressed. `PacketRing` keeps the
last seconds of packets, so that a clip needs no encoder.
"""

import io
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any, cast

import av
from av.container import InputContainer, OutputContainer
from av.format import Flags
from av.stream import Disposition

from appliance.errors import CaptureError

# Twice 8K. The decoder refuses more, so that a wrong header cannot exhaust the memory.
MAX_PIXELS = 8192 * 8192
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
# FFmpeg would draw any text file as a video of a terminal.
TEXT_CODECS = frozenset({"ansi", "bintext", "xbin", "idf"})
# Before release 19, PyAV refuses a stream whose title is not UTF-8 unless it is given this.
LENIENT_METADATA: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
)

# Codecs that an MP4 file can hold as they are, and that browsers and phones play.
CLIP_CODECS = frozenset({"h264", "hevc"})

# Enough for a clip of someone who sank down, and was reported after 30 s on the floor.
RING_S = 45.0
# 45 s at 3 Mbit/s. A faster stream is kept for less time.
MAX_RING_BYTES = 16 * 2**20
CLIP_TICKS_PER_S = 90_000
# A stream that reorders its pictures completes each this long after its packet, at most.
MAX_REORDER_DELAY_S = 0.3


class Codec:
    """One unbroken stream's format. A reconnection or a new loop of a file has a new one."""

    def __init__(self, stream: av.VideoStream) -> None:
        self.name = stream.codec_context.name
        self.decoder = stream.codec_context
        """For the camera's own thread. It outlives the container."""
        self.pixel_aspect = pixel_aspect(stream)
        self.has_only_key_frames = stream.codec_context.codec.intra_only
        # A packet makes a new fraction each time that it is asked for its own time base.
        self._tick_s = seconds(1, stream.time_base)
        self.template: av.VideoStream | None = None
        """What to give `add_stream_from_template`, where the packets can go into a clip."""
        # A stream joined between key frames may not have said its size yet.
        if self.name in CLIP_CODECS and self.decoder.width:
            holder = av.open(io.BytesIO(), "w", "mp4")
            self.template = holder.add_stream_from_template(stream, opaque=True)

    def stamp_s(self, data: "av.Packet[av.stream.Stream]") -> float | None:
        return None if (ticks := data.dts) is None or not self._tick_s else ticks * self._tick_s


@dataclass(frozen=True, slots=True, eq=False)
class Packet:
    data: "av.Packet[av.stream.Stream]"
    codec: Codec
    time_s: float
    """On `time.monotonic`, in the order of decoding. A frame has the time of the packet that
    completes it."""
    arrival_s: float

    @property
    def is_key(self) -> bool:
        return self.codec.has_only_key_frames or self.data.is_keyframe

    @property
    def is_droppable(self) -> bool:
        return self.codec.has_only_key_frames

    @property
    def size(self) -> int:
        return self.data.size


@dataclass(frozen=True, slots=True, eq=False)
class RawFrame:
    """An 8-bit 4:2:0 picture from a camera on this board."""

    picture: av.VideoFrame
    time_s: float
    is_droppable = True

    @property
    def size(self) -> int:
        return self.picture.width * self.picture.height * 3 // 2


def open_file(path: Path) -> InputContainer:
    container = _open(path)
    if not is_still_image(container):
        return container
    # JPEG files joined end to end are a video, and look the same from their start.
    with container, suppress(av.FFmpegError):
        if len(list(islice(video_packets(video_stream(container)), 2))) == 2:
            return _open(path)
    raise CaptureError("not a video: it is a still picture")


def is_still_image(container: InputContainer) -> bool:
    return container.format.name == "image2" or container.format.name.endswith("_pipe")


def open_input(url: str, **options: Any) -> InputContainer:
    return cast(InputContainer, av.open(url, **options, **LENIENT_METADATA))


def _open(path: Path) -> InputContainer:
    try:
        # With the prefix and the list, neither a name nor a playlist can reach the network.
        return open_input(f"file:{path}", options={"protocol_whitelist": "file", **DECODER_OPTIONS})
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise CaptureError(f"cannot be read: {error.strerror}") from None
    except av.FFmpegError:
        raise CaptureError(_why_unreadable(path)) from None


def _why_unreadable(path: Path) -> str:
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(8)
        if not head:
            return "not a video: the file is empty"
        if head[4:] == b"ftyp":
            return "truncated or damaged: this MP4 file has no index, so none of it can be read"
    return "not a video, or not in a format that FFmpeg reads"


def video_stream(container: InputContainer) -> av.VideoStream:
    """The first video stream, set up to decode on the caller's thread alone."""
    for stream in container.streams.video:
        if stream.disposition & Disposition.attached_pic:
            continue
        if stream.codec_context is None:
            raise CaptureError("its video is in a coding that FFmpeg cannot decode")
        if stream.codec_context.name in TEXT_CODECS:
            raise CaptureError("not a video: it is text")
        stream.codec_context.thread_count = 1
        stream.codec_context.options = dict(DECODER_OPTIONS)
        return stream
    raise CaptureError("not a video: it holds no moving pictures")


def declared_rate(stream: av.VideoStream) -> Fraction | None:
    # A bare H.264 or HEVC stream has FFmpeg's default as its average.
    if stream.container.format.flags & cast(int, Flags.no_timestamps.value):
        rate = stream.codec_context.framerate or stream.guessed_rate
    else:
        rate = stream.average_rate or stream.guessed_rate
        # One long gap drags the average down, while the guess comes from the first frames.
        if rate and rate < 1:
            rate = max(rate, stream.guessed_rate or rate)
    return Fraction(rate.numerator, rate.denominator) if rate else None


def seconds(ticks: int | None, base: Fraction | None) -> float | None:
    return None if ticks is None or not base else ticks * base.numerator / base.denominator


def pixel_aspect(stream: av.VideoStream) -> float:
    return float(stream.sample_aspect_ratio or 1)


def video_packets(stream: av.VideoStream) -> Iterator["av.Packet[Any]"]:
    container = stream.container
    assert isinstance(container, InputContainer)
    # Unlike a generator, a filter keeps no reference to the last packet.
    return filter(attrgetter("size"), container.demux(stream))


def copy_packet(data: "av.Packet[av.stream.Stream]") -> "av.Packet[av.stream.Stream]":
    copy: av.Packet[av.stream.Stream] = av.Packet(data.size)
    copy.update(bytes(data))
    copy.is_keyframe = data.is_keyframe
    return copy


class PacketRing:
    """A ring buffer of whole GOPs from one unbroken stream. Any thread may read it."""

    def __init__(self, duration_s: float = RING_S, max_bytes: int = MAX_RING_BYTES) -> None:
        self._duration_s = duration_s
        self._max_bytes = max_bytes
        self._gops: deque[list[Packet]] = deque()
        self._bytes = 0
        self._is_enabled = True
        self._lock = threading.Lock()

    def enable(self, is_enabled: bool) -> None:
        """Disabled, it is emptied and stays empty."""
        with self._lock:
            self._is_enabled = is_enabled
            if not is_enabled:
                self._gops.clear()
                self._bytes = 0

    def add(self, packet: Packet) -> None:
        with self._lock:
            gops = self._gops
            if gops and gops[0][0].codec is not packet.codec:
                gops.clear()
                self._bytes = 0
            if self._is_enabled and packet.is_key and packet.codec.template is not None:
                gops.append([])
            if not gops:
                return
            gops[-1].append(packet)
            self._bytes += packet.size
            while self._bytes > self._max_bytes or (
                len(gops) > 1 and gops[1][0].time_s <= packet.time_s - self._duration_s
            ):
                self._bytes -= sum(old.size for old in gops.popleft())

    def since(self, time_s: float) -> list[Packet]:
        """From the last key frame before a frame's time, or from the oldest there is."""
        with self._lock:
            begun = sum(gop[0].time_s <= time_s - MAX_REORDER_DELAY_S for gop in self._gops)
            return [packet for gop in list(self._gops)[max(begun - 1, 0) :] for packet in gop]


class PacketMuxer:
    """Copies the packets of one `codec` into a clip, in order, beginning with a key frame."""

    def __init__(self, container: OutputContainer, first: Packet) -> None:
        template = first.codec.template
        assert template is not None
        self._container, self._first_s, self._last_tick = container, first.time_s, -1
        self._stream = container.add_stream_from_template(template, opaque=True)

    def add(self, packets: Sequence[Packet]) -> None:
        for packet in packets:
            data = copy_packet(packet.data)
            data.stream, data.time_base = self._stream, Fraction(1, CLIP_TICKS_PER_S)
            tick = round((packet.time_s - self._first_s) * CLIP_TICKS_PER_S)
            # The last frame would be cut off if it had no duration.
            data.duration = max(tick - self._last_tick, 1)
            data.dts = self._last_tick = self._last_tick + data.duration
            data.pts = self._last_tick + round(_pts_offset_s(packet) * CLIP_TICKS_PER_S)
            self._container.mux(data)


def _pts_offset_s(packet: Packet) -> float:
    data = packet.data
    if data.pts is None or data.dts is None:
        return 0.0
    return seconds(max(data.pts - data.dts, 0), data.time_base) or 0.0
