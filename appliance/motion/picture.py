"""The small picture that the gate works on, and the few things that all its parts do to one."""

import math
from functools import cache
from typing import cast

import cv2
import numpy as np

from appliance.frame import Frame, Image

Plane = np.ndarray[tuple[int, ...], np.dtype[np.float32]]
"""One number for each pixel of the small picture."""
Mask = Image
"""255 or 0 for each."""

# 160x120 or 184x104: a person a tenth of the picture's height is still some 40 pixels.
PIXELS = 19_200
# Both sides are a multiple of this, so that coarser grids fit exactly.
CELL_PX = 4
MIN_SIDE_PX = 32
# In Gaussian noise it is 2.1.
QUARTILES_TO_MEDIAN = 2.8


def small_size(aspect: float) -> tuple[int, int]:
    """Width and height with square pixels, whatever the camera's resolution."""
    height = math.sqrt(PIXELS / aspect)
    height = min(max(height, MIN_SIDE_PX), PIXELS / MIN_SIDE_PX)
    return CELL_PX * round(PIXELS / height / CELL_PX), CELL_PX * round(height / CELL_PX)


def shrink(frame: Frame) -> Image:
    """Averages 16 samples a pixel, so 4K costs little more than 360p and has the same noise."""
    width, height = small_size(frame.aspect)
    sampled = cv2.resize(frame.luma, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    return cast(Image, cv2.resize(sampled, (width, height), interpolation=cv2.INTER_AREA))


def share(step_s: float, time_constant_s: float) -> float:
    """How much of a running average one step replaces."""
    return 1 - math.exp(-step_s / time_constant_s)


def median(values: Plane, otherwise: float = 0.0) -> float:
    """Reorders the values, and is several times quicker than NumPy's on a few hundred."""
    if not values.size:
        return otherwise
    values.partition(values.size // 2)
    return float(values[values.size // 2])


def noise_median(sizes: Plane) -> float:
    """The median size of noise, even if a crowd has spoilt most of the samples. Reorders them."""
    if not sizes.size:
        return 0.0
    sizes.sort()
    return min(sizes.item(sizes.size // 2), QUARTILES_TO_MEDIAN * sizes.item(sizes.size // 4))


def above(plane: Plane, level: Plane) -> Mask:
    return cast(Mask, cv2.compare(plane, level, cv2.CMP_GT))


def at_most(plane: Plane | Image, level: float) -> Mask:
    return cast(Mask, cv2.inRange(plane, (0,), (level,)))


@cache
def square(radius_px: int) -> Image:
    return np.ones((2 * radius_px + 1,) * 2, np.uint8)


def grow(mask: Mask, radius_px: int) -> Mask:
    return cast(Mask, cv2.dilate(mask, square(radius_px)))


def trim(mask: Mask, radius_px: int) -> Mask:
    return cast(Mask, cv2.erode(mask, square(radius_px)))


def steepness(plane: Plane, radius_px: int = 1) -> Plane:
    """The range of the values round each pixel."""
    return cast(Plane, cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, square(radius_px)))
