"""Image operations that the parts of the gate share: morphology, medians, connected components."""

import math
from functools import cache
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.frame import Image
from appliance.xyxy import Floats

Plane = np.ndarray[tuple[int, ...], np.dtype[np.float32]]
"""One number for each pixel of the thumbnail."""
Mask = Image
"""255 or 0 for each."""
Flags = NDArray[np.bool_]

# The median of absolute noise is at most this times its first quartile. For a Gaussian it is 2.1.
_QUARTILES_TO_MEDIAN = 2.8


def ema_rate(step_s: float, time_constant_s: float) -> float:
    """The weight of one step in an exponential moving average."""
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
    return min(sizes.item(sizes.size // 2), _QUARTILES_TO_MEDIAN * sizes.item(sizes.size // 4))


def above(plane: Plane, level: Plane) -> Mask:
    return cast(Mask, cv2.compare(plane, level, cv2.CMP_GT))


def at_most(plane: Plane | Image, level: float) -> Mask:
    return cast(Mask, cv2.compare(plane, cast(Plane, level), cv2.CMP_LE))


def at_least(plane: Plane | Image, level: float) -> Mask:
    return cast(Mask, cv2.compare(plane, cast(Plane, level), cv2.CMP_GE))


@cache
def _square(radius_px: int) -> Image:
    return np.ones((2 * radius_px + 1,) * 2, np.uint8)


def dilate(mask: Mask, radius_px: int) -> Mask:
    return cast(Mask, cv2.dilate(mask, _square(radius_px)))


def erode(mask: Mask, radius_px: int) -> Mask:
    return cast(Mask, cv2.erode(mask, _square(radius_px)))


def gradient(plane: Plane, radius_px: int = 1) -> Plane:
    """The morphological gradient: the range of the values around each pixel."""
    return cast(Plane, cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, _square(radius_px)))


class Components:
    """The connected components of a mask, and sums over each."""

    def __init__(self, mask: Mask) -> None:
        self.mask = mask
        count, self._labels = cv2.connectedComponents(mask, ltype=cv2.CV_16U)
        self.count = count - 1
        pixels = (mask.ravel() != 0).nonzero()[0]
        # In order of their component, so that each sum is over one stretch.
        owners = self._labels.take(pixels)
        order = owners.argsort(kind="stable")
        self._pixels = pixels.take(order)
        bounds = owners.take(order).searchsorted(np.arange(1, count + 1, dtype=np.uint16))
        self._starts, self.areas = bounds[:-1], bounds[1:] - bounds[:-1]
        self.rim: Flags = ~self.under(erode(mask, 1))
        """Which of the components' pixels lie on an outline. The picture's border is not one."""
        self.rim_lengths = np.maximum(self.total(self.rim), 1)

    def boxes(self) -> list[list[int]]:
        # Several times quicker than connectedComponentsWithStats.
        found = [[0, 0, 0, 0]] * self.count
        for contour in cv2.findContours(self.mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, width, height = cv2.boundingRect(contour)
            index = int(self._labels[contour[0, 0, 1], contour[0, 0, 0]]) - 1
            known = found[index]
            if width > known[2] - known[0] or height > known[3] - known[1]:
                found[index] = [left, top, left + width, top + height]
        return found

    def sample(self, image: NDArray[Any]) -> NDArray[Any]:
        """An image's values at the components' pixels."""
        return cast("NDArray[Any]", image.take(self._pixels))

    def under(self, mask: Mask) -> Flags:
        """Which of the components' pixels a mask covers."""
        return cast(Flags, mask.take(self._pixels) != 0)

    def total(self, values: NDArray[Any]) -> Floats:
        """Sums one value for each of the components' pixels, by component."""
        return cast(Floats, np.add.reduceat(values, self._starts, dtype=np.float64))

    def along_rim(self, values: NDArray[Any]) -> Floats:
        """Averages such values over each component's outline."""
        return self.total(values * self.rim) / self.rim_lengths

    def paint(self, chosen: Flags) -> Mask:
        image = np.zeros(self.mask.shape, np.uint8)
        image.ravel()[self._pixels[chosen.repeat(self.areas)]] = 255
        return image
