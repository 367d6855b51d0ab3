"""One camera on a scene that is never still, against the baseline and the floor."""

from collections.abc import Callable
from pathlib import Path

from tests.accuracy.figure import Figure
from tests.performance import clips
from tests.performance.arena import Command, baseline, floor, opened, race


def measure(quick: bool) -> list[Figure]:
    scenes = {"PETS09": clips.PETS09, "highway": clips.HIGHWAY}
    with opened() as arena:
        entrants: dict[str, Callable[[Path], Command]] = {
            "appliance": arena.service,
            "baseline": baseline,
            "floor": floor,
        }
        costs = race(
            lambda: {
                f"{scene} {name}": command(video)
                for scene, video in scenes.items()
                for name, command in entrants.items()
            },
            runs=1 if quick else 5,
        )
    figures = [Figure(f"{name}, % of a core", 100 * c.core_share) for name, c in costs.items()]
    for scene in scenes:
        ours, theirs, least = (costs[f"{scene} {name}"].core_share for name in entrants)
        name = f"{scene}, cost above the floor over the baseline's"
        # The bound is for any processor: int8 instructions make the baseline three times cheaper.
        figures.append(Figure(name, (ours - least) / (theirs - least), at_most=1, target=1 / 3))
    return figures
