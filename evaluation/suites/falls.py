"""URFD, none of which trains the network or chooses a setting."""

from evaluation.actions import Trial, count, percent
from evaluation.figure import Figure


def measure(quick: bool) -> list[Figure]:
    marks = Trial(every=3 if quick else 1).falls()
    alarms = [not right for right in marks["everyday"]]
    side, ceiling = marks["cam0"], marks["cam1"]
    return [
        Figure("URFD falls found, side camera, %", percent(side), 0, detail=count(side)),
        Figure("URFD falls found, ceiling camera, %", percent(ceiling), 0, detail=count(ceiling)),
        Figure("URFD everyday clips that alarm, %", percent(alarms), None, 100, count(alarms)),
    ]
