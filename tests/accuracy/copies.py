"""Cuts and degraded copies of clips, and rendered ones. The user's cache folder keeps them."""

import hashlib
import inspect
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np

from appliance.capture.file import VideoFile
from appliance.frame import Image
from models import synthetic
from models.synthetic.lens import noisy
from models.synthetic.nuisances.clips import write_video

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "appliance-evaluation")
NEAR_LOSSLESS = {"preset": "ultrafast", "crf": "18"}
RATE_HZ = 10
"""Of cuts and rendered clips. The pipeline analyses no more."""
SENSOR_NOISE = 2.0
"""The standard deviation, in grey levels."""
# It keeps most of the sensor's noise, and has a camera's key frames.
_NOISE_KEPT = {"preset": "ultrafast", "crf": "23", "g": str(2 * RATE_HZ)}


def cached_video(
    name: str,
    recipe: object,
    pictures: Callable[[], Iterable[Image]],
    rate_hz: int = RATE_HZ,
    options: dict[str, str] = _NOISE_KEPT,
) -> Path:
    """Encodes the pictures only if the `repr` of their recipe is new."""
    key = hashlib.sha256(repr((recipe, rate_hz, options)).encode()).hexdigest()[:12]
    path = _CACHE / f"{key}-{name}.mp4"
    if not path.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        write_video(draft, pictures(), rate_hz, options)
        draft.replace(path)
    return path


def rendered(name: str, render: Callable[..., Iterable[Image]], *arguments: object) -> Path:
    """It is rendered again when the function's module or the renderer changes."""
    recipe = _renderer_source(), Path(inspect.getfile(render)).read_text(), render.__name__
    return cached_video(name, (recipe, arguments), lambda: render(*arguments))


@cache
def _renderer_source() -> list[str]:
    return [path.read_text() for path in sorted(Path(synthetic.__file__).parent.rglob("*.py"))]


def under_noise(pictures: Iterable[Image], noise: float = SENSOR_NOISE) -> Iterator[Image]:
    """Also trims them to the even size that H.264 needs."""
    rng = np.random.default_rng(0)
    for picture in pictures:
        height, width = picture.shape
        even = np.ascontiguousarray(picture[: height // 2 * 2, : width // 2 * 2])
        yield noisy(rng, even, noise) if noise else even


@dataclass(frozen=True)
class Cut:
    """A stretch of a video, grey and at `RATE_HZ`. Times are the source's."""

    video: Path
    from_s: float = 0.0
    """Counted from the end if it is negative."""
    to_s: float = math.inf
    backwards: bool = False
    slowed: tuple[float, float] = (0.0, 1.0)
    """From this time on it plays so many times slower."""
    to_and_fro_s: float = 0.0
    """It plays forwards and backwards until it has lasted this long."""
    held_s: float = 0.0
    """How long the last frame stays."""
    noise: float = SENSOR_NOISE

    @property
    def name(self) -> str:
        return f"{self.video.stem} from {self.from_s:g} s" if self.from_s > 0 else self.video.stem

    def file(self) -> Path:
        recipe = self, self.video.stat().st_size, inspect.getsource(Cut)
        return cached_video(
            self.video.stem, recipe, lambda: under_noise(self.pictures(), self.noise)
        )

    def pictures(self) -> list[Image]:
        """Without the noise."""
        played = list(self._played())[:: -1 if self.backwards else 1]
        length = max(len(played), round(self.to_and_fro_s * RATE_HZ))
        played = list(itertools.islice(itertools.cycle(played + played[-2:0:-1]), length))
        return played + played[-1:] * round(self.held_s * RATE_HZ)

    def _played(self) -> Iterator[Image]:
        (slow_s, factor), written = self.slowed, 0
        with VideoFile(self.video) as frames:
            from_s = self.from_s + ((frames.duration_s or 0) if self.from_s < 0 else 0)
            for frame in itertools.takewhile(lambda frame: frame.time_s <= self.to_s, frames):
                last = frame
                shown_s = frame.time_s - from_s + (factor - 1) * max(frame.time_s - slow_s, 0)
                while written <= shown_s * RATE_HZ + 0.1:
                    written += 1
                    yield frame.luma.copy()
        yield last.luma.copy()


@dataclass(frozen=True)
class Degradation:
    held_s: float = 0.0
    """How long the last frame stays."""
    rate_hz: int = 0
    size_px: tuple[int, int] | None = None
    gain: float = 1.0
    noise: float = 0.0


ORIGINAL = Degradation()
DARK_AND_NOISY = Degradation(gain=0.3, noise=3.0)
TEN_FPS = Degradation(rate_hz=10)
LIKE_UPCAM = Degradation(rate_hz=5, size_px=(128, 64))


def degraded_copy(video: Path, degradation: Degradation) -> Path:
    """Every degraded copy is grey, as the pipeline sees any video."""
    if degradation == ORIGINAL:
        return video
    with av.open(str(video)) as source:
        rate_hz = degradation.rate_hz or round(source.streams.video[0].average_rate or 25)
    recipe = video.resolve(), video.stat().st_size, degradation
    return cached_video(
        video.stem, recipe, lambda: _altered(video, degradation, rate_hz), rate_hz, NEAR_LOSSLESS
    )


def _altered(video: Path, degradation: Degradation, rate_hz: int) -> Iterator[Image]:
    rng, written = np.random.default_rng(0), 0
    with VideoFile(video) as frames:
        for frame in frames:
            if frame.time_s * rate_hz < written - 0.1:
                continue
            height, width = frame.luma.shape
            size = degradation.size_px or (width // 2 * 2, height // 2 * 2)
            luma = cv2.resize(frame.luma, size, interpolation=cv2.INTER_AREA)
            lit = 16 + (luma - np.float32(16)) * degradation.gain
            if degradation.noise:
                lit += degradation.noise * rng.standard_normal(lit.shape, np.float32)
            picture = np.clip(lit, 0, 255).astype(np.uint8)
            written += 1
            yield picture
    yield from [picture] * round(degradation.held_s * rate_hz)
