"""Resident memory of the service with busy 720p cameras."""

from tests.accuracy.figure import Figure
from tests.performance import clips
from tests.performance.arena import opened, race

_MANY = 5


def measure(quick: bool) -> list[Figure]:
    video = clips.busy(720)
    with opened() as arena:
        costs = race(
            lambda: {"one": arena.service(video), "many": arena.service(*[video] * _MANY)},
            runs=1 if quick else 3,
        )
    one_mb, many_mb = costs["one"].resident_mb, costs["many"].resident_mb
    return [
        Figure("MB with one camera", one_mb, at_most=150),
        Figure("MB for each further one", (many_mb - one_mb) / (_MANY - 1), at_most=25),
    ]
