"""One-to-one matching of detections to ground truth, for one label on one time axis in seconds.

A detection fits a truth if it was reported no earlier than the truth starts, and began no later
than the truth ends, each within a tolerance. Taking truths by their end, and giving each the
earliest report that fits, yields a maximum matching.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

# People read times off a player, a little late and in whole seconds.
EARLY_S = 2.0
LATE_S = 3.0


@dataclass(frozen=True, slots=True)
class Truth:
    start_s: float = -math.inf
    end_s: float = math.inf
    may_share: bool = False
    """Whether an earlier truth's detection finds this one too, if it is still going on."""


@dataclass(frozen=True, slots=True)
class Detection:
    start_s: float
    reported_s: float
    end_s: float


@dataclass(frozen=True, slots=True)
class Matching:
    """By index into the truths and the detections."""

    pairs: dict[int, int]
    """Each truth that has a detection of its own."""
    missed: list[int]
    repeats: list[int]
    """Detections that fit only truths which have one already."""
    false: list[int]


def match(
    truths: Sequence[Truth],
    detections: Sequence[Detection],
    early_s: float = EARLY_S,
    late_s: float = LATE_S,
) -> Matching:
    waiting = sorted(range(len(detections)), key=lambda index: -detections[index].start_s)
    free: list[tuple[float, int]] = []
    pairs = {}
    by_end = sorted(enumerate(truths), key=lambda each: (each[1].end_s, each[1].start_s))
    for index, truth in by_end:
        while waiting and detections[waiting[-1]].start_s <= truth.end_s + late_s:
            begun = waiting.pop()
            insort(free, (detections[begun].reported_s, begun))
        if (place := bisect_left(free, (truth.start_s - early_s, 0))) < len(free):
            pairs[index] = free.pop(place)[1]

    open_until_s = _running_max((truths[t].end_s, detections[d].end_s) for t, d in pairs.items())
    missed = [
        index
        for index, truth in enumerate(truths)
        if index not in pairs
        and not (truth.may_share and open_until_s(truth.start_s) > truth.start_s)
    ]
    last_end_s = _running_max((truth.start_s - early_s, truth.end_s + late_s) for truth in truths)
    repeats: list[int] = []
    false: list[int] = []
    for index in sorted({*range(len(detections))} - {*pairs.values()}):
        fits = detections[index].start_s <= last_end_s(detections[index].reported_s)
        (repeats if fits else false).append(index)
    return Matching(pairs, missed, repeats, false)


def _running_max(points: Iterable[tuple[float, float]]) -> Callable[[float], float]:
    """The greatest y among the points (x, y) whose x is at most a given one."""
    ordered = sorted(points)
    xs = [x for x, _ in ordered]
    maxima = list(accumulate((y for _, y in ordered), max, initial=-math.inf))
    return lambda x: maxima[bisect_right(xs, x)]
