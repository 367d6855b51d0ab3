"""From the arrival of the deciding frame to the subscriber, on a machine with a core to spare.

The time takes in decoding a 720p frame, the pipeline, the snapshot, the outbox's write and the
broker. Needs ffmpeg and the labelled footage.
"""

import os
import statistics
import subprocess
import time

import pytest

from models.footage import SCENES
from tests.support.device import BASE, Process, unix_s, write_config
from tests.support.mediamtx import program
from tests.support.mosquitto import Mosquitto, Subscriber, eventually
from tests.support.staged import STAGED, Stage

CROWD = SCENES / "tracking/PETS09-S2L1.mp4"
EVENTS = 300


def test_event_reaches_the_subscriber_within_50_ms(tmp_path):
    if not CROWD.is_file():
        pytest.skip("needs the labelled footage; set APPLIANCE_DATA")
    stage = Stage(tmp_path)
    as_a_camera = ["-vf", "scale=1280:720,fps=15", "-preset", "ultrafast", "-b:v", "2M", "-g", "30"]
    command = [program("ffmpeg"), "-v", "error", "-y", "-i", CROWD, "-t", "40", *as_a_camera]
    subprocess.run([*command, stage.video], check=True)
    with Mosquitto(tmp_path) as broker, Subscriber(broker, f"{BASE}/events") as seen:
        config = write_config(tmp_path, broker, {"front": {"source": stage.video, "loop": True}})
        with Process(config, STAGED) as process:
            process.wait_for_log("connected to broker")
            stage.cue("churn 0.2")
            eventually(lambda: len(seen.messages) >= 2 * EVENTS + 50, "the events", 900)
    epoch_s = time.time() - time.monotonic()
    delays_ms = {True: [], False: []}
    for sent in seen.messages:
        frame_s = unix_s(sent.json["time"])
        has_snapshot = sent.json["phase"] == "start" and "snapshot" in sent.json
        delays_ms[has_snapshot].append(1000 * (epoch_s + sent.received_s - frame_s))
    print(f"\nload {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    for has_snapshot, delays in delays_ms.items():
        cuts = statistics.quantiles(delays, n=100, method="inclusive")
        print(
            f"{len(delays)} messages {'with' if has_snapshot else 'without'} a snapshot: median "
            f"{cuts[49]:.1f} ms, 99th percentile {cuts[98]:.1f} ms, most {max(delays):.1f} ms"
        )
    assert statistics.quantiles(delays_ms[True], n=100, method="inclusive")[98] <= 50
