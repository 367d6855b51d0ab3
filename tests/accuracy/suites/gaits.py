"""Running against walking, with both enabled, before still cameras."""

from tests.accuracy.actions import Trial, count, percent
from tests.accuracy.figure import Figure


def measure(quick: bool) -> list[Figure]:
    marks = Trial(every=3 if quick else 1).gaits()
    kth, films = marks["kth"], marks["hmdb51"]
    return [
        Figure("run or walk, KTH passes, %", percent(kth), detail=count(kth)),
        Figure("run or walk, HMDB51 still shots, %", percent(films), detail=count(films)),
    ]
