"""Every frame of a file, as fast as it decodes."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from appliance.capture import containers
from appliance.capture.damage import Damage
from appliance.capture.errors import CaptureError
from appliance.capture.orientation import UPRIGHT, Orientation
from appliance.capture.pictures import FrameMaker
from appliance.capture.timeline import REORDERING_S, Timeline
from appliance.frame import Frame

# After a pause this long, and this many usual steps, the scene is a new one.
BREAK_S = 10.0
BREAK_STEPS = 10
# Recorders whose clock was never set write 1904, 1970 or 2000.
EARLIEST_CREATION = datetime(2000, 1, 2, tzinfo=timezone.utc)
# These store no times of showing, and FFmpeg's guesses at them come out of order.
STAMPED_IN_CODED_ORDER = frozenset({"avi", "asf"})
# The device's own clips are known by their name or, once renamed, by the settings that x264 notes.
OWN_CLIP_NAME = re.compile(r"[a-z_]+-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.mp4")
OWN_CLIP_CODING = re.compile(
    rb"x264 - core [ -~]* subme=0 [ -~]* threads=1 [ -~]* keyint=10 [ -~]* crf=27\.0 "
)
HEAD_BYTES = 16_384

_Stamped = tuple[av.VideoFrame, float | None]


@dataclass(frozen=True, slots=True)
class Gap:
    """A stretch of a file with no picture."""

    start_s: float
    length_s: float
    is_closed_up: bool = False
    """It is too long to be believed, so the frames' times leave it out."""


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
                self._container = on_failure.enter_context(containers.open_file(Path(path)))
                self._stream = containers.video_stream(self._container)
                on_failure.pop_all()
        except CaptureError as error:
            raise CaptureError(f"{path}: {error}") from None
        self._mounting = UPRIGHT if mounting == UPRIGHT or _is_own_clip(Path(path)) else mounting
        self._in_coded_order = self._container.format.name in STAMPED_IN_CODED_ORDER
        self._ticks: tuple[Any, Any] = (None, None)
        duration = self._container.duration
        self.duration_s = duration / av.time_base if duration and duration > 0 else None
        self.created = _creation_time(self._container)
        """With no time zone where the recorder wrote its local time."""
        self._timeline = Timeline(containers.declared_rate(self._stream), self.duration_s)
        self.step_s = self._timeline.step_s

    def __enter__(self) -> "VideoFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def measure_s(self) -> float:
        """The length, from the packets where the header has none or a rough one. Uses them up."""
        if self.duration_s and self._container.format.name != "dhav":
            return self.duration_s
        last_s = -self.step_s
        with suppress(av.FFmpegError):
            for packet in containers.video_packets(self._stream):
                ticks = packet.pts if packet.dts is None else packet.dts
                last_s = self._timeline.place(containers.seconds(ticks, self._stream.time_base))
        return last_s + self.step_s

    def __iter__(self) -> Iterator[Frame]:
        timeline = self._timeline
        maker = FrameMaker(containers.pixel_aspect(self._stream), self._mounting)
        break_s = max(BREAK_S, BREAK_STEPS * timeline.step_s)
        damage = Damage(self._container, self._stream)
        last_s = None
        stamped = ((picture, self._stamp_s(picture)) for picture in self._pictures(damage))
        for picture, stamp_s in _without_stray_stamps(stamped, break_s):
            time_s = timeline.place(stamp_s)
            pause_s = 0.0 if last_s is None else timeline.skipped_s or time_s - last_s
            if last_s is not None and pause_s > break_s:
                self.gaps.append(Gap(last_s, pause_s, bool(timeline.skipped_s)))
            yield maker.make(picture, time_s, pause_s > break_s)
            last_s = time_s
        if last_s is None:
            raise CaptureError(f"{self.path}: not a video: no picture in it can be decoded")
        self.damage = damage.describe(last_s, timeline.step_s)

    def _stamp_s(self, picture: av.VideoFrame) -> float | None:
        before, self._ticks = self._ticks, (picture.pts, picture.dts)
        with suppress(TypeError):
            # A bare stream that was copied into a container is stamped in that order too.
            self._in_coded_order |= picture.pts < before[0] and picture.dts > before[1]
        ticks = picture.dts if self._in_coded_order else picture.pts
        return containers.seconds(ticks, self._stream.time_base)

    def _pictures(self, damage: Damage) -> Iterator[av.VideoFrame]:
        try:
            for packet in self._container.demux():
                damage.note_read(packet)
                if packet.size and packet.stream_index == self._stream.index:
                    pictures, failed = self._decode(packet)
                    damage.note_decoded(packet, failed)
                    yield from pictures
        except av.FFmpegError:
            damage.ends_badly = True
        pictures, failed = self._decode(None)
        damage.ends_badly |= failed
        yield from pictures

    def _decode(self, packet: "av.Packet[Any] | None") -> tuple[list[av.VideoFrame], bool]:
        """The pictures that it completes, and whether anything was wrong."""
        try:
            pictures = self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            return [], True
        return pictures, any(picture.is_corrupt for picture in pictures)


def _without_stray_stamps(stamped: Iterator[_Stamped], break_s: float) -> Iterator[_Stamped]:
    """One damaged stamp far ahead is no gap: the next frame's stamp comes back."""
    last_s = None
    for picture, stamp_s in stamped:
        is_leap = last_s is not None and stamp_s is not None and stamp_s - last_s > break_s
        if is_leap and last_s is not None and (following := next(stamped, None)):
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
        return bool(OWN_CLIP_CODING.search(file.read(HEAD_BYTES)))


def _creation_time(container: InputContainer) -> datetime | None:
    if container.format.name == "dhav":
        # Dahua's stamps are the recorder's local time, which FFmpeg counts as if it were UTC.
        began = datetime.fromtimestamp((container.start_time or 0) / av.time_base, timezone.utc)
        return began.replace(tzinfo=None) if began >= EARLIEST_CREATION else None
    text = container.metadata.get("creation_time", "")
    try:
        created = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        return None
    created = created if created.tzinfo else created.replace(tzinfo=timezone.utc)
    return created if created >= EARLIEST_CREATION else None
