"""Clips that begin before their event.

H.264 is copied as the camera sent it. Anything else, or a picture with a privacy mask, is kept as
a few small JPEG stills a second and encoded when a clip is due. The camera's thread only passes
references along.
"""

import io
import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import cast

import av
import cv2
import numpy as np

from appliance.capture.packets import Packet, PacketRing, write_mp4
from appliance.config import CameraSettings
from appliance.events import Event
from appliance.evidence import images
from appliance.evidence.images import jpeg, masked_picture
from appliance.evidence.store import EvidenceStore, WorkQueue, evidence_name, retention_rank
from appliance.frame import Frame, Image
from appliance.geometry import Polygon
from appliance.privacy import black_out

log = logging.getLogger(__name__)

PRE_ROLL_S = 5.0
# Loitering is backdated by minutes; its clip shows the moment it was reported.
MAX_BACKDATE_S = 5.0
POST_ROLL_S = 10.0
# Events in quick succession share a clip, up to this length.
MAX_CLIP_S = 40.0
MAX_CLIP_BYTES = 32 * 2**20
STILLS_FPS = 5
STILL_SIDE_PX = 640
# Each holds a whole frame until it is made.
MAX_QUEUED_STILLS = 5
# The ring buffer is sure to hold far more than this.
COLLECT_INTERVAL_S = 1.0

Still = tuple[float, bytes]


@dataclass
class _Clip:
    name: str
    from_s: float
    until_s: float
    packets: list[Packet] = field(default_factory=list)
    collected_s: float = float("-inf")


class ClipRecorder:
    """Records one camera's clips, with pre-roll and post-roll. Only its thread may call it."""

    def __init__(
        self, camera: str, settings: CameraSettings, ring: PacketRing, store: EvidenceStore
    ) -> None:
        self._camera, self._settings, self._ring, self._store = camera, settings, ring, store
        self._clips: list[_Clip] = []
        self._stills: deque[Still] = deque()
        """Only jobs on `_worker` use them."""
        self._worker = WorkQueue(f"clips {camera}", MAX_QUEUED_STILLS)
        self._tick: int | None = None

    def configure(self, settings: CameraSettings) -> None:
        """Stills get the new masks when encoded. Packets cannot be masked, so are dropped."""
        self._settings = settings
        if settings.privacy:
            for clip in self._clips:
                clip.packets = []

    def add(self, frame: Frame) -> None:
        time_s = frame.time_s
        if (tick := int(time_s * STILLS_FPS)) != self._tick:
            self._tick = tick
            if not (self._copyable_since(time_s) and all(clip.packets for clip in self._clips)):
                earliest_s = time_s - MAX_BACKDATE_S - PRE_ROLL_S
                needed_from_s = min([earliest_s, *(clip.from_s for clip in self._clips)])
                self._worker.offer(partial(self._add_still, frame, needed_from_s))
        for clip in list(self._clips):
            if time_s >= clip.until_s or (
                time_s - clip.collected_s >= COLLECT_INTERVAL_S and not self._collect(clip, time_s)
            ):
                self._finish(clip)

    def begin(self, event: Event) -> str | None:
        """The name of the clip that will show it.

        Retention ranks a clip by its name, so an event never shares one that ranks below it.
        """
        name = evidence_name(self._camera, event, ".mp4")
        until_s = event.time_s + POST_ROLL_S
        shareable = [c for c in self._clips if retention_rank(c.name) >= retention_rank(name)]
        for clip in shareable[-1:]:
            if until_s - clip.from_s <= MAX_CLIP_S and self._collect(clip, event.time_s):
                clip.until_s = until_s
                return clip.name
        if self._store.is_full:
            return None
        from_s = max(event.start_s, event.time_s - MAX_BACKDATE_S) - PRE_ROLL_S
        self._clips.append(_Clip(name, from_s, until_s, self._copyable_since(from_s)))
        return name

    def cut(self) -> None:
        """No more frames are coming for now, so clips end with what they have."""
        for clip in list(self._clips):
            self._finish(clip)

    def close(self) -> None:
        self.cut()
        self._worker.finish(timeout_s=None)

    def discard(self) -> None:
        """Closes without writing or waiting."""
        self._clips.clear()
        self._worker.finish(timeout_s=0)

    def _copyable_since(self, time_s: float) -> list[Packet]:
        packets = [] if self._settings.privacy else self._ring.since(time_s)
        # Not every browser plays HEVC.
        return packets if packets and packets[0].codec.name == "h264" else []

    def _collect(self, clip: _Clip, time_s: float) -> bool:
        """False when the clip can grow no more."""
        clip.collected_s = time_s
        if not clip.packets:
            return True
        last = clip.packets[-1]
        newer = self._ring.since(last.time_s)
        if last not in newer:
            return False
        clip.packets += newer[newer.index(last) + 1 :]
        return sum(packet.size for packet in clip.packets) < MAX_CLIP_BYTES

    def _finish(self, clip: _Clip) -> None:
        self._collect(clip, clip.until_s)
        self._clips.remove(clip)
        self._worker.force(partial(self._queue_write, clip))

    def _queue_write(self, clip: _Clip) -> None:
        stills = [still for still in self._stills if still[0] >= clip.from_s]
        if not self._store.background.offer(partial(self._write, clip, stills)):
            log.warning("%s: a clip was skipped, as the disk cannot keep up", self._camera)

    def _add_still(self, frame: Frame, needed_from_s: float) -> None:
        while self._stills and self._stills[0][0] < needed_from_s:
            self._stills.popleft()
        picture = masked_picture(frame, self._settings.privacy, STILL_SIDE_PX)
        self._stills.append((frame.time_s, jpeg(picture)))

    def _write(self, clip: _Clip, stills: Sequence[Still]) -> None:
        file, settings = io.BytesIO(), self._settings
        if clip.packets:
            write_mp4(clip.packets, file)
            self._store.save(clip.name, file.getvalue())
        elif stills:
            encode_stills(stills, settings.privacy, file)
            self._store.save(clip.name, file.getvalue(), images.masks_of(settings))


def encode_stills(stills: Sequence[Still], masks: Sequence[Polygon], file: io.BytesIO) -> None:
    with av.open(file, "w", "mp4") as clip:
        options = {"preset": "ultrafast", "crf": "27", "threads": "1", "g": str(2 * STILLS_FPS)}
        stream = clip.add_stream("libx264", STILLS_FPS, options)
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = _decode(stills[-1][1]).shape[:2]
        stream.pix_fmt = "yuv420p"
        first_tick = int(stills[0][0] * STILLS_FPS)
        for time_s, content in stills:
            picture = av.VideoFrame.from_ndarray(black_out(_decode(content), masks), "bgr24")
            picture = picture.reformat(stream.width, stream.height, "yuv420p", threads=1)
            picture.pts = int(time_s * STILLS_FPS) - first_tick
            picture.time_base = Fraction(1, STILLS_FPS)
            clip.mux(stream.encode(picture))
        clip.mux(stream.encode(None))


def _decode(content: bytes) -> Image:
    return cast(Image, cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR))
