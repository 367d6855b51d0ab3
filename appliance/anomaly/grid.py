"""The bins that movement is counted in. They are part of the stored format."""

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
# Speeds are in picture heights a second, and each bin is a tenth faster than the last.
SPEEDS = 64
SLOWEST = 0.01
SPEED_STEP = 0.1

_CORNER = np.array([COLUMNS, ROWS], np.float32)


def cells_of(places: Floats) -> Indices:
    columns, rows = np.minimum(places * _CORNER, _CORNER - 1).astype(np.intp).T
    cells: Indices = rows * COLUMNS + columns
    return cells


def headings_of(velocities: Floats) -> Indices:
    """0 is to the right, and they count clockwise on the picture."""
    turns = np.arctan2(velocities[:, 1], velocities[:, 0]) * (HEADINGS / (2 * np.pi))
    headings: Indices = np.rint(turns).astype(np.intp) % HEADINGS
    return headings


def paces_of(velocities: Floats) -> Floats:
    """A pace is the logarithm of a speed over the slowest, so a difference is a ratio."""
    paces: Floats = np.log(np.maximum(np.hypot(*velocities.T) / SLOWEST, 1))
    return paces
