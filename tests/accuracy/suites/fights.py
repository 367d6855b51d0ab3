"""Two-second clips from security cameras whose source videos never trained the network."""

from tests.accuracy.actions import ActionTest, count, percent
from tests.accuracy.figure import Figure


def measure(quick: bool) -> list[Figure]:
    outcomes = ActionTest(every=2 if quick else 1).fights()
    balanced = (percent(outcomes["fight"]) + percent(outcomes["no_fight"])) / 2
    detail = f"{count(outcomes['fight'])} fights found, {count(outcomes['no_fight'])} others quiet"
    return [Figure("fights, balanced accuracy, %", balanced, detail=detail)]
