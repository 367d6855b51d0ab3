"""What an incident was like, kept so that a user can say later that it was normal."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from appliance.anomaly.gallery import stacked
from appliance.anomaly.grid import CELLS, COLUMNS, HEADINGS, HOURS, ROWS, Floats

# The next cyclist may be a fifth faster than the one that was marked normal.
PACE_MARGIN = 0.18

Marks = frozenset[tuple[int, int]]


@dataclass(frozen=True, eq=False)
class Likeness:
    """Each cue that alarmed has its cells, paired with a heading or, for `hour`, an hour."""

    speed: Marks = frozenset()
    direction: Marks = frozenset()
    place: Marks = frozenset()
    hour: Marks = frozenset()
    excess: float = 0.0
    """The highest value of its speed cue."""
    look: Floats | None = None
    pardoned: bool = False

    def __or__(self, other: "Likeness") -> "Likeness":
        return replace(
            self,
            speed=self.speed | other.speed,
            direction=self.direction | other.direction,
            place=self.place | other.place,
            hour=self.hour | other.hour,
            excess=max(self.excess, other.excess),
            look=other.look if self.look is None else self.look,
        )


class Pardons:
    """For each cue, the values that no longer count, by cell and by heading or hour."""

    def __init__(self, likenesses: Iterable[Likeness]) -> None:
        pardoned = [likeness for likeness in likenesses if likeness.pardoned]
        self.looks = stacked(*(each.look[None] for each in pardoned if each.look is not None))
        self.limits: dict[str, Floats] = {}
        for each in pardoned:
            self._allow("speed", each.speed, HEADINGS, 1, each.excess + PACE_MARGIN)
            self._allow("direction", each.direction, HEADINGS, 1, np.inf)
            self._allow("place", each.place, HEADINGS, HEADINGS // 2, np.inf)
            self._allow("hour", each.hour, HOURS, 0, np.inf)

    def _allow(self, cue: str, marks: Marks, bins: int, spread: int, limit: float) -> None:
        """In the marked cells and their neighbours, and `spread` bins to either side."""
        for cell, index in marks:
            if cue not in self.limits:
                self.limits[cue] = np.zeros((CELLS, bins), np.float32)
            row, column = divmod(cell, COLUMNS)
            grid = self.limits[cue].reshape(ROWS, COLUMNS, bins)
            around = grid[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
            near = np.arange(index - spread, index + spread + 1) % bins
            around[..., near] = np.maximum(around[..., near], limit)
