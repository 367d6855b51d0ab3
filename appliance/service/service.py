"""The service: starts the parts of a device in order, monitors them, and stops them in reverse."""

import logging
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Literal

from appliance.accelerators import open_accelerator
from appliance.anomaly.thresholds import Overlay
from appliance.camera_pipeline import CameraPipeline
from appliance.config import CameraSettings, Settings
from appliance.config.camera import SourceSettings
from appliance.config.fields import suggestion
from appliance.config_warnings import find_warnings
from appliance.errors import ApplianceError, UsageError
from appliance.evidence.store import EvidenceStore
from appliance.history.store import History
from appliance.publish import commands
from appliance.publish.outbox import Outbox
from appliance.publish.outbox_file import EventJson
from appliance.publish.publisher import Configure, Publisher, UpdateStats
from appliance.service import control, systemd, test_event
from appliance.service.health import STALLED_S, HealthEvents, Problem, SystemStats
from appliance.service.heartbeat import Heartbeat
from appliance.service.load import Budget, TimedAccelerator, usable_cores
from appliance.service.verdicts import Verdicts
from appliance.service.worker import CameraView, CameraWorker, SharedParts
from appliance.storage import DEVICE_FOLDER

log = logging.getLogger(__name__)

STATS_EVERY_S = 10.0
# Soon enough to be useful, and late enough for the frame rate to mean something.
FIRST_STATS_S = 2.0
STOP_TIMEOUT_S = 10.0
HEALTH_EVERY_S = 2.0
# A change to any other key restarts the service.
_ADOPTABLE = ("cameras", "retention", "timezone", "web", "notify", "heartbeat")


class Service:
    """Enter it, and call `tick` as often as that asks, from one thread.

    `camera_view`, `learnt_overlay`, `recent_events`, `evidence_path`, `problems`, `stats`,
    `history` and `verdicts` are for any thread.
    """

    def __init__(self, settings: Settings, earlier: "Service | None" = None) -> None:
        """`earlier` has stopped for a reload. Its cameras' pipelines carry on here."""
        self.settings = settings
        is_same_state = earlier and earlier.settings.state_dir == settings.state_dir
        self._stopped_pipelines: dict[str, CameraPipeline] = (
            earlier._stopped_pipelines if earlier and is_same_state else {}
        )
        self._cameras: Mapping[str, CameraWorker] = {}
        self._parts = ExitStack()
        self._heartbeat = Heartbeat()
        self._stats_due_s = 0.0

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
        if not self._publisher.is_alive:
            raise ApplianceError("publishing has failed; the service stops, so as to be restarted")
        progress = [camera.is_making_progress() for camera in self._cameras.values()]
        is_running = all(progress) and now_s - self._publisher.progress_s < STALLED_S
        if is_running:
            systemd.notify("WATCHDOG=1")
        if now_s >= self._stats_due_s:
            self._stats_due_s = now_s + STATS_EVERY_S
            self._evidence.maintain()
            self._publisher.post(UpdateStats())
        for camera in self._cameras.values():
            camera.check_health(now_s)
        for loss in self.history.take_losses():
            self._health.report_once("state", "", loss)
        self._health.report("disk", "", self._publisher.stats.get("disk_error"))
        self._health.report("delivery", "", "; ".join(self._publisher.alert_problems()))
        self._heartbeat.beat(self.settings.heartbeat, is_running and self._can_alert(), now_s)
        self._restore_folder()
        return min(self._stats_due_s - now_s, systemd.watchdog_s() / 3, HEALTH_EVERY_S)

    def report_reload(self, refusal: str | None) -> None:
        if refusal:
            # Each refusal is a new event, since its cause may be another.
            self._health.report("config", "", None)
        self._health.report("config", "", refusal)

    def apply_masks(self, settings: Settings) -> None:
        """First at any reload, so that a camera which then stops stores nothing unmasked."""
        self._evidence.set_cameras(settings.cameras)

    def can_adopt(self, settings: Settings) -> bool:
        """Whether `adopt` will do, or the service must be restarted."""
        adoptable = {key: getattr(self.settings, key) for key in _ADOPTABLE}
        return settings.model_copy(update=adoptable) == self.settings

    def adopt(self, settings: Settings) -> None:
        """Rules change under the running pipelines. Only a camera with a new source reconnects.

        If only shapes differ, it may be called from another thread, one call at a time.
        """
        self._stop_cameras(
            [
                name
                for name, old in self.settings.cameras.items()
                if name not in settings.cameras or not _is_same_source(old, settings.cameras[name])
            ]
        )
        self.settings, self._digest = settings, settings.digest
        self._evidence.configure(settings.retention)
        self.history.configure(settings.retention)
        for name, camera in self._cameras.items():
            camera.configure(settings.cameras[name], settings.timezone)
        self._publisher.post(Configure(settings))
        self._start_cameras()
        self._stats_due_s = min(self._stats_due_s, time.monotonic() + FIRST_STATS_S)

    def camera_view(self, name: str) -> CameraView | None:
        camera = self._cameras.get(name)
        return camera.view() if camera else None

    def learnt_overlay(self, name: str) -> Overlay | None:
        camera = self._cameras.get(name)
        return camera.learnt_overlay() if camera else None

    def recent_events(self) -> list[EventJson]:
        """The latest message of each, newest first."""
        return self._publisher.recent_events()

    def evidence_path(self, message: EventJson, kind: Literal["snapshot", "clip"]) -> Path | None:
        """None if the file is gone, or its camera now has `evidence: none`."""
        name, camera = message.get(kind), self.settings.cameras.get(message["camera"])
        if not name or (camera and camera.evidence == "none"):
            return None
        return path if (path := self.settings.state_dir / name).is_file() else None

    @property
    def stats(self) -> Mapping[str, Any]:
        """As last published. Empty for the first seconds."""
        return self._publisher.stats

    def problems(self) -> list[Problem]:
        """What stops the device from doing its job: open `health` events, and what they await."""
        found = {(each.label, each.camera): each for each in self._health.problems()}
        for name, camera in self._cameras.items():
            if not (view := camera.view()).status.is_online:
                reason = view.last_error or "no picture yet"
                found.setdefault(("offline", name), Problem("offline", name, reason))
        if time.monotonic() - self._publisher.progress_s >= STALLED_S:
            found["delivery", ""] = Problem("delivery", "", "publishing is stuck")
        if self.settings.mqtt.is_on and self._is_refused():
            reason = self.stats.get("broker_error") or "not connected"
            found["broker", ""] = Problem("broker", "", reason)
        return list(found.values())

    def _start(self, parts: ExitStack) -> None:
        settings = self.settings
        self._system, self._digest = SystemStats(settings.state_dir), settings.digest
        folder = settings.state_dir / DEVICE_FOLDER
        self._state_lock, self._control = parts.enter_context(ExitStack()), ExitStack()
        self._state_lock.enter_context(control.state_lock(folder))
        cores = min(usable_cores(), len(settings.cameras))
        opened = open_accelerator(settings.accelerator, settings.state_dir, cores)
        self._accelerator = TimedAccelerator(parts.enter_context(closing(opened)), cores)
        self._evidence = evidence = EvidenceStore(settings.state_dir, settings.retention)
        parts.callback(evidence.background.finish, STOP_TIMEOUT_S)
        self.history = history = History(settings.state_dir, settings.retention)
        outbox = parts.enter_context(closing(Outbox(folder / "outbox.sqlite")))
        self._publisher = publisher = Publisher(
            settings, outbox, self._on_command, self._read_stats, history.add
        )
        history.start(publisher.recent_records())
        parts.callback(history.close)
        self.verdicts = Verdicts(publisher, history, lambda: self._cameras)
        parts.callback(self.verdicts.close)
        self.verdicts.listen(publisher.answer)
        self._health = HealthEvents(publisher)
        budget = Budget(self._accelerator)
        self._shared = SharedParts(
            settings.state_dir, self._accelerator, budget, publisher, evidence, self._health
        )
        publisher.start()
        parts.callback(publisher.stop)
        parts.callback(lambda: self._stop_cameras(list(self._cameras)))
        self._start_cameras()
        self._stats_due_s = time.monotonic() + FIRST_STATS_S
        parts.enter_context(self._control)
        self._listen(folder)
        log.info("%s runs on %s", settings.device, self._accelerator.name)

    def _can_alert(self) -> bool:
        """Whether a fall would now be seen, and reach someone."""
        needs_broker = self.settings.mqtt.is_on and not self.settings.notify
        return (
            all(camera.view().status.is_online for camera in self._cameras.values())
            and not self._health.is_open("offline", "slow", "delivery")
            and not (needs_broker and self._is_refused())
        )

    def _is_refused(self) -> bool:
        return not self._publisher.is_connected or bool(self.stats.get("broker_error"))

    def _listen(self, folder: Path) -> None:
        self._control.enter_context(control.listening(folder, self._send_test_event))
        self._had_socket = control.has_socket(folder)

    def _restore_folder(self) -> None:
        """Restores the lock and the control socket of a state folder that was deleted."""
        folder = self.settings.state_dir / DEVICE_FOLDER
        if self._had_socket and not control.has_socket(folder):
            self._control.close()
            self._state_lock.close()
            self._state_lock.enter_context(control.state_lock(folder))
            self._listen(folder)

    def _start_cameras(self) -> None:
        for warning in find_warnings(self.settings):
            log.warning("%s", warning)
        running, timezone, stopped = self._cameras, self.settings.timezone, self._stopped_pipelines
        self._cameras = {
            name: running.get(name)
            or CameraWorker(name, camera, timezone, self._shared, stopped.get(name))
            for name, camera in self.settings.cameras.items()
        }
        stopped.clear()
        for name in self._cameras.keys() - running.keys():
            self._cameras[name].start()

    def _stop_cameras(self, names: Collection[str]) -> None:
        stopping = [self._cameras[name] for name in names]
        self._cameras = {name: each for name, each in self._cameras.items() if name not in names}
        for camera in stopping:
            camera.request_stop()
        deadline_s = time.monotonic() + STOP_TIMEOUT_S
        for camera in stopping:
            self._health.end_all(camera.name)
            if pipeline := camera.join(deadline_s):
                self._stopped_pipelines[camera.name] = pipeline

    def _read_stats(self) -> dict[str, Any]:
        cost_s, detector_s = self._accelerator.cost_s("tsm"), self._accelerator.cost_s("detector")
        unsaved = (camera.save_error for camera in self._cameras.values())
        return self._system.read() | {
            "config": self._digest,
            "accelerator": self._accelerator.name,
            "inference_ms": cost_s and round(1000 * cost_s, 2),
            "detector_accelerator": self._accelerator.name_for("detector"),
            "detector_ms": detector_s and round(1000 * detector_s, 2),
            "disk_error": next(
                filter(None, (self._evidence.error, *unsaved, self.history.error)), None
            ),
            "heartbeat_error": self._heartbeat.error,
            "cameras": {name: camera.stats() for name, camera in self._cameras.items()},
        }

    def _on_command(self, command: commands.Command) -> None:
        if isinstance(command, commands.Feedback):
            if command.event_id is None:
                self.verdicts.give_on_latest(command.verdict, command.camera)
            else:
                self.verdicts.give(command.event_id, command.verdict, command.camera)
        elif camera := self._cameras.get(command.camera):
            camera.armed_by_command = command.is_armed
            log.info("%s: %s by command", camera.name, "armed" if command.is_armed else "disarmed")

    def _send_test_event(self, name: str, label: str) -> str:
        if (camera := self._cameras.get(name)) is None:
            raise UsageError(
                f'the service has no camera "{name}"; {suggestion(name, self._cameras)}'
            )
        view = camera.view()
        event = test_event.create(label, view.settings, view.status.taught or ())
        return test_event.publish(self._publisher, self.settings, camera.record_snapshot(event))


def _is_same_source(old: CameraSettings, new: CameraSettings) -> bool:
    return all(getattr(old, key) == getattr(new, key) for key in SourceSettings.model_fields)
