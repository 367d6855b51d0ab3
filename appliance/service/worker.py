"""A worker: the cameras of one process, each on its thread, and their inference budget.

Its public methods are all that the service may ask of a camera, and `SharedParts` is all that a
camera may ask of the service. Only plain data passes through either, so a worker can run in the
service's own process or, behind a `WorkerProcess`, in another.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Any

from appliance.anomaly.thresholds import Overlay
from appliance.camera_pipeline import CameraPipeline
from appliance.config import CameraSettings
from appliance.config.settings import RetentionSettings
from appliance.errors import ApplianceError
from appliance.events import Event
from appliance.inference.model import NETWORKS, Network
from appliance.service.camera_thread import CameraThread, SharedParts
from appliance.service.health import CameraView
from appliance.service.live_view import LiveView
from appliance.service.load import Budget, TimedAccelerator


@dataclass(frozen=True)
class Assignment:
    """What a worker is to run."""

    cameras: Mapping[str, CameraSettings]
    disarmed: frozenset[str]
    """By command. It applies to the cameras that start now."""
    timezone: tzinfo
    retention: RetentionSettings
    cores: int
    """That all the device's cameras can use."""
    share: float
    """Of those cores, or of the accelerator, that falls to these cameras."""


@dataclass(frozen=True)
class WorkerReport:
    cameras: Mapping[str, CameraView]
    costs_s: Mapping[Network, float | None]
    """Of a pass."""
    evidence_error: str | None = None


class Worker:
    """`open`, `assign`, `request_stop` and `join` are for one thread at a time."""

    def __init__(self) -> None:
        self._cameras: Mapping[str, CameraThread] = {}
        self._stopping: dict[str, CameraThread] = {}
        self._stopped_pipelines: dict[Path, CameraPipeline] = {}
        """By state folder. A camera that the same reload starts again keeps its tracks."""

    def open(self, shared: SharedParts) -> None:
        """First, and again after a reload has restarted the service. No camera may be running."""
        self._shared = shared
        self._accelerator = TimedAccelerator(shared.accelerator, cores=1)
        self._budget = Budget(self._accelerator)

    def assign(self, assignment: Assignment) -> None:
        """Starts the cameras that are new. The others take their settings, with the same source."""
        self._accelerator.cores, self._accelerator.share = assignment.cores, assignment.share
        self._shared.evidence.configure(assignment.retention)
        for name, settings in assignment.cameras.items():
            if camera := self._cameras.get(name):
                camera.configure(settings, assignment.timezone)
            else:
                self._start(name, assignment)
        self._stopped_pipelines.clear()

    def request_stop(self, names: Collection[str]) -> None:
        stopping = {name: each for name, each in self._cameras.items() if name in names}
        self._cameras = {name: each for name, each in self._cameras.items() if name not in names}
        self._stopping |= stopping
        for camera in stopping.values():
            camera.request_stop()

    def join(self, deadline_s: float) -> None:
        """Waits for the cameras that were asked to stop."""
        while self._stopping:
            name, camera = self._stopping.popitem()
            if pipeline := camera.join(deadline_s):
                self._stopped_pipelines[self._shared.state_dir / name] = pipeline

    def supervise(self) -> bool:
        """False if a camera hangs, which only a restart of this process can cure."""
        return not any(view.is_stuck for view in self.report().cameras.values())

    def report(self) -> WorkerReport:
        evidence = self._shared.evidence
        return WorkerReport(
            {name: camera.view() for name, camera in self._cameras.items()},
            {network: self._accelerator.cost_s(network) for network in NETWORKS},
            # The service sees a full disk for itself.
            None if evidence.is_full else evidence.error,
        )

    def arm(self, name: str, is_armed: bool) -> None:
        if camera := self._cameras.get(name):
            camera.armed_by_command = is_armed

    def dismiss(self, name: str, event_id: str) -> bool:
        """Ends a false alarm. Whether the camera has learnt from it."""
        return self._camera(name).dismiss(event_id)

    def live_view(self, name: str, shown_stamp: str) -> LiveView | None:
        camera = self._cameras.get(name)
        return camera.live_view(shown_stamp) if camera else None

    def learnt_overlay(self, name: str) -> Overlay | None:
        camera = self._cameras.get(name)
        return camera.learnt_overlay() if camera else None

    def post_with_snapshot(self, name: str, event: Event, fields: Mapping[str, Any]) -> None:
        """For an event that the pipeline did not make."""
        self._camera(name).post_with_snapshot(event, fields)

    def _camera(self, name: str) -> CameraThread:
        if name not in (cameras := self._cameras):
            raise ApplianceError(f"{name} is restarting; try again")
        return cameras[name]

    def _start(self, name: str, assignment: Assignment) -> None:
        camera = CameraThread(
            name,
            assignment.cameras[name],
            assignment.timezone,
            name not in assignment.disarmed,
            self._shared,
            self._budget,
            self._stopped_pipelines.get(self._shared.state_dir / name),
        )
        self._cameras = {**self._cameras, name: camera}
        camera.start()
