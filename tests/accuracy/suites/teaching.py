"""Teaches from five takes of UT-Interaction's car park and judges the other five, both ways.

The network trained on none of that scene. A clip is right if its own label's events last longest.
"""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from models import splits
from tests.accuracy.actions import count, percent, spans
from tests.accuracy.analysis import analyze, appliance
from tests.accuracy.figure import Figure

_GESTURES = ("hand_shaking", "hugging", "pointing")
_ALL = (*_GESTURES, "kicking", "punching", "pushing")


def _fold(labels: Sequence[str], takes: Sequence[str]) -> tuple[list[bool], float]:
    clips = [clip for clip in splits.actions("ut_interaction", "test") if clip.label in labels]
    with tempfile.TemporaryDirectory() as folder:
        for clip in clips:
            if clip.subject in takes:
                link = Path(folder, "clips", clip.label, clip.path.name)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(clip.path.resolve())
        state, began_s = ["--state", f"{folder}/state"], time.monotonic()
        appliance("teach", Path(folder, "clips"), *state)
        took_s = time.monotonic() - began_s
        judged = {clip.path: clip.label for clip in clips if clip.subject not in takes}
        analyses = analyze([*judged], options=state)
    outcomes = []
    for path, analysis in analyses.items():
        lasted_s = {n: sum(b - a for a, b in spans(analysis, "action", n)) for n in labels}
        outcomes.append(lasted_s.pop(judged[path]) > max(lasted_s.values()))
    return outcomes, took_s


def measure(quick: bool) -> list[Figure]:
    takes = splits.manifest()["actions"]["ut_interaction"]["test"]
    halves = [takes[:5]] if quick else [takes[:5], takes[5:]]
    figures = []
    for labels in [_GESTURES] if quick else [_GESTURES, _ALL]:
        folds = [_fold(labels, half) for half in halves]
        outcomes = [outcome for own, _ in folds for outcome in own]
        detail = f"{count(outcomes)}; teaching took {max(took_s for _, took_s in folds):.0f} s"
        figures.append(Figure(f"{len(labels)} taught actions, %", percent(outcomes), detail=detail))
    return figures
