"""Connected patches of change, and sums over each."""

from functools import cached_property
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.motion.edges import Edges, Flags, Numbers
from appliance.motion.picture import Mask, trim

TWO_BY_TWO = np.ones((2, 2), np.uint8)
# Taller than wide: it joins a head to its body sooner than one person to the next.
UPRIGHT = np.ones((5, 1), np.uint8)


def despeckle(mask: Mask) -> Mask:
    """Drops whatever is one pixel thin, as rain, threads and noise are."""
    return cast(Mask, cv2.dilate(cv2.erode(mask, TWO_BY_TWO), TWO_BY_TWO, anchor=(0, 0)))


def close_gaps(mask: Mask) -> Mask:
    closed = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, UPRIGHT, borderType=cv2.BORDER_REPLICATE)
    return cast(Mask, closed)


class Blobs:
    def __init__(self, mask: Mask) -> None:
        self.mask = mask
        count, self._labels = cv2.connectedComponents(mask, ltype=cv2.CV_16U)
        self.count = count - 1
        self._places = (mask.ravel() != 0).nonzero()[0]
        self._owners = self._labels.take(self._places).astype(np.intp) - 1
        self.areas = np.bincount(self._owners, minlength=self.count)
        self.rim: Flags = ~self.under(trim(mask, 1))
        """Which of the blobs' pixels lie on an outline. The picture's border is not one."""
        self.rim_lengths = np.maximum(self.total(self.rim), 1)

    @cached_property
    def edges(self) -> Edges:
        # Several times quicker than connectedComponentsWithStats.
        found = [[0, 0, 0, 0]] * self.count
        for outline in cv2.findContours(self.mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, width, height = cv2.boundingRect(outline)
            index = int(self._labels[outline[0, 0, 1], outline[0, 0, 0]]) - 1
            known = found[index]
            if width > known[2] - known[0] or height > known[3] - known[1]:
                found[index] = [left, top, left + width, top + height]
        return np.array(found, np.float64).reshape(-1, 4)

    def sample(self, image: NDArray[Any]) -> NDArray[Any]:
        """An image's values at the blobs' pixels."""
        return cast("NDArray[Any]", image.take(self._places))

    def under(self, mask: Mask) -> Flags:
        """Which of the blobs' pixels a mask covers."""
        return cast(Flags, mask.take(self._places) != 0)

    def total(self, values: NDArray[Any]) -> Numbers:
        """Sums one value for each of the blobs' pixels, blob by blob."""
        return cast(Numbers, np.bincount(self._owners, values, self.count))

    def along_rim(self, values: NDArray[Any]) -> Numbers:
        """Averages such values over each blob's outline."""
        return self.total(values * self.rim) / self.rim_lengths

    def paint(self, chosen: Flags) -> Mask:
        image = np.zeros(self.mask.shape, np.uint8)
        image.ravel()[self._places[chosen[self._owners]]] = 255
        return image
