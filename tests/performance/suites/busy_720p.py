"""One 720p15 H.264 camera on a busy scene: the whole process against Motion."""

from tests.accuracy.figure import Figure
from tests.performance import clips
from tests.performance.harness import compare, decode_only, open_harness, processor


def measure(quick: bool) -> list[Figure]:
    scenes = clips.busy_720p()
    with open_harness() as harness:
        costs = compare(
            lambda: {
                f"{scene} {name}": command
                for scene, video in scenes.items()
                for name, command in {
                    "appliance": harness.with_network_clock(harness.service(video)),
                    "Motion": harness.motion(video),
                    "floor": decode_only(video),
                }.items()
            },
            runs=1 if quick else 5,
        )
    figures = [processor(), *(cost.figure(name) for name, cost in costs.items())]
    for scene in scenes:
        ours, theirs = costs[f"{scene} appliance"], costs[f"{scene} Motion"].core_share
        figures += [
            Figure(f"{scene} over Motion", ours.core_share / theirs, target=1),
            Figure(f"{scene} over Motion, networks apart", ours.other_share / theirs),
        ]
    return figures
