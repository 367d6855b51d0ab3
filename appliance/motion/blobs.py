"""Connected patches of change, and what can be measured of each."""

from typing import cast

import cv2
import numpy as np

from appliance.frame import Image
from appliance.motion.edges import Edges, Flags, Numbers
from appliance.motion.picture import Plane

SQUARE_2 = np.ones((2, 2), np.uint8)
SQUARE_3 = np.ones((3, 3), np.uint8)
# Taller than wide: it joins a head to its body sooner than one person to the next.
UPRIGHT = np.ones((5, 1), np.uint8)


def despeckle(changed: Image) -> Image:
    """Drops whatever is one pixel thin, as rain, threads and noise are."""
    return cast(Image, cv2.dilate(cv2.erode(changed, SQUARE_2), SQUARE_2, anchor=(0, 0)))


def close_gaps(mask: Image) -> Image:
    closed = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, UPRIGHT, borderType=cv2.BORDER_REPLICATE)
    return cast(Image, closed)


def steepness(plane: Plane) -> Plane:
    """The range of values round each pixel."""
    return cast(Plane, cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, SQUARE_3))


class Blobs:
    def __init__(self, mask: Image) -> None:
        self.mask = mask
        count, labels = cv2.connectedComponents(mask, ltype=cv2.CV_16U)
        self.count = count - 1
        self._places = np.flatnonzero(mask.ravel() != 0)
        self._owners = labels.take(self._places).astype(np.intp) - 1
        self.areas: Numbers = np.bincount(self._owners, minlength=self.count).astype(np.float64)
        self.rim: Flags = cv2.erode(mask, SQUARE_3).take(self._places) == 0
        """Which of the blobs' pixels lie on an outline. The picture's border is not one."""
        self._labels = labels

    def edges(self) -> Edges:
        found = np.zeros((self.count, 4))
        outlines, _ = cv2.findContours(self.mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        for outline in outlines:
            left, top, width, height = cv2.boundingRect(outline)
            row = found[self._labels[outline[0, 0, 1], outline[0, 0, 0]] - 1]
            if width > row[2] - row[0] or height > row[3] - row[1]:
                row[:] = left, top, left + width, top + height
        return found

    def sample(self, image: Image | Plane) -> Numbers:
        """An image's values at the blobs' pixels."""
        return image.take(self._places).astype(np.float64)

    def total(self, values: Numbers | Flags) -> Numbers:
        """Sums one value for each of the blobs' pixels, blob by blob."""
        return np.bincount(self._owners, values, self.count).astype(np.float64, copy=False)

    def paint(self, chosen: Flags) -> Image:
        image = np.zeros(self.mask.shape, np.uint8)
        image.put(self._places[chosen[self._owners]], 255)
        return image
