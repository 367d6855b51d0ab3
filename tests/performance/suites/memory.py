"""Resident memory of the service with busy 720p cameras, in one process and in workers."""

from tests.accuracy.figure import Figure
from tests.performance import clips
from tests.performance.harness import Command, compare, open_harness

_MANY = 5


def measure(quick: bool) -> list[Figure]:
    def service(cameras: int, jobs: int) -> Command:
        return ["env", f"APPLIANCE_JOBS={jobs}", *harness.service(*[video] * cameras)]

    video, runs = clips.busy(720), 1 if quick else 3
    # In two rounds, since an overloaded camera sheds work and so holds less.
    with open_harness() as harness:
        costs = compare(lambda: {"one": service(1, 1), "many": service(_MANY, 1)}, runs)
        costs |= compare(lambda: {"two": service(_MANY, 2), "each": service(_MANY, _MANY)}, runs)
    one_mb, many_mb, two_mb, each_mb = (cost.resident_mb for cost in costs.values())
    worker_mb = (each_mb - two_mb) / (_MANY - 2)
    totals = f"{_MANY} cameras take {many_mb:.0f} MB in one process, {two_mb:.0f} in two workers"
    return [
        Figure("MB with one camera", one_mb, at_most=150),
        Figure("MB for each further one", (many_mb - one_mb) / (_MANY - 1), at_most=25),
        Figure("MB for a worker itself", worker_mb, detail=f"{totals}, {each_mb:.0f} in {_MANY}"),
        Figure("MB once, for the fork server", two_mb - many_mb - 2 * worker_mb),
    ]
