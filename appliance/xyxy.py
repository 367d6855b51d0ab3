"""Boxes as left, top, right and bottom, in pixels of the thumbnail: one, or rows of many."""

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
    return (
        slice(max(round(top) - margin, 0), max(round(bottom) + margin, 0)),
        slice(max(round(left) - margin, 0), max(round(right) + margin, 0)),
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
    return max(box[2] - box[0], box[3] - box[1])


def is_upright(box: Xyxy) -> bool:
    """As someone who stands is."""
    return box[3] - box[1] > 1.3 * (box[2] - box[0])


def padded(box: Xyxy, margin: float) -> Xyxy:
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin


def union(a: Xyxy, b: Xyxy) -> Xyxy:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


def intersection(a: Xyxy, b: Xyxy) -> float:
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    return width * height if width > 0 and height > 0 else 0.0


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
    left, top, right, bottom = (new - old for old, new in zip(before, after, strict=True))
    return complex(sorted((left, 0, right))[1], sorted((top, 0, bottom))[1])


def stack(boxes: Iterable[Xyxy]) -> Floats:
    return np.array([*boxes], np.float64).reshape(-1, 4)


def areas(boxes: Floats) -> Floats:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def intersections(rows: Floats, columns: Floats) -> Floats:
    """The shared area of every pair."""
    sides = np.minimum(rows[:, None, 2:], columns[:, 2:])
    sides -= np.maximum(rows[:, None, :2], columns[:, :2])
    np.maximum(sides, 0, out=sides)
    shared: Floats = sides[..., 0] * sides[..., 1]
    return shared


def ious(rows: Floats, columns: Floats) -> Floats:
    """The IoU of every pair. That of two empty boxes is 0."""
    shared = intersections(rows, columns)
    return shared / np.maximum(areas(rows)[:, None] + areas(columns) - shared, 1e-9)
