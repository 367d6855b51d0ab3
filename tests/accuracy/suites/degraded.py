"""What worse video costs in accuracy."""

from tests.accuracy.actions import Trial, count, percent
from tests.accuracy.copies import DARK_AND_NOISY, TEN_A_SECOND
from tests.accuracy.figure import Figure


def measure(quick: bool) -> list[Figure]:
    if quick:
        marks = Trial(every=7, change=DARK_AND_NOISY).falls()
        right = [mark for group in marks.values() for mark in group]
        return [Figure("URFD clips right, dark and noisy, %", percent(right), detail=count(right))]
    clean = Trial().balanced()
    return [
        Figure(
            f"{task}, {name}, points lost",
            clean[task] - score,
            detail=f"{score:.1f}% against {clean[task]:.1f}%",
        )
        for name, change in (("grey, dark and noisy", DARK_AND_NOISY), ("10 fps", TEN_A_SECOND))
        for task, score in Trial(change=change).balanced().items()
    ]
