"""Running against walking, with both enabled, before still cameras."""

from tests.accuracy.actions import ActionTest, count, percent
from tests.accuracy.figure import Figure


def measure(quick: bool) -> list[Figure]:
    outcomes = ActionTest(every=3 if quick else 1).gaits()
    kth, films = outcomes["kth"], outcomes["hmdb51"]
    return [
        Figure("run or walk, KTH passes, %", percent(kth), detail=count(kth)),
        Figure("run or walk, HMDB51 still shots, %", percent(films), detail=count(films)),
    ]
