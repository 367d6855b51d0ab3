"""How the light differs from when the background was learnt."""

from typing import cast

import cv2
import numpy as np

from appliance.motion.edges import Flags
from appliance.motion.picture import CELL_PX, Mask, Plane, median

# Added to brightness before dividing by it, so that black stays stable.
PEDESTAL = 8.0
# Gains are coded in a byte for the median filter: this many steps to a factor of e.
STEPS = 48.0
# A third of the picture's height. Light varies over more than this; a new arrival is smaller.
MEDIAN_CELLS = 9
FILL_CELLS = (15, 15)


def gain_field(picture: Plane, background: Plane, occupied: Mask | None) -> Plane:
    """The smooth factor that best turns the background into the picture, behind movers too."""
    height, width = picture.shape
    middles = slice(CELL_PX // 2, None, CELL_PX), slice(CELL_PX // 2, None, CELL_PX)
    ratio = cast(Plane, cv2.log(picture[middles] / background[middles]))
    if occupied is not None:
        ratio = _fill(ratio, occupied[middles] == 0)
    coded = cv2.addWeighted(ratio, STEPS, ratio, 0, 128, dtype=cv2.CV_8U)
    smooth = cv2.blur(cv2.medianBlur(coded, MEDIAN_CELLS).astype(np.float32), (3, 3))
    return cast(Plane, cv2.resize(np.exp((smooth - 128) / STEPS), (width, height)))


def _fill(ratio: Plane, free: Flags) -> Plane:
    """Replaces occupied cells by the free ones near them, or failing those by all free ones."""
    weight = free.astype(np.float32)
    usual = median(ratio[free])
    nearby = cv2.blur((ratio - usual) * weight, FILL_CELLS) / (cv2.blur(weight, FILL_CELLS) + 0.1)
    return np.where(free, ratio, nearby + usual)
