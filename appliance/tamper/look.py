"""A picture reduced to its shapes at three scales."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]

# Cells are squares of about an eighth of the picture's height.
_CELL_PX = 12
# A noisy but flat picture stays below this, in grey levels of the finest band.
_LEAST_DETAIL = 4.0
_AT_REST = 0.8


class Look:
    def __init__(self, plane: Values) -> None:
        self.plane = plane.astype(np.float32, copy=False)
        height, width = plane.shape
        grid = max(width // _CELL_PX, 2), max(height // _CELL_PX, 2)
        half = cv2.pyrDown(self.plane)
        fine = cv2.Laplacian(self.plane, cv2.CV_32F)
        energy = _cell_means(fine * fine, grid)
        self.edges: Values = half - cv2.blur(half, (7, 7))
        """The middle band, at half size: too coarse for noise, and too fine for lighting."""
        self.layout = _cell_means(half, grid)
        """Each cell's brightness."""
        self.grain = float(np.partition(energy, energy.size // 10, None)[energy.size // 10])
        """The energy of the sensor's noise in the finest band."""
        self.detail: Values = np.maximum(energy - self.grain, 0)
        """Each cell's energy above that."""
        self.has_detail: Values = self.detail > _LEAST_DETAIL**2 + self.grain

    def blend(self, other: "Look", share: float) -> "Look":
        """What only passes through averages out, and so is never missed."""
        return Look(cv2.addWeighted(self.plane, 1 - share, other.plane, share, 0))

    def agreement(self, other: "Look") -> Values:
        """Each cell's correlation of edges, from -1 to 1."""
        grid = self.layout.shape[::-1]
        both, own, new = (
            _cell_means(a.edges * b.edges, grid)
            for a, b in ((self, other), (self, self), (other, other))
        )
        agreement: Values = both / np.sqrt(own * new + 1e-4)
        return agreement

    def repeats(self, earlier: "Look") -> bool:
        """Whether the camera is at rest, though much may be moving before it."""
        same = self.agreement(earlier)[self.has_detail] > _AT_REST
        return bool(same.size and same.mean() > 1 / 3)


def correlation(first: Values, second: Values) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float((first * second).sum() / np.sqrt((first**2).sum() * (second**2).sum() + 1e-6))


def _cell_means(plane: Values, grid: tuple[int, ...]) -> Values:
    return cv2.resize(plane, grid, interpolation=cv2.INTER_AREA)
