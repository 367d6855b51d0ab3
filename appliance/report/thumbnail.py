"""A small picture of an event."""

from collections.abc import Sequence

import cv2
import numpy as np

from appliance.frame import Frame
from appliance.geometry import Box, Polygon


def thumbnail(frame: Frame, privacy: Sequence[Polygon], box: Box | None, side_px: int) -> bytes:
    picture = frame.colour().copy()
    for polygon in privacy:
        cv2.fillPoly(picture, [np.int32(np.array(polygon) * picture.shape[1::-1])], (0, 0, 0))
    size = (side_px, round(side_px / frame.aspect))
    return cv2.imencode(".jpg", cv2.resize(picture, size, interpolation=cv2.INTER_AREA))[
        1
    ].tobytes()
