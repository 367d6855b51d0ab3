"""How the device is doing: `health` events, and the figures of `stats`.

How a camera is doing: for its retained topics, for `stats` and for the watchdog.
"""

import logging
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import psutil

from appliance import clock
from appliance.events import Ending, Event, new_id, utc_text
from appliance.frame import Image
from appliance.inference.model import Accelerator, Embedding, State
from appliance.publish.publisher import PublisherThread
from appliance.publish.state import CameraStatus

log = logging.getLogger(__name__)

# A camera that is down still says so every 15 s, so a longer silence is a hang.
STALLED_S = 30.0


class CameraMonitor:
    def __init__(self, camera: str, courier: PublisherThread, is_armed: bool) -> None:
        self.status = CameraStatus(is_armed=is_armed)
        self.last_error: str | None = None
        self.progress_s = time.monotonic()
        self._camera, self._courier = camera, courier
        self._is_announced = False
        self._frames = self._gated_frames = 0
        self._reported = (self.progress_s, 0, 0)

    def count_frame(self, is_gated: bool) -> None:
        self._frames += 1
        self._gated_frames += is_gated

    def rates(self) -> dict[str, float | None]:
        """Since the call before."""
        now = time.monotonic(), self._frames, self._gated_frames
        elapsed_s, frames, gated = (a - b for a, b in zip(now, self._reported, strict=True))
        self._reported = now
        return {
            "fps": round(frames / elapsed_s, 1) if frames else 0.0,
            "gated": round(min(gated / frames, 1.0), 3) if frames else None,
        }

    def announce(self, **changes: Any) -> None:
        status = replace(self.status, **changes)
        if status != self.status or not self._is_announced:
            self.status, self._is_announced = status, True
            self._courier.post(lambda publisher: publisher.set_status(self._camera, status))

    def go_online(self, **changes: Any) -> None:
        log.info("%s: online", self._camera)
        self.last_error = None
        self.announce(is_online=True, **changes)

    def go_offline(self, problem: str, fault: Exception | None = None) -> None:
        if problem != self.last_error:
            log.error("%s: %s", self._camera, problem, exc_info=fault)
        self.last_error = problem
        self.announce(is_online=False, has_motion=False, occupancy={})

    def is_making_progress(self) -> bool:
        """If not, the camera is announced as offline."""
        if time.monotonic() - self.progress_s < STALLED_S:
            return True
        self.go_offline(f"its pipeline has been stuck for over {STALLED_S:.0f} s")
        return False


class WatchedAccelerator:
    """Counts a pass as progress: fitting taught actions to a new model can outlast the watchdog."""

    def __init__(self, accelerator: Accelerator, condition: CameraMonitor) -> None:
        self._accelerator, self._condition = accelerator, condition

    @property
    def name(self) -> str:
        return self._accelerator.name

    def infer(self, crop: Image, state: State | None) -> tuple[Embedding, State]:
        self._condition.progress_s = time.monotonic()
        return self._accelerator.infer(crop, state)


Label = Literal["offline", "slow", "gap", "disk", "config", "state"]

_SENSORS = Path("/sys/class/thermal")
# Sensors that are switched off read -256 or -40.
_BELIEVABLE_MILLIDEGREES = range(-39_000, 150_000)


class HealthEvents:
    """One open event for each label and camera. The camera is "" where none applies."""

    def __init__(self, courier: PublisherThread) -> None:
        self._courier = courier
        self._open: dict[tuple[str, str], Event] = {}

    def report(self, label: Label, camera: str, problem: str | None) -> None:
        """Starts the event if there is a problem, and ends it if not. For the main thread."""
        if not problem:
            self._end((label, camera), "resolved")
        elif (label, camera) not in self._open:
            log.warning("health: %s: %s", camera or label, problem)
            self._open[label, camera] = start = _event(label, problem)
            self._publish(camera, start)

    def report_once(self, label: Label, camera: str, problem: str) -> None:
        """For any thread."""
        self._publish(camera, replace(_event(label, problem), phase="once"))

    def forget(self, camera: str) -> None:
        """The camera has been stopped."""
        for key in [key for key in self._open if key[1] == camera]:
            self._end(key, "shutdown")

    def _end(self, key: tuple[str, str], ending: Ending) -> None:
        if start := self._open.pop(key, None):
            self._publish(
                key[1], replace(start, phase="end", time_s=time.monotonic(), ended=ending)
            )

    def _publish(self, camera: str, event: Event) -> None:
        self._courier.post(lambda publisher: publisher.event_log.add(camera, event, {}))


def _event(label: Label, problem: str) -> Event:
    now_s = time.monotonic()
    return Event(new_id(), "start", "health", label, now_s, now_s, 1.0, problem)


class SystemStats:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._version = version("appliance")
        self._sensors = sorted(_SENSORS.glob("thermal_zone*/temp"))
        self._began_s = self._read_s = time.monotonic()
        self._cpu_s = time.process_time()

    def read(self) -> dict[str, Any]:
        """CPU is of one core, since the call before."""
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
        believable = [each for each in readings if each in _BELIEVABLE_MILLIDEGREES]
        return round(max(believable) / 1000, 1) if believable else None

    def _free_mb(self) -> int | None:
        try:
            return round(shutil.disk_usage(self._state_dir).free / 1e6)
        except OSError:
            return None
