"""How the device and its cameras are doing: `health` events, status, `stats` and the watchdog."""

import logging
import math
import shutil
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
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


def once(label: Label, camera: str, problem: str) -> AddEvent:
    """A problem that is over as soon as it is known."""
    return AddEvent(camera, replace(_start_event(label, problem), phase="once"))


def gap(camera: str, cause: str) -> AddEvent:
    return once("gap", camera, f"{cause}; whoever was in view is no longer followed")


@dataclass(frozen=True)
class CameraView:
    """A camera at one moment, as plain data. Times are on `time.monotonic`, in any process."""

    status: CameraStatus = field(default_factory=CameraStatus)
    last_error: str | None = None
    save_error: str | None = None
    learning_progress: float | None = None
    is_behind: bool = False
    is_slow: bool = False
    progress_s: float = math.inf
    """When its thread was last known to work. Infinite if it has none."""
    last_frame_s: float = -math.inf
    time_s: float = field(default_factory=time.monotonic)
    frames: int = 0
    gated_frames: int = 0
    dropped_frames: int = 0
    inferences: int = 0
    detector_passes: int = 0
    shed_inferences: int = 0

    @property
    def is_stuck(self) -> bool:
        return time.monotonic() - self.progress_s >= STALLED_S

    def lost(self, problem: str) -> "CameraView":
        """What is left of it when its worker process has ended."""
        return CameraView(_offline(self.status), problem, last_frame_s=self.last_frame_s)


class CameraMonitor:
    """Beside a camera's thread: follows its status and progress, and publishes what changes."""

    def __init__(self, camera: str, post: Callable[[SetStatus], None], is_armed: bool) -> None:
        self.status = CameraStatus(is_armed=is_armed)
        self.last_error: str | None = None
        self.progress_s = time.monotonic()
        self._camera, self._post = camera, post
        self._load = LoadMonitor()
        self._last_frame_s = -math.inf
        self._is_published = False
        self._frames = self._gated_frames = 0

    @property
    def is_behind(self) -> bool:
        return self._load.is_behind

    def update_load(self, frame_s: float, now_s: float, is_dozing: bool) -> None:
        self._load.update(frame_s, now_s, is_dozing)

    def count_frame(self, now_s: float, is_gated: bool) -> None:
        self._last_frame_s = now_s
        self._frames += 1
        self._gated_frames += is_gated

    def view(self, is_running: bool) -> CameraView:
        """A camera that is stuck is published as offline."""
        if is_running and time.monotonic() - self.progress_s >= STALLED_S:
            self.go_offline(f"its pipeline has been stuck for over {STALLED_S:.0f} s")
        return CameraView(
            self.status,
            self.last_error,
            is_behind=self._load.is_behind,
            is_slow=self._load.is_slow,
            progress_s=self.progress_s if is_running else math.inf,
            last_frame_s=self._last_frame_s,
            frames=self._frames,
            gated_frames=self._gated_frames,
        )

    def set_status(self, **changes: Any) -> None:
        self._publish(replace(self.status, **changes))

    def go_online(self, **changes: Any) -> None:
        log.info("%s: online", self._camera)
        self.last_error = None
        self.set_status(is_online=True, **changes)

    def go_offline(self, problem: str, fault: Exception | None = None) -> None:
        if problem != self.last_error:
            log.error("%s: %s", self._camera, problem, exc_info=fault)
        self.last_error = problem
        self._publish(_offline(self.status))

    def _publish(self, status: CameraStatus) -> None:
        if status != self.status or not self._is_published:
            self.status, self._is_published = status, True
            self._post(SetStatus(self._camera, status))


def _offline(status: CameraStatus) -> CameraStatus:
    return replace(status, is_online=False, has_motion=False, occupancy={})


class CameraHealth:
    """In the service: judges a camera by its views, also across restarts of its worker."""

    def __init__(self, camera: str) -> None:
        self._camera = camera
        self._reported = CameraView()
        self._last_frame_s = self._reported.time_s

    def check(self, view: CameraView, settings: CameraSettings, health: HealthEvents) -> None:
        self._last_frame_s = max(self._last_frame_s, view.last_frame_s)
        offline = slow = None
        if time.monotonic() - self._last_frame_s >= OFFLINE_S:
            offline = f"no picture for {OFFLINE_S:.0f} s: {view.last_error or 'cause unknown'}"
        elif view.is_slow and settings.finds_falls:
            cause = "the device is short of CPU" if view.is_behind else "the camera is slow"
            slow = f"{cause}: falls may be missed at under {MIN_FALL_HZ} frames a second"
        health.report("offline", self._camera, offline)
        health.report("slow", self._camera, slow)

    def stats(self, view: CameraView) -> dict[str, Any]:
        """Rates are since the last call."""
        last, self._reported = self._reported, view
        if view.frames < last.frames:
            last = replace(last, frames=0, gated_frames=0)
        frames, gated = view.frames - last.frames, view.gated_frames - last.gated_frames
        progress = view.learning_progress
        return {
            "online": view.status.is_online,
            "armed": view.status.is_armed,
            "fps": round(frames / (view.time_s - last.time_s), 1) if frames else 0.0,
            "gated": round(min(max(gated / frames, 0.0), 1.0), 3) if frames else None,
            "dropped_frames": view.dropped_frames,
            "inferences": view.inferences,
            "detector_passes": view.detector_passes,
            "shed_inferences": view.shed_inferences,
            "shedding": view.is_behind,
            "learning": None if progress is None else round(progress, 3),
            "last_error": view.last_error,
        }


class SystemStats:
    def __init__(self, state_dir: Path, workers: Collection[psutil.Process]) -> None:
        self._state_dir = state_dir
        self._version = version("appliance")
        self._sensors = sorted(_THERMAL_ZONES.glob("thermal_zone*/temp"))
        self._began_s = self._read_s = time.monotonic()
        self._own = psutil.Process()
        self._cpu_s: dict[psutil.Process, float] = {}
        self.read(workers)

    def read(self, workers: Collection[psutil.Process]) -> dict[str, Any]:
        """Of the service and its other processes. CPU is of one core, since the last call."""
        now_s, cpu_s = time.monotonic(), {self._own: time.process_time()}
        # PSS counts once the pages that processes share.
        memory_bytes = self._own.memory_full_info().pss if workers else self._own.memory_info().rss
        for process in workers:
            with suppress(psutil.Error):
                cpu_s[process] = sum(process.cpu_times()[:2])
                memory_bytes += process.memory_full_info().pss
        used_s = sum(each_s - self._cpu_s.get(each, 0.0) for each, each_s in cpu_s.items())
        busy = used_s / max(now_s - self._read_s, 1e-3)
        self._read_s, self._cpu_s = now_s, cpu_s
        return {
            "time": utc_text(time.time()),
            "clock_set": clock.is_set(time.time()),
            "version": self._version,
            "uptime_s": round(now_s - self._began_s),
            "cpu_percent": round(100 * busy, 1),
            "memory_mb": round(memory_bytes / 1e6, 1),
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
