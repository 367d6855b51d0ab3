"""Points and boxes, in fractions of the picture's width and height from the top left."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Point = tuple[float, float]
Polygon = Sequence[Point]
Direction = Literal["left", "right", "up", "down"]

USUAL_ASPECT = 16 / 9
"""Width over height, for when no picture has been seen."""


def distance(first: Point, second: Point, aspect: float) -> float:
    """In picture heights."""
    return math.hypot((first[0] - second[0]) * aspect, first[1] - second[1])


def crossing_directions(start: Point, end: Point, aspect: float) -> tuple[Direction, Direction]:
    """The two ways across a line, as seen on the picture.

    The first leads to the left-hand side of someone who walks from `start` to `end`. A line that
    is nearer to upright is crossed left or right, and any other up or down.
    """
    dx, dy = (end[0] - start[0]) * aspect, end[1] - start[1]
    if abs(dy) > abs(dx):
        return ("right", "left") if dy > 0 else ("left", "right")
    return ("up", "down") if dx > 0 else ("down", "up")


@dataclass(frozen=True, slots=True)
class Box:
    left: float
    top: float
    width: float
    height: float

    @classmethod
    def around(cls, boxes: Iterable["Box"]) -> "Box":
        """The smallest box that holds one or more others."""
        edges = [(box.left, box.top, box.right, box.bottom) for box in boxes]
        lefts, tops, rights, bottoms = zip(*edges, strict=True)
        left, top = min(lefts), min(tops)
        return cls(left, top, max(rights) - left, max(bottoms) - top)

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def centre(self) -> Point:
        return self.left + self.width / 2, self.top + self.height / 2

    @property
    def feet(self) -> Point:
        """Where the thing stands: the middle of the bottom edge."""
        return self.left + self.width / 2, self.top + self.height

    def longest_side(self, aspect: float) -> float:
        """In picture heights."""
        return max(self.width * aspect, self.height)

    def shared_area(self, other: "Box") -> float:
        width = min(self.left + self.width, other.left + other.width) - max(self.left, other.left)
        height = min(self.top + self.height, other.top + other.height) - max(self.top, other.top)
        return width * height if width > 0 and height > 0 else 0.0

    def iou(self, other: "Box") -> float:
        shared = self.shared_area(other)
        return shared / (self.area + other.area - shared) if shared else 0.0

    def gap(self, other: "Box", aspect: float) -> float:
        """The larger of the horizontal and vertical gaps, in picture heights; negative if none."""
        horizontal = max(self.left - other.right, other.left - self.right) * aspect
        return max(horizontal, self.top - other.bottom, other.top - self.bottom)

    def as_list(self) -> list[float]:
        """Left, top, width and height as published: inside the picture, and rounded."""
        left, top, right, bottom = (
            round(min(max(float(edge), 0.0), 1.0), 4)
            for edge in (self.left, self.top, self.right, self.bottom)
        )
        return [left, top, round(right - left, 4), round(bottom - top, 4)]
