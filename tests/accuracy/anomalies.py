"""Learns a scene with `appliance learn`, and scores other footage of it with `analyze`."""

import csv
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tests.accuracy.analysis import Analysis, analyze, appliance

Flags = NDArray[np.bool_]


def learn_and_analyze(normal: Sequence[Path], judged: Sequence[Path]) -> dict[Path, Analysis]:
    with tempfile.TemporaryDirectory() as state:
        appliance("learn", *normal, "--state", state)
        return analyze(judged, trace=True, options=["--state", state])


def labels(video: Path) -> Flags:
    with video.with_suffix(".csv").open() as file:
        return np.array([row["anomalous"] == "1" for row in csv.DictReader(file)])


def scores(analysis: Analysis) -> NDArray[np.float64]:
    return np.array([line["anomaly"] for line in analysis.trace], float)


def covered(analysis: Analysis) -> Flags:
    """The frames of each anomaly event, from its traced-back start to its `end` message."""
    offsets = np.array([line["offset"] for line in analysis.trace])
    frames = np.zeros(len(offsets), bool)
    for event in analysis.events:
        if event["type"] == "anomaly" and event["phase"] == "end":
            frames |= (event["start_offset"] <= offsets) & (offsets <= event["offset"])
    return frames


def frame_auc(results: dict[Path, Analysis]) -> float:
    """ROC AUC in percent, over the frames of all the videos together, with ties counting half."""
    truth = np.concatenate([labels(video) for video in results])
    values = np.concatenate([scores(analysis) for analysis in results.values()])
    normal, anomalous = np.sort(values[~truth]), values[truth]
    below = np.searchsorted(normal, anomalous) + np.searchsorted(normal, anomalous, "right")
    return float(100 * below.mean() / 2 / len(normal))
