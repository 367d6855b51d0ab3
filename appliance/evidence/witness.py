"""Gathers one camera's evidence without making its thread wait."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial

from appliance.capture.ring import PacketRing
from appliance.config import CameraSettings
from appliance.events import Event
from appliance.evidence.clips import ClipRecorder
from appliance.evidence.pictures import jpeg, shown
from appliance.evidence.store import EvidenceStore, evidence_name
from appliance.frame import Frame

log = logging.getLogger(__name__)

SNAPSHOT_SIDE_PX = 1280
# Each holds a whole frame. When the disk is that far behind, events go without.
MOST_WAITING_FRAMES = 4

Names = dict[str, dict[str, str]]
"""By event id, the fields that name its files."""


class Witness:
    def __init__(
        self, camera: str, settings: CameraSettings, ring: PacketRing, store: EvidenceStore
    ) -> None:
        self._camera, self._settings, self._store = camera, settings, store
        self._frames_allowed = threading.Semaphore(MOST_WAITING_FRAMES)
        self.clips = (
            ClipRecorder(camera, settings.privacy, ring, store)
            if settings.evidence == "clips"
            else None
        )

    def record(
        self, events: Sequence[Event], frame: Frame | None, with_clip: bool = True
    ) -> Callable[[], Names]:
        """Returns the costly half of the work, which another thread must call once.

        Only the camera's own thread may ask for clips.
        """
        shown_events = [e for e in events if e.phase != "end" and e.type != "presence"]
        if not shown_events or frame is None or self._settings.evidence == "none":
            return dict
        names: Names = {event.id: {} for event in shown_events}
        for event in shown_events:
            if with_clip and self.clips and (clip := self.clips.begin(event)):
                names[event.id]["clip"] = clip
        if not self._frames_allowed.acquire(blocking=False):
            return lambda: names
        return partial(self._take_snapshots, shown_events, frame, names)

    def cut_clips(self) -> None:
        """No more frames are coming for now."""
        if self.clips:
            self.clips.cut()

    def close(self) -> None:
        if self.clips:
            self.clips.close()

    def _take_snapshots(self, events: Sequence[Event], frame: Frame, names: Names) -> Names:
        self._frames_allowed.release()
        try:
            content = jpeg(shown(frame, self._settings.privacy, SNAPSHOT_SIDE_PX))
        except Exception:
            log.exception("%s: no snapshot could be made; the event goes without", self._camera)
            return names
        for event in events:
            name = evidence_name(self._camera, event, ".jpg")
            if self._store.save(name, content):
                names[event.id]["snapshot"] = name
            else:
                names[event.id].pop("clip", None)
        return names
