"""Parts people who walk side by side and so make one region."""

import cv2
import numpy as np

from appliance.motion.edges import window
from appliance.motion.picture import Mask

# One person is narrower than this, for their height; each part must be.
WIDEST = 0.62
# Each part is at least this share of the region's height, and a quarter as wide as it is tall.
SHORTEST = 0.65
NARROWEST = 0.22
# Between two people, a column holds at most this share of what the fullest on each side does.
VALLEY = 0.6


def part_abreast(edges: list[float], foreground: Mask) -> list[list[float]]:
    left, top, right, bottom = edges
    width, height = round(right - left), bottom - top
    margin = max(round(NARROWEST * height), 2)
    if not max(WIDEST * height, 2 * margin) < width <= 2 * WIDEST * height:
        return [edges]
    mask = foreground[window(edges)]
    fill = cv2.reduce(mask, 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[0]
    peaks = np.minimum(np.maximum.accumulate(fill), np.maximum.accumulate(fill[::-1])[::-1])
    depth = (fill / np.maximum(peaks, 1))[margin:-margin]
    if depth.min() > VALLEY:
        return [edges]
    cut = margin + int(depth.argmin())
    parts = []
    for start, side in ((0, mask[:, :cut]), (cut + 1, mask[:, cut + 1 :])):
        x, y, across, down = cv2.boundingRect(side)
        if down < SHORTEST * height or across > WIDEST * down:
            return [edges]
        parts.append([left + start + x, top + y, left + start + x + across, top + y + down])
    return parts


def is_beside(one: list[float], other: list[float]) -> bool:
    """Whether a region is a whole person, clear of another region that is about as tall."""
    width, height, other_height = one[2] - one[0], one[3] - one[1], other[3] - other[1]
    joint_height = max(one[3], other[3]) - min(one[1], other[1])
    return (
        NARROWEST * height <= width <= WIDEST * height
        and min(height, other_height) >= SHORTEST * joint_height
        and other[2] - other[0] >= NARROWEST * other_height
        and max(one[0], other[0]) >= min(one[2], other[2])
        and max(one[2], other[2]) - min(one[0], other[0]) > WIDEST * joint_height
    )
