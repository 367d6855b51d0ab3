"""Gathers what the report shows of one file, while it is analysed."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from appliance.config import CameraSettings
from appliance.events import Event
from appliance.frame import Frame
from appliance.report.thumbnail import thumbnail
from appliance.report.timeline import Timeline

LARGE_PX, SMALL_PX = 384, 160
LARGE_COUNT = 300
"""Of each type. Later thumbnails are small, so that a busy day stays a file one can open."""
MAX_THUMBNAILS = 10_000
"""Of each type, so that a stream of cars never costs a fall its picture."""


@dataclass(frozen=True, slots=True)
class Happening:
    first: Event
    last: Event
    jpeg: bytes | None


@dataclass
class FileReport:
    file: str
    epoch_s: float | None
    timeline: Timeline = field(default_factory=Timeline)
    happenings: dict[str, Happening] = field(default_factory=dict)


class Collector:
    def __init__(self, file: str, settings: CameraSettings, epoch_s: float | None) -> None:
        self._report = FileReport(str(file), epoch_s)
        self._privacy = settings.privacy
        self._counts: dict[str, int] = {}

    def add(
        self, frame: Frame, motion: bool, anomaly: float | None, events: Iterable[Event]
    ) -> None:
        self._report.timeline.add(frame.time_s, motion, anomaly)
        for event in events:
            self._note(event, frame)

    def finish(self, events: Iterable[Event]) -> FileReport:
        for event in events:
            self._note(event, None)
        return self._report

    def _note(self, event: Event, frame: Frame | None) -> None:
        happenings = self._report.happenings
        if event.id in happenings:
            happenings[event.id] = replace(happenings[event.id], last=event)
            return
        count = self._counts[event.type] = self._counts.get(event.type, 0) + 1
        jpeg = None
        if frame and count <= MAX_THUMBNAILS:
            side_px = LARGE_PX if count <= LARGE_COUNT else SMALL_PX
            jpeg = thumbnail(frame, self._privacy, event.box, side_px)
        happenings[event.id] = Happening(event, event, jpeg)
