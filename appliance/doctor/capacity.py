"""Estimates how many cameras and tracks this board can carry, by running the real pipeline."""

import time
from collections.abc import Iterator
from datetime import tzinfo

import cv2
import numpy as np
import psutil

from appliance.accelerators.cpu import Cpu
from appliance.assembly import Assembly
from appliance.config.camera import CameraSettings
from appliance.doctor.verdict import Verdict
from appliance.frame import Frame
from appliance.inference.ring import SAMPLE_HZ
from appliance.service.budget import usable_cores

FPS = 15
SCENE_S = 6
MOVERS = 3
# The rest is for the system, and for the bursts when somebody arrives.
USABLE_SHARE = 0.8
FIRST_CAMERA_BYTES = 150 * 2**20
FURTHER_CAMERA_BYTES = 25 * 2**20


def busy_core_share(settings: CameraSettings, frame: Frame, timezone: tzinfo) -> float:
    """Of one core, to analyse this camera's scene while a few things move through it."""
    pipeline = Assembly(settings, Cpu(), timezone, None).pipeline
    spent_s = 0.0
    for each in _with_movers(frame):
        began_s = time.thread_time()
        pipeline.step(each)
        spent_s += time.thread_time() - began_s
    return spent_s / SCENE_S


def judge(cameras: int, reading_share: float, busy_share: float, passes_hz: float) -> Verdict:
    by_cores = USABLE_SHARE * usable_cores() / (reading_share + busy_share)
    # Decoding spreads over the cores, but much of the analysis holds Python's one lock.
    by_lock = USABLE_SHARE / busy_share
    spare_bytes = USABLE_SHARE * psutil.virtual_memory().total - FIRST_CAMERA_BYTES
    most = int(min(by_cores, by_lock, 1 + spare_bytes / FURTHER_CAMERA_BYTES))
    # A track costs more than its passes: it is also followed, cropped and judged.
    tracks = int(min(passes_hz / SAMPLE_HZ, MOVERS * by_lock))
    text = f"about {most} busy cameras like these, and {tracks} tracks at once at the full rate"
    if cameras > most:
        fix = f"{cameras} are configured, so use smaller or slower streams, or another board"
        return Verdict("warn", "capacity", f"{text}; {fix}")
    return Verdict("ok", "capacity", text)


def _with_movers(frame: Frame) -> Iterator[Frame]:
    height, width = frame.luma.shape
    for tick in range(FPS * SCENE_S):
        luma = np.array(frame.luma)
        for mover in range(MOVERS):
            left = width * ((tick - FPS) / FPS / 8 - mover / 6)
            top = height * (0.1 + 0.28 * mover)
            for stripe in range(4):
                corner = (int(left), int(top + stripe * height / 16))
                size = (width // 16, height // 16 + 1)
                cv2.rectangle(luma, (*corner, *size), 30 + 200 * (stripe % 2), cv2.FILLED)
        yield Frame(luma, tick / FPS, frame.colour, pixel_aspect=frame.pixel_aspect)
