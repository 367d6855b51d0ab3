"""One camera on a scene that is never still, against the baseline and the floor."""

from collections.abc import Callable
from pathlib import Path

from tests.accuracy.figure import Figure
from tests.performance import clips
from tests.performance.harness import (
    Command,
    baseline,
    compare,
    decode_only,
    open_harness,
    processor,
)


def measure(quick: bool) -> list[Figure]:
    scenes = {"PETS09": clips.PETS09, "highway": clips.HIGHWAY}
    with open_harness() as harness:
        commands: dict[str, Callable[[Path], Command]] = {
            "appliance": lambda video: harness.with_network_clock(harness.service(video)),
            "baseline": lambda video: harness.with_network_clock(baseline(video)),
            "floor": decode_only,
        }
        costs = compare(
            lambda: {
                f"{scene} {name}": command(video)
                for scene, video in scenes.items()
                for name, command in commands.items()
            },
            runs=1 if quick else 5,
        )
    figures = [processor(), *(cost.figure(name) for name, cost in costs.items())]
    for scene in scenes:
        ours, theirs, decoding = (costs[f"{scene} {name}"].core_share for name in commands)
        name = f"{scene}, cost above the floor over the baseline's"
        # The bound is for any processor: int8 instructions make the baseline three times cheaper.
        figures.append(
            Figure(name, (ours - decoding) / (theirs - decoding), at_most=1, target=1 / 3)
        )
    return figures
