"""The eight ways in which a picture can be turned and mirrored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import cv2

from appliance.frame import Image


@dataclass(frozen=True, slots=True)
class Orientation:
    """What makes a picture upright: a transposition, then mirrors."""

    transpose: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    @classmethod
    def from_display_matrix(cls, matrix: Sequence[int]) -> "Orientation":
        """The nearest to a container's 3x3 matrix."""
        a, b, _, c, d = matrix[:5]
        if abs(a) >= abs(b):
            return cls(False, a < 0, d < 0)
        return cls(True, c < 0, b < 0)

    @classmethod
    def from_settings(cls, clockwise_degrees: int, flip: str) -> "Orientation":
        turn = {
            0: cls(),
            90: cls(transpose=True, mirror_x=True),
            180: cls(mirror_x=True, mirror_y=True),
            270: cls(transpose=True, mirror_y=True),
        }[clockwise_degrees]
        return turn.then(cls(mirror_x=flip == "horizontal", mirror_y=flip == "vertical"))

    def then(self, other: "Orientation") -> "Orientation":
        x, y = (self.mirror_y, self.mirror_x) if other.transpose else (self.mirror_x, self.mirror_y)
        return Orientation(
            self.transpose != other.transpose, x != other.mirror_x, y != other.mirror_y
        )

    def apply(self, image: Image) -> Image:
        if self.transpose:
            image = cast(Image, cv2.transpose(image))
        if self.mirror_x or self.mirror_y:
            axis = -1 if self.mirror_x and self.mirror_y else int(self.mirror_x)
            image = cast(Image, cv2.flip(image, axis))
        return image


UPRIGHT = Orientation()
