"""One picture from a source."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]

GRID_S = 0.2
"""Frames are analysed on a time grid with this period, so every frame rate samples alike."""


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    luma: Image
    """Upright 8-bit brightness. Read-only, perhaps with padded rows, valid while referenced."""
    time_s: float
    """Always rises. For a live source it is on `time.monotonic`; a file's first frame is 0."""
    colour: Callable[[], Image]
    """Makes the same picture in BGR, from any thread. Costly, so only for what people see."""
    after_break: bool = False
    """The stream was interrupted or changed size, so the view may be another."""
    pixel_aspect: float = 1.0
    """A pixel's width over its height."""
    scaled: dict[tuple[int, int], Image] = field(default_factory=dict, init=False, repr=False)
    """What `thumbnail.resized` has made of it, by size."""

    @property
    def aspect(self) -> float:
        """The picture's width over its height, as it is meant to be shown."""
        height, width = self.luma.shape
        return float(width * self.pixel_aspect / height)
