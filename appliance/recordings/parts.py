"""Cuts a list of files into parts that can be worked on at once, and works through one part.

A stream may run across parts. Its worker then reads on into the next part, beside a second run of
the job that starts afresh there, exactly as that part's own worker does. Once the two runs agree,
it hands over: its results count up to that frame, and the other worker's from there on. Parts and
handovers depend on the footage alone, so the results are the same on any number of cores.
"""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, pairwise
from statistics import median
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from appliance.capture.file import VideoFile
from appliance.capture.pictures import Orientation
from appliance.errors import CaptureError
from appliance.frame import Frame
from appliance.recordings.playlist import (
    BOUNDARY_FRAMES,
    Recording,
    clock_text,
    may_follow,
    pause_between,
)

# Long enough for a fresh run to learn the background, and to confirm a fall or a covered lens.
MIN_OVERLAP_S = 8.0
# Several overlaps long, so that sharing the work gains more than it costs.
MIN_PART_S = 30.0
# Enough to keep 4 cores busy to the end, and 16. Each part costs an overlap and a fresh run's
# warm-up, so there are more than the first number only if they are long.
USUAL_PARTS, MAX_PARTS = 16, 64
LONG_PART_S = 300.0
MAX_GAPS_NAMED = 20
_PROGRESS_FRAMES = 100

_Result_co = TypeVar("_Result_co", covariant=True)
_Run = TypeVar("_Run")


class Position(NamedTuple):
    file: int
    """An index into the recordings."""
    frame: int


@dataclass(frozen=True, slots=True)
class FrameLocation:
    """Where a frame lies. Its own time is on the clock of the run that is given it."""

    position: Position
    offset_s: float
    """From the first frame of its file."""
    epoch_s: float | None
    """The Unix time of that first frame, if known."""

    @property
    def unix_s(self) -> float | None:
        return None if self.epoch_s is None else self.epoch_s + self.offset_s


@dataclass(frozen=True)
class Notice:
    """Tells the user of a file, or a part of one, that was not analysed."""

    file: int
    text: str
    is_failure: bool = False


@dataclass(frozen=True)
class Handover:
    """The results from this position on come from the part that holds it."""

    position: Position


class Run(Protocol[_Result_co]):
    """A job's work on one stream, whose clock starts at 0."""

    def step(self, frame: Frame, location: FrameLocation) -> Iterable[_Result_co]: ...

    def finish(self) -> Iterable[_Result_co | Notice]: ...

    def hand_over(self: _Run, later: _Run, later_began_s: float) -> _Result_co | None:
        """A last result, if `later`, which began then on this clock, knows all that matters."""


Job = Callable[[], Run[_Result_co]]


def split(recordings: Sequence[Recording], may_cut_streams: bool = True) -> list[range]:
    total_s = sum(each.duration_s or 0.0 for each in recordings)
    part_s = max(MIN_PART_S, min(total_s / USUAL_PARTS, LONG_PART_S), total_s / MAX_PARTS)
    starts, length_s = [0], 0.0
    for index, (earlier, later) in enumerate(pairwise(recordings), 1):
        length_s += earlier.duration_s or part_s
        if (may_cut_streams and length_s >= part_s) or not may_follow(earlier, later):
            starts.append(index)
            length_s = 0.0
    return [range(*ends) for ends in pairwise([*starts, len(recordings)])]


@dataclass
class _Stream(Generic[_Result_co]):
    run: Run[_Result_co]
    file_began_s: float = 0.0
    """When the present file began, on the run's clock."""
    time_s: float = 0.0

    def step(self, frame: Frame, location: FrameLocation) -> list[_Result_co]:
        self.time_s = self.file_began_s + frame.time_s
        shifted = replace(frame, time_s=self.time_s) if self.file_began_s else frame
        return list(self.run.step(shifted, location))


@dataclass(frozen=True)
class Plan:
    job: Job[Any]
    recordings: Sequence[Recording]
    orientation: Orientation
    parts: Sequence[range]


@dataclass
class PartReader:
    """Yields results with their positions, and last a `Handover`."""

    plan: Plan
    part: range
    on_progress: Callable[[int, float], None]
    """Called with a file's index and an offset in it, every so often."""
    _stream: _Stream[Any] | None = None
    _successor: _Stream[Any] | None = None
    _tail: deque[Frame] = field(default_factory=lambda: deque(maxlen=BOUNDARY_FRAMES))
    _tail_end_s: float = 0.0
    """Where the last frame that was read ends, in its file."""

    def __iter__(self) -> Iterator[tuple[Position, Any]]:
        recordings = self.plan.recordings
        for index in range(self.part.start, len(recordings)):
            if self._stream and not may_follow(recordings[index - 1], recordings[index]):
                yield from self._finish(index - 1)
            handover = None
            if not self._stream and index not in self.part:
                handover = Handover(Position(index, 0))
            elif not recordings[index].problem:
                handover = yield from self._read(index)
            if handover:
                yield handover.position, handover
                return
        yield from self._finish(len(recordings) - 1)
        end = Position(len(recordings), 0)
        yield end, Handover(end)

    def _read(self, index: int) -> Generator[tuple[Position, Any], None, Handover | None]:
        recording = self.plan.recordings[index]
        try:
            with VideoFile(recording.file, self.plan.orientation) as video:
                frames = iter(video)
                head = list(islice(frames, BOUNDARY_FRAMES)) if self._stream else []
                if self._stream and not self._join(index, head):
                    yield from self._finish(index - 1)
                    if index not in self.part:
                        return Handover(Position(index, 0))
                self._tail.clear()
                if handover := (yield from self._feed(index, chain(head, frames))):
                    return handover
                steps_s = [b.time_s - a.time_s for a, b in pairwise(self._tail)]
                self._tail_end_s = self._tail[-1].time_s + median(steps_s or [video.step_s])
                notices = [Notice(index, text) for text in _omissions(video)]
        except CaptureError as error:
            yield from self._finish(index - 1)
            notices = [Notice(index, str(error).removeprefix(f"{recording.file}: "), True)]
        yield from ((_end_of(index), notice) for notice in notices)
        self.on_progress(index, recording.duration_s or 0.0)
        return None

    def _join(self, index: int, head: list[Frame]) -> bool:
        earlier, later = self.plan.recordings[index - 1 : index + 1]
        end_s = (earlier.epoch_s or 0.0) + self._tail_end_s
        pause_s = pause_between(end_s, self._tail, later, head)
        if pause_s is None:
            return False
        for stream in filter(None, (self._stream, self._successor)):
            stream.file_began_s += self._tail_end_s + pause_s
        if pause_s:
            head[0] = replace(head[0], after_break=True)
        if any(part.start == index for part in self.plan.parts):
            self._successor = _Stream(self.plan.job())
        return True

    def _feed(
        self, index: int, frames: Iterator[Frame]
    ) -> Generator[tuple[Position, Any], None, Handover | None]:
        epoch_s = self.plan.recordings[index].epoch_s
        for number, frame in enumerate(frames):
            if number % _PROGRESS_FRAMES == 0:
                self.on_progress(index, frame.time_s)
            self._tail.append(frame)
            position = Position(index, number)
            location = FrameLocation(position, frame.time_s, epoch_s)
            stream = self._stream = self._stream or _Stream(self.plan.job())
            yield from ((position, result) for result in stream.step(frame, location))
            if successor := self._successor:
                is_first_frame = not (number or successor.file_began_s)
                successor.step(
                    replace(frame, after_break=False) if is_first_frame else frame, location
                )
                if successor.time_s < MIN_OVERLAP_S:
                    continue
                began_s = stream.time_s - successor.time_s
                if (last := stream.run.hand_over(successor.run, began_s)) is not None:
                    yield position, last
                    return Handover(Position(index, number + 1))
        return None

    def _finish(self, last_index: int) -> Iterator[tuple[Position, Any]]:
        stream, self._stream, self._successor = self._stream, None, None
        if stream:
            yield from ((_end_of(last_index), result) for result in stream.run.finish())


def _end_of(index: int) -> Position:
    return Position(index, sys.maxsize)


def _omissions(video: VideoFile) -> Iterator[str]:
    for gap in video.gaps[:MAX_GAPS_NAMED]:
        at, length = clock_text(gap.start_s), clock_text(gap.length_s)
        if gap.is_closed_up:
            yield f"its clock jumps by {length} at {at}; later times leave that out"
        else:
            yield f"no picture for {length}, from {at} on"
    if rest := video.gaps[MAX_GAPS_NAMED:]:
        length = clock_text(sum(gap.length_s for gap in rest))
        yield f"no picture for {length} in {len(rest)} more gaps"
    if video.damage:
        yield video.damage
