"""Starts the parts of a device in order, watches over them, and stops them in reverse."""

import logging
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Literal

from appliance.accelerators import open_accelerator
from appliance.camera_pipeline import CameraPipeline
from appliance.config import CameraSettings, Settings
from appliance.config.camera import SourceSettings
from appliance.config.fields import suggestion
from appliance.config.warnings import find_warnings
from appliance.errors import ApplianceError, UsageError
from appliance.evidence.store import EvidenceStore, WorkQueue
from appliance.publish import commands
from appliance.publish.outbox import Outbox
from appliance.publish.outbox_file import EventJson
from appliance.publish.publisher import Publisher, PublisherThread
from appliance.service import control, systemd
from appliance.service.control import claimed
from appliance.service.health import STALLED_S, HealthEvents, SystemStats
from appliance.service.load import Budget, TimedAccelerator, usable_cores
from appliance.service.worker import CameraWorker, SharedParts
from appliance.storage import DEVICE_FOLDER

log = logging.getLogger(__name__)

STATS_EVERY_S = 10.0
# Soon enough to be useful, and late enough for the frame rate to mean something.
FIRST_STATS_S = 2.0
STOP_TIMEOUT_S = 10.0
MAX_WAITING_FEEDBACK = 100
HEALTH_EVERY_S = 2.0
# A change to any other key starts the service anew.
_ADOPTABLE = ("cameras", "retention", "timezone", "web")


class Service:
    """`run` does it all. Or enter it, and call `tick` as often as that asks, from one thread."""

    _shared: SharedParts

    def __init__(self, settings: Settings, earlier: "Service | None" = None) -> None:
        """`earlier` has stopped for a reload. Its cameras' pipelines carry on here."""
        self.settings = settings
        is_same_state = earlier and earlier.settings.state_dir == settings.state_dir
        self._pipelines: dict[str, CameraPipeline] = (
            earlier._pipelines if earlier and is_same_state else {}
        )
        """Of cameras that are stopped."""
        self.cameras: Mapping[str, CameraWorker] = {}
        self.page_url: str | None = None
        self._parts = ExitStack()
        self._page = ExitStack()
        self._stats_due_s = 0.0

    @property
    def stats(self) -> dict[str, Any]:
        return self._publisher.stats

    def run(self, stop: threading.Event) -> None:
        with self:
            while not stop.wait(self.tick()):
                pass

    def __enter__(self) -> "Service":
        with ExitStack() as parts:
            self._start(parts)
            self._parts = parts.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._parts.close()

    def tick(self) -> float:
        """Returns how long until it should be called again."""
        now_s = time.monotonic()
        courier = self._shared.courier
        if not courier.is_alive:
            raise ApplianceError("publishing has failed; the service stops, so as to be restarted")
        progress = [camera.is_making_progress() for camera in self.cameras.values()]
        if all(progress) and now_s - courier.progress_s < STALLED_S:
            systemd.notify("WATCHDOG=1")
        if now_s >= self._stats_due_s:
            self._stats_due_s = now_s + STATS_EVERY_S
            self._shared.evidence.maintain()
            courier.post(Publisher.update_stats)
        for camera in self.cameras.values():
            camera.check_health(now_s)
        self._shared.health.report("disk", "", self.stats.get("disk_error"))
        self._keep_folder()
        return min(self._stats_due_s - now_s, systemd.watchdog_s() / 3, HEALTH_EVERY_S)

    def report_reload(self, refusal: str | None) -> None:
        if refusal:
            # Each refusal is told, since its cause may be another.
            self._shared.health.report("config", "", None)
        self._shared.health.report("config", "", refusal)

    def apply_masks(self, settings: Settings) -> None:
        """First at any reload, so that a camera which then stops stores nothing unmasked."""
        self._shared.evidence.set_cameras(settings.cameras)

    def can_adopt(self, settings: Settings) -> bool:
        """Whether `adopt` will do, or the service must start anew."""
        adoptable = {key: getattr(self.settings, key) for key in _ADOPTABLE}
        return settings.model_copy(update=adoptable) == self.settings

    def adopt(self, settings: Settings) -> None:
        """Rules change under the running pipelines. Only a camera with a new source reconnects."""
        is_changed = settings != self.settings
        if is_changed:
            self._page.close()
        self._stop_cameras(
            [
                name
                for name, old in self.settings.cameras.items()
                if name not in settings.cameras or not _is_same_source(old, settings.cameras[name])
            ]
        )
        self.settings, self._digest = settings, settings.digest
        self._shared.evidence.configure(settings.retention)
        for name, camera in self.cameras.items():
            camera.configure(settings.cameras[name], settings.timezone)
        self._shared.courier.post(lambda publisher: publisher.board.configure(settings))
        self._start_cameras()
        if is_changed:
            self._open_page()
        self._stats_due_s = min(self._stats_due_s, time.monotonic() + FIRST_STATS_S)

    def recent_events(self) -> list[EventJson]:
        """The latest message of each, newest first."""
        return self._shared.courier.ask(lambda publisher: publisher.event_log.recent_events())

    def evidence_path(self, event_id: str, kind: Literal["snapshot", "clip"]) -> Path | None:
        entry = self._publisher.event_log.history.recent.get(event_id)
        if entry is None or kind not in entry.message:
            return None
        path = self.settings.state_dir / str(entry.message[kind])
        return path if path.is_file() else None

    def _start(self, parts: ExitStack) -> None:
        settings = self.settings
        self._system, self._digest = SystemStats(settings.state_dir), settings.digest
        folder = settings.state_dir / DEVICE_FOLDER
        self._claim, self._control = parts.enter_context(ExitStack()), ExitStack()
        self._claim.enter_context(claimed(folder))
        cores = min(usable_cores(), len(settings.cameras))
        opened = open_accelerator(settings.accelerator, settings.state_dir, cores)
        self._accelerator = TimedAccelerator(parts.enter_context(closing(opened)), cores)
        evidence = EvidenceStore(settings.state_dir, settings.retention)
        parts.callback(evidence.background.finish, STOP_TIMEOUT_S)
        self._feedback = WorkQueue("feedback", MAX_WAITING_FEEDBACK)
        parts.callback(self._feedback.finish, 0)
        outbox = parts.enter_context(closing(Outbox(folder / "outbox.sqlite")))
        self._publisher = Publisher(settings, outbox, self._obey, self._read_stats)
        courier = PublisherThread(self._publisher)
        budget = Budget(self._accelerator)
        self._shared = SharedParts(
            settings.state_dir, self._accelerator, budget, courier, evidence, HealthEvents(courier)
        )
        courier.start()
        parts.callback(courier.stop)
        parts.callback(lambda: self._stop_cameras(list(self.cameras)))
        self._start_cameras()
        self._stats_due_s = time.monotonic() + FIRST_STATS_S
        parts.enter_context(self._control)
        self._listen(folder)
        parts.callback(self._page.close)
        self._open_page()
        log.info("%s runs on %s", settings.device, self._accelerator.name)

    def _listen(self, folder: Path) -> None:
        self._control.enter_context(control.listening(folder, self._send_test_event))
        self._had_socket = control.has_socket(folder)

    def _keep_folder(self) -> None:
        """A state folder that was deleted is locked, and listened in, again."""
        folder = self.settings.state_dir / DEVICE_FOLDER
        if self._had_socket and not control.has_socket(folder):
            self._control.close()
            self._claim.close()
            self._claim.enter_context(claimed(folder))
            self._listen(folder)

    def _start_cameras(self) -> None:
        for warning in find_warnings(self.settings):
            log.warning("%s", warning)
        is_armed = self._publisher.board.is_armed_by_command
        running, timezone, stopped = self.cameras, self.settings.timezone, self._pipelines
        self.cameras = {
            name: running.get(name)
            or CameraWorker(name, camera, timezone, self._shared, is_armed(name), stopped.get(name))
            for name, camera in self.settings.cameras.items()
        }
        stopped.clear()
        for name in self.cameras.keys() - running.keys():
            self.cameras[name].start()

    def _stop_cameras(self, names: Collection[str]) -> None:
        stopping = [self.cameras[name] for name in names]
        self.cameras = {name: each for name, each in self.cameras.items() if name not in names}
        for camera in stopping:
            camera.ask_to_stop()
        deadline_s = time.monotonic() + STOP_TIMEOUT_S
        for camera in stopping:
            self._shared.health.forget(camera.name)
            if assembly := camera.join(deadline_s):
                self._pipelines[camera.name] = assembly

    def _open_page(self) -> None:
        self.page_url = None
        if self.settings.web:
            from appliance.web.server import Page

            try:
                self.page_url = self._page.enter_context(Page(self.settings, self)).url
            except ApplianceError as error:
                log.error("%s; the cameras run without the page", error)

    def _read_stats(self) -> dict[str, Any]:
        cost_s = self._accelerator.cost_s()
        unsaved = (camera.save_error for camera in self.cameras.values())
        return self._system.read() | {
            "config": self._digest,
            "accelerator": self._accelerator.name,
            "inference_ms": cost_s and round(1000 * cost_s, 2),
            "disk_error": self._shared.evidence.error or next(filter(None, unsaved), None),
            "cameras": {name: camera.stats() for name, camera in self.cameras.items()},
        }

    def _obey(self, command: commands.Command) -> None:
        if (camera := self.cameras.get(command.camera)) is None:
            return
        if isinstance(command, commands.Arm):
            camera.armed_by_command = command.is_armed
            log.info("%s: %s by command", camera.name, "armed" if command.is_armed else "disarmed")
        elif not self._feedback.offer(lambda: _mark_normal(camera, command.event_id)):
            log.warning("%s: ignored feedback: too much is waiting", camera.name)

    def _send_test_event(self, name: str, label: str) -> None:
        if name not in self.cameras:
            raise UsageError(
                f'the service has no camera "{name}"; {suggestion(name, self.cameras)}'
            )
        self.cameras[name].send_test_event(label)


def _mark_normal(camera: CameraWorker, event_id: str) -> None:
    try:
        camera.mark_normal(event_id)
    except ApplianceError as error:
        log.error("%s", error)


def _is_same_source(old: CameraSettings, new: CameraSettings) -> bool:
    return all(getattr(old, key) == getattr(new, key) for key in SourceSettings.model_fields)
