"""URFD, none of which trains the network or chooses a setting.

A full run is held to the targets, and a quick one to floors under what the shipped model gives.
"""

from tests.accuracy.actions import Trial, count, percent
from tests.accuracy.figure import Figure


def measure(quick: bool) -> list[Figure]:
    marks = Trial(every=3 if quick else 1).falls()
    alarms = [not right for right in marks["everyday"]]
    side, ceiling = marks["cam0"], marks["cam1"]
    floors = (80, 30, 15) if quick else (90, 90, 10)
    return [
        Figure("URFD falls found, side camera, %", percent(side), floors[0], detail=count(side)),
        Figure(
            "URFD falls found, ceiling camera, %",
            percent(ceiling),
            floors[1],
            detail=count(ceiling),
        ),
        Figure(
            "URFD everyday clips that alarm, %", percent(alarms), None, floors[2], count(alarms)
        ),
    ]
