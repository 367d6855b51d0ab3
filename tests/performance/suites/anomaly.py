"""What a crowded frame costs, and how `learn` scales with the footage."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from datetime import timezone
from pathlib import Path

import cv2

from appliance.accelerators import open_accelerator
from appliance.accelerators.cpu import runtime
from appliance.anomaly.store import SceneStore
from appliance.camera_pipeline import CameraPipeline
from appliance.capture.file import VideoFile
from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.inference.model import describe
from appliance.rules.anomaly import AnomalyRule
from models.footage import SCENES
from tests.accuracy.analysis import appliance
from tests.accuracy.figure import Figure
from tests.performance.reference_model import plain_mobilenet_v2

REFERENCE_PX = 224
REFERENCE_PASSES = 30
IDLE_FRAMES = 1500


def measure(quick: bool) -> list[Figure]:
    cv2.setNumThreads(1)
    train, test = (sorted(SCENES.glob(f"ucsd_ped2/{part}/*.mp4")) for part in ("train", "test"))
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder)
        appliance("learn", *train[: 2 if quick else None], "--state", state)
        figures = _frame_costs(test[:: 4 if quick else 1], state)
    return figures if quick else figures + _scaling(train[3:5])


def _frame_costs(videos: Sequence[Path], state: Path) -> list[Figure]:
    """The reference is timed beside each clip, so that both meet the same load."""
    network = runtime().Interpreter(model_content=plain_mobilenet_v2(REFERENCE_PX), num_threads=1)
    network.allocate_tensors()
    network.invoke()
    passes_s, whole_s, own_s, count = [], 0.0, 0.0, 0
    for video in videos:
        with VideoFile(video) as file:
            frames = list(file)
        whole, own = _costs_s(frames, state)
        whole_s, own_s, count = whole_s + whole, own_s + own, count + len(frames)
        began_s = time.process_time()
        for _ in range(REFERENCE_PASSES):
            network.invoke()
        passes_s.append((time.process_time() - began_s) / REFERENCE_PASSES)
    pass_s = statistics.median(passes_s)
    still = [Frame(frames[0].luma, n / 5, frames[0].colour) for n in range(IDLE_FRAMES)]
    _, idle_s = _costs_s(still, state)

    def figure(name: str, cost_s: float, target: float | None = None) -> Figure:
        detail = f"{1e3 * cost_s:.3f} ms against {1e3 * pass_s:.2f} ms"
        return Figure(
            f"{name}, in MobileNetV2 passes", cost_s / pass_s, target=target, detail=detail
        )

    return [
        figure("Ped2 frame, whole pipeline", whole_s / count, target=1),
        figure("Ped2 frame, anomaly detector alone", own_s / count),
        figure("still frame, anomaly detector alone", idle_s / IDLE_FRAMES),
    ]


def _costs_s(frames: Sequence[Frame], state: Path) -> tuple[float, float]:
    """CPU time of the default pipeline, and of a second anomaly rule on the same observations."""
    settings = CameraSettings.defaults()
    pipeline = CameraPipeline(settings, open_accelerator("cpu"), timezone.utc, state).pipeline
    rule = AnomalyRule(SceneStore(state, describe().hash).load(), settings.false_alarms_per_day)
    whole_s = own_s = 0.0
    for frame in frames:
        began_s = time.process_time()
        observation = pipeline.step(frame).observation
        stepped_s = time.process_time()
        if observation:
            rule.observe(observation)
        own_s += time.process_time() - stepped_s
        whole_s += stepped_s - began_s
    return whole_s, own_s


def _scaling(videos: list[Path]) -> list[Figure]:
    short_s, short_mb, _ = _learn(videos)
    long_s, long_mb, wall_s = _learn(videos * 10)
    return [
        Figure("learn, CPU for ten times the video", long_s / short_s, at_most=11),
        Figure(
            "learn, memory for ten times the video",
            long_mb / short_mb,
            at_most=1.1,
            detail=f"{long_mb:.0f} MB in the largest process",
        ),
        Figure("learn, cores kept busy", long_s / wall_s, detail="on an otherwise idle machine"),
    ]


def _learn(videos: Sequence[Path]) -> tuple[float, float, float]:
    """CPU seconds of all its processes, the peak megabytes of the largest, and wall seconds."""
    with tempfile.TemporaryDirectory() as state:
        command = [sys.executable, "-m", "appliance", "learn", *map(str, videos), "--state", state]
        began_s = time.monotonic()
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, time.monotonic() - began_s
