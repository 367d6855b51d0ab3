"""What an incident was like, kept so that a user can say later that it was normal."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np

from appliance.anomaly.gallery import no_looks, stacked
from appliance.anomaly.grid import CELLS, COLUMNS, HEADINGS, HOURS, ROWS, Floats, Indices

# The next cyclist may be a fifth faster than the one that was marked normal.
PACE_MARGIN = 0.18
# Of one incident, each this unlike the others. A thing looks different as it turns.
MOST_LOOKS = 8
ALIKE = 0.93

BINS = {"speed": HEADINGS, "direction": HEADINGS, "place": HEADINGS, "hour": HOURS}
"""What each label's cells are split by."""
_SPREAD = {"speed": 1, "direction": 1, "place": HEADINGS // 2, "hour": 0}
"""How many bins to either side are alike."""


@dataclass(frozen=True, eq=False)
class Likeness:
    marks: Mapping[str, int] = field(default_factory=dict)
    """For each label that alarmed, a set of bits: one for each bin of each cell where it did."""
    excess: float = 0.0
    """The highest value of its speed cue."""
    looks: Floats = field(default_factory=no_looks)
    pardoned: bool = False

    def __or__(self, other: "Likeness") -> "Likeness":
        marks = {label: self.marks.get(label, 0) | bits for label, bits in other.marks.items()}
        looks = self.looks
        for look in other.looks:
            if not len(looks) or (len(looks) < MOST_LOOKS and (looks @ look).max() < ALIKE):
                looks = stacked(looks, look[None])
        excess = max(self.excess, other.excess)
        return Likeness({**self.marks, **marks}, excess, looks, self.pardoned)


def marks_at(label: str, cells: Indices, bins: Indices | int) -> dict[str, int]:
    return {label: sum(1 << bit for bit in set((cells * BINS[label] + bins).tolist()))}


class Pardons:
    """For each label, the values that no longer count, by cell and bin."""

    def __init__(self, likenesses: Iterable[Likeness]) -> None:
        pardoned = [likeness for likeness in likenesses if likeness.pardoned]
        self.looks = stacked(*(each.looks for each in pardoned))
        self.limits: dict[str, Floats] = {}
        for each in pardoned:
            for label, bits in each.marks.items():
                limit = each.excess + PACE_MARGIN if label == "speed" else np.inf
                limits = np.where(_around(label, bits), limit, 0).astype(np.float32)
                self.limits[label] = np.maximum(limits, self.limits.get(label, limits))


def _around(label: str, bits: int) -> np.ndarray:
    """The marked cells and bins, with their neighbours."""
    packed = np.frombuffer(bits.to_bytes(CELLS * BINS[label] // 8, "little"), np.uint8)
    marked = np.unpackbits(packed, bitorder="little").reshape(ROWS, COLUMNS, -1)
    near = cv2.dilate(marked, np.ones((3, 3), np.uint8)).reshape(CELLS, -1)
    shifts = range(-_SPREAD[label], _SPREAD[label] + 1)
    return np.asarray(np.any([np.roll(near, shift, axis=1) for shift in shifts], axis=0))
