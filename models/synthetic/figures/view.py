"""A pinhole camera that looks at a spot near the floor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.synthetic.figures.skeleton import Array, rotation

NEAREST_M = 0.25


@dataclass(frozen=True)
class View:
    width_px: int
    height_px: int
    distance_m: float = 6.0
    tilt: float = 20.0
    """0 is level, and 90 looks straight down."""
    span_m: float = 4.5
    """What the picture's height covers at the spot."""
    spot: tuple[float, float, float] = (0.0, 0.8, 0.0)
    roll: float = 0.0

    @cached_property
    def _turn(self) -> Array:
        return rotation(2, np.array(self.roll)) @ rotation(0, np.array(-self.tilt))

    @cached_property
    def position(self) -> Array:
        return np.asarray(self.spot - self._turn[2] * self.distance_m)

    @property
    def focal_px(self) -> float:
        return self.height_px * self.distance_m / self.span_m

    def project(self, points: Array) -> tuple[Array, Array]:
        """Pixel positions, and depths in metres."""
        seen = (points - self.position) @ self._turn.T
        depth = np.maximum(seen[..., 2], NEAREST_M)
        pixels = seen[..., :2] * (self.focal_px, -self.focal_px) / depth[..., None]
        return pixels + np.array([self.width_px / 2, self.height_px / 2]), depth
