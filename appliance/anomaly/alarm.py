"""Says where an unusual reading is, and what is unusual about it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from appliance.anomaly.cues import Cue
from appliance.anomaly.grid import CELLS, COLUMNS, ROWS, Mask
from appliance.anomaly.likeness import Likeness, marks_at
from appliance.anomaly.reading import Reading
from appliance.geometry import Box

# This many separate unusual things at once are a crowd, and share one box.
CROWD = 3
# Points lie inside a body's outline.
BOX_MARGIN = 0.015

_WAYS = ("right", "down-right", "down", "down-left", "left", "up-left", "up", "up-right")


@dataclass(frozen=True, eq=False)
class Alarm:
    cue: Cue
    level: float
    since_s: float
    box: Box
    reason: str
    likeness: Likeness


def describe(cue: Cue, reading: Reading, least: float, level: float, since_s: float) -> Alarm:
    """`least` is the value from which a point belongs to what is unusual."""
    values = reading.values[cue.label]
    peak = int(values.argmax())
    if cue.label == "appearance":
        look = reading.sample.looks[peak]
        reason = "looks unlike anything that usually moves here"
        return Alarm(cue, level, since_s, look.box, reason, Likeness(looks=look.embedding[None]))

    unusual = values >= least
    chosen, is_crowd = _group(reading, unusual, peak)
    places = reading.sample.places[chosen]
    (left, top), (right, bottom) = places.min(axis=0) - BOX_MARGIN, places.max(axis=0) + BOX_MARGIN
    box = Box(float(left), float(top), float(right - left), float(bottom - top))
    reason = _reason(cue, reading, peak)
    if is_crowd and cue.label != "hour":
        reason = f"several things are {reason}"
    return Alarm(cue, level, since_s, box, reason, _likeness(cue.label, reading, unusual))


def _group(reading: Reading, unusual: Mask, peak: int) -> tuple[Mask, bool]:
    """The unusual points that adjoin the peak, or all of them in a crowd."""
    grid = np.zeros(CELLS, np.uint8)
    grid[reading.cells[unusual]] = 1
    labels_with_background, labels = cv2.connectedComponents(grid.reshape(ROWS, COLUMNS))
    if labels_with_background > CROWD:
        return unusual, True
    groups = labels.ravel()[reading.cells]
    return unusual & (groups == groups[peak]), False


def _reason(cue: Cue, reading: Reading, peak: int) -> str:
    if cue.label == "speed":
        times = math.exp(reading.above_median[peak])
        return f"moving {times:.1f} times faster than is usual here"
    times = float(f"{math.exp(reading.values[cue.label][peak]):.2g}")
    if cue.label == "direction":
        way = _WAYS[reading.headings[peak]]
        return f"heading {way}, as only about 1 in {times:,.0f} movements here does"
    if cue.label == "place":
        return f"moving in a place that sees only about 1 in {times:,.0f} of the movements in view"
    hour = reading.sample.hour
    return f"moving in the hour from {hour:02}:00, usually {times:,.0f} times quieter than average"


def _likeness(label: str, reading: Reading, unusual: Mask) -> Likeness:
    bins = reading.sample.hour or 0 if label == "hour" else reading.headings[unusual]
    excess = float(reading.values[label].max()) if label == "speed" else 0.0
    return Likeness(marks_at(label, reading.cells[unusual], bins), excess)
