"""Resident memory of the service with busy 720p cameras."""

from tests.accuracy.figure import Figure
from tests.performance import clips
from tests.performance.harness import compare, open_harness

_MANY = 5


def measure(quick: bool) -> list[Figure]:
    video = clips.busy(720)
    with open_harness() as harness:
        costs = compare(
            lambda: {"one": harness.service(video), "many": harness.service(*[video] * _MANY)},
            runs=1 if quick else 3,
        )
    one_mb, many_mb = costs["one"].resident_mb, costs["many"].resident_mb
    return [
        Figure("MB with one camera", one_mb, at_most=150),
        Figure("MB for each further one", (many_mb - one_mb) / (_MANY - 1), at_most=25),
    ]
