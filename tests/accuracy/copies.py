"""Altered copies of clips. They are kept in the user's cache folder between runs."""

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

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "appliance-evaluation")


@dataclass(frozen=True)
class Change:
    held_s: float = 0.0
    """How long the last frame stays."""
    rate_hz: int = 0
    size_px: tuple[int, int] | None = None
    gain: float = 1.0
    noise: float = 0.0


UNCHANGED = Change()
DARK_AND_NOISY = Change(gain=0.3, noise=3.0)
TEN_A_SECOND = Change(rate_hz=10)
LIKE_UPCAM = Change(rate_hz=5, size_px=(128, 64))


def copy_of(video: Path, change: Change) -> Path:
    """Every changed copy is grey, as the pipeline sees any video."""
    if change == UNCHANGED:
        return video
    key = zlib.crc32(repr((video.resolve(), video.stat().st_size, astuple(change))).encode())
    path = _CACHE / f"{key:08x}-{video.stem}.mp4"
    if not path.exists():
        with av.open(str(video)) as source:
            rate_hz = change.rate_hz or round(source.streams.video[0].average_rate or 25)
        _CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        write_grey(draft, _altered(video, change, rate_hz), rate_hz)
        draft.replace(path)
    return path


def _altered(video: Path, change: Change, rate_hz: int) -> Iterator[Image]:
    rng, written = np.random.default_rng(0), 0
    with VideoFile(video) as frames:
        for frame in frames:
            if frame.time_s * rate_hz < written - 0.1:
                continue
            height, width = frame.luma.shape
            size = change.size_px or (width // 2 * 2, height // 2 * 2)
            luma = cv2.resize(frame.luma, size, interpolation=cv2.INTER_AREA)
            lit = 16 + (luma - np.float32(16)) * change.gain
            if change.noise:
                lit += change.noise * rng.standard_normal(lit.shape, np.float32)
            picture = np.clip(lit, 0, 255).astype(np.uint8)
            written += 1
            yield picture
    yield from [picture] * round(change.held_s * rate_hz)


def write_grey(path: Path, pictures: Iterator[Image], rate_hz: int) -> None:
    with av.open(str(path), "w", "mp4") as file:
        stream = file.add_stream("libx264", rate_hz, {"preset": "ultrafast", "crf": "18"})
        stream.codec_context.thread_count = 1
        for number, luma in enumerate(pictures):
            if not number:
                stream.height, stream.width = luma.shape
            planes = np.vstack([luma, np.full_like(luma[::2], 128)])
            file.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        file.mux(stream.encode())
