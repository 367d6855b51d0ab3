"""Marks: do falls on the marked spots still alarm, and does the marked movement stop alarming?

No footage has false alarms on the very spots of real falls. So the worst case stands in: ten of a
room's own falls are marked normal, as if each had been a false alarm, and the others must be found.
The validation footage is Le2i, and the test footage URFD.

It runs the pipeline in this process, since no command gives a verdict.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timezone
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from appliance.accelerators.cpu import Cpu
from appliance.camera_pipeline import CameraPipeline
from appliance.capture.file import VideoFile
from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.rules.marks import Movement
from models import splits
from tests.accuracy.actions import HELD_S
from tests.accuracy.copies import RATE_HZ, under_noise
from tests.accuracy.figure import Figure, percent_right

MARKS = 10
_SETTINGS = CameraSettings.model_validate(
    {"source": "webcam", "events": ["action"], "actions": ["fall", "fight", "run"]}
)
# At this speed, people who lie down and walk about raise false alarms.
_HURRIED = 3.0
_FIGHTS = ("punching", "kicking", "pushing")


@dataclass(frozen=True)
class _Take:
    video: Path
    speed: float = 1.0
    is_repeat: bool = False
    """A tenth faster, 5% larger, 3% of the picture to the side and a fifth dimmer."""

    def frames(self) -> Iterator[Frame]:
        for number, luma in enumerate(under_noise(self._pictures())):
            yield Frame(luma, number / RATE_HZ, luma.copy)

    def _pictures(self) -> Iterator[np.ndarray]:
        speed, shown = self.speed * (1.1 if self.is_repeat else 1.0), 0
        with VideoFile(self.video) as frames:
            for frame in frames:
                if frame.time_s / speed * RATE_HZ >= shown - 0.1:
                    shown += 1
                    yield (luma := _displaced(frame.luma) if self.is_repeat else frame.luma.copy())
        yield from [luma] * round(HELD_S * RATE_HZ)


def _displaced(luma: np.ndarray) -> np.ndarray:
    height, width = luma.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 0, 1.05)
    matrix[0, 2] += 0.03 * width
    moved = cv2.warpAffine(luma, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    return cv2.convertScaleAbs(moved, alpha=0.8)


def _alarms(take: _Take, label: str, marks: Sequence[Movement] = ()) -> list[Movement | None]:
    """For each, the mark that the verdict `normal` makes of it."""
    started, marked = _run(take, tuple(marks))
    return [marked.get(event_id) for event_id, own in started if own == label]


@cache
def _run(
    take: _Take, marks: tuple[Movement, ...]
) -> tuple[list[tuple[str, str]], dict[str, Movement]]:
    pipeline = CameraPipeline(_SETTINGS, Cpu(), timezone.utc, None)
    pipeline.marks.marked = {str(number): mark for number, mark in enumerate(marks)}
    events = [event for frame in take.frames() for event in pipeline.step(frame).events]
    started = [(event.id, event.label) for event in events if event.phase == "start"]
    for event_id, _ in started:
        pipeline.mark_normal(event_id)
    return started, pipeline.marks.marked


def _marks_of(takes: Sequence[_Take], label: str) -> list[Movement]:
    return [mark for take in takes for mark in _alarms(take, label) if mark]


def _quiet(takes: Sequence[_Take], label: str, marks: Sequence[Movement]) -> dict[str, bool]:
    """Of the takes that alarm without marks."""
    return {t.video.stem: not _alarms(t, label, marks) for t in takes if _alarms(t, label)}


def _repeats(takes: Sequence[_Take]) -> list[_Take]:
    return [_Take(take.video, take.speed, is_repeat=True) for take in takes]


def measure(quick: bool, split: splits.Split = "test") -> list[Figure]:
    le2i = splits.actions("le2i", "validation") + splits.actions("le2i", "test")
    clips = le2i if split == "validation" else splits.actions("urfd", "test")
    views = ("coffee", "office-") if split == "validation" else ("cam0", "cam1")
    found: dict[str, bool] = {}
    same: dict[str, bool] = {}
    altered: dict[str, bool] = {}
    for view in views[:1] if quick else views:
        falls = [_Take(c.path) for c in clips if c.label == "fall" and view in c.path.stem]
        falls = [take for take in falls[: 16 if quick else None] if _alarms(take, "fall")]
        # Spread over the room's falls, so that every actor and spot is likely to have a mark.
        marked = [falls[i] for i in np.linspace(0, len(falls) - 1, MARKS).round().astype(int)]
        marks = _marks_of(marked, "fall")
        others = _quiet([take for take in falls if take not in marked], "fall", marks)
        found |= {name: not is_quiet for name, is_quiet in others.items()}
        same |= _quiet(marked[:: 4 if quick else 1], "fall", marks)
        altered |= {} if quick else _quiet(_repeats(marked), "fall", marks)
    figures = [
        percent_right("falls still found after ten marks on their spots", found),
        percent_right("marked falls that are quiet when replayed", same),
    ]
    if quick:
        return figures
    return [
        *figures,
        percent_right("marked falls that are quiet when repeated otherwise", altered),
        _fights_found("train" if split == "validation" else "test"),
        *_hurried([_Take(clip.path, _HURRIED) for clip in le2i if clip.label == "lie_down"]),
    ]


def _fights_found(split: splits.Split) -> Figure:
    """UT-Interaction's clips are cut out around the actors, so all are in one place."""
    clips = splits.actions("ut_interaction", split)
    takes = [_Take(clip.path) for clip in clips if clip.label in _FIGHTS]
    fights = [take for take in takes if _alarms(take, "fight")]
    marked = fights[::2][:MARKS]
    others = _quiet([t for t in fights if t not in marked], "fight", _marks_of(marked, "fight"))
    found = {name: not is_quiet for name, is_quiet in others.items()}
    return percent_right("fights still found after marks on others", found)


def _hurried(takes: Sequence[_Take]) -> Iterator[Figure]:
    """Le2i's lie-downs are the only footage of people who really do one thing again and again."""
    for label, name in (("fall", "lie-downs"), ("run", "runs")):
        alarming = [take for take in takes if _alarms(take, label)]
        again: dict[str, bool] = {}
        for take in alarming:
            others = [other for other in alarming if other != take][:MARKS]
            again |= _quiet([take], label, _marks_of(others, label))
        repeated = _quiet(_repeats(alarming), label, _marks_of(alarming, label))
        yield percent_right(f"hurried {name} that are quiet when repeated otherwise", repeated)
        yield percent_right(f"hurried {name} that are quiet after marks on other tries", again)
