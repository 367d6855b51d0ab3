"""Two-second clips from security cameras whose source videos never trained the network."""

from tests.accuracy.actions import Trial, count, percent
from tests.accuracy.figure import Figure


def measure(quick: bool) -> list[Figure]:
    marks = Trial(every=2 if quick else 1).fights()
    balanced = (percent(marks["fight"]) + percent(marks["no_fight"])) / 2
    detail = f"{count(marks['fight'])} fights found, {count(marks['no_fight'])} others quiet"
    return [Figure("fights, balanced accuracy, %", balanced, detail=detail)]
