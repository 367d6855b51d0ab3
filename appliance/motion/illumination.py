"""Changes of illumination: gradual ones as a smooth gain field, and sudden global ones.

A lamp or the switch to infrared changes much of the picture in one frame, and then stays. Objects
arrive by degrees and move on.
"""

from typing import cast

import cv2
import numpy as np

from appliance.motion.images import Flags, Mask, Plane, dilate, erode, median
from appliance.thumbnail import CELL_PX

# Added to brightness before dividing by it, so that black stays stable.
PEDESTAL = 8.0
# Gains are coded in a byte for the median filter: this many steps to a factor of e.
GAIN_STEPS = 48.0
# A third of the picture's height. Light varies over more than this; a new arrival is smaller.
MEDIAN_CELLS = 9
FILL_CELLS = (15, 15)

# A global change covers this share of the picture, and its middle 70% spans this share of the
# width, which a passing car does not.
MIN_SHARE = 0.02
MIN_WIDTH = 0.35
# It has settled when this much of it remains and at most this much is moving, for longer than a
# repeated frame lasts. One that has not settled in the last of these times was an object.
MIN_REMAINING = 0.6
MAX_MOVING = 0.1
SETTLING_S = 0.15
MAX_PENDING_S = 0.6
# For so long after that it must cover this share, or a busy road would always have one pending.
HOLD_OFF_S = 0.5
MIN_HELD_OFF_SHARE = 0.25


def gain_field(picture: Plane, background: Plane, occupied: Mask | None) -> Plane:
    """The smooth factor that best turns the background into the picture, behind movers too."""
    height, width = picture.shape
    middles = slice(CELL_PX // 2, None, CELL_PX), slice(CELL_PX // 2, None, CELL_PX)
    ratio = cast(Plane, cv2.log(picture[middles] / background[middles]))
    if occupied is not None:
        ratio = _fill(ratio, occupied[middles] == 0)
    coded = cv2.addWeighted(ratio, GAIN_STEPS, ratio, 0, 128, dtype=cv2.CV_8U)
    smooth = cv2.blur(cv2.medianBlur(coded, MEDIAN_CELLS).astype(np.float32), (3, 3))
    return cast(Plane, cv2.resize(np.exp((smooth - 128) / GAIN_STEPS), (width, height)))


def _fill(ratio: Plane, free: Flags) -> Plane:
    """Replaces occupied cells by the free ones near them, or failing those by all free ones."""
    weight = free.astype(np.float32)
    usual = median(ratio[free])
    nearby = cv2.blur((ratio - usual) * weight, FILL_CELLS) / (cv2.blur(weight, FILL_CELLS) + 0.1)
    return np.where(free, ratio, nearby + usual)


class GlobalChange:
    def __init__(self, shape: tuple[int, ...], time_s: float) -> None:
        self.pending: Mask | None = None
        """Where a sudden change is, until it is known to be light or an object."""
        # Whatever moves in the first frames has begun suddenly.
        self._since_s = self._moved_s = self._rejected_s = time_s
        self._before: Mask = np.zeros(shape, np.uint8)

    def hold_off(self, time_s: float) -> None:
        """After a break, whatever moved meanwhile seems to have done so suddenly."""
        self._rejected_s = time_s

    def has_settled(self, changed: Mask, fresh: Mask, reach: Mask, time_s: float) -> bool:
        """`reach` is where tracked objects could have got to."""
        before, self._before = self._before, changed
        if self.pending is None:
            share = MIN_SHARE if time_s - self._rejected_s > HOLD_OFF_S else MIN_HELD_OFF_SHARE
            min_px = share * changed.size
            new = changed & fresh & ~reach
            if cv2.countNonZero(new) >= min_px:
                sudden = dilate(erode(new & ~dilate(before, 1), 1), 1)
                if cv2.countNonZero(sudden) >= min_px and _is_widespread(sudden):
                    self.pending, self._since_s, self._moved_s = sudden, time_s, time_s
            return False
        pending = self.pending & ~reach
        size = cv2.countNonZero(pending)
        gone = cv2.countNonZero(pending & changed) <= MIN_REMAINING * size
        if gone or cv2.countNonZero(pending & fresh) >= MAX_MOVING * size:
            self._moved_s = time_s
        elif time_s - self._moved_s >= SETTLING_S:
            self.pending = None
            return True
        if gone or self._moved_s - self._since_s > MAX_PENDING_S:
            self.pending, self._rejected_s = None, time_s
        return False


def _is_widespread(mask: Mask) -> bool:
    mass = mask.sum(axis=0).cumsum()
    left, right = np.searchsorted(mass, (0.15 * mass[-1], 0.85 * mass[-1]))
    return bool(right - left >= MIN_WIDTH * len(mass))
