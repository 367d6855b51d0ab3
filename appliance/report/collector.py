"""Gathers what the report shows of each file: its events, their thumbnails, and a timeline.

The timeline of motion and anomaly score doubles its bin width as needed, so memory is bounded.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import cv2
import numpy as np

from appliance.events import Event, is_alarm, title
from appliance.evidence.images import jpeg, masked_picture
from appliance.frame import Frame, Image
from appliance.geometry import Box, Polygon

MAX_BINS = 32_768
"""A day has bins of 4 s."""
FIRST_BIN_S = 0.25
LARGE_PX, SMALL_PX = 384, 160
LARGE_COUNT = 300
"""Of each label in a report. Later ones are small, so that it stays a file one can open."""
MAX_THUMBNAILS = 10_000
"""Of each label, so that a stream of walkers never costs a fall its picture."""
_YELLOW = (61, 216, 255)


@dataclass(slots=True)
class Bin:
    frames: int = 0
    moving_frames: int = 0
    peak_anomaly: float | None = None

    def add(self, frames: int, moving_frames: int, anomaly: float | None) -> None:
        self.frames += frames
        self.moving_frames += moving_frames
        if anomaly is not None and (self.peak_anomaly is None or anomaly > self.peak_anomaly):
            self.peak_anomaly = float(anomaly)


@dataclass
class Timeline:
    bin_s: float = FIRST_BIN_S
    duration_s: float = 0.0
    bins: list[Bin] = field(default_factory=list)

    def add(self, time_s: float, is_moving: bool, anomaly: float | None) -> None:
        while (index := int(time_s / self.bin_s)) >= MAX_BINS:
            self._merge_pairs()
        while len(self.bins) <= index:
            self.bins.append(Bin())
        self.bins[index].add(1, bool(is_moving), anomaly)
        self.duration_s = time_s

    @property
    def moving_share(self) -> float:
        frames = sum(part.frames for part in self.bins)
        return sum(part.moving_frames for part in self.bins) / frames if frames else 0.0

    def _merge_pairs(self) -> None:
        for first, second in zip(self.bins[::2], self.bins[1::2], strict=False):
            first.add(second.frames, second.moving_frames, second.peak_anomaly)
        self.bins = self.bins[::2]
        self.bin_s *= 2


class Label(NamedTuple):
    """What has one lane and one filter."""

    type: str
    title: str
    is_alarm: bool

    @classmethod
    def of(cls, event: Event) -> "Label":
        words = title(event.type, event.label, event.direction)
        return cls(event.type, words, is_alarm(event.type, event.label))


class ThumbnailBudget:
    def __init__(self) -> None:
        self._counts: Counter[Label] = Counter()

    def next_side_px(self, event: Event) -> int | None:
        """None once its label has had its share."""
        self._counts[label := Label.of(event)] += 1
        count = self._counts[label]
        return None if count > MAX_THUMBNAILS else SMALL_PX if count > LARGE_COUNT else LARGE_PX


class Thumbnails:
    """A worker knows only its own files, so it budgets each one, and `Collector` the whole."""

    def __init__(self, privacy: Sequence[Polygon]) -> None:
        self._privacy = privacy
        self._budget = ThumbnailBudget()

    def begin_file(self) -> None:
        self._budget = ThumbnailBudget()

    def make(self, event: Event, frame: Frame) -> bytes | None:
        side_px = self._budget.next_side_px(event)
        return _thumbnail(frame, self._privacy, event.box, side_px) if side_px else None


def _thumbnail(frame: Frame, privacy: Sequence[Polygon], box: Box | None, side_px: int) -> bytes:
    picture = masked_picture(frame, privacy, side_px).copy()
    if box:
        height, width = picture.shape[:2]
        top_left = round(box.left * width), round(box.top * height)
        bottom_right = round(box.right * width), round(box.bottom * height)
        cv2.rectangle(picture, top_left, bottom_right, _YELLOW, 1 + width // 300)
    return jpeg(picture)


def _shrunk(content: bytes, side_px: int) -> bytes:
    picture = cast(Image, cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR))
    if (scale := side_px / max(picture.shape)) >= 1:
        return content
    size = [max(round(side * scale), 1) for side in picture.shape[1::-1]]
    return jpeg(cast(Image, cv2.resize(picture, size, interpolation=cv2.INTER_AREA)))


@dataclass(slots=True)
class Entry:
    """One event, by its first and last messages."""

    first: Event
    last: Event
    start_unix_s: float
    jpeg: bytes | None
    last_file: str | None = None
    """Where it ends, if that is a later file. The times of `last` count from there."""

    @property
    def label(self) -> Label:
        return Label.of(self.first)


@dataclass
class FileReport:
    file: str
    epoch_s: float | None
    timeline: Timeline = field(default_factory=Timeline)
    entries: list[Entry] = field(default_factory=list)
    continuing: list[Event] = field(default_factory=list)
    """Events of earlier files that go on in this one."""
    omissions: list[str] = field(default_factory=list)
    """What was not examined."""


class Collector:
    """Files are named by their index."""

    def __init__(self, files: Iterable[FileReport]) -> None:
        self.files = list(files)
        self._open: dict[str, tuple[int, Entry]] = {}
        self._budget = ThumbnailBudget()

    def add_event(self, file: int, event: Event, start_unix_s: float, jpeg: bytes | None) -> None:
        if event.phase != "end":
            if (side_px := self._budget.next_side_px(event)) != LARGE_PX:
                jpeg = _shrunk(jpeg, side_px) if jpeg and side_px else None
            entry = Entry(event, event, start_unix_s, jpeg)
            self.files[file].entries.append(entry)
            if event.phase == "start":
                self._open[event.id] = file, entry
            return
        first_file, entry = self._open.pop(event.id)
        entry.last = event
        for report in self.files[first_file + 1 : file + 1]:
            report.continuing.append(event)
            entry.last_file = report.file
