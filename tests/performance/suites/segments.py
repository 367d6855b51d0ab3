"""`analyze` on a recorder's segments, against the same footage in one file; and with `--truth`.

They are 20 s each of a night at home: 18, and then ten times as many. Little moves, so the cost of
each file shows. Times are of the CPU.
"""

import json
import subprocess
import tempfile
from pathlib import Path

from models.footage import SCENES
from tests.accuracy.figure import Figure
from tests.performance.harness import APPLIANCE
from tests.performance.suites.files import run

HOUR = SCENES / "upcam/train/day09-h02.mp4"
SEGMENT_S = 20
ROWS_PER_SEGMENT = 3


def measure(quick: bool) -> list[Figure]:
    figures = []
    for count in (18,) if quick else (18, 180):
        with tempfile.TemporaryDirectory() as folder:
            figures += _measure(Path(folder), count)
    return figures


def _measure(folder: Path, count: int) -> list[Figure]:
    whole, segments = _cut(folder, count)
    rows = [f"{file.name},fall,{n},{n + 1}" for file in segments for n in range(ROWS_PER_SEGMENT)]
    (truth := folder / "truth.csv").write_text("\n".join(["file,label,start_s,end_s", *rows]))
    cameras = {"lounge": {"source": "webcam", "absence": ["06:00-10:00"]}}
    config = folder / "appliance.yaml"
    config.write_text(json.dumps({"state_dir": str(folder), "cameras": cameras}))

    analyze = [*APPLIANCE, "analyze", "--start", "2027-03-01T12:00"]
    whole_s = run([*analyze, whole]).cpu_s
    cases = {"joined": [], "with --truth": ["--truth", truth], "with absence": ["--config", config]}
    costs_s = {name: run([*analyze, *segments, *more]).cpu_s for name, more in cases.items()}
    return [
        Figure(f"{count} segments, {name}, s", cpu_s, detail=f"{cpu_s / whole_s:.2f} of one file")
        for name, cpu_s in costs_s.items()
    ]


def _cut(folder: Path, count: int) -> tuple[Path, list[Path]]:
    whole, ffmpeg = folder / "whole.mp4", ["ffmpeg", "-v", "error", "-i"]
    coding = f"-t {count * SEGMENT_S} -bf 0 -force_key_frames expr:gte(t,n_forced*{SEGMENT_S})"
    subprocess.run([*ffmpeg, HOUR, *coding.split(), whole], check=True)
    cutting = f"-c copy -f segment -segment_time {SEGMENT_S} -reset_timestamps 1"
    subprocess.run([*ffmpeg, whole, *cutting.split(), folder / "%03d.mp4"], check=True)
    return whole, sorted(folder.glob("[0-9]*.mp4"))
