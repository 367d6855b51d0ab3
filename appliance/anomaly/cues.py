"""The cues by which a scene can be unusual, and the bins that their statistics are counted in.

The bins are part of the stored format. Speeds are in picture heights a second.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Counts = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

ROWS, COLUMNS = 12, 16
CELLS = ROWS * COLUMNS
HEADINGS = 8
HOURS = 24
KINDS = ("person", "vehicle", "animal")
# Speeds are in picture heights a second, and each bin is a tenth faster than the last.
SPEEDS = 64
MIN_SPEED = 0.01
SPEED_STEP = 0.1
PEAK_BINS = 400

DAY_S = 86_400.0

_GRID_SIZE = np.array([COLUMNS, ROWS], np.float32)


@dataclass(frozen=True, eq=False)
class Cue:
    label: str
    persistence_s: float
    """The time constant of the moving average that is compared with the threshold."""
    release_s: float
    """How long a pause may be within one event."""
    min_threshold: float
    """The lowest threshold, however regular the scene."""
    tail: float
    """The default scale of the exponential tail of its peaks, where too few were seen to fit."""
    ceiling: float
    """The top of the stored histogram of peaks."""
    alarm_share: float
    """Of the false alarms that are allowed."""
    lasting_s: float | None = None
    """The time constant of a second, slower average, which must be high as well."""
    cells: int = 1
    """Its value is the mean of this many cells, the most unusual."""
    steepness: float = 1.2
    """How fast a frame's score falls away below the threshold. Speed's falls slowly, since any
    hurry says a little, while a place that is only somewhat rare says nothing."""
    fresh_s: float = 0.0
    """How long a track's average counts after its last score, if tracks are scored by turns."""

    def bin_of(self, value: float) -> int:
        return min(max(int(value / self.ceiling * PEAK_BINS), 0), PEAK_BINS - 1)


SPEED = Cue(
    "speed", 0.4, 1.0, min_threshold=0.8, tail=0.05, ceiling=4.0, alarm_share=0.15, steepness=0.4
)
DIRECTION = Cue("direction", 1.0, 2.0, min_threshold=3.0, tail=0.25, ceiling=16.0, alarm_share=0.1)
PLACE = Cue("place", 1.5, 5.0, min_threshold=3.5, tail=0.25, ceiling=16.0, alarm_share=0.15)
HOUR = Cue("hour", 2.0, 60.0, min_threshold=3.0, tail=0.25, ceiling=16.0, alarm_share=0.05)
KIND = Cue("kind", 0.4, 3.0, min_threshold=4.0, tail=0.25, ceiling=16.0, alarm_share=0.05)
APPEARANCE = Cue(
    "appearance", 0.4, 3.0, min_threshold=0.4, tail=0.04, ceiling=2.0, alarm_share=0.1, fresh_s=0.3
)
# In a room, ordinary life is full of brief dashes and of steps into odd corners, which lift
# those thresholds. Keeping it up for seconds is rare, so that has its own threshold.
LASTING_SPEED = replace(SPEED, lasting_s=4.0, min_threshold=0.45, tail=0.03, alarm_share=0.15)
LASTING_PLACE = replace(PLACE, lasting_s=10.0, min_threshold=3.0, alarm_share=0.15)
# One person may hurry. When a crowd scatters, nobody need be much faster than that, but all are.
CROWD_SPEED = replace(
    SPEED, cells=16, min_threshold=0.38, tail=0.03, ceiling=2.0, alarm_share=0.1, steepness=0.8
)

MOVEMENT_CUES = (SPEED, LASTING_SPEED, CROWD_SPEED, DIRECTION, PLACE, LASTING_PLACE, HOUR)
"""In the order of their stored peaks."""
TRACK_CUES = (APPEARANCE, KIND)


def cells_of(places: Floats) -> Indices:
    """The grid cell of each position, which is in fractions of the picture."""
    columns, rows = np.minimum(places * _GRID_SIZE, _GRID_SIZE - 1).astype(np.intp).T
    cells: Indices = rows * COLUMNS + columns
    return cells


def headings_of(velocities: Floats) -> Indices:
    """0 is to the right, and they count clockwise on the picture."""
    turns = np.arctan2(velocities[:, 1], velocities[:, 0]) * (HEADINGS / (2 * np.pi))
    headings: Indices = np.rint(turns).astype(np.intp) % HEADINGS
    return headings


def log_speeds_of(velocities: Floats) -> Floats:
    """The natural logarithm of each speed over `MIN_SPEED`, so that a difference is a ratio."""
    log_speeds: Floats = np.log(np.maximum(np.hypot(*velocities.T) / MIN_SPEED, 1))
    return log_speeds
