"""Leaves, water, rain and webs: alone, so that they are nobody, and over people, who still are."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from appliance.frame import Image
from models.synthetic.nuisances import weather
from models.training.store import Clip

NAME = "weather"
_EFFECTS = (weather.trees, weather.water, weather.rain, weather.snow, weather.insect, weather.web)
_SHARES = (0.25, 0.2, 0.15, 0.1, 0.1, 0.2)
_EMPTY_SHARE = 0.65


def in_weather(seed: int, scenes: Iterable[tuple[Clip, Image]]) -> Iterator[tuple[Clip, Image]]:
    rng = np.random.default_rng(seed)
    for clip, pictures in scenes:
        shown = pictures.astype(np.float32)
        if rng.random() < _EMPTY_SHARE and (clear := _without_figures(clip, shown)) is not None:
            shown[:] = clear
            clip = replace(clip, label=NAME, truth=[[] for _ in clip.times_s], fell_s=math.inf)
        effect = _EFFECTS[rng.choice(len(_EFFECTS), p=_SHARES)](rng, shown[0])
        from_s = rng.uniform(1, 20)
        veiled = [effect(one, from_s + s) for one, s in zip(shown, clip.times_s, strict=True)]
        yield clip, np.clip(veiled, 0, 255).astype(np.uint8)


def _without_figures(clip: Clip, pictures: np.ndarray) -> np.ndarray | None:
    """The larger side of the first picture that has nobody in it, and its mirror image."""
    width, boxes = pictures.shape[2], [box for box, _ in clip.truth[0] or ()]
    left = int(width * min((box.left for box in boxes), default=1))
    right = int(width * max((box.right for box in boxes), default=1)) + 1
    side = pictures[0, :, :left] if left > width - right else pictures[0, :, right:]
    if side.shape[1] < width // 3:
        return None
    return np.pad(side, ((0, 0), (0, width - side.shape[1])), "symmetric")
