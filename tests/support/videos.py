"""Small video files, made on the spot, in which every frame can be told from the others."""

import struct
from datetime import timedelta
from fractions import Fraction

import av
import numpy as np

from appliance.capture.packets import PacketMuxer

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


def write_segments(folder, pictures, cuts, created=None, rate=15):
    """As a recorder leaves them. `cuts` count frames; `created` is when the first one begins."""
    folder.mkdir(exist_ok=True)
    paths = []
    for number, (first, end) in enumerate(zip([0, *cuts], [*cuts, None], strict=True), 1):

        def stamp(stream, first=first):
            if created:
                began = created + timedelta(seconds=first // rate)
                stream.container.metadata["creation_time"] = began.isoformat()

        path = folder / f"part-{number}.mp4"
        how = {"options": {"preset": "ultrafast", "crf": "20"}, "prepare": stamp}
        paths.append(write_video(path, pictures[first:end], rate=rate, **how))
    return paths


def write_dav(path, pictures, began, rate=10):
    """Dahua's container, laid out as FFmpeg's dhav demuxer reads it. `began` is a local time."""
    bare = write_video(path.with_suffix(".h264"), pictures, rate=rate, options={"bf": "0"})
    with av.open(str(bare)) as source, path.open("wb") as file:
        codec = source.streams.video[0].codec_context
        extension = bytes([0x80, 0, codec.width // 8, codec.height // 8, 0x81, 0, 8, rate])
        for number, packet in enumerate(each for each in source.demux() if each.size):
            now = began + timedelta(seconds=number / rate)
            date = now.year - 2000 << 26 | now.month << 22 | now.day << 17
            date |= now.hour << 12 | now.minute << 6 | now.second
            kind, length = 0xFD if packet.is_keyframe else 0xFC, 40 + packet.size
            fields = kind, number, length, date, 1000 * number // rate % 65536, len(extension)
            file.write(b"DHAV" + struct.pack("<B3xIIIHBx", *fields) + extension + bytes(packet))
            file.write(b"dhav" + struct.pack("<I", length))
    bare.unlink()
    return path


def write_mp4(packets, file):
    with av.open(file, "w", "mp4") as container:
        PacketMuxer(container, packets[0]).add(packets)
