"""Pictures for people to see. Every one that is stored, shown or sent is made here."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np

from appliance.frame import Frame, Image
from appliance.geometry import Polygon

JPEG_QUALITY = 80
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
        # Scaling smears what is hidden into the next pixel, so the rim goes too.
        cv2.polylines(masked, points, True, (0, 0, 0), 3, shift=_SUBPIXEL_BITS)
    return masked


def shown(frame: Frame, privacy: Sequence[Polygon], max_side_px: int) -> Image:
    """In BGR, with square pixels, even sides and the privacy masks applied."""
    picture = frame.colour()
    height = picture.shape[0]
    width = height * frame.aspect
    scale = min(max_side_px / max(width, height), 1.0)
    size = (max(round(width * scale / 2), 1) * 2, max(round(height * scale / 2), 1) * 2)
    # Halving has a fast path; any other factor by area costs ten times as much.
    while picture.shape[1] >= 2 * size[0] and picture.shape[0] >= 2 * size[1]:
        half = picture.shape[1] // 2, picture.shape[0] // 2
        picture = cast(Image, cv2.resize(picture, half, interpolation=cv2.INTER_LINEAR))
    if size != picture.shape[1::-1]:
        picture = cast(Image, cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR))
    return black_out(picture, privacy) if privacy else picture


def jpeg(picture: Image) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
