"""Tampering, and changes of light that are not tampering, rendered over real footage."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from appliance.capture.file import VideoFile
from appliance.frame import Image
from models.synthetic.nuisances.effect import Effect, Picture, blotches, grid, ramp, veil

RATE = 10
ONSET_S = 6.0
_HEIGHT_PX = 240


def _cover(rng: Generator, scene: Picture) -> Effect:
    """A hand, tape or cloth slides over most or all of the lens, or is there at once."""
    cover = rng.choice([8, 25, 90, 200]) * (1 + 0.1 * blotches(rng, scene.shape, 2))
    across = grid(scene.shape)[0] / scene.shape[1]
    reach, length_s = rng.choice([0.85, 1.2, 1.2]), rng.choice([0.01, 0.5, 1.5])
    return lambda picture, time_s: veil(
        picture, np.clip((reach * ramp(time_s, length_s) - across) * 20, 0, 1), cover
    )


def _blur(rng: Generator, scene: Picture) -> Effect:
    sigma, length_s = rng.uniform(0.01, 0.04) * len(scene), rng.choice([0.01, 2.0])
    return lambda picture, time_s: cv2.GaussianBlur(
        picture, (0, 0), sigma * ramp(time_s, length_s) + 0.01
    )


def _turn(rng: Generator, scene: Picture) -> Effect:
    height, width = scene.shape
    angle, reach = rng.uniform(0, 2 * np.pi), rng.uniform(0.08, 0.4)
    roll, length_s = rng.choice([0, 0, 12]), rng.choice([0.01, 1.5])

    def effect(picture: Picture, time_s: float) -> Picture:
        done = ramp(time_s, length_s)
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), float(roll * done), 1)
        turn[:, 2] += reach * done * np.array([width * np.cos(angle), height * np.sin(angle)])
        return cv2.warpAffine(picture, turn, (width, height), borderMode=cv2.BORDER_REFLECT)

    return effect


def _light_off(rng: Generator, scene: Picture) -> Effect:
    left = rng.uniform(0.04, 0.2) * np.exp(0.4 * blotches(rng, scene.shape, 2))
    return lambda picture, time_s: picture if time_s < 0 else picture * left + 8


def _nightfall(rng: Generator, _: Picture) -> Effect:
    length_s = rng.uniform(5, 10)
    return lambda picture, time_s: picture * 0.03 ** ramp(time_s, length_s) + 8


TAMPERING = {"covered": _cover, "blurred": _blur, "moved": _turn}
DARKENING = {"light off": _light_off, "nightfall": _nightfall}


def altered(
    video: Path, make: Callable[[Generator, Picture], Effect], seed: int, seconds: float
) -> Iterator[Image]:
    """The effect begins at `ONSET_S`, and a sensor's noise comes after it."""
    rng, pictures = np.random.default_rng(seed), _pictures(video, seconds)
    effect = make(rng, pictures[0].astype(np.float32))
    height, width = pictures[0].shape
    grain = rng.uniform(1, 3) * rng.standard_normal((2 * height, width), np.float32)
    for index, picture in enumerate(pictures):
        seen = effect(picture.astype(np.float32), index / RATE - ONSET_S)
        yield np.clip(seen + grain[rng.integers(height) :][:height], 0, 255).astype(np.uint8)


def frozen(video: Path, seconds: float) -> Iterator[Image]:
    pictures = _pictures(video, ONSET_S)
    return itertools.chain(pictures, [pictures[-1]] * round((seconds - ONSET_S) * RATE))


def _pictures(video: Path, seconds: float) -> list[Image]:
    """A clip that is too short plays to and fro."""
    pictures: list[Picture] = []
    with VideoFile(video) as frames:
        for frame in itertools.takewhile(lambda frame: frame.time_s < seconds, frames):
            size = 2 * round(_HEIGHT_PX * frame.aspect / 2), _HEIGHT_PX
            while len(pictures) <= frame.time_s * RATE:
                pictures.append(cv2.resize(frame.luma, size, interpolation=cv2.INTER_AREA))
    to_and_fro = itertools.cycle(pictures + pictures[::-1])
    return list(itertools.islice(to_and_fro, round(seconds * RATE)))
