"""Notices when much of the picture changes at a stroke and then stays so.

A lamp, the change to infrared and a smeared frame do that. Things arrive by degrees, and move on.
"""

import cv2
import numpy as np

from appliance.motion.picture import Mask, grow, trim

MIN_SHARE = 0.02
# The middle 70% of the change spans this share of the width, which a passing car does not.
MIN_WIDTH = 0.35
# It has settled when this much of it is still there, and no more than this much is changing.
STAYING_SHARE = 0.6
STIRRING_SHARE = 0.1
# Longer than a repeated frame lasts.
SETTLING_S = 0.15
MAX_DOUBT_S = 0.6
# For so long after a false alarm it takes more, or a busy road would be doubted for ever.
REST_S = 0.5
UNMISTAKABLE_SHARE = 0.25


class Upset:
    def __init__(self, shape: tuple[int, ...], time_s: float) -> None:
        self.doubted: Mask | None = None
        """A sudden change that has yet to show what it is."""
        # At first, all that moves has begun to at a stroke.
        self._since_s = self._stirred_s = self._wrong_s = time_s
        self._before: Mask = np.zeros(shape, np.uint8)

    def excuse(self, time_s: float) -> None:
        """After a break, whatever moved meanwhile seems to have done so at a stroke."""
        self._wrong_s = time_s

    def has_settled(self, changed: Mask, fresh: Mask, reach: Mask, time_s: float) -> bool:
        """`reach` is where known things could have got to."""
        before, self._before = self._before, changed
        if self.doubted is None:
            share = MIN_SHARE if time_s - self._wrong_s > REST_S else UNMISTAKABLE_SHARE
            least_px = share * changed.size
            new = changed & fresh & ~reach
            if cv2.countNonZero(new) >= least_px:
                sudden = grow(trim(new & ~grow(before, 1), 1), 1)
                if cv2.countNonZero(sudden) >= least_px and _is_widespread(sudden):
                    self.doubted, self._since_s, self._stirred_s = sudden, time_s, time_s
            return False
        doubted = self.doubted & ~reach
        size = cv2.countNonZero(doubted)
        gone = cv2.countNonZero(doubted & changed) <= STAYING_SHARE * size
        if gone or cv2.countNonZero(doubted & fresh) >= STIRRING_SHARE * size:
            self._stirred_s = time_s
        elif time_s - self._stirred_s >= SETTLING_S:
            self.doubted = None
            return True
        if gone or self._stirred_s - self._since_s > MAX_DOUBT_S:
            self.doubted, self._wrong_s = None, time_s
        return False


def _is_widespread(mask: Mask) -> bool:
    mass = mask.sum(axis=0).cumsum()
    left, right = np.searchsorted(mass, (0.15 * mass[-1], 0.85 * mass[-1]))
    return bool(right - left >= MIN_WIDTH * len(mass))
