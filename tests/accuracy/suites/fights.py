"""Fights before security cameras, by the height of the people, in clips of 5 s or more.

They are VioPeru's, and those of Surveillance Camera Fight, whose 2 s play to and fro.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from statistics import fmean

from models import splits
from tests.accuracy.actions import ActionTest, count, height, height_px, percent
from tests.accuracy.copies import DARK_AND_NOISY
from tests.accuracy.figure import Figure

Outcomes = Mapping[splits.Labelled, bool]

BANDS_PX = (0, 24, 36, 48, 72, 108, math.inf)
BANDS_PERCENT = (0, 6, 10, 100 / 6, 25, 40, math.inf)


def measure(quick: bool, split: splits.Split = "test") -> list[Figure]:
    every = 5 if quick else 1
    near = ActionTest(every, split=split).fights()
    far = ActionTest(15 if quick else 1, split=split).fights(near=False)
    dark = ActionTest(every, DARK_AND_NOISY, split=split).fights()
    both = {**near, **far}
    street = {clip: right for clip, right in both.items() if clip.path.parent.name == "vioperu"}
    in_pixels = _by_height(both, height_px, BANDS_PX, "px")
    in_shares = _by_height(both, lambda clip: 100 * height(clip), BANDS_PERCENT, "%")
    return [
        Figure(
            "fights, people at least a sixth of the picture high, balanced accuracy, %",
            _balanced(near),
            detail=f"{_counts(near)}; {_wrong(near)}",
        ),
        Figure(
            "the same fights, dark and noisy, points lost",
            _balanced(near) - _balanced(dark),
            detail=f"{_counts(dark)}; {_wrong(dark)}",
        ),
        Figure(
            "fights, people of any height, balanced accuracy, %",
            _balanced(both),
            detail=f"{_counts(both)}; {in_pixels}; {in_shares}",
        ),
        Figure(
            "fights, VioPeru alone, balanced accuracy, %",
            _balanced(street),
            detail=f"{_counts(street)}; {_by_height(street, height_px, BANDS_PX, 'px')}",
        ),
    ]


def _by_label(outcomes: Outcomes) -> list[list[bool]]:
    labels = ("fight", "no_fight")
    return [[right for clip, right in outcomes.items() if clip.label == own] for own in labels]


def _balanced(outcomes: Outcomes) -> float:
    return fmean(map(percent, _by_label(outcomes)))


def _counts(outcomes: Outcomes) -> str:
    fights, others = _by_label(outcomes)
    return f"{count(fights)} found, {count(others)} quiet"


def _wrong(outcomes: Outcomes) -> str:
    return "wrong: " + ", ".join(clip.path.stem for clip, right in outcomes.items() if not right)


def _by_height(
    outcomes: Outcomes,
    height_of: Callable[[splits.Labelled], float],
    edges: tuple[float, ...],
    unit: str,
) -> str:
    bands = {
        low: {clip: right for clip, right in outcomes.items() if low <= height_of(clip) < high}
        for low, high in itertools.pairwise(edges)
    }
    return "; ".join(f"from {low:.0f} {unit}: {_counts(own)}" for low, own in bands.items() if own)
