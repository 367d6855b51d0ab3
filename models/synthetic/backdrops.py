"""Empty rooms and streets, made from the training footage."""

from collections.abc import Iterable, Sequence
from typing import cast

import cv2
import numpy as np

from appliance.frame import Image
from models.training.store import Clip


def is_fixed(clip: Clip) -> bool:
    """Its camera is still, and shows whole bodies that do not stay in one place."""
    is_still_film = "_nm_" in clip.name and "_f_" in clip.name and clip.label != "fall_floor"
    return clip.source == "scenes" or clip.label == "no_fight" or is_still_film


def empty(clip: Clip) -> Image:
    """The median over time removes most of what moves."""
    pictures = clip.pictures()
    return cast(Image, np.median(pictures[:: 1 + len(pictures) // 9], axis=0).astype(np.uint8))


def backdrops(clips: Iterable[Clip]) -> list[Image]:
    """Whole scenes are the cleanest, and count for more."""
    found: list[Image] = []
    for clip in filter(is_fixed, clips):
        found += [empty(clip)] * (6 if clip.source == "scenes" else 1)
    return found


def _part(rng: np.random.Generator, pictures: Sequence[Image], size: tuple[int, int]) -> Image:
    picture = pictures[int(rng.integers(len(pictures)))]
    height, width = (int(side * rng.uniform(0.45, 1)) for side in picture.shape)
    top, left = (rng.integers(spare + 1) for spare in np.subtract(picture.shape, (height, width)))
    part = picture[top : top + height, left : left + width]
    if rng.random() < 0.3:
        part = np.rot90(part, int(rng.integers(4)))
    part = cast(Image, cv2.resize(np.ascontiguousarray(part), size, interpolation=cv2.INTER_AREA))
    gain = rng.uniform(15, 55) / (part.std() + 8)
    return np.clip((part - part.mean()) * gain + rng.uniform(60, 180), 0, 255).astype(np.uint8)


def compose(rng: np.random.Generator, pictures: Sequence[Image], size: tuple[int, int]) -> Image:
    canvas = _part(rng, pictures, size)
    if rng.random() < 0.5:
        floor = _part(rng, pictures, size).astype(np.float32)
        floor = (floor - floor.mean()) * rng.uniform(0.05, 0.8) + floor.mean()
        floor *= rng.uniform(0.5, 1)
        left, right = (rng.uniform(-0.2, 0.55) + rng.uniform(-0.15, 0.15, 2)) * size[1]
        edge = np.linspace(left, right, size[0])
        below = np.arange(size[1])[:, None] > edge
        canvas[below] = floor[below]
    return canvas


def flatten(rng: np.random.Generator, ground: Image) -> None:
    """Into a bare floor. In the footage only cars are seen on one from above."""
    ground[:] = (ground - ground.mean()) * rng.uniform(0.02, 0.25) + rng.uniform(45, 170)
