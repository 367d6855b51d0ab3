"""The object detector's input and output: a square crop goes in, and detections come out.

The graph takes `crop`, of shape (1, size, size, 1), and gives two maps with a cell for every
`STRIDE_PX` pixels. `logits` has a channel for each of `CLASSES`, and a last one that segments beds
and sofas, with whoever is on them. `log_distances` has four: from the cell's centre to the left,
top, right and bottom of its object's box, in cells.
"""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.frame import Image
from appliance.geometry import Box
from appliance.inference.crops import Picture, Window
from appliance.observation import CLASSES, ObjectClass

CROP_PX = 128
STRIDE_PX = 8

# A region fills 60% of its window, the middle of the sizes that the network was trained on.
_CONTEXT = 1.7
# In picture heights. A smaller window would show little but enlarged pixels.
_MIN_SIDE = 0.22
# Every crop is brought to one standard deviation, in grey levels, so that a dark room looks like
# a lit one. The floor keeps a blank wall's noise from being raised without limit.
_CONTRAST = 56.0
_CONTRAST_FLOOR = 4.0
_MIN_SCORE = 0.1
# Non-maximum suppression: boxes of one class that overlap by more than this are one object.
_MAX_IOU = 0.45


@dataclass(frozen=True, slots=True)
class Detection:
    label: ObjectClass
    score: float
    """From 0 to 1."""
    box: Box


def window_around(region: Box, aspect: float) -> Window:
    """A square that shows the region with some context, inside the picture where it fits."""
    extent = max(region.width * aspect, region.height)
    side = min(max(extent * _CONTEXT, _MIN_SIDE), max(extent, 1.0) * 1.2, max(aspect, 1.0))
    x, y = region.centre
    return window_at(x * aspect, y, side, aspect)


def window_at(x: float, y: float, side: float, aspect: float) -> Window:
    """As near to that centre as lies inside the picture. All are in picture heights."""

    def inside(centre: float, length: float) -> float:
        return min(max(centre, side / 2), length - side / 2) if side < length else length / 2

    return Window(inside(x, aspect), inside(y, 1.0), side)


def normalize_contrast(luma: Image) -> Image:
    mean, deviation = (value.item() for value in cv2.meanStdDev(luma))
    gain = _CONTRAST / (deviation + _CONTRAST_FLOOR)
    return cast(Image, cv2.addWeighted(luma, gain, luma, 0, 128 - gain * mean))


def model_input(picture: Picture, window: Window) -> Image:
    """Of shape (CROP_PX, CROP_PX, 1)."""
    return normalize_contrast(picture.cut(window, CROP_PX, picture.mean_grey(window)))[..., None]


def sigmoid(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def decode(
    logits: NDArray[np.float32],
    log_distances: NDArray[np.float32],
    window: Window,
    aspect: float,
    min_score: float = _MIN_SCORE,
) -> list[Detection]:
    """From one crop's dequantized maps, of shape (rows, columns, channels). The surest is first.

    Classes do not suppress each other: something that may be a person or an animal is both.
    """
    logits = logits[..., : len(CLASSES)]
    is_peak = logits >= cv2.dilate(logits, np.ones((3, 3), np.uint8))
    scores = sigmoid(logits)
    rows, columns, classes = np.nonzero(is_peak & (scores >= min_score))
    cells, peaks = len(logits), []
    for row, column, index, score, (to_left, to_top, to_right, to_bottom) in zip(
        rows.tolist(),
        columns.tolist(),
        classes.tolist(),
        scores[rows, columns, classes].tolist(),
        np.exp(log_distances[rows, columns]).tolist(),
        strict=True,
    ):
        x, y = column + 0.5, row + 0.5
        left = _in_picture((x - to_left) / cells, window.x, window.side, aspect)
        right = _in_picture((x + to_right) / cells, window.x, window.side, aspect)
        top = _in_picture((y - to_top) / cells, window.y, window.side, 1.0)
        bottom = _in_picture((y + to_bottom) / cells, window.y, window.side, 1.0)
        peaks.append(Detection(CLASSES[index], score, Box(left, top, right - left, bottom - top)))
    return non_maximum_suppression([peak for peak in peaks if peak.box.area])


def _in_picture(share: float, centre: float, side: float, length: float) -> float:
    """From a share of the window to a share of the picture, along one axis, and inside both."""
    share = 0.0 if share < 0 else 1.0 if share > 1 else share
    share = ((share - 0.5) * side + centre) / length
    return 0.0 if share < 0 else 1.0 if share > 1 else share


def non_maximum_suppression(detections: list[Detection]) -> list[Detection]:
    kept: list[Detection] = []
    for one in sorted(detections, key=lambda detection: -detection.score):
        if all(other.label != one.label or other.box.iou(one.box) <= _MAX_IOU for other in kept):
            kept.append(one)
    return kept
