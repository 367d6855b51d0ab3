"""`appliance doctor`: checks everything that the service needs, and says how to fix what fails."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
from rich.console import Console
from rich.text import Text

from appliance.config.loader import load
from appliance.config.settings import Settings
from appliance.config_warnings import find_warnings
from appliance.doctor import hardware, system
from appliance.doctor.delivery import check_broker, check_heartbeat, check_targets
from appliance.doctor.hardware import check_accelerators, check_cameras
from appliance.doctor.system import CheckResult, check_libraries

COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "bold red"}


def doctor(config_path: Path) -> bool:
    """Prints each result, and returns whether nothing failed."""
    settings = load(config_path)
    cv2.setNumThreads(1)
    # The broker's check reports what the MQTT client would log.
    logging.getLogger("appliance.publish").setLevel(logging.ERROR)
    console, failures = Console(soft_wrap=True), 0
    with console.status("Checking. A TensorRT engine takes minutes to build the first time."):
        for result in _run_checks(settings):
            status = (f"{result.status:4}", COLOURS[result.status])
            console.print(Text.assemble(status, f"  {result.subject}: {result.text}"))
            failures += result.status == "FAIL"
    console.print(Text(f"{failures} failed." if failures else "Nothing failed."))
    return not failures


def _run_checks(settings: Settings) -> Iterator[CheckResult]:
    yield from (
        CheckResult("warn", "configuration", warning) for warning in find_warnings(settings)
    )
    yield from check_libraries()
    yield from system.check_permissions(settings)
    yield system.check_disk(settings)
    yield system.check_clock(settings, time.time())
    if settings.mqtt.is_on:
        yield check_broker(settings)
    yield from check_targets(settings)
    yield from check_heartbeat(settings)
    accelerators = list(check_accelerators(settings))
    yield from (check.result for check in accelerators)
    working = []
    for camera, check in zip(
        settings.cameras.values(), check_cameras(settings.cameras), strict=True
    ):
        yield check.result
        if check.frame:
            working.append((camera, check.frame, check.core_share))

    cpu, *devices = (check.passes_hz for check in accelerators)
    if working and cpu:
        camera, frame, _ = working[0]
        busy_share = hardware.busy_core_share(camera, frame, settings.timezone)
        reading_share = sum(share for *_, share in working) / len(working)
        passes_hz = max(devices, default=0.0) or cpu
        yield hardware.check_capacity(len(settings.cameras), reading_share, busy_share, passes_hz)
