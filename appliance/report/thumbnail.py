"""A small picture of an event, with a frame around what it is about."""

from collections import Counter
from collections.abc import Sequence

import cv2

from appliance.events import Event
from appliance.evidence.pictures import jpeg, shown
from appliance.frame import Frame
from appliance.geometry import Box, Polygon

LARGE_PX, SMALL_PX = 384, 160
LARGE_COUNT = 300
"""Of each type. Later thumbnails are small, so that a busy day stays a file one can open."""
MAX_THUMBNAILS = 10_000
"""Of each type, so that a stream of cars never costs a fall its picture."""
_YELLOW = (61, 216, 255)


class Thumbnails:
    def __init__(self, privacy: Sequence[Polygon]) -> None:
        self._privacy = privacy
        self._counts: Counter[str] = Counter()

    def begin_file(self) -> None:
        self._counts.clear()

    def of(self, event: Event, frame: Frame) -> bytes | None:
        self._counts[event.type] += 1
        count = self._counts[event.type]
        if count > MAX_THUMBNAILS:
            return None
        side_px = LARGE_PX if count <= LARGE_COUNT else SMALL_PX
        return _thumbnail(frame, self._privacy, event.box, side_px)


def _thumbnail(frame: Frame, privacy: Sequence[Polygon], box: Box | None, side_px: int) -> bytes:
    picture = shown(frame, privacy, side_px).copy()
    if box:
        height, width = picture.shape[:2]
        top_left = round(box.left * width), round(box.top * height)
        bottom_right = round(box.right * width), round(box.bottom * height)
        cv2.rectangle(picture, top_left, bottom_right, _YELLOW, 1 + width // 300)
    return jpeg(picture)
