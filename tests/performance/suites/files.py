"""`analyze` and `learn`: against decoding alone, on several files, and on ten times the video."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.accuracy.figure import Figure
from tests.performance import clips
from tests.performance.harness import APPLIANCE, Command, decode_only


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def measure(quick: bool) -> list[Figure]:
    figures = []
    for name, clip in {"idle 720p": clips.idle_720p(), "busy 360p": clips.busy(360)}.items():
        video = clips.repeated(clip, 10)
        ours, decoding = run([*APPLIANCE, "analyze", video]), run(decode_only(video, mode="file"))
        detail = f"{10 * clips.LENGTH_S / ours.wall_s:.0f} times real time"
        figures.append(
            Figure(f"analyze {name} over the floor", ours.cpu_s / decoding.cpu_s, detail=detail)
        )
    short, long = (clips.repeated(clips.busy(360), n) for n in ((1, 10) if quick else (3, 30)))
    segments = _minutes(long)
    for verb in ("analyze", "learn"):
        one, tenfold, several = (_fresh(verb, v) for v in ([short], [long], [short] * 4))
        joined = _fresh(verb, ["--start", "2027-03-01T08:00", *segments])
        figures += [
            Figure(f"{verb}, time for ten times the video", tenfold.cpu_s / one.cpu_s, at_most=11),
            Figure(f"{verb}, memory for it", tenfold.peak_mb / one.peak_mb, at_most=1.1),
            Figure(
                f"{verb}, cores used on four files", several.cpu_s / several.wall_s, at_least=1.6
            ),
            Figure(f"{verb}, cores used on one stream", joined.cpu_s / joined.wall_s, at_least=1.6),
            Figure(f"{verb}, its segments over one file", joined.cpu_s / tenfold.cpu_s),
        ]
    return figures


def _minutes(video: Path) -> list[Path]:
    """Cut half-way through a lap, where the picture does not jump."""
    if not (folder := video.with_suffix("")).exists():
        folder.mkdir()
        times = ",".join(str(second) for second in range(44, 1000, 60))
        cutting = ["-c", "copy", "-f", "segment", "-segment_times", times, "-reset_timestamps", "1"]
        command = ["ffmpeg", "-v", "error", "-i", str(video), *cutting, str(folder / "%02d.mp4")]
        subprocess.run(command, check=True)
    return sorted(folder.iterdir())


def _fresh(verb: str, videos: Command) -> Run:
    with tempfile.TemporaryDirectory() as state:
        return run([*APPLIANCE, verb, "--state", state, *videos])


def run(command: Command) -> Run:
    began_s = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return Run(time.monotonic() - began_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 977)
