"""Records one camera's snapshots and clips, without blocking its thread or the publisher's."""

import logging
import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

from appliance.background import WorkQueue
from appliance.capture.packets import PacketRing
from appliance.config import CameraSettings
from appliance.events import Event
from appliance.evidence import images
from appliance.evidence.best_view import SEARCH_S, ViewSearch
from appliance.evidence.clips import ClipRecorder
from appliance.evidence.images import jpeg, masked_picture
from appliance.evidence.store import EvidenceStore, evidence_name
from appliance.frame import Frame
from appliance.geometry import Box
from appliance.observation import Observation

log = logging.getLogger(__name__)

SNAPSHOT_SIDE_PX = 1280
# Each holds a whole frame. When the disk is that far behind, events get no snapshot.
MAX_QUEUED_FRAMES = 4
# Each may hold a whole frame too. Further events keep the snapshot of their deciding frame.
MAX_SEARCHES = 4
CLOSE_TIMEOUT_S = 3.0

Outcome = Future[tuple[str, ...]]
"""Done when the snapshot has been written or has failed: the fields that name no file after all."""

_TYPES_WITHOUT_EVIDENCE = ("presence", "health")


@dataclass
class Evidence:
    fields: dict[str, str] = field(default_factory=dict)
    """The event's fields that name its files."""
    pending_snapshot: Outcome | None = None


class EvidenceRecorder:
    def __init__(
        self, camera: str, settings: CameraSettings, ring: PacketRing, store: EvidenceStore
    ) -> None:
        self.clips: ClipRecorder | None = None
        self._camera, self._ring, self._store = camera, ring, store
        self._writer = WorkQueue(f"snapshots {camera}", MAX_QUEUED_FRAMES)
        self._searches: list[ViewSearch] = []
        self._waiting: deque[ViewSearch] = deque(maxlen=MAX_SEARCHES)
        """Searches that have found a better view, for when the writer is idle."""
        self.configure(settings)

    def configure(self, settings: CameraSettings) -> None:
        """For the camera's thread. `privacy` and `evidence` also apply to unfinished files."""
        self._settings = settings
        self._store.set_camera(self._camera, settings)
        if settings.evidence != "clips":
            if self.clips:
                self.clips.discard()
            self.clips = None
        elif self.clips:
            self.clips.configure(settings)
        else:
            self.clips = ClipRecorder(self._camera, settings, self._ring, self._store)

    def record(
        self, events: Sequence[Event], frame: Frame | None, with_clip: bool = True
    ) -> dict[str, Evidence]:
        """Begins the files, without waiting for them. Returns each event's, by its id.

        Only the camera's own thread may ask for clips.
        """
        evidence = {event.id: Evidence() for event in events}
        for event in events:
            if event.phase == "end" and (clips := self.clips):
                clips.end(event)
        events = [e for e in events if e.phase != "end" and e.type not in _TYPES_WITHOUT_EVIDENCE]
        if not events or frame is None or self._settings.evidence == "none":
            return evidence
        outcomes = {evidence_name(self._camera, event, ".jpg"): Outcome() for event in events}
        boxes = dict(zip(outcomes, (event.box for event in events), strict=True))
        if self._writer.offer(partial(self._write_snapshots, frame, boxes, outcomes)):
            for event, (name, outcome) in zip(events, outcomes.items(), strict=True):
                evidence[event.id] = Evidence({"snapshot": name}, outcome)
        for event in events:
            if with_clip and self.clips and (clip := self.clips.begin(event)):
                evidence[event.id].fields["clip"] = clip
        return evidence

    def follow(self, observation: Observation, time_s: float, events: Sequence[Event]) -> None:
        """Looks for better views of recent subjects. For the camera's thread, after `record`.

        `events` are those of this frame, and `time_s` is its time on their clock.
        """
        privacy = self._settings.privacy
        for search in self._searches:
            search.consider(observation, privacy)
        self._end_searches(time_s - SEARCH_S)
        for event in events if self._settings.evidence != "none" else ():
            if event.phase != "end" and len(self._searches) < MAX_SEARCHES:
                self._searches += filter(None, [ViewSearch.after(event, observation, privacy)])

    def cut_clips(self) -> None:
        """No more frames are coming for now."""
        self._end_searches(math.inf)
        if self.clips:
            self.clips.cut()

    def close(self) -> None:
        self._end_searches(math.inf)
        if self.clips:
            self.clips.close()
        self._writer.finish(CLOSE_TIMEOUT_S)

    def _end_searches(self, begun_before_s: float) -> None:
        while self._searches and self._searches[0].event.time_s <= begun_before_s:
            if (search := self._searches.pop(0)).best:
                self._waiting.append(search)
        # One at a time, which leaves the queue's room to new events.
        while self._waiting and (self._writer.is_idle or begun_before_s == math.inf):
            self._writer.offer(partial(self._retake, self._waiting.popleft()))

    def _retake(self, search: ViewSearch) -> None:
        name = evidence_name(self._camera, search.event, ".jpg")
        if search.best and self._store.has(name):
            frame, box = search.best
            self._write_snapshots(frame, {name: box}, {name: Outcome()})

    def _write_snapshots(
        self, frame: Frame, boxes: dict[str, Box | None], outcomes: dict[str, Outcome]
    ) -> None:
        settings = self._settings
        masks = images.masks_of(settings)
        try:
            picture = masked_picture(frame, settings.privacy, SNAPSHOT_SIDE_PX)
            content = images.with_masks_listed(jpeg(picture), masks)
        except Exception:
            log.exception("%s: no snapshot could be made; the event goes without", self._camera)
            content = None
        for name, outcome in outcomes.items():
            listed = content and images.with_subject_listed(content, boxes[name])
            if listed and self._store.save(name, listed, masks):
                outcome.set_result(())
            else:
                outcome.set_result(("snapshot", "clip") if self._store.error else ("snapshot",))
