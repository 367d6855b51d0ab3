"""URFD, none of which trains the network or chooses a setting."""

from tests.accuracy.actions import ActionTest, count, percent
from tests.accuracy.figure import Figure


def measure(quick: bool) -> list[Figure]:
    outcomes = ActionTest(every=3 if quick else 1).falls()
    alarms = [not right for right in outcomes["everyday"]]
    side, ceiling = outcomes["cam0"], outcomes["cam1"]
    return [
        Figure("URFD falls found, side camera, %", percent(side), detail=count(side)),
        Figure("URFD falls found, ceiling camera, %", percent(ceiling), detail=count(ceiling)),
        Figure("URFD everyday clips that alarm, %", percent(alarms), detail=count(alarms)),
    ]
