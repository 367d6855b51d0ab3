"""A drawn person, whose true box is known."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from appliance.geometry import Box, Point
from models.synthetic.nuisances.effect import Picture

# Strides per body height travelled.
STRIDES = 1.2


@dataclass(frozen=True)
class Walker:
    height: float = 0.35
    """As a fraction of the picture's."""
    coat: float = 45.0
    trousers: float = 25.0
    skin: float = 170.0

    def draw(self, picture: Picture, feet: Point, lean: float = 0.0) -> Box:
        """The limbs swing with the place. A `lean` of 1 is lying on the floor."""
        rows, columns = picture.shape
        tall = self.height * rows
        swing = 0.17 * math.sin(2 * math.pi * STRIDES * feet[0] * columns / tall)
        cosine, sine = math.cos(lean * math.pi / 2), math.sin(lean * math.pi / 2)
        limbs = [
            ((0, 0.78), (-0.8 * swing, 0.48), 0.06, 0.8 * self.coat),
            ((0, 0.48), (swing, 0.04), 0.09, self.trousers),
            ((0, 0.48), (-swing, 0.04), 0.09, 1.2 * self.trousers),
            ((0, 0.74), (0, 0.53), 0.2, self.coat),
            ((0, 0.78), (0.8 * swing, 0.48), 0.06, 1.15 * self.coat),
            ((0, 0.93), (0, 0.9), 0.12, self.skin),
            ((-0.01, 0.95), (-0.02, 0.94), 0.1, 35.0),
        ]
        corners = []
        for *ends, girth, level in limbs:
            start, end = (
                (
                    round(feet[0] * columns + tall * (x * cosine + y * sine)),
                    round(feet[1] * rows - tall * (y * cosine - x * sine)),
                )
                for x, y in ends
            )
            cv2.line(picture, start, end, (level,), max(round(girth * tall), 1))
            corners += [
                np.add(p, side * girth * tall / 2) for p in (start, end) for side in (-1, 1)
            ]
        left, top = np.clip(np.min(corners, axis=0) / (columns, rows), 0, 1).tolist()
        right, bottom = np.clip(np.max(corners, axis=0) / (columns, rows), 0, 1).tolist()
        return Box(left, top, right - left, bottom - top)
