"""Opening FFmpeg's inputs, and finding the video in them."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, cast

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition

from appliance.capture.errors import CaptureError

# Twice 8K. The decoder refuses more, so that a wrong header cannot exhaust the memory.
MOST_PIXELS = 8192 * 8192
DECODER_OPTIONS = {"max_pixels": str(MOST_PIXELS)}
# FFmpeg would draw any text file as a film of a terminal.
TEXT_CODECS = frozenset({"ansi", "bintext", "xbin", "idf"})
# Before release 19, PyAV refuses a stream whose title is not UTF-8 unless it is given this.
LENIENT_METADATA: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
)


def open_file(path: Path) -> InputContainer:
    container = _open(path)
    if not is_of_stills(container):
        return container
    # JPEG files joined end to end are a video, and look the same from their start.
    with container, suppress(av.FFmpegError):
        if len(list(islice(video_packets(video_stream(container)), 2))) == 2:
            return _open(path)
    raise CaptureError("not a video: it is a still picture")


def is_of_stills(container: InputContainer) -> bool:
    return container.format.name == "image2" or container.format.name.endswith("_pipe")


def open_input(url: str, **how: Any) -> InputContainer:
    return cast(InputContainer, av.open(url, **how, **LENIENT_METADATA))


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
    """The first moving picture, set up to decode on the caller's thread alone."""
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
    return (data for data in container.demux(stream) if data.size)
