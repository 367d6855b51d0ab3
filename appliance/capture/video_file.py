"""Every frame of a file, as fast as it decodes."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import av

from appliance.capture import containers
from appliance.capture.damage import Damage
from appliance.capture.errors import CaptureError
from appliance.capture.orientation import UPRIGHT, Orientation
from appliance.capture.pictures import FrameMaker
from appliance.capture.timeline import Timeline
from appliance.frame import Frame

# After a pause this long, and this many usual steps, the scene is a new one.
BREAK_S = 10.0
BREAK_STEPS = 10
# Recorders whose clock was never set write 1904, 1970 or 2000.
EARLIEST_CREATION = datetime(2000, 1, 2, tzinfo=timezone.utc)
# These store no times of showing, and FFmpeg's guesses at them come out of order.
STAMPED_IN_CODED_ORDER = frozenset({"avi", "asf"})


class VideoFile:
    """A context manager, and an iterable of frames from time 0."""

    def __init__(self, path: Path | str, mounting: Orientation = UPRIGHT) -> None:
        self.path = path
        self.damage: str | None = None
        """After iteration: what was wrong with the file, if it could be read only in part."""
        self._mounting = mounting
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
        damage = Damage(self._container, self._stream)
        last_s = None
        for picture in self._pictures(damage):
            time_s = timeline.place(self._stamp_s(picture))
            yield maker.make(picture, time_s, last_s is not None and time_s - last_s > break_s)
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


def _creation_time(text: str) -> datetime | None:
    try:
        created = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        return None
    created = created if created.tzinfo else created.replace(tzinfo=timezone.utc)
    return created if created >= EARLIEST_CREATION else None
