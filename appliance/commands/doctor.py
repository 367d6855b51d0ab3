"""`appliance doctor`: tries everything that the service needs, and says how to fix what fails."""

import logging
from collections.abc import Iterator
from pathlib import Path

import cv2
from rich.console import Console
from rich.text import Text

from appliance.config.loader import load
from appliance.config.settings import Settings
from appliance.config.warnings import find_warnings
from appliance.doctor import hardware, system
from appliance.doctor.broker import try_broker
from appliance.doctor.hardware import try_accelerators, try_cameras
from appliance.doctor.system import CheckResult, check_libraries

COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "bold red"}


def doctor(config_path: Path) -> bool:
    """Whether nothing failed."""
    settings = load(config_path)
    cv2.setNumThreads(1)
    # The broker's verdict says what the link would log.
    logging.getLogger("appliance.publish").setLevel(logging.ERROR)
    console, failures = Console(soft_wrap=True), 0
    with console.status("Checking. A TensorRT engine takes minutes to build the first time."):
        for verdict in _examine(settings):
            grade = (f"{verdict.grade:4}", COLOURS[verdict.grade])
            console.print(Text.assemble(grade, f"  {verdict.subject}: {verdict.text}"))
            failures += verdict.grade == "FAIL"
    console.print(Text(f"{failures} failed." if failures else "Nothing failed."))
    return not failures


def _examine(settings: Settings) -> Iterator[CheckResult]:
    yield from (
        CheckResult("warn", "configuration", warning) for warning in find_warnings(settings)
    )
    yield from check_libraries()
    yield from system.check_permissions(settings)
    yield system.check_disk(settings)
    yield system.check_clock(settings)
    yield try_broker(settings)
    accelerators = list(try_accelerators(settings))
    yield from (trial.verdict for trial in accelerators)
    working = []
    for camera, trial in zip(settings.cameras.values(), try_cameras(settings.cameras), strict=True):
        yield trial.verdict
        if trial.frame:
            working.append((camera, trial.frame, trial.core_share))

    cpu, *devices = (trial.passes_hz for trial in accelerators)
    if working and cpu:
        camera, frame, _ = working[0]
        busy_share = hardware.busy_core_share(camera, frame, settings.timezone)
        reading_share = sum(share for *_, share in working) / len(working)
        passes_hz = max(devices, default=0.0) or cpu
        yield hardware.judge(len(settings.cameras), reading_share, busy_share, passes_hz)
