"""One 720p15 camera on an empty scene, against Motion, the baseline and the floor."""

from tests.accuracy.figure import Figure
from tests.performance import clips
from tests.performance.harness import baseline, compare, decode_only, open_harness


def measure(quick: bool) -> list[Figure]:
    raw, coded = clips.idle_720p(raw=True), clips.idle_720p()
    with open_harness() as harness:
        costs = compare(
            lambda: {
                "raw": harness.service(raw),
                "raw floor": decode_only(raw),
                "raw Motion": harness.motion(raw),
                "H.264": harness.service(coded),
                "dozing": harness.service(coded, doze=True),
                "floor": decode_only(coded),
                "Motion": harness.motion(coded),
                "baseline": baseline(coded),
            },
            runs=1 if quick else 5,
        )
    cpu = {name: cost.core_share for name, cost in costs.items()}
    above_floor = (cpu["raw"] - cpu["raw floor"]) / (cpu["raw Motion"] - cpu["raw floor"])
    return [
        *(cost.figure(name) for name, cost in costs.items()),
        Figure("raw, cost above the floor over Motion's", above_floor, at_most=0.5, target=0.15),
        Figure("H.264 over the floor", cpu["H.264"] / cpu["floor"], at_most=1.15),
        Figure("H.264 over Motion", cpu["H.264"] / cpu["Motion"], at_most=1, target=0.7),
        Figure("H.264 over the baseline", cpu["H.264"] / cpu["baseline"], at_most=1),
        Figure("dozing over Motion", cpu["dozing"] / cpu["Motion"], at_most=0.15, target=1 / 8),
    ]
