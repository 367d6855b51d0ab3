"""Mends pictures whose lower part a lost packet has smeared downward or turned grey."""

from typing import cast

import cv2
import numpy as np

from appliance.frame import Image
from appliance.motion.picture import Plane

# In a smear each row differs from the next by less than this many grey levels, on average...
FLAT = 0.7
# ...and by less than this share of what it did a moment ago.
FLATTER = 0.4
MIN_ROWS = 6
# A key frame has come by then, so what is still flat is really so.
MAX_S = 5.0


class Mender:
    def __init__(self, small: Image, time_s: float) -> None:
        self._last, self._whole_s = small, time_s

    def mend(self, small: Image, time_s: float) -> Image:
        """Puts the last good rows in place of the damaged ones."""
        top = self._top_of_smear(small)
        if top is None or time_s - self._whole_s > MAX_S:
            self._whole_s = time_s
        else:
            small = np.vstack([small[:top], self._last[top:]])
        self._last = small
        return small

    def _top_of_smear(self, small: Image) -> int | None:
        lowest = small[-MIN_ROWS:]
        if cv2.norm(lowest[1:], lowest[:-1], cv2.NORM_L1) > FLAT * lowest[1:].size:
            return None
        now, before = _detail(small), _detail(self._last)
        (detailed,) = (now > FLAT).nonzero()
        # A picture that is flat all over is dark or covered.
        if not len(detailed):
            return None
        top = int(detailed[-1])
        is_smear = (
            len(now) - top >= MIN_ROWS and now[top + 1 :].sum() < FLATTER * before[top + 1 :].sum()
        )
        # Darkness takes detail as well, but as much from the rows above.
        is_intact_above = now[:top].sum() >= (1 - FLATTER) * before[:top].sum()
        return top if is_smear and is_intact_above else None


def _detail(small: Image) -> Plane:
    """How much each row differs from the next."""
    steps = cv2.absdiff(small[1:], small[:-1])
    return cast(Plane, cv2.reduce(steps, 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F).ravel())
