"""Boxes as left, top, right and bottom, in pixels of the thumbnail: one, or rows of many.

The commonest functions use conditions, which are several times quicker than `min` and `max`.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from appliance.geometry import Box

Xyxy = Sequence[float]
Floats = NDArray[np.float64]
Shape = tuple[int, ...]


def from_box(box: Box, shape: Shape) -> Xyxy:
    height, width = shape
    return box.left * width, box.top * height, box.right * width, box.bottom * height


def to_box(box: Xyxy, shape: Shape) -> Box:
    height, width = shape
    left, top, right, bottom = box
    return Box(left / width, top / height, (right - left) / width, (bottom - top) / height)


def slices(box: Xyxy, margin: int = 0) -> tuple[slice, slice]:
    """Its rows and columns, for indexing an image."""
    left, top, right, bottom = box
    left, top = round(left) - margin, round(top) - margin
    right, bottom = round(right) + margin, round(bottom) + margin
    return (
        slice(top if top > 0 else 0, bottom if bottom > 0 else 0),
        slice(left if left > 0 else 0, right if right > 0 else 0),
    )


def mask_of(boxes: Iterable[Xyxy], shape: Shape, margin: int = 0) -> NDArray[np.uint8]:
    mask = np.zeros(shape, np.uint8)
    for box in boxes:
        mask[slices(box, margin)] = 255
    return mask


def area(box: Xyxy) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def length(box: Xyxy) -> float:
    """The longer side."""
    width, height = box[2] - box[0], box[3] - box[1]
    return width if width > height else height


def is_upright(box: Xyxy) -> bool:
    """As someone who stands is."""
    return box[3] - box[1] > 1.3 * (box[2] - box[0])


def padded(box: Xyxy, margin: float) -> Xyxy:
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin


def union(a: Xyxy, b: Xyxy) -> Xyxy:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


def intersection(a: Xyxy, b: Xyxy) -> float:
    if a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]:
        return 0.0
    width = (a[2] if a[2] < b[2] else b[2]) - (a[0] if a[0] > b[0] else b[0])
    return width * ((a[3] if a[3] < b[3] else b[3]) - (a[1] if a[1] > b[1] else b[1]))


def overlap(a: Xyxy, b: Xyxy) -> float:
    """The shared area over the smaller box's."""
    shared = intersection(a, b)
    return shared / min(area(a), area(b)) if shared else 0.0


def iou(a: Xyxy, b: Xyxy) -> float:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared) if shared else 0.0


def centre(box: Xyxy) -> complex:
    return complex(box[0] + box[2], box[1] + box[3]) / 2


def translation(before: Xyxy, after: Xyxy) -> complex:
    """How far opposite sides moved together, in x and y. Growing is not moving."""
    x = sorted((after[0] - before[0], 0, after[2] - before[2]))[1]
    return complex(x, sorted((after[1] - before[1], 0, after[3] - before[3]))[1])


def ious(rows: Floats, columns: Floats) -> Floats:
    """The IoU of every pair. That of two empty boxes is 0."""
    sides = np.minimum(rows[:, None, 2:], columns[:, 2:])
    sides -= np.maximum(rows[:, None, :2], columns[:, :2])
    shared: Floats = np.maximum(sides, 0).prod(axis=2)
    own, other = ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (rows, columns))
    either: Floats = own[:, None] + other - shared
    return shared / np.maximum(either, 1e-9)
