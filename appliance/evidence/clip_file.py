"""A clip's MP4 file, which grows by a portion at a time.

While it grows it is a fragmented MP4, which can be played at any moment and survives a crash. Once
complete it is remuxed into a plain MP4, in which every player can seek. A clip of one portion is
written that way at once.
"""

import io
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

import av
import cv2
import numpy as np
from av.container import OutputContainer

from appliance.capture.file import creation_time
from appliance.capture.packets import Packet, PacketMuxer, open_input, video_packets
from appliance.config import CameraSettings
from appliance.events import utc_text
from appliance.evidence import images
from appliance.evidence.store import EvidenceStore
from appliance.frame import Image
from appliance.geometry import Polygon
from appliance.privacy import black_out

STILLS_FPS = 5

Still = tuple[float, bytes]
"""A frame's time, and a JPEG."""

# The muxer holds back the fragment that it is filling, so fragments are short.
_FRAGMENTED = {
    "movflags": "empty_moov+delay_moov+default_base_moof",
    "frag_duration": "1000000",
    "flush_packets": "1",
}


class _Output:
    """What the muxer has written since the last `take`. It cannot seek."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, piece: bytes) -> int:
        self._pieces.append(piece)
        return len(piece)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


class StillEncoder:
    """Encodes stills as H.264. `capture.file` knows the device's clips by these settings."""

    def __init__(self, container: OutputContainer, last: Still) -> None:
        options = {"preset": "ultrafast", "crf": "27", "threads": "1", "g": str(2 * STILLS_FPS)}
        stream = container.add_stream("libx264", STILLS_FPS, options)
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = _decode(last[1]).shape[:2]
        stream.pix_fmt = "yuv420p"
        self._container, self._stream = container, stream
        self._first_tick: int | None = None

    def add(self, stills: Sequence[Still], masks: Sequence[Polygon]) -> None:
        stream = self._stream
        for time_s, content in stills:
            picture = av.VideoFrame.from_ndarray(black_out(_decode(content), masks), "bgr24")
            picture = picture.reformat(stream.width, stream.height, "yuv420p", threads=1)
            tick = int(time_s * STILLS_FPS)
            self._first_tick = tick if self._first_tick is None else self._first_tick
            picture.pts, picture.time_base = tick - self._first_tick, Fraction(1, STILLS_FPS)
            self._container.mux(stream.encode(picture))

    def flush(self) -> None:
        self._container.mux(self._stream.encode(None))


class ClipFile:
    """For the evidence thread. Its portions are all packets, or all stills."""

    def __init__(self, store: EvidenceStore, name: str, title: str, epoch_s: float | None) -> None:
        """`epoch_s` is the Unix time at which the frames' clock read 0, if that is known."""
        self.size = 0
        self.has_failed = False
        """A portion was not stored, so none can follow. Any thread may read or set it."""
        self._store, self._name, self._title, self._epoch_s = store, name, title, epoch_s
        self._container: OutputContainer | None = None
        self._output: _Output | io.BytesIO = _Output()
        self._track: PacketMuxer | StillEncoder | None = None
        self._masks: images.Masks = frozenset()

    def add(
        self,
        packets: Sequence[Packet],
        stills: Sequence[Still],
        settings: CameraSettings,
        is_last: bool,
    ) -> None:
        is_stored = False
        try:
            is_stored = not self.has_failed and self._add(packets, stills, settings, is_last)
        finally:
            if not is_stored:
                self.has_failed = True
        if is_last:
            self._close()
            if self.size and isinstance(self._output, _Output):
                self._store.rewrite(self._name, partial(_remux, title=self._title))

    def _add(
        self,
        packets: Sequence[Packet],
        stills: Sequence[Still],
        settings: CameraSettings,
        is_last: bool,
    ) -> bool:
        masks = frozenset() if packets else images.masks_of(settings)
        if self._track is None:
            if not (packets or stills):
                return True
            container = self._open(packets[0].time_s if packets else stills[0][0], is_last)
            self._track = (
                PacketMuxer(container, packets[0])
                if packets
                else StillEncoder(container, stills[-1])
            )
            self._masks = masks
        # What the muxer held back goes out now, and has only the masks of the portion before.
        applied, self._masks = self._masks & masks, masks
        if isinstance(self._track, PacketMuxer):
            self._track.add(packets)
        else:
            self._track.add(stills, settings.privacy)
            if is_last:
                self._track.flush()
        if is_last:
            self._close()
        output = self._output
        content = output.take() if isinstance(output, _Output) else output.getvalue()
        store = self._store.append if self.size else self._store.save
        if content and not store(self._name, content, applied):
            return False
        self.size += len(content)
        return True

    def _open(self, first_s: float, is_whole: bool) -> OutputContainer:
        if is_whole:
            self._output = io.BytesIO()
        file, options = cast(BinaryIO, self._output), {} if is_whole else dict(_FRAGMENTED)
        self._container = container = av.open(file, "w", "mp4", container_options=options)
        container.metadata["title"] = self._title
        if self._epoch_s is not None:
            container.metadata["creation_time"] = utc_text(self._epoch_s + first_s)
        return container

    def _close(self) -> None:
        container, self._container = self._container, None
        if container:
            container.close()


def creation_time_s(clip: Path) -> float | None:
    """The Unix time of its first frame. Clips of the first release do not say."""
    with suppress(av.FFmpegError), open_input(f"file:{clip}", format="mp4") as container:
        created = creation_time(container)
        return created.timestamp() if created else None
    return None


def _remux(source: Path, target: BinaryIO, title: str) -> None:
    with open_input(f"file:{source}", format="mp4") as old, av.open(target, "w", "mp4") as new:
        new.metadata["title"] = title
        if created := old.metadata.get("creation_time"):
            new.metadata["creation_time"] = created
        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
        for packet in video_packets(old.streams.video[0]):
            packet.stream = stream
            new.mux(packet)


def _decode(content: bytes) -> Image:
    return cast(Image, cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR))
