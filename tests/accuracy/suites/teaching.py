"""Teaches from five clips a label. Another clip is right if its own label's events last longest.

The actions are five takes of UT-Interaction's car park against the other five, both ways; the
network trained on none of that scene. In the gestures, someone stands in view from the first frame.
"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from appliance.frame import Image
from models import splits
from models.footage import ACTIONS
from models.synthetic import home
from tests.accuracy import rooms
from tests.accuracy.actions import spans
from tests.accuracy.analysis import analyze, appliance
from tests.accuracy.copies import RATE_HZ, Cut, rendered, under_noise
from tests.accuracy.figure import Figure, as_missed, percent_right

Clips = Mapping[str, Mapping[str, Path]]
"""By label, and then by name."""
Starts = Mapping[str, Sequence[tuple[str, float]]]

_THREE = ("hand_shaking", "hugging", "pointing")
_SIX = (*_THREE, "kicking", "punching", "pushing")

TAUGHT_S, JUDGED_S = 2.5, 5.0
# KTH's takes, and the times at which clips start in them. Only one person claps and one waves, so
# those are judged on the teacher: the clapping in another take, the waving later in the same one.
_BOXERS = ("01_boxing_d1", "03_boxing_d4", "04_boxing_d1", "16_boxing_d4")
_KTH_TAUGHT: Starts = {
    "boxing": [*((take, 0) for take in _BOXERS), (_BOXERS[0], 5)],
    "clapping": [("01_handclapping_d1", TAUGHT_S * number) for number in range(5)],
    "waving": [("15_handwaving_d1", TAUGHT_S * number) for number in range(5)],
}
_KTH_JUDGED: Starts = {
    "boxing": [
        (take, s) for s in (0, 8) for take in ("01_boxing_d2", "21_boxing_d1", "25_boxing_d4")
    ],
    "clapping": [("01_handclapping_d2", s) for s in (0, 5, 10, 15)],
    "waving": [("15_handwaving_d1", s) for s in (13, 18)],
}


def measure(quick: bool, split: splits.Split = "test") -> list[Figure]:
    if split == "validation":
        return [_rendered_gestures(split, 2 if quick else 10)]
    takes = splits.manifest()["actions"]["ut_interaction"]["test"]
    halves = [takes[:5]] if quick else [takes[:5], takes[5:]]
    actions = (
        _score(f"{len(labels)} taught actions", [_interactions(labels, half) for half in halves])
        for labels in ([_THREE] if quick else [_THREE, _SIX])
    )
    filmed = _kth(_KTH_TAUGHT, TAUGHT_S), _kth(_KTH_JUDGED, JUDGED_S)
    drawn = _rendered_gestures(split, 1 if quick else 10)
    return [*actions, _score("KTH gestures on the spot", [filmed]), drawn]


def _score(name: str, folds: Sequence[tuple[Clips, Clips]]) -> Figure:
    """Each fold has the clips to teach and those to judge. If teaching fails, all are wrong."""
    outcomes: dict[str, bool] = {}
    refusal = ""
    for taught, judged in folds:
        with tempfile.TemporaryDirectory() as folder:
            state = ["--state", f"{folder}/state"]
            try:
                appliance("teach", _linked(taught, Path(folder, "clips")), *state)
            except RuntimeError as error:
                outcomes |= {clip: False for own in judged.values() for clip in own}
                refusal = f"; {' '.join(str(error).split())[-200:]}"
                continue
            analyses = analyze([p for own in judged.values() for p in own.values()], options=state)
        for label, own in judged.items():
            for clip, path in own.items():
                events = {each: spans(analyses[path], "action", each) for each in judged}
                lasted_s = {each: sum(b - a for a, b in events[each]) for each in judged}
                outcomes[clip] = lasted_s.pop(label) > max(lasted_s.values())
    figure = percent_right(name, outcomes)
    return replace(figure, detail=figure.detail + refusal)


def _linked(clips: Clips, folder: Path) -> Path:
    for label, own in clips.items():
        (folder / label).mkdir(parents=True)
        for name, path in own.items():
            (folder / label / f"{name}.mp4").symlink_to(path.resolve())
    return folder


def _interactions(labels: Sequence[str], takes: Sequence[str]) -> tuple[Clips, Clips]:
    def part(is_taught: bool) -> Clips:
        test = splits.actions("ut_interaction", "test")
        clips = [clip for clip in test if (clip.subject in takes) == is_taught]
        return {label: {c.path.stem: c.path for c in clips if c.label == label} for label in labels}

    return part(True), part(False)


def _kth(starts: Starts, seconds: float) -> Clips:
    def cut(take: str, from_s: float) -> Cut:
        return Cut(ACTIONS / f"kth/person{take}.mp4", from_s, from_s + seconds, noise=0)

    cuts = {label: [cut(*start) for start in own] for label, own in starts.items()}
    return {label: {each.name: each.file() for each in own} for label, own in cuts.items()}


def _rendered_gestures(split: splits.Split, judged: int) -> Figure:
    """Every clip has another person, room and view."""

    def part(numbers: range, seconds: float) -> Clips:
        return {
            name: {
                f"{name}-{n}": rendered(name, _gesture, split, name, n, seconds) for n in numbers
            }
            for name in home.GESTURES
        }

    fold = part(range(5), TAUGHT_S), part(range(5, 5 + judged), JUDGED_S)
    return as_missed(_score("rendered gestures on the spot", [fold]))


def _gesture(split: splits.Split, name: str, number: int, seconds: float) -> Iterator[Image]:
    rng = np.random.default_rng([split == "test", [*home.GESTURES].index(name), number])
    return under_noise(home.gesture(rng, rooms.grounds(split), name, seconds, RATE_HZ))
