"""The small picture that the gate works on."""

import math
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.frame import Frame, Image

Plane = NDArray[np.float32]
"""One number for each pixel of the small picture."""

# 160x120 or 184x104: a person a tenth of the picture's height is still some 40 pixels.
PIXELS = 19_200
# Both sides are a multiple of this, so that coarser grids fit exactly.
CELL_PX = 4
SHORTEST_SIDE_PX = 32


def small_size(aspect: float) -> tuple[int, int]:
    """Width and height with square pixels, whatever the camera's resolution."""
    height = math.sqrt(PIXELS / aspect)
    height = min(max(height, SHORTEST_SIDE_PX), PIXELS / SHORTEST_SIDE_PX)
    return CELL_PX * round(PIXELS / height / CELL_PX), CELL_PX * round(height / CELL_PX)


def shrink(frame: Frame) -> Image:
    """Averages 16 samples a pixel, so 4K costs little more than 360p and has the same noise."""
    width, height = small_size(frame.aspect)
    sampled = cv2.resize(frame.luma, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    return cast(Image, cv2.resize(sampled, (width, height), interpolation=cv2.INTER_AREA))


def share(step_s: float, time_constant_s: float) -> float:
    """How much of a running average one step replaces."""
    return 1 - math.exp(-step_s / time_constant_s)
