"""Where a camera's floor is, from where feet go, and where people lie down to rest."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from appliance import xyxy
from appliance.geometry import Box

SHAPE = 24, 32
# Both grids halve in this much watching, so furniture that is moved is forgotten.
HALF_LIFE_S = 7 * 86_400.0
MAX_COUNT = 16.0
# A cell counts from this value: one visit does, for a half-life.
MIN_COUNT = 0.5
# The share of the cells under a body that makes its place floor, or a resting place. Nothing is
# a resting place from the last share of walked cells.
MIN_FLOOR_SHARE = 0.4
MIN_REST_SHARE = 0.6
MAX_WALKED_SHARE = 0.05

Grid = NDArray[np.float32]


def _grid() -> Grid:
    return np.zeros(SHAPE, np.float32)


@dataclass(eq=False)
class FloorMap:
    footfalls: Grid = field(default_factory=_grid)
    rests: Grid = field(default_factory=_grid)

    def add_footfall(self, walker: Box) -> None:
        (x, y), width, height = walker.feet, walker.width / 2, walker.height / 6
        feet = Box(x - width / 2, y - height / 2, width, height)
        _count(self.footfalls[_cells(feet)])

    def add_rest(self, body: Box) -> None:
        _count(self.rests[_cells(body)])

    def age(self, seconds: float) -> None:
        for grid in (self.footfalls, self.rests):
            grid *= 0.5 ** (seconds / HALF_LIFE_S)

    def clear(self) -> None:
        self.footfalls, self.rests = _grid(), _grid()

    def is_floor(self, body: Box) -> bool:
        return _share(self.footfalls, body) >= MIN_FLOOR_SHARE

    def is_walked_on(self, body: Box) -> bool:
        return _share(self.footfalls, body) >= MAX_WALKED_SHARE

    def is_resting_place(self, body: Box) -> bool:
        return _share(self.rests, body) >= MIN_REST_SHARE and not self.is_walked_on(body)


def _count(cells: Grid) -> None:
    np.minimum(cells + 1, MAX_COUNT, out=cells)


def _cells(box: Box) -> tuple[slice, slice]:
    return xyxy.slices(xyxy.from_box(box, SHAPE))


def _share(grid: Grid, body: Box) -> float:
    """Of the lower two thirds. The feet of those who pass behind a bed end at its upper edge."""
    third = body.height / 3
    cells = grid[_cells(Box(body.left, body.top + third, body.width, 2 * third))]
    return float(np.count_nonzero(cells >= MIN_COUNT) / max(cells.size, 1))
