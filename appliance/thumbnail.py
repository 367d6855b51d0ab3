"""The small greyscale picture on which changes between frames are measured."""

import math
from functools import lru_cache
from typing import cast

import cv2
import numpy as np

from appliance.frame import Frame, Image

# 160x120 or 184x104: a person a tenth of the picture's height is still some 40 pixels.
PIXELS = 19_200
# Both sides are a multiple of this, so that coarser grids fit exactly.
CELL_PX = 4
MIN_SIDE_PX = 32
# A picture of this aspect ratio is several views side by side, and gets the pixels of as many at
# 4:3, up to this number.
PANORAMA_ASPECT = 2.2
MAX_VIEWS = 3

_KERNEL_2X2 = np.ones((2, 2), np.uint8)


@lru_cache
def thumbnail_size(aspect: float) -> tuple[int, int]:
    """Width and height with square pixels, whatever the camera's resolution."""
    pixels = PIXELS * (min(aspect * 3 / 4, MAX_VIEWS) if aspect >= PANORAMA_ASPECT else 1)
    height = min(max(math.sqrt(pixels / aspect), MIN_SIDE_PX), pixels / MIN_SIDE_PX)
    return CELL_PX * round(pixels / height / CELL_PX), CELL_PX * round(height / CELL_PX)


def resized(frame: Frame, width: int, height: int) -> Image:
    """The luma, by bilinear interpolation. Stages share the result, so it must not be changed."""
    if (size := (width, height)) not in frame.scaled:
        frame.scaled[size] = cast(Image, cv2.resize(frame.luma, size))
    return frame.scaled[size]


def thumbnail(frame: Frame) -> Image:
    """Averages 16 samples a pixel, so 4K costs little more than 360p and has the same noise."""
    width, height = thumbnail_size(frame.aspect)
    sampled = resized(frame, 2 * width, 2 * height)
    return cast(Image, cv2.resize(sampled, (width, height), interpolation=cv2.INTER_AREA))


def despeckle(mask: Image) -> Image:
    """Morphological opening: removes what is one pixel thin, such as rain and sensor noise."""
    return cast(Image, cv2.dilate(cv2.erode(mask, _KERNEL_2X2), _KERNEL_2X2, anchor=(0, 0)))
