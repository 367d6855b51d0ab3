"""How the device and its cameras are doing: `health` events, status, `stats` and the watchdog."""

import logging
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import psutil

from appliance import clock
from appliance.config import CameraSettings
from appliance.events import Ending, Event, new_id, utc_text
from appliance.publish.publisher import AddEvent, Publisher, SetStatus
from appliance.publish.state import CameraStatus
from appliance.service.load import MIN_FALL_HZ, LoadMonitor
from appliance.stream_clock import OFFLINE_S

log = logging.getLogger(__name__)

# A camera that is down still says so every 15 s, so a longer silence is a hang.
STALLED_S = 30.0

# psutil passes over these zones, and so the processor, wherever hwmon has any sensor of its own.
_THERMAL_ZONES = Path("/sys/class/thermal")
# Sensors that are switched off read -256 or -40.
_PLAUSIBLE_MILLIDEGREES = range(-39_000, 150_000)

Label = Literal["offline", "slow", "gap", "disk", "config", "state", "delivery"]


@dataclass(frozen=True)
class Problem:
    label: str
    camera: str
    reason: str


class HealthEvents:
    """One open event for each label and camera. The camera is "" where none applies."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._open: dict[tuple[str, str], Event] = {}

    def report(self, label: Label, camera: str, problem: str | None) -> None:
        """Starts the event if there is a problem, and ends it if not. For the main thread."""
        if not problem:
            self._end((label, camera), "resolved")
        elif (label, camera) not in self._open:
            log.warning("health: %s: %s", camera or label, problem)
            self._open[label, camera] = start = _start_event(label, problem)
            self._publish(camera, start)

    def is_open(self, *labels: Label) -> bool:
        """For any camera, or for the device."""
        return any(label in labels for label, _ in self._open)

    def problems(self) -> list[Problem]:
        """For any thread."""
        return [Problem(*key, event.reason) for key, event in self._open.copy().items()]

    def report_once(self, label: Label, camera: str, problem: str) -> None:
        """For any thread."""
        self._publish(camera, replace(_start_event(label, problem), phase="once"))

    def end_all(self, camera: str) -> None:
        """For a camera that has been stopped."""
        for key in [key for key in self._open if key[1] == camera]:
            self._end(key, "shutdown")

    def _end(self, key: tuple[str, str], ending: Ending) -> None:
        if start := self._open.pop(key, None):
            self._publish(
                key[1], replace(start, phase="end", time_s=time.monotonic(), ended=ending)
            )

    def _publish(self, camera: str, event: Event) -> None:
        self._publisher.post(AddEvent(camera, event))


def _start_event(label: Label, problem: str) -> Event:
    now_s = time.monotonic()
    return Event(new_id(), "start", "health", label, now_s, now_s, 1.0, problem)


class CameraMonitor:
    """Follows one camera's status, frame rate and progress, and publishes what changes."""

    def __init__(self, camera: str, publisher: Publisher, is_armed: bool) -> None:
        self.status = CameraStatus(is_armed=is_armed)
        self.last_error: str | None = None
        self.progress_s = time.monotonic()
        self._camera, self._publisher = camera, publisher
        self._load = LoadMonitor()
        self._last_frame_s = self.progress_s
        self._is_published = False
        self._frames = self._gated_frames = 0
        self._reported = (self.progress_s, 0, 0)

    @property
    def is_behind(self) -> bool:
        return self._load.is_behind

    def update_load(self, frame_s: float, now_s: float, is_dozing: bool) -> None:
        self._load.update(frame_s, now_s, is_dozing)

    def count_frame(self, now_s: float, is_gated: bool) -> None:
        self._last_frame_s = now_s
        self._frames += 1
        self._gated_frames += is_gated

    def rates(self) -> dict[str, float | None]:
        """Since the last call."""
        now = time.monotonic(), self._frames, self._gated_frames
        elapsed_s, frames, gated = (a - b for a, b in zip(now, self._reported, strict=True))
        self._reported = now
        return {
            "fps": round(frames / elapsed_s, 1) if frames else 0.0,
            "gated": round(min(gated / frames, 1.0), 3) if frames else None,
        }

    def set_status(self, **changes: Any) -> None:
        status = replace(self.status, **changes)
        if status != self.status or not self._is_published:
            self.status, self._is_published = status, True
            self._publisher.post(SetStatus(self._camera, status))

    def go_online(self, **changes: Any) -> None:
        log.info("%s: online", self._camera)
        self.last_error = None
        self.set_status(is_online=True, **changes)

    def go_offline(self, problem: str, fault: Exception | None = None) -> None:
        if problem != self.last_error:
            log.error("%s: %s", self._camera, problem, exc_info=fault)
        self.last_error = problem
        self.set_status(is_online=False, has_motion=False, occupancy={})

    def check_health(self, health: HealthEvents, settings: CameraSettings, now_s: float) -> None:
        offline = slow = None
        if now_s - self._last_frame_s >= OFFLINE_S:
            offline = f"no picture for {OFFLINE_S:.0f} s: {self.last_error or 'cause unknown'}"
        elif self._load.is_slow and settings.finds_falls:
            cause = "the device is short of CPU" if self._load.is_behind else "the camera is slow"
            slow = f"{cause}: falls may be missed at under {MIN_FALL_HZ} frames a second"
        health.report("offline", self._camera, offline)
        health.report("slow", self._camera, slow)

    def is_making_progress(self) -> bool:
        """If not, the camera is published as offline."""
        if time.monotonic() - self.progress_s < STALLED_S:
            return True
        self.go_offline(f"its pipeline has been stuck for over {STALLED_S:.0f} s")
        return False


class SystemStats:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._version = version("appliance")
        self._sensors = sorted(_THERMAL_ZONES.glob("thermal_zone*/temp"))
        self._began_s = self._read_s = time.monotonic()
        self._cpu_s = time.process_time()

    def read(self) -> dict[str, Any]:
        """CPU is of one core, since the last call."""
        now_s, cpu_s = time.monotonic(), time.process_time()
        busy = (cpu_s - self._cpu_s) / max(now_s - self._read_s, 1e-3)
        self._read_s, self._cpu_s = now_s, cpu_s
        return {
            "time": utc_text(time.time()),
            "clock_set": clock.is_set(time.time()),
            "version": self._version,
            "uptime_s": round(now_s - self._began_s),
            "cpu_percent": round(100 * busy, 1),
            "memory_mb": round(psutil.Process().memory_info().rss / 1e6, 1),
            "temperature_c": self._hottest_c(),
            "disk_free_mb": self._free_mb(),
        }

    def _hottest_c(self) -> float | None:
        readings = []
        for sensor in self._sensors:
            with suppress(OSError, ValueError):
                readings.append(int(sensor.read_bytes()))
        plausible = [each for each in readings if each in _PLAUSIBLE_MILLIDEGREES]
        return round(max(plausible) / 1000, 1) if plausible else None

    def _free_mb(self) -> int | None:
        try:
            return round(shutil.disk_usage(self._state_dir).free / 1e6)
        except OSError:
            return None
