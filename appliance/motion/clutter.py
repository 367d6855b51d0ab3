"""Where the scene is restless: leaves, water, snow or a web."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from appliance.motion.background import Comparison
from appliance.motion.edges import window
from appliance.motion.picture import Mask, Plane, at_most, share

# A pixel is restless when it has left the background this often in about so many seconds.
RESTLESS_ONSETS = 3.5
ONSETS_S = 5.0
# A place is calm when no more than this share of its pixels are restless.
CALM_SHARE = 0.1
# No noise is learnt under a track, so its surroundings say whether its place wavers.
AROUND_PX = 10
# A blob that came to nothing is remembered for so long, this far round it, up to this size.
MEMORY_S = 8.0
REACH_PX = 16
MAX_PX = 100.0
DRIFT_MEMORY_S = 120.0


class Clutter:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self._onsets = np.zeros(shape, np.float32)
        self._changed: Mask = np.zeros(shape, np.uint8)
        self.calm: Mask = ~self._changed
        self._wavering: Plane = self._onsets.copy()
        # Logarithms that rise with time, so that nothing need be faded on each frame.
        self._sizes = np.full(shape, -np.inf)
        self._drifted_s = np.full(shape[0], -np.inf)

    def update(self, seen: Comparison, spared: Mask, step_s: float) -> None:
        """Changes under `spared` are those of a thing, and do not count."""
        self._onsets *= 1 - share(step_s, ONSETS_S)
        cv2.add(self._onsets, (1.0,), self._onsets, seen.changed & ~(self._changed | spared))
        self._changed, self._wavering = seen.changed, seen.wavering
        self.calm = at_most(self._onsets, RESTLESS_ONSETS)

    def is_calm(self, edges: Sequence[float]) -> bool:
        near = self.calm[window(edges, 4)]
        return bool(cv2.countNonZero(near) >= (1 - CALM_SHARE) * near.size)

    def is_steady(self, edges: Sequence[float]) -> bool:
        """Calm, and not merely because the background has learnt to put up with it."""
        return (
            self.is_calm(edges) and cv2.sumElems(self._wavering[window(edges, AROUND_PX)])[0] <= 0
        )

    def remember(
        self, edges: Sequence[float], area_px: float, time_s: float, drifts: bool = False
    ) -> None:
        if drifts:
            rows, _ = window(edges, REACH_PX)
            self._drifted_s[rows] = time_s
        near = self._sizes[window(edges, REACH_PX)]
        np.maximum(near, math.log(min(area_px, MAX_PX)) + time_s / MEMORY_S, out=near)

    def drifts_at(self, edges: Sequence[float], time_s: float) -> bool:
        """Whether clutter that travels was lately seen at this level. Water lies in a band."""
        row = int(edges[1] + edges[3]) // 2
        return time_s - self._drifted_s.item(row) < DRIFT_MEMORY_S and not self.is_steady(edges)

    def usual_area_px(self, edges: Sequence[float], time_s: float) -> float:
        """How large the blobs near here were that lately came to nothing."""
        left, top, right, bottom = edges
        size = self._sizes.item(int(top + bottom) // 2, int(left + right) // 2)
        return math.exp(size - time_s / MEMORY_S)
