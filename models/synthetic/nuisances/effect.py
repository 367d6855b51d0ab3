"""What a nuisance is, and the random shapes that they are made of."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Picture = NDArray[Any]
"""Brightness from 0 to 255, as floats."""
Effect = Callable[[Picture, float], Picture]
"""Takes a picture and the seconds since the nuisance began, which are negative before it does."""
Nuisance = Callable[[Generator, Picture], Effect]
"""Makes one variant for an empty scene."""


def blotches(rng: Generator, shape: tuple[int, ...], across: float) -> Picture:
    """Smooth noise of about unit spread, with so many blotches from top to bottom."""
    height, width = shape
    coarse = rng.standard_normal((round(across) + 1, round(across * width / height) + 1))
    return cv2.resize(coarse.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)


def wobble(rng: Generator, slowest_hz: float, fastest_hz: float) -> Callable[[float], float]:
    """An irregular oscillation, mostly between -1 and 1."""
    rates = 2 * np.pi * rng.uniform(slowest_hz, fastest_hz, 4)
    phases = rng.uniform(0, 2 * np.pi, 4)
    return lambda time_s: float(np.sin(rates * time_s + phases).sum() / 2.5)


def ramp(time_s: float, length_s: float) -> float:
    return min(max(time_s / length_s, 0.0), 1.0)


def grid(shape: tuple[int, ...]) -> tuple[Picture, Picture]:
    """Each pixel's column and row."""
    rows, columns = np.indices(shape, np.float32)
    return columns, rows


def glow(shape: tuple[int, ...], x: float, y: float, width: float, height: float) -> Picture:
    """A soft spot, placed and sized in fractions of the picture."""
    across = np.exp(-(((np.linspace(0, 1, shape[1]) - x) / width) ** 2))
    down = np.exp(-(((np.linspace(0, 1, shape[0]) - y) / height) ** 2))
    return np.outer(down.astype(np.float32), across.astype(np.float32))


def alpha_blend(picture: Picture, opacity: Picture, level: Picture | float) -> Picture:
    blended: Picture = picture + opacity * (level - picture)
    return blended
