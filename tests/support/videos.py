"""Small video files, made on the spot, in which every frame can be told from the others."""

from fractions import Fraction

import av
import numpy as np

GROUND = 70
BLOCK = 210


def scene(step, size=(160, 120)):
    """A grey picture with a bright block near its top, which moves right with each step."""
    width, height = size
    picture = np.full((height, width), GROUND, np.uint8)
    if step is not None:
        left = (2 * step) % (width - 20)
        picture[8:40, left : left + 20] = BLOCK
    return picture


def step_in(luma):
    """The step of `scene` that a frame shows, or None if it is empty."""
    columns = np.flatnonzero(luma[24] > (GROUND + BLOCK) / 2)
    return round(columns[0] / 2) if len(columns) else None


def write_video(
    path,
    pictures,
    *,
    codec="libx264",
    pixels="yuv420p",
    rate=15,
    times_s=None,
    options=None,
    container=None,
    prepare=None,
):
    """`prepare` is given the stream before anything is written."""
    pictures = list(pictures)
    quick = {"libx264": {"preset": "veryfast"}, "libx265": {"x265-params": "log-level=none"}}
    with av.open(str(path), "w", container) as file:
        stream = file.add_stream(codec, rate, quick.get(codec, {}) | (options or {}))
        coder = stream.codec_context
        coder.height, coder.width = pictures[0].shape[:2]
        coder.pix_fmt, coder.thread_count = pixels, 1
        if times_s:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, "gray" if picture.ndim == 2 else "bgr24")
            if times_s:
                frame.pts, frame.time_base = round(1000 * times_s[index]), Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def write_walk(path, frames=30, size=(160, 120), **how):
    return write_video(path, (scene(step, size) for step in range(frames)), **how)
