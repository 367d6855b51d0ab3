"""What worse video costs in accuracy."""

from tests.accuracy.actions import ActionTest, count, percent
from tests.accuracy.copies import DARK_AND_NOISY, TEN_FPS
from tests.accuracy.figure import Figure


def measure(quick: bool) -> list[Figure]:
    if quick:
        outcomes = ActionTest(every=7, degradation=DARK_AND_NOISY).falls()
        right = [outcome for group in outcomes.values() for outcome in group]
        return [Figure("URFD clips right, dark and noisy, %", percent(right), detail=count(right))]
    clean = ActionTest().balanced()
    return [
        Figure(
            f"{task}, {name}, points lost",
            clean[task] - score,
            detail=f"{score:.1f}% against {clean[task]:.1f}%",
        )
        for name, degradation in (("grey, dark and noisy", DARK_AND_NOISY), ("10 fps", TEN_FPS))
        for task, score in ActionTest(degradation=degradation).balanced().items()
    ]
