"""What worse video costs in accuracy. The `fights` suite has its own figure for the dark."""

from statistics import fmean

from tests.accuracy.actions import ActionTest, count, percent
from tests.accuracy.copies import DARK_AND_NOISY, TEN_FPS
from tests.accuracy.figure import Figure


def measure(quick: bool) -> list[Figure]:
    if quick:
        outcomes = ActionTest(every=7, degradation=DARK_AND_NOISY).falls()
        right = [outcome for group in outcomes for outcome in group.values()]
        return [Figure("URFD clips right, dark and noisy, %", percent(right), detail=count(right))]
    clean = _scores(ActionTest())
    return [
        Figure(
            f"{task}, {name}, points lost",
            clean[task] - score,
            detail=f"{score:.1f}% against {clean[task]:.1f}%",
        )
        for name, degradation in (("grey, dark and noisy", DARK_AND_NOISY), ("10 fps", TEN_FPS))
        for task, score in _scores(ActionTest(degradation=degradation)).items()
    ]


def _scores(test: ActionTest) -> dict[str, float]:
    """In percent. That of falls is balanced between them and the everyday clips."""
    falls = fmean(percent(group.values()) for group in test.falls())
    return {"falls": falls, "run or walk": percent(test.gaits().values())}
