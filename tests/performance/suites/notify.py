"""From a fall's deciding frame to ntfy, an SMTP server and a webhook on loopback."""

import json
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import requests

from models.footage import DATA
from tests.accuracy.figure import Figure
from tests.performance.harness import cpu_s
from tests.support.device import BASE, Process, unix_s, write_config
from tests.support.mosquitto import Mosquitto, Subscriber, eventually
from tests.support.staged import STAGED, Stage
from tests.support.targets import SECRET, Ntfy, Smtp, Webhook

CLIP = DATA / "actions/urfd/fall-01-cam0.mp4"
HOLD_S = 5
# A home has a few alarms a day, and its worst minute might have six.
USUAL_FALLS_PER_MINUTE = 6
STAGE_FPS = 15
FALL_START = "fall", "start"

Arrivals = dict[str, Callable[[], list[float]]]
"""For each target, the Unix times at which its first message about each fall came."""


def measure(quick: bool) -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Played forwards, held on the floor, and played backwards, so that they get up again.
        held = f"tpad=stop_mode=clone:stop_duration={HOLD_S},fps=15"
        graph = f"{held},split[down][back];[back]reverse[up];[down][up]concat"
        command = ["ffmpeg", "-v", "error", "-i", CLIP, "-filter_complex", graph, "-bf", "0"]
        subprocess.run([*command, folder / "fall.mp4"], check=True)
        real = {"source": folder / "fall.mp4", "loop": True}
        figures = _run(folder / "real", real, "appliance", 2 if quick else 8, "a real fall")
        stage = Stage(folder)
        stage.cue(f"churn {10 * USUAL_FALLS_PER_MINUTE / 60 / STAGE_FPS}")
        falls = 15 if quick else 100
        return figures + _run(folder / "busy", stage.camera(), STAGED, falls, "a fall a second")


def _run(folder: Path, camera: dict, module: str, falls: int, what: str) -> list[Figure]:
    with (
        _targets(folder) as (urls, arrivals),
        Mosquitto(folder) as broker,
        Subscriber(broker, f"{BASE}/events") as seen,
    ):
        notify = [{"url": url, "events": "fall", "picture": True} for url in urls]
        config = write_config(folder, broker, {"front": camera}, notify=notify)
        with Process(config, module) as process:
            process.wait_for_log("runs on")
            service = psutil.Process(process.pid)
            began_s, began_cpu_s = time.monotonic(), cpu_s([service])
            eventually(
                lambda: all(len(of()) >= falls for of in arrivals.values()), what, 60 * falls
            )
            share = (cpu_s([service]) - began_cpu_s) / (time.monotonic() - began_s)
            memory_mb = service.memory_info().rss / 1e6
        starts = [each for each in seen.events() if (each["label"], each["phase"]) == FALL_START]
        figures = []
        for target, times_s in arrivals.items():
            pairs = zip(starts[:falls], times_s()[:falls], strict=True)
            delays_s = [at_s - unix_s(start["time"]) for start, at_s in pairs]
            detail = f"median {statistics.median(delays_s):.3f} of {falls}"
            name = f"{what}: longest s to {target}"
            figures.append(Figure(name, max(delays_s), at_most=1.0, detail=detail))
    return [*figures, Figure(f"{what}: share of a core", share, detail=f"{memory_mb:.0f} MB")]


@contextmanager
def _targets(folder: Path) -> Iterator[tuple[list[str], Arrivals]]:
    """Only a fall's first message has its picture."""
    with ExitStack() as stack:
        ntfy, smtp, webhook = map(stack.enter_context, (Ntfy(folder), Smtp(), Webhook()))
        pushed_s: list[float] = []
        stream = requests.get(f"{ntfy.address}/{SECRET}/json", stream=True, timeout=600)

        def listen_as_a_phone() -> None:
            with suppress(requests.RequestException):
                lines = stream.iter_lines(chunk_size=None)
                pushed_s.extend(time.time() for line in lines if "attachment" in json.loads(line))

        threading.Thread(target=listen_as_a_phone, daemon=True).start()
        arrivals: Arrivals = {
            "an ntfy subscriber": lambda: pushed_s,
            "the SMTP server": lambda: [
                m.received_unix_s for m in smtp.messages if m.is_multipart()
            ],
            "the webhook": lambda: [
                m["received_unix_s"] for m in webhook.messages if m["attachments"]
            ],
        }
        yield [ntfy.url(), smtp.url, webhook.url], arrivals
