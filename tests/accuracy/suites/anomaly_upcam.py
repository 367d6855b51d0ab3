"""upcam: 28 ordinary hours of a real room, by day and under infrared, and one staged hour."""

from pathlib import Path

import numpy as np

from models.footage import SCENES
from tests.accuracy.analysis import Analysis
from tests.accuracy.anomalies import covered, frame_auc, labels, learn_and_analyze, scores
from tests.accuracy.figure import Figure

STAGED = SCENES / "upcam" / "test" / "eval00.mp4"
# First and last frames, from the publisher's list, which counts from 1.
NAMED = {
    "climbing": (6469, 6776),
    "running": (6777, 6828),
    "climbing in the dark": (9066, 9135),
}
# A score takes this many frames to fall, and the running follows straight on the climbing.
CARRY_OVER = 10


def measure(quick: bool) -> list[Figure]:
    """Learns every third hour and judges those after them; if quick, two hours of the night."""
    hours = sorted(SCENES.glob("upcam/train/*.mp4"))
    if quick:
        learnt, judged = ([each] for each in hours if each.stem in ("day09-h02", "day09-h04"))
        return [_false_alarms(learn_and_analyze(learnt, judged))]
    results = learn_and_analyze(hours[::3], [STAGED, *hours[1::3]])
    staged = results.pop(STAGED)
    return [_false_alarms(results), *_staged(staged)]


def _false_alarms(results: dict[Path, Analysis]) -> Figure:
    alarms = [event["label"] for each in results.values() for event in each.started("anomaly")]
    hours = sum(each.trace[-1]["offset"] for each in results.values()) / 3600
    detail = f"{len(alarms)} in {hours:.0f} h {' '.join(alarms)}"
    return Figure("upcam false alarms in 8 hours", 8 * len(alarms) / hours, detail=detail)


def _staged(analysis: Analysis) -> list[Figure]:
    truth, inside, values = labels(STAGED), covered(analysis), scores(analysis)
    episodes = np.flatnonzero(np.diff(truth, prepend=False, append=False)).reshape(-1, 2)
    found = sum(bool(inside[start:stop].any()) for start, stop in episodes)
    offsets = np.array([line["offset"] for line in analysis.trace])
    starts = np.searchsorted(offsets, [event["offset"] for event in analysis.started("anomaly")])
    return [
        Figure("upcam staged hour, frame AUC, %", frame_auc({STAGED: analysis})),
        Figure("upcam staged episodes found", found, detail=f"of {len(episodes)}"),
        Figure("upcam staged hour, events begun on normal frames", int((~truth[starts]).sum())),
        *(
            Figure(
                f"upcam {name}, peak score (1 alarms)",
                float(values[first + CARRY_OVER : last].max()),
            )
            for name, (first, last) in NAMED.items()
        ),
    ]
