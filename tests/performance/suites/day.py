"""`learn` and `analyze` on a whole day of a home camera: upcam, 128x64 at 5 fps, a file an hour.

A quick run takes the hour from noon. `analyze` has the scene that `learn` stored.
"""

import tempfile

from models.footage import SCENES
from tests.accuracy.figure import Figure
from tests.performance.harness import APPLIANCE, decode_only
from tests.performance.suites.files import run


def measure(quick: bool) -> list[Figure]:
    hours = sorted(SCENES.glob(f"upcam/train/day09-h{'12' if quick else '*'}.mp4"))
    start = f"2027-03-01T{hours[0].stem[-2:]}:00"
    decoding_s = run(decode_only(*hours, mode="file")).cpu_s
    figures = []
    with tempfile.TemporaryDirectory() as state:
        for verb in ("learn", "analyze"):
            cost = run([*APPLIANCE, verb, "--state", state, "--start", start, *hours])
            detail = (
                f"{cost.wall_s:.0f} s on the clock; {cost.cpu_s / decoding_s:.1f} of decoding; "
                f"{cost.peak_mb:.0f} MB in the largest process"
            )
            figures.append(Figure(f"{verb}, {len(hours)} h, CPU s", cost.cpu_s, detail=detail))
    return figures
