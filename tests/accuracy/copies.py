"""Degraded copies of clips. They are kept in the user's cache folder between runs."""

import os
import zlib
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

import av
import cv2
import numpy as np

from appliance.capture.file import VideoFile
from appliance.frame import Image
from models.synthetic.nuisances.clips import write_video

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "appliance-evaluation")
NEAR_LOSSLESS = {"preset": "ultrafast", "crf": "18"}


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
    key = zlib.crc32(repr((video.resolve(), video.stat().st_size, astuple(degradation))).encode())
    path = _CACHE / f"{key:08x}-{video.stem}.mp4"
    if not path.exists():
        with av.open(str(video)) as source:
            rate_hz = degradation.rate_hz or round(source.streams.video[0].average_rate or 25)
        _CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        write_video(draft, _altered(video, degradation, rate_hz), rate_hz, NEAR_LOSSLESS)
        draft.replace(path)
    return path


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
