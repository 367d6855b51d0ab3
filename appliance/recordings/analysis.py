"""The pipeline as a job on recordings, and the splicing of its runs into one list of events.

A run hands over to the next once both have the same foreground, tracks and open events. The
splicer then renumbers the later run's tracks, and pairs its ends with the earlier run's starts.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path
from typing import Any

from appliance.accelerators import open_accelerator
from appliance.camera_pipeline import CameraPipeline
from appliance.capture.file import BREAK_S
from appliance.config import CameraSettings
from appliance.events import Event
from appliance.frame import Frame
from appliance.observation import Observation, Track
from appliance.recordings.parts import FrameLocation, Notice
from appliance.recordings.playlist import clock_text
from appliance.report.collector import Thumbnails

# Two runs decide one event within this time of each other, or not at all.
_AGREEMENT_S = 2.0
# Two runs' foregrounds may differ by this share of their union, plus this share of the picture.
_MAX_DIFFERING_SHARE = 0.25
_NOISE_SHARE = 0.001


@dataclass(frozen=True, slots=True)
class FileEvent:
    """An event whose times count from the first frame of the file that holds its deciding frame."""

    file: int
    event: Event
    """It starts at 0 if it began in an earlier file."""
    start_unix_s: float
    """Counted from 1970 if the file's time is not known."""
    jpeg: bytes | None = None


@dataclass(frozen=True, slots=True)
class FrameSummary:
    """One line of the trace, and one point of the report's timeline."""

    file: int
    frame: int
    offset_s: float
    motion: bool
    anomaly: float | None
    tracks: list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Splice:
    """Another run takes the stream over."""

    highest_track: int
    same_tracks: Mapping[int, int]
    """This run's number for each of the other's tracks that both see."""


@dataclass(frozen=True, slots=True)
class EndOfFile:
    file: int
    length_s: float
    """Up to the first frame of the next file of its stream, or else to its own last."""
    examined_s: float
    """The same, less any gaps."""
    is_end_of_stream: bool


Result = FileEvent | FrameSummary | Splice | EndOfFile


class Analysis:
    """One run of the pipeline. It summarises every frame if there is a trace or a report."""

    def __init__(
        self,
        settings: CameraSettings,
        timezone: tzinfo,
        state_folder: Path | None,
        traces: bool = False,
        reports: bool = False,
    ) -> None:
        self._pipeline = CameraPipeline(settings, open_accelerator("cpu"), timezone, state_folder)
        self._traces, self._reports = traces, reports
        self._has_dwell_rules = any(
            zone.loitering or zone.inactivity or zone.left_object
            for zone in settings.zones.values()
        )
        self._thumbnails = Thumbnails(settings.privacy)
        self._tracks: list[dict[str, Any]] = []
        self._file, self._highest_track = -1, 0
        self._time_s = self._file_began_s = self._epoch_s = self._examined_s = 0.0
        self._open: dict[str, Event] = {}
        self._recent: deque[Event] = deque()

    def step(self, frame: Frame, location: FrameLocation) -> Iterator[Result]:
        if (step_s := frame.time_s - self._time_s) <= BREAK_S:
            self._examined_s += step_s
        self._time_s = frame.time_s
        if location.position.file != self._file:
            if self._file >= 0:
                yield self._end_of_file(is_end_of_stream=False)
            self._file, self._file_began_s = location.position.file, frame.time_s
            self._epoch_s, self._examined_s = location.epoch_s or 0.0, 0.0
            self._thumbnails.begin_file()
        while self._recent and frame.time_s - self._recent[0].time_s > _AGREEMENT_S:
            self._recent.popleft()
        result = self._pipeline.step(frame, location.unix_s)
        for event in result.events:
            self._recent.append(event)
            if event.phase == "start":
                self._open[event.id] = event
            elif event.phase == "end":
                del self._open[event.id]
            has_thumbnail = self._reports and event.phase != "end"
            yield self._in_file_time(
                event, self._thumbnails.make(event, frame) if has_thumbnail else None
            )
        if observation := result.observation:
            self._highest_track = max([self._highest_track, *(t.id for t in observation.tracks)])
            self._tracks = _trace_tracks(observation) if self._traces else []
        if (observation := self._pipeline.observation) and (self._traces or self._reports):
            motion, anomaly = observation.motion.is_open, self._pipeline.anomaly_score
            yield FrameSummary(*location.position, location.offset_s, motion, anomaly, self._tracks)

    def finish(self) -> Iterator[Result | Notice]:
        if (suspected_s := self._pipeline.suspected_fall_s) is not None:
            at = clock_text(max(suspected_s - self._file_began_s, 0))
            yield Notice(self._file, f"ends on a suspected fall, at {at}, too soon to confirm it")
        elif (floor_s := self._pipeline.on_floor_s) is not None:
            at = clock_text(max(floor_s - self._file_began_s, 0))
            yield Notice(
                self._file,
                f"ends with someone on the floor, since {at}, too soon to confirm a fall",
            )
        yield from map(self._in_file_time, self._pipeline.finish("eof", self._time_s))
        yield self._end_of_file(is_end_of_stream=True)

    def hand_over(self, later: "Analysis", later_began_s: float) -> Result | None:
        """Tracks older than `later` must be seen by both runs, and have no dwell timer running."""
        own, others = self._tracks_in_view(), later._tracks_in_view()
        same = {
            track.id: other.id for other in others for track in own if _is_same_track(track, other)
        }
        earlier = {track.id for track in own if track.born_s <= later_began_s}
        if not (
            earlier <= (set() if self._has_dwell_rules else same.keys())
            and {other.id for other in others} <= {*same.values()}
            and _have_same_foreground(self._pipeline.observation, later._pipeline.observation)
            and self._pipeline.suspected_fall_s is None
            and later._pipeline.suspected_fall_s is None
            and not (self._pipeline.is_anyone_down or later._pipeline.is_anyone_down)
            and _count_events(self._open.values()) == _count_events(later._open.values())
            and _count_events(self._recent) == _count_events(later._recent)
        ):
            return None
        return Splice(self._highest_track, {other: track for track, other in same.items()})

    def _end_of_file(self, is_end_of_stream: bool) -> EndOfFile:
        length_s = self._time_s - self._file_began_s
        return EndOfFile(self._file, length_s, self._examined_s, is_end_of_stream)

    def _tracks_in_view(self) -> Sequence[Track]:
        return self._pipeline.observation.tracks if self._pipeline.observation else ()

    def _in_file_time(self, event: Event, jpeg: bytes | None = None) -> FileEvent:
        began_s = self._file_began_s
        start_s, time_s = event.start_s - began_s, event.time_s - began_s
        moved = replace(event, start_s=max(start_s, 0.0) if began_s else start_s, time_s=time_s)
        return FileEvent(self._file, moved, self._epoch_s + start_s, jpeg)


def _have_same_foreground(one: Observation | None, other: Observation | None) -> bool:
    """Not so while a run takes someone for background, or sees a ghost where they stood."""
    if not (one and other and one.motion.foreground.shape == other.motion.foreground.shape):
        return False
    first, second = one.motion.foreground > 0, other.motion.foreground > 0
    return bool(
        (first ^ second).mean() <= _MAX_DIFFERING_SHARE * (first | second).mean() + _NOISE_SHARE
    )


def _is_same_track(one: Track, other: Track) -> bool:
    """Each box holds over half of the other."""
    return one.box.shared_area(other.box) > max(one.box.area, other.box.area) / 2


def _count_events(events: Iterable[Event]) -> Counter[tuple[str, str, str, str | None]]:
    return Counter((event.type, event.label, event.phase, event.direction) for event in events)


def _trace_tracks(observation: Observation) -> list[dict[str, Any]]:
    tracks = []
    for track in observation.tracks:
        prediction = observation.predictions.get(track.id)
        actions = prediction.actions if prediction else {}
        tracks.append(
            {
                "id": track.id,
                "box": track.box.as_list(),
                "kind": track.kind,
                "actions": {label: round(score, 3) for label, score in actions.items()},
            }
        )
    return tracks


class Splicer:
    """Makes several runs of one stream read as one.

    An event that is open at a splice keeps its id and its start, and a track keeps its number.
    The runs can differ in their open events only if the stored state changes while they work; each
    event has one start and one end even then.
    """

    def __init__(self) -> None:
        self._open: dict[str, FileEvent] = {}
        self._inherited: set[str] = set()
        """Those of the open events that an earlier run started."""
        self._track_offset = 0
        self._same_tracks: dict[int, int] = {}

    def splice(self, results: Iterable[Result]) -> Iterator[FileEvent | FrameSummary | EndOfFile]:
        for result in results:
            if isinstance(result, FileEvent):
                yield from self._splice_event(result)
            elif isinstance(result, FrameSummary):
                if self._track_offset and result.tracks:
                    tracks = [
                        track | {"id": self._renumber(track["id"])} for track in result.tracks
                    ]
                    result = replace(result, tracks=tracks)
                yield result
            elif isinstance(result, Splice):
                self._inherited = set(self._open)
                same = result.same_tracks.items()
                self._same_tracks = {later: self._renumber(earlier) for later, earlier in same}
                self._track_offset += result.highest_track
            else:
                if result.is_end_of_stream:
                    yield from self._end_open_events(result)
                    self._track_offset, self._same_tracks = 0, {}
                yield result

    def _renumber(self, track: int) -> int:
        return self._same_tracks.get(track, track + self._track_offset)

    def _splice_event(self, found: FileEvent) -> Iterator[FileEvent]:
        event = found.event
        if event.track is not None:
            event = replace(event, track=self._renumber(event.track))
            found = replace(found, event=event)
        if event.phase == "end":
            key = event.id if event.id in self._open else self._matching_start(found)
            if key is None:
                yield replace(found, event=replace(event, phase="start", ended=None))
            else:
                self._inherited.discard(key)
                found = _as_end_of(self._open.pop(key), found)
        elif event.phase == "start":
            self._open[event.id] = found
        yield found

    def _end_open_events(self, end: EndOfFile) -> Iterator[FileEvent]:
        for start in self._open.values():
            event = replace(start.event, phase="end", time_s=end.length_s, ended="eof")
            yield _as_end_of(start, FileEvent(end.file, event, start.start_unix_s))
        self._open, self._inherited = {}, set()

    def _matching_start(self, end: FileEvent) -> str | None:
        def distance(key: str) -> tuple[bool, float, str]:
            start = self._open[key]
            apart_s = abs(start.start_unix_s - end.start_unix_s)
            return start.event.track != end.event.track, apart_s, str(start.event.box)

        name = end.event.type, end.event.label
        inherited = ((key, self._open[key].event) for key in self._inherited)
        alike = [key for key, event in inherited if (event.type, event.label) == name]
        return min(alike, key=distance, default=None)


def _as_end_of(start: FileEvent, end: FileEvent) -> FileEvent:
    first, last = start.event, end.event
    event = replace(
        last,
        id=first.id,
        start_s=first.start_s if start.file == end.file else 0.0,
        score=max(first.score, last.score),
        kind=first.kind,
        onset=first.onset,
        track=first.track,
        zones=tuple(dict.fromkeys((*first.zones, *last.zones))),
    )
    return replace(end, event=event, start_unix_s=start.start_unix_s)
