"""A real home camera's whole day through the service, and then a day on which nothing happens.

Needs ffmpeg and the labelled footage.
"""

import statistics
import subprocess
import time
from collections import Counter

import psutil
import pytest

from models.footage import SCENES
from tests.accuracy.analysis import appliance
from tests.support.device import BASE, Process, write_config
from tests.support.mediamtx import program
from tests.support.mosquitto import Mosquitto, Subscriber

pytestmark = pytest.mark.timeout(3 * 3600)

HOURS = sorted((SCENES / "upcam").rglob("day09-h*.mp4"), key=lambda path: path.name)
DAY_S = 86400
EVERYTHING = {
    "actions": ["fall", "fight", "run", "walk"],
    "evidence": "clips",
    "zones": {"room": {"polygon": [[0, 0], [1, 0], [1, 1], [0, 1]], "intrusion": True}},
    "lines": {"middle": {"from": [0.5, 0], "to": [0.5, 1]}},
}


@pytest.fixture
def folder(tmp_path):
    if len(HOURS) != 24:
        pytest.skip("needs the labelled footage; set APPLIANCE_DATA")
    return tmp_path


def ffmpeg(*words):
    subprocess.run([program("ffmpeg"), "-v", "error", *words], check=True)


def run_a_day(folder, camera, mqtt=None, **more):
    """What the process held at each moment, and the events that a subscriber got."""
    samples = []
    with (
        Mosquitto(folder) as broker,
        Subscriber(broker, f"{BASE}/events") as seen,
        Subscriber(broker, f"{BASE}/stats") as told,
        Process(
            write_config(folder, broker, {"front": {"loop": True, **camera}}, mqtt, **more),
            "tests.support.hurried",
        ) as service,
    ):
        process = psutil.Process(service.pid)
        told.wait_for("#")
        while not samples or samples[-1]["uptime_s"] < DAY_S:
            time.sleep(0.5)
            assert service.is_running
            held = {
                "threads": process.num_threads(),
                "descriptors": process.num_fds(),
                "written_mb": process.io_counters().write_bytes / 1e6,
            }
            samples.append(told.messages[-1].json | held)
        assert service.stop() == 0
    assert " ERROR " not in service.log, service.log
    return samples, seen.events()


def test_memory_threads_and_descriptors_stay_flat(folder):
    (folder / "hours.txt").write_text("".join(f"file '{path}'\n" for path in HOURS))
    ffmpeg(
        "-f", "concat", "-safe", "0", "-i", folder / "hours.txt", "-c", "copy", folder / "day.mp4"
    )
    camera = {"source": folder / "day.mp4", **EVERYTHING}
    samples, events = run_a_day(folder, camera, {"snapshots": True}, retention={"megabytes": 5})

    def by_quarter(name):
        quarters = [[s[name] for s in samples if s["uptime_s"] * 4 // DAY_S == n] for n in range(4)]
        print(name, [f"{statistics.median(each)} (most {max(each)})" for each in quarters])
        return list(map(statistics.median, quarters))

    evidence_mb = sum(p.stat().st_size for p in folder.glob("state/*/evidence/*")) / 1e6
    print(f"\n{Counter(each['type'] for each in events)}, {evidence_mb:.1f} MB of evidence")
    print(samples[-1])
    memory, threads, descriptors = map(by_quarter, ("memory_mb", "threads", "descriptors"))
    # The first person comes in the second quarter, and brings the model's code into memory.
    assert memory[3] - memory[2] < 2
    assert memory[3] - memory[0] < 15
    assert len(set(threads)) == len(set(descriptors)) == 1
    assert 0 < evidence_mb <= 5.5
    assert len(events) > 100


def test_idle_device_writes_little(folder):
    """It has learnt a busy scene, which it stores again as it goes on learning."""
    night = folder / "night.mp4"
    appliance("learn", SCENES / "tracking/PETS09-S2L1.mp4", "--state", folder / "state/front")
    ffmpeg("-i", HOURS[3], "-r", "1", "-preset", "ultrafast", "-crf", "18", night)
    samples, events = run_a_day(folder, {"source": night})
    print(f"\n{samples[-1]['written_mb']:.2f} MB written in a day, with {len(events)} events")
    assert 0 < samples[-1]["written_mb"] < 10
