"""Clips that begin before their event, and last until after its end.

H.264 is copied as the camera sent it. Anything else, or a picture with a privacy mask, is kept as
a few small JPEG stills a second and encoded when a clip is due. A clip is stored in portions, so
its beginning can be played early and memory holds little of it. The camera's thread only passes
references along.
"""

import logging
import math
from collections import deque
from dataclasses import dataclass, field
from functools import partial

from appliance import clock
from appliance.background import WorkQueue
from appliance.capture.packets import MAX_RING_BYTES, RING_S, Packet, PacketRing
from appliance.config import CameraSettings
from appliance.events import Event, title
from appliance.evidence import images
from appliance.evidence.clip_file import STILLS_FPS, ClipFile, Still
from appliance.evidence.images import jpeg, masked_picture
from appliance.evidence.store import EvidenceStore, evidence_name, retention_rank
from appliance.frame import Frame

log = logging.getLogger(__name__)

PRE_ROLL_S = 5.0
# Loitering, or someone who sank down, is reported long after it began. This much is at hand.
MAX_BACKDATE_S = RING_S - PRE_ROLL_S
# From when an event is reported, and from its end.
POST_ROLL_S = 10.0
POST_END_S = 3.0
MAX_CLIP_S = 300.0
# Events share a clip for this long after its first, which leaves each most of the limit.
MAX_SHARING_S = 60.0
PORTION_S = 10.0
STILL_SIDE_PX = 640
# Each holds a whole frame until it is made.
MAX_QUEUED_STILLS = 5
# The ring buffer is sure to hold far more than this.
COLLECT_INTERVAL_S = 1.0


@dataclass(eq=False)
class _Clip:
    name: str
    file: ClipFile
    from_s: float
    reported_s: float
    until_s: float
    """It goes on past this while any of its events is open."""
    portion_due_s: float
    packets: list[Packet]
    """Of the portion that is being gathered."""
    last_packet: Packet | None
    """None if it is made of stills."""
    open_ids: set[str] = field(default_factory=set)
    collected_s: float = -math.inf
    has_portions: bool = False
    last_still_s: float = -math.inf
    """The last that a portion took. Only jobs on the recorder's worker set it."""

    def needs_still(self, time_s: float) -> bool:
        return self.last_packet is None and time_s >= self.from_s and time_s > self.last_still_s


class ClipRecorder:
    """Records one camera's clips. Only its thread may call it, but for `end`."""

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
        """Stills get the new masks when encoded. Packets cannot be masked, so are dropped.

        A clip that is partly stored cannot take a new mask, and ends with what is stored.
        """
        has_new_mask = not images.masks_of(settings) <= images.masks_of(self._settings)
        self._settings = settings
        for clip in list(self._clips) if has_new_mask else ():
            clip.packets, clip.last_packet = [], None
            if clip.has_portions:
                clip.file.has_failed = True
                self._finish(clip)

    def add(self, frame: Frame) -> None:
        time_s = frame.time_s
        if (tick := int(time_s * STILLS_FPS)) != self._tick:
            self._tick = tick
            if not (self._copyable_since(time_s) and all(c.last_packet for c in self._clips)):
                self._worker.offer(partial(self._add_still, frame, list(self._clips)))
        for clip in list(self._clips):
            is_collect_due = time_s - clip.collected_s >= COLLECT_INTERVAL_S
            if self._is_over(clip, time_s) or (is_collect_due and not self._collect(clip, time_s)):
                self._finish(clip)
            elif time_s >= clip.portion_due_s or (
                is_collect_due and sum(packet.size for packet in clip.packets) > MAX_RING_BYTES
            ):
                clip.portion_due_s = time_s + PORTION_S
                self._collect(clip, time_s)
                self._hand_over(clip, is_last=False)

    def begin(self, event: Event) -> str | None:
        """The name of the clip that will show it."""
        name = evidence_name(self._camera, event, ".mp4")
        start_s = max(event.start_s, event.time_s - MAX_BACKDATE_S)
        clip = self._shareable(name, start_s, event.time_s)
        if clip is None:
            if self._store.is_full:
                return None
            self._clips.append(clip := self._new_clip(name, event, start_s - PRE_ROLL_S))
        clip.until_s = max(clip.until_s, event.time_s + POST_ROLL_S)
        if event.phase == "start":
            clip.open_ids.add(event.id)
        return clip.name

    def end(self, event: Event) -> None:
        for clip in list(self._clips):
            if event.id in clip.open_ids:
                clip.until_s = max(clip.until_s, event.time_s + POST_END_S)
                clip.open_ids.discard(event.id)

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

    def _new_clip(self, name: str, event: Event, from_s: float) -> _Clip:
        words = f"{self._camera}: {title(event.type, event.label, event.direction, event.onset)}"
        unix_s, time_s = clock.unix_s(event.time_s), event.time_s
        file = ClipFile(self._store, name, words, unix_s and unix_s - time_s)
        packets = self._copyable_since(from_s)
        last = packets[-1] if packets else None
        return _Clip(name, file, from_s, time_s, time_s, time_s + PORTION_S, packets, last)

    def _shareable(self, name: str, start_s: float, time_s: float) -> _Clip | None:
        """Retention ranks a clip by its name, so an event never shares one that ranks below it."""
        for clip in reversed(self._clips):
            if (
                retention_rank(clip.name) >= retention_rank(name)
                and clip.from_s <= start_s
                and time_s - clip.reported_s <= MAX_SHARING_S
                and not self._is_over(clip, time_s)
                and self._collect(clip, time_s)
            ):
                return clip
        return None

    def _is_over(self, clip: _Clip, time_s: float) -> bool:
        return (
            (not clip.open_ids and time_s >= clip.until_s)
            or time_s - clip.from_s >= MAX_CLIP_S
            or clip.file.size >= self._store.max_clip_bytes
            or clip.file.has_failed
        )

    def _copyable_since(self, time_s: float) -> list[Packet]:
        packets = [] if self._settings.privacy else self._ring.since(time_s)
        # Not every browser plays HEVC.
        return packets if packets and packets[0].codec.name == "h264" else []

    def _collect(self, clip: _Clip, time_s: float) -> bool:
        """False when the clip can grow no more."""
        clip.collected_s = time_s
        if (last := clip.last_packet) is None:
            return True
        newer = self._ring.since(last.time_s)
        if last not in newer:
            return False
        clip.packets += newer[newer.index(last) + 1 :]
        clip.last_packet = newer[-1]
        return True

    def _finish(self, clip: _Clip) -> None:
        self._collect(clip, clip.until_s)
        self._clips.remove(clip)
        self._hand_over(clip, is_last=True)

    def _hand_over(self, clip: _Clip, is_last: bool) -> None:
        """By way of the worker, so that the portion follows its stills."""
        packets, clip.packets, clip.has_portions = clip.packets, [], True
        self._worker.force(partial(self._queue_portion, clip, packets, is_last))

    def _queue_portion(self, clip: _Clip, packets: list[Packet], is_last: bool) -> None:
        stills = [still for still in self._stills if clip.needs_still(still[0])]
        if stills:
            clip.last_still_s = stills[-1][0]
        add = clip.file.add
        if not self._store.background.offer(lambda: add(packets, stills, self._settings, is_last)):
            clip.file.has_failed = True
            log.warning("%s: a clip was cut short, as the disk cannot keep up", self._camera)

    def _add_still(self, frame: Frame, clips: list[_Clip]) -> None:
        stills = self._stills
        while stills and stills[0][0] < frame.time_s - RING_S:
            if any(clip.needs_still(stills[0][0]) for clip in clips):
                break
            stills.popleft()
        picture = masked_picture(frame, self._settings.privacy, STILL_SIDE_PX)
        stills.append((frame.time_s, jpeg(picture)))
