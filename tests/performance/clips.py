"""The footage that is timed. FFmpeg makes it once from real scenes."""

import os
import subprocess
from pathlib import Path

from models.footage import ACTIONS, SCENES

FOLDER = Path(__file__).parents[2] / ".cache" / "bench"
LENGTH_S = 30
PETS09 = SCENES / "tracking/PETS09-S2L1.mp4"
HIGHWAY = SCENES / "cdnet2014/highway.mp4"
FALL = ACTIONS / "le2i/coffee-006.mp4"
ROOM = SCENES / "intel/one-by-one-person-detection.mp4"

# As an IP camera encodes: no B-frames, and a key frame every 2 s.
_H264 = "-c:v libx264 -preset veryfast -bf 0 -g 30 -pix_fmt yuv420p"


def idle_720p(raw: bool = False) -> Path:
    """An empty office with a sensor's noise."""
    still = "trim=end_frame=1,scale=1280:720,loop=-1:1,setpts=N/15/TB,noise=c0s=5:c0f=t"
    coding = "-c:v rawvideo -pix_fmt yuv420p" if raw else f"{_H264} -b:v 2M"
    options = f"-vf {still} -r 15 -t {LENGTH_S} {coding}"
    return _cached_clip("idle.nut" if raw else "idle.mp4", SCENES / "cdnet2014/office.mp4", options)


def busy(height_px: int) -> Path:
    """Several people walking at all times."""
    return _as_camera("busy", PETS09, height_px)


def busy_with_a_fall() -> Path:
    """`busy(360)` with a room set into its corner, in which someone falls after 20 s."""
    room = "[1]scale=280:210,tpad=start_duration=16:start_mode=clone:stop=-1:stop_mode=clone"
    graph = f"[0]scale=640:360[walkway];{room}[room];[walkway][room]overlay=0:150"
    options = f"-i {FALL} -filter_complex {graph} -r 15 -t {LENGTH_S} {_H264}"
    return _cached_clip("busy-fall-360.mp4", PETS09, options)


def busy_720p() -> dict[str, Path]:
    return {
        "room": _as_camera("room", ROOM, 720),
        "walkway": busy(720),
        "motorway": _as_camera("motorway", HIGHWAY, 720),
    }


def repeated(video: Path, times: int) -> Path:
    return _cached_clip(f"{video.stem}-x{times}.mp4", video, "-c copy", f"-stream_loop {times - 1}")


def _as_camera(name: str, source: Path, height_px: int) -> Path:
    options = f"-vf scale={height_px * 16 // 9}:{height_px} -r 15 -t {LENGTH_S} {_H264}"
    return _cached_clip(f"{name}-{height_px}.mp4", source, options)


def _cached_clip(name: str, source: Path, options: str, input_options: str = "") -> Path:
    if not (path := FOLDER / name).exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        partial = path.with_stem(f"partial-{os.getpid()}")
        reading = ["-v", "error", "-y", *input_options.split(), "-i", str(source)]
        subprocess.run(["ffmpeg", *reading, *options.split(), partial], check=True)
        partial.replace(path)
    return path
