"""Marks: do falls on the marked spots still alarm, and does the marked movement stop alarming?

No footage has false alarms on the very spots of real falls. So the worst case stands in: ten of a
room's own falls are marked normal, as if each had been a false alarm, and the others must be found.
The validation footage is Le2i, and the test footage URFD. The pipeline runs in this process, since
no command gives a verdict.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timezone
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from appliance.accelerators.cpu import Cpu
from appliance.camera_pipeline import CameraPipeline
from appliance.capture.file import VideoFile
from appliance.config import CameraSettings
from appliance.events import Event
from appliance.frame import Frame, Image
from appliance.rules.fall_memory import Room
from appliance.rules.marks import MAX_BRIEF_S, WAIT_FACTOR, Movement
from models import splits
from tests.accuracy.actions import HELD_S
from tests.accuracy.copies import RATE_HZ, under_noise
from tests.accuracy.figure import Figure, percent_right
from tests.accuracy.suites.on_the_floor import slowed

MARKS = 10
_SETTINGS = CameraSettings.model_validate(
    {"source": "webcam", "events": ["action"], "actions": ["fall", "fight", "run"]}
)
# At this speed, people who lie down and walk about raise false alarms.
_HURRIED = 3.0
_FIGHTS = ("punching", "kicking", "pushing")
_cpu = cache(Cpu)


@dataclass(frozen=True)
class _Take:
    video: Path
    speed: float = 1.0
    skipped_s: float = 0.0
    """Of its start, so that the samples fall on other frames."""
    is_displaced: bool = False
    """5% larger, 3% of the picture to the side and a fifth dimmer."""
    held_s: float = HELD_S
    gets_up: bool = False
    """It then plays backwards."""

    def replayed(self) -> "_Take":
        return replace(self, skipped_s=0.13)

    def altered(self) -> "_Take":
        return replace(self.replayed(), speed=1.1 * self.speed, is_displaced=True)

    def frames(self) -> Iterator[Frame]:
        played = list(self._played())
        pictures = played + played[-1:] * round(self.held_s * RATE_HZ)
        for number, luma in enumerate(under_noise(pictures + played[::-1] * self.gets_up)):
            yield Frame(luma, number / RATE_HZ, luma.copy)

    def _played(self) -> Iterator[Image]:
        shown = 0
        with VideoFile(self.video) as frames:
            for frame in frames:
                if (frame.time_s - self.skipped_s) / self.speed * RATE_HZ >= shown - 0.1:
                    shown += 1
                    yield _displaced(frame.luma) if self.is_displaced else frame.luma.copy()


def _displaced(luma: Image) -> Image:
    height, width = luma.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 0, 1.05)
    matrix[0, 2] += 0.03 * width
    moved = cv2.warpAffine(luma, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(cv2.convertScaleAbs(moved, alpha=0.8), np.uint8)


def _starts(take: _Take, pipeline: CameraPipeline) -> Iterator[Event]:
    events = (event for frame in take.frames() for event in pipeline.step(frame).events)
    return (event for event in events if event.phase == "start")


@cache
def _unmarked(take: _Take) -> list[tuple[Event, Movement | None]]:
    """Each event that starts, with the mark that the verdict `normal` makes of it."""
    pipeline = CameraPipeline(_SETTINGS, _cpu(), timezone.utc, None)
    return [
        (event, pipeline.marks.marked[event.id] if pipeline.mark_normal(event.id) else None)
        for event in list(_starts(take, pipeline))
    ]


def _first_alarm(take: _Take, label: str, marks: Sequence[Movement] = ()) -> Event | None:
    """With marks, the take is played no further than that."""
    if not marks:
        return next((event for event, _ in _unmarked(take) if event.label == label), None)
    pipeline = CameraPipeline(_SETTINGS, _cpu(), timezone.utc, None)
    pipeline.marks.marked = {str(number): mark for number, mark in enumerate(marks)}
    return next((event for event in _starts(take, pipeline) if event.label == label), None)


def _marks_of(takes: Sequence[_Take], label: str) -> list[Movement]:
    return [mark for take in takes for _, mark in _unmarked(take) if mark and mark.label == label]


def _alarming(takes: Sequence[_Take], label: str) -> list[_Take]:
    return [take for take in takes if _first_alarm(take, label)]


def _found(takes: Sequence[_Take], label: str, marks: Sequence[Movement]) -> dict[str, bool]:
    """Of the takes that alarm without marks."""
    return {
        take.video.stem: bool(_first_alarm(take, label, marks)) for take in _alarming(takes, label)
    }


def _quiet(takes: Sequence[_Take], label: str, marks: Sequence[Movement]) -> dict[str, bool]:
    return {name: not is_found for name, is_found in _found(takes, label, marks).items()}


def _split(takes: Sequence[_Take]) -> tuple[list[_Take], list[_Take]]:
    """Those to mark, spread so that every actor and spot is likely to have one; and the others."""
    count = MARKS if len(takes) > MARKS else len(takes) // 2
    marked = [takes[i] for i in np.linspace(0, len(takes) - 1, count).round().astype(int)]
    return marked, [take for take in takes if take not in marked]


def measure(quick: bool, split: splits.Split = "test") -> list[Figure]:
    le2i = splits.actions("le2i", "validation") + splits.actions("le2i", "test")
    clips = le2i if split == "validation" else splits.actions("urfd", "test")
    views = ("coffee", "office-") if split == "validation" else ("cam0", "cam1")
    outcomes: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    delays_s: list[float] = []
    for view in views[:1] if quick else views:
        falls = [_Take(c.path) for c in clips if c.label == "fall" and view in c.path.stem]
        marked, others = _split(_alarming(falls[: 16 if quick else 30], "fall"))
        marks = _marks_of(marked, "fall")
        replayed = [take.replayed() for take in marked]
        outcomes["marked and stayed down: other falls found"] |= _found(others, "fall", marks)
        outcomes["marked and stayed down: quiet when replayed"] |= _quiet(replayed, "fall", marks)
        if not quick:
            altered = [take.altered() for take in marked]
            outcomes["marked and stayed down: quiet when altered"] |= _quiet(altered, "fall", marks)

        brief = [replace(take, gets_up=True) for take in marked]
        brief = [take for take in brief if any(m.down_s for m in _marks_of([take], "fall"))]
        marks, altered = (
            _marks_of(brief, "fall"),
            [take.altered() for take in brief[:: 2 if quick else 1]],
        )
        outcomes["marked and got up: quiet when altered"] |= _quiet(altered, "fall", marks)
        tries = [replace(take, gets_up=True) for take in others]
        outcomes["marked and got up: quiet at other tries"] |= _quiet(tries, "fall", marks)
        for take in others:
            late = _first_alarm(replace(take, held_s=WAIT_FACTOR * MAX_BRIEF_S), "fall", marks)
            outcomes["marked and got up: other falls found"][take.video.stem] = bool(late)
            delays_s += [late.time_s - _first_alarm(take, "fall").time_s] if late else []
    figures = [percent_right(name, each) for name, each in outcomes.items()]
    median_s, longest = statistics.median(delays_s), f"at most {max(delays_s):.1f}"
    figures.append(Figure("marked and got up: median added delay, s", median_s, detail=longest))
    if quick:
        return figures
    return [
        *figures,
        _gradual_found([c for c in clips if c.label == "fall" and views[0] in c.path.stem][:24]),
        _fights_found("train" if split == "validation" else "test"),
        _runs_quiet([_Take(clip.path, _HURRIED) for clip in le2i if clip.label == "lie_down"]),
    ]


def _gradual_found(falls: Sequence[splits.Labelled]) -> Figure:
    """Slow falls in one room. Ten are marked, and then all come again, those ten included."""

    def play(video: Path, room: Room, marks: dict[str, Movement]) -> dict[str, Movement]:
        """Up to its first fall, of which it returns the mark."""
        pipeline = CameraPipeline(_SETTINGS, _cpu(), timezone.utc, None)
        pipeline.room.map.footfalls += room.map.footfalls
        pipeline.marks.marked, made = dict(marks), {}
        with VideoFile(video) as frames:
            events = (event for frame in frames for event in pipeline.step(frame).events)
            fall = next((event for event in events if event.label == "fall"), None)
        if fall and pipeline.mark_normal(fall.id):
            made = {fall.id: pipeline.marks.marked[fall.id]}
        room.map.footfalls = pipeline.room.map.footfalls
        return made

    room, videos = Room(), {clip.path.stem: slowed(clip).file() for clip in falls}
    before = {name: play(video, room, {}) for name, video in videos.items()}
    lying = [item for made in before.values() for item in made.items() if not len(item[1].boxes)]
    marks = dict((lying[::2] + lying[1::2])[:MARKS])
    found = {name: bool(play(videos[name], room, marks)) for name, made in before.items() if made}
    return percent_right("marked lying still: slow falls found as before", found)


def _fights_found(split: splits.Split) -> Figure:
    """UT-Interaction's clips are cut out around the actors, so all are in one place."""
    clips = splits.actions("ut_interaction", split)
    marked, others = _split(
        _alarming([_Take(c.path) for c in clips if c.label in _FIGHTS], "fight")
    )
    return percent_right("other fights found", _found(others, "fight", _marks_of(marked, "fight")))


def _runs_quiet(takes: Sequence[_Take]) -> Figure:
    """Le2i's lie-downs, in which people really take one path again and again."""
    runs, quiet = _alarming(takes, "run"), dict[str, bool]()
    for take in runs:
        others = [other for other in runs if other != take][:MARKS]
        quiet |= _quiet([take], "run", _marks_of(others, "run"))
    return percent_right("hurried walks: quiet after marks on other tries", quiet)
