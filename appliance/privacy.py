"""Privacy masks, for pictures and for whatever is stored about them."""

from collections.abc import Sequence

import cv2
import numpy as np

from appliance.frame import Image
from appliance.geometry import Polygon

_SUBPIXEL_BITS = 4


def black_out(image: Image, polygons: Sequence[Polygon]) -> Image:
    """A copy, in which every pixel that a polygon touches is black."""
    masked = np.array(image, order="C")
    height, width = masked.shape[:2]
    for polygon in polygons:
        corners = (np.array(polygon) * (width, height) - 0.5) * 2**_SUBPIXEL_BITS
        points = [corners.round().astype(np.int32)]
        # One at a time: filled together, polygons leave a hole where they overlap.
        cv2.fillPoly(masked, points, (0, 0, 0), shift=_SUBPIXEL_BITS)
        # Scaling smears what is hidden into the next pixel, so the outline is blacked out too.
        cv2.polylines(masked, points, True, (0, 0, 0), 3, shift=_SUBPIXEL_BITS)
    return masked
