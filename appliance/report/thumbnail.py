"""A small picture of an event, with a frame around what it is about."""

from collections.abc import Sequence

import cv2

from appliance.evidence.pictures import jpeg, shown
from appliance.frame import Frame
from appliance.geometry import Box, Polygon

_YELLOW = (61, 216, 255)


def thumbnail(frame: Frame, privacy: Sequence[Polygon], box: Box | None, side_px: int) -> bytes:
    picture = shown(frame, privacy, side_px).copy()
    if box:
        height, width = picture.shape[:2]
        top_left = round(box.left * width), round(box.top * height)
        bottom_right = round(box.right * width), round(box.bottom * height)
        cv2.rectangle(picture, top_left, bottom_right, _YELLOW, 1 + width // 300)
    return jpeg(picture)
