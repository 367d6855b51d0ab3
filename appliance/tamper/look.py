"""A picture reduced to its shapes at three scales."""

from dataclasses import dataclass, fields
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.frame import Image

Values = NDArray[Any]

# Cells are squares of about an eighth of the picture's height.
_CELL_PX = 12
# A noisy but flat picture stays below this, in grey levels of the finest band.
_LEAST_DETAIL = 4.0
_AT_REST = 0.8


@dataclass(frozen=True, eq=False)
class Look:
    edges: Values
    """The middle band, at half size: too coarse for noise, and too fine for lighting."""
    layout: Values
    """Each cell's brightness."""
    detail: Values
    """Each cell's energy in the finest band, less the sensor's noise."""
    grain: Values
    """That noise, as one number."""

    @classmethod
    def of(cls, picture: Image) -> "Look":
        height, width = picture.shape
        grid = max(width // _CELL_PX, 2), max(height // _CELL_PX, 2)
        plane = picture.astype(np.float32)
        half = cv2.pyrDown(plane)
        fine = cv2.Laplacian(plane, cv2.CV_32F)
        energy = _cell_means(fine * fine, grid)
        grain = np.partition(energy, energy.size // 10, None)[energy.size // 10]
        edges = half - cv2.blur(half, (7, 7))
        return cls(edges, _cell_means(half, grid), np.maximum(energy - grain, 0), np.asarray(grain))

    @property
    def has_detail(self) -> Values:
        """For each cell."""
        found: Values = self.detail > _LEAST_DETAIL**2 + self.grain
        return found

    def blend(self, other: "Look", share: float) -> "Look":
        pairs = ((getattr(self, part.name), getattr(other, part.name)) for part in fields(self))
        return Look(*(own + share * (new - own) for own, new in pairs))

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
