"""Many boxes at once: rows of left, top, right and bottom, in pixels of the small picture."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from appliance.geometry import Box

Edges = NDArray[np.float64]
Numbers = NDArray[np.float64]
Flags = NDArray[np.bool_]

OUTWARD = np.array([-1.0, -1.0, 1.0, 1.0])


def from_boxes(boxes: Iterable[Box], shape: tuple[int, ...]) -> Edges:
    height, width = shape
    rows = [(b.left * width, b.top * height, b.right * width, b.bottom * height) for b in boxes]
    return np.array(rows, np.float64).reshape(-1, 4)


def to_box(edges: Sequence[float], shape: tuple[int, ...]) -> Box:
    height, width = shape
    left, top, right, bottom = edges
    return Box(left / width, top / height, (right - left) / width, (bottom - top) / height)


def window(edges: Sequence[float], margin: int = 0) -> tuple[slice, slice]:
    """The rows and columns of one box, for indexing an image."""
    left, top, right, bottom = edges
    return (
        slice(max(round(top) - margin, 0), max(round(bottom) + margin, 0)),
        slice(max(round(left) - margin, 0), max(round(right) + margin, 0)),
    )


def areas(edges: Edges) -> Numbers:
    return (edges[:, 2] - edges[:, 0]) * (edges[:, 3] - edges[:, 1])


def shared_areas(rows: Edges, columns: Edges) -> Numbers:
    """The overlap of every pair."""
    sides = np.minimum(rows[:, None, 2:], columns[:, 2:])
    sides -= np.maximum(rows[:, None, :2], columns[:, :2])
    np.maximum(sides, 0, out=sides)
    shared: Numbers = sides[..., 0] * sides[..., 1]
    return shared


def common_shift(before: Sequence[float], after: Sequence[float]) -> complex:
    """How far opposite edges moved together, across and down. Growing is not moving."""
    left, top, right, bottom = (new - old for old, new in zip(before, after, strict=True))
    return complex(sorted((left, 0, right))[1], sorted((top, 0, bottom))[1])


def cover(boxes: Edges, shape: tuple[int, ...], margin: int = 0) -> NDArray[np.uint8]:
    """A mask of the boxes."""
    mask = np.zeros(shape, np.uint8)
    for edges in boxes.tolist():
        mask[window(edges, margin)] = 255
    return mask
