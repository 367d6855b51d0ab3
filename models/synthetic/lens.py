"""Camera effects: uneven shading, blur, sensor noise, downscaling and JPEG artefacts."""

from functools import cache
from typing import Any

import cv2
import numpy as np

from appliance.frame import Image

_NOISE_TABLE_PX = 1 << 21


@cache
def _noise_table() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(_NOISE_TABLE_PX, np.float32)


def noisy(rng: np.random.Generator, picture: Image, noise: float, gain: float = 1.0) -> Any:
    grain = _noise_table()[rng.integers(_NOISE_TABLE_PX - picture.size) :][: picture.size]
    grain = grain.reshape(picture.shape)
    return cv2.addWeighted(picture, gain, grain, noise, 16 * (1 - gain), dtype=cv2.CV_8U)


def with_camera_effects(rng: np.random.Generator, pictures: Image) -> Image:
    blur, noise, chance = rng.uniform(0.3, 0.9), rng.uniform(0.3, 2), rng.random(3)
    size = pictures[0].shape[::-1]
    shading = cv2.resize(rng.uniform(0.65, 1.15, (3, 3)).astype(np.float32), size)
    scale = rng.uniform(0.35, 0.7) if chance[0] < 0.2 else 1.0
    quality = int(rng.integers(35, 85))
    filmed = []
    for number, picture in enumerate(pictures):
        seen: Any = cv2.multiply(picture, shading, dtype=cv2.CV_8U)
        if chance[1] < 0.2:
            seen = cv2.addWeighted(seen, 0.8, pictures[max(number - 1, 0)], 0.2, 0)
        seen = cv2.GaussianBlur(seen, (3, 3), blur)
        seen = noisy(rng, cv2.resize(seen, None, None, scale, scale, cv2.INTER_AREA), noise)
        if chance[2] < 0.35:
            packed = cv2.imencode(".jpg", seen, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
            seen = cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE)
        filmed.append(seen)
    return np.stack(filmed)
