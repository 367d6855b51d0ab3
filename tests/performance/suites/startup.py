"""How long a user waits."""

import statistics
import subprocess
import time
from pathlib import Path

from tests.accuracy.figure import Figure
from tests.performance import clips
from tests.performance.harness import APPLIANCE, Command, Harness, open_harness, running

_TIMEOUT_S = 30


def measure(quick: bool) -> list[Figure]:
    video, runs = clips.idle_720p(), range(1 if quick else 5)
    with open_harness() as harness:
        first_frame_s = statistics.median(_to_first_frame_s(harness, video) for _ in runs)
        workers_s = statistics.median(_to_first_frame_s(harness, video, video) for _ in runs)
        check: Command = [*APPLIANCE, "check", harness.config([video])]
        check_s = statistics.median(_wall_s(check) for _ in runs)
    help_s = statistics.median(_wall_s([*APPLIANCE, "--help"]) for _ in runs)
    return [
        Figure("s until a subscriber hears of the first frame", first_frame_s, at_most=1.5),
        Figure("s likewise, with two cameras in workers", workers_s),
        Figure("s for check", check_s, at_most=0.6),
        Figure("s for --help", help_s, at_most=0.6),
    ]


def _wall_s(command: Command) -> float:
    began_s = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - began_s


def _to_first_frame_s(harness: Harness, *videos: Path) -> float:
    command = harness.service(*videos)
    awaited = f"{Path(command[-1]).parent.name}/c0/available", b"online"
    with harness.listener() as listener, running(command):
        began_s = time.monotonic()
        while awaited not in listener.take(1) and time.monotonic() - began_s < _TIMEOUT_S:
            pass
        return time.monotonic() - began_s
