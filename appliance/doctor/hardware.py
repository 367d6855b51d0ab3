"""Checks the accelerators and the cameras, and estimates the board's capacity.

Each accelerator runs the known-answer test and is timed. Each camera is read for a moment. The
real pipeline then runs on a synthetic busy scene, and its CPU time gives the capacity.
"""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal

import cv2
import numpy as np
import psutil

from appliance.accelerators import devices
from appliance.accelerators.cpu import Cpu
from appliance.accelerators.devices import DEVICES
from appliance.accelerators.select import device_folder
from appliance.accelerators.supervisor import AcceleratorProcess
from appliance.camera_pipeline import CameraPipeline
from appliance.capture.camera import Camera, Outage
from appliance.config.camera import CameraSettings
from appliance.config.settings import MAX_CAMERAS, Settings
from appliance.cores import usable_cores
from appliance.doctor.system import CheckResult, check_pcie_coral
from appliance.errors import AcceleratorCrashError, ApplianceError
from appliance.frame import Frame
from appliance.inference.crops import SAMPLE_HZ
from appliance.inference.model import Network
from appliance.motion.gate import next_analysis_s
from appliance.service.load import TimedAccelerator
from appliance.service.pool import WORKER_BYTES, planned_workers

NETWORK_TITLES: dict[Network, str] = {"tsm": "TSM", "detector": "detector"}

# A whole GOP, since key frames cost more to decode than the rest.
SAMPLE_S = 2.0
MAX_CONCURRENT_CAMERAS = 8
# The model samples a track five times a second.
MIN_FPS = 4.5
# Beyond full HD, decoding costs far more than everything else and finds no more.
MAX_USEFUL_PIXELS = 1920 * 1088
# More than the analysis uses, and enough for snapshots and clips. A stream is worth changing once
# it is this many times as large or as fast.
AMPLE_PIXELS, AMPLE_FPS = 1280 * 720, 15
MIN_EXCESS = 1.5

SCENE_FPS = 15
SCENE_S = 6
SCENE_OBJECTS = 3
# The rest is for the system, and for the bursts when somebody arrives.
USABLE_SHARE = 0.8
FIRST_CAMERA_BYTES = 150 * 2**20
FURTHER_CAMERA_BYTES = 25 * 2**20


@dataclass(frozen=True, slots=True)
class AcceleratorCheck:
    result: CheckResult
    passes_hz: float = 0.0
    """The inference rate that the service would allow on it."""


@dataclass(frozen=True, slots=True)
class CameraCheck:
    result: CheckResult
    frame: Frame | None = None
    core_share: float = 0.0
    """Of one core, to receive and decode it."""


def check_accelerators(settings: Settings) -> Iterator[AcceleratorCheck]:
    folder = device_folder(settings.state_dir)
    is_auto = settings.accelerator == "auto"
    names = [
        name
        for name, device in DEVICES.items()
        if name == settings.accelerator or (is_auto and device.is_present(folder))
    ]
    cores = min(usable_cores(), len(settings.cameras))
    for name in ("cpu", *names):
        subject = f"accelerator {name}"
        try:
            accelerator = Cpu() if name == "cpu" else AcceleratorProcess(name, folder)
            with closing(accelerator):
                if isinstance(accelerator, AcceleratorProcess):
                    accelerator.wait_until_started()
                devices.check_known_answer(accelerator)
                timed = TimedAccelerator(accelerator, cores)
                times = " and ".join(
                    f"{1000 * devices.pass_time_s(timed, network):.2f} ms a pass of the {title}"
                    for network, title in NETWORK_TITLES.items()
                    if network in accelerator.networks
                )
        except AcceleratorCrashError as error:
            fix = f"its library may not match its interpreter; see {DEVICES[name].GUIDE}"
            yield AcceleratorCheck(CheckResult("FAIL", subject, f"{error}; {fix}"))
        except ApplianceError as error:
            yield AcceleratorCheck(CheckResult("FAIL", subject, str(error)))
        else:
            result = CheckResult("ok", subject, f"gives the known answer, in {times}")
            yield AcceleratorCheck(result, timed.affordable_hz())
            if advice := devices.missing_networks(accelerator, folder):
                yield AcceleratorCheck(CheckResult("warn", subject, advice))
    yield from map(AcceleratorCheck, check_pcie_coral(settings))


def check_cameras(cameras: Mapping[str, CameraSettings]) -> Iterator[CameraCheck]:
    with ThreadPoolExecutor(MAX_CONCURRENT_CAMERAS) as pool:
        yield from pool.map(_check_camera, cameras, cameras.values())


def _check_camera(name: str, settings: CameraSettings) -> CameraCheck:
    subject, count = f"camera {name}", 0
    first = last = None
    camera = Camera(settings.model_copy(update={"doze": False, "loop": False}))
    with closing(camera.read(threading.Event())) as items:
        for item in items:
            if isinstance(item, Outage):
                if last and item.is_final:
                    break
                return CameraCheck(CheckResult("FAIL", subject, item.reason))
            if first is None:
                first, began_cpu_s = item, time.thread_time()
            last, count = item, count + 1
            camera.due_s = next_analysis_s(item.time_s)
            if last.time_s - first.time_s >= SAMPLE_S:
                break
    assert first
    assert last
    span_s = max(last.time_s - first.time_s, 1e-3)
    core_share = (time.thread_time() - began_cpu_s) / span_s
    height, width = last.luma.shape
    fps = (count - 1) / span_s
    text = f"{settings.source}: {width}x{height} at {fps:.1f} fps, {core_share:.0%} of a core"
    status, advice = _advice(last.luma.size, fps)
    return CameraCheck(CheckResult(status, subject, text + advice), last, core_share)


def _advice(pixels: int, fps: float) -> tuple[Literal["ok", "warn"], str]:
    if fps < MIN_FPS:
        return "warn", "; falls and fights need 5 fps or more, so raise its rate"
    excess = {"720p": pixels / AMPLE_PIXELS, f"{AMPLE_FPS} fps": fps / AMPLE_FPS}
    cuts = {name: times for name, times in excess.items() if times >= MIN_EXCESS}
    if not cuts:
        return "ok", ""
    how = "use the camera's substream" if "720p" in cuts else "lower the camera's rate"
    advice = (
        f"; {' at '.join(cuts)} is enough for every event and has "
        f"{1 / math.prod(cuts.values()):.0%} of the pixels to read, so to save CPU {how}"
    )
    return "warn" if pixels > MAX_USEFUL_PIXELS else "ok", advice


def busy_core_share(settings: CameraSettings, frame: Frame, timezone: tzinfo) -> float:
    """Of one core, to analyse this camera's scene while a few objects move through it."""
    pipeline = CameraPipeline(settings, Cpu(), timezone, None).pipeline
    cpu_s = 0.0
    for each in _busy_scene(frame):
        began_s = time.thread_time()
        pipeline.step(each)
        cpu_s += time.thread_time() - began_s
    return cpu_s / SCENE_S


def check_capacity(
    cameras: int, reading_share: float, busy_share: float, passes_hz: float
) -> CheckResult:
    by_cores = USABLE_SHARE * usable_cores() / (reading_share + busy_share)
    # Decoding spreads over the cores, but much of the analysis holds its process's GIL.
    workers = planned_workers(MAX_CAMERAS)
    by_gil = USABLE_SHARE * workers / busy_share
    spare_bytes = USABLE_SHARE * psutil.virtual_memory().total - FIRST_CAMERA_BYTES
    spare_bytes -= workers * WORKER_BYTES if workers > 1 else 0
    max_cameras = int(min(by_cores, by_gil, 1 + spare_bytes / FURTHER_CAMERA_BYTES))
    # A track costs more than its passes: it also goes through the tracker, the crops and the rules.
    tracks = int(min(passes_hz / SAMPLE_HZ, SCENE_OBJECTS * by_gil))
    text = (
        f"about {max_cameras} busy cameras like these, and {tracks} tracks at once at the full rate"
    )
    if cameras > max_cameras:
        fix = f"{cameras} are configured, so use smaller or slower streams, or another board"
        return CheckResult("warn", "capacity", f"{text}; {fix}")
    return CheckResult("ok", "capacity", text)


def _busy_scene(frame: Frame) -> Iterator[Frame]:
    height, width = frame.luma.shape
    for tick in range(SCENE_FPS * SCENE_S):
        luma = np.array(frame.luma)
        for index in range(SCENE_OBJECTS):
            left = width * ((tick - SCENE_FPS) / SCENE_FPS / 8 - index / 6)
            top = height * (0.1 + 0.28 * index)
            for stripe in range(4):
                corner = (int(left), int(top + stripe * height / 16))
                size = (width // 16, height // 16 + 1)
                cv2.rectangle(luma, (*corner, *size), 30 + 200 * (stripe % 2), cv2.FILLED)
        yield Frame(luma, tick / SCENE_FPS, frame.colour, pixel_aspect=frame.pixel_aspect)
