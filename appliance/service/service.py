"""The service: starts the parts of a device in order, monitors them, and stops them in reverse."""

import logging
import statistics
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Literal

from appliance.accelerators import open_accelerator
from appliance.anomaly.thresholds import Overlay
from appliance.config import CameraSettings, Settings
from appliance.config.camera import SourceSettings
from appliance.config.fields import suggestion
from appliance.config_warnings import find_warnings
from appliance.cores import usable_cores
from appliance.errors import ApplianceError, UsageError
from appliance.evidence.store import EvidenceStore
from appliance.history.store import History
from appliance.inference.model import Network
from appliance.publish import commands
from appliance.publish.outbox import Outbox
from appliance.publish.outbox_file import EventJson
from appliance.publish.publisher import Configure, EndOpenEvents, Publisher, UpdateStats
from appliance.service import control, health, systemd, test_event
from appliance.service.camera_thread import SharedParts
from appliance.service.health import (
    STALLED_S,
    CameraHealth,
    CameraView,
    HealthEvents,
    Problem,
    SystemStats,
)
from appliance.service.heartbeat import Heartbeat
from appliance.service.live_view import LiveView
from appliance.service.pool import STOP_TIMEOUT_S, WorkerPool
from appliance.service.verdicts import Verdicts
from appliance.service.worker import WorkerReport
from appliance.storage import DEVICE_FOLDER

log = logging.getLogger(__name__)

STATS_EVERY_S = 10.0
# Soon enough to be useful, and late enough for the frame rate to mean something.
FIRST_STATS_S = 2.0
HEALTH_EVERY_S = 2.0
# A change to any other key restarts the service.
_ADOPTABLE = ("cameras", "retention", "timezone", "web", "notify", "heartbeat")


class Service:
    """Enter it, and call `tick` as often as that asks, from one thread.

    `camera_view`, `live_view`, `learnt_overlay`, `recent_events`, `evidence_path`, `problems`,
    `stats`, `history` and `verdicts` are for any thread.
    """

    def __init__(self, settings: Settings, pool: WorkerPool) -> None:
        self.settings, self._pool = settings, pool
        self._cameras: Mapping[str, CameraHealth] = {}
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
        is_running = self._pool.supervise() and now_s - self._publisher.progress_s < STALLED_S
        if is_running:
            systemd.notify("WATCHDOG=1")
        if now_s >= self._stats_due_s:
            self._stats_due_s = now_s + STATS_EVERY_S
            self._evidence.maintain()
            self._publisher.post(UpdateStats())
        views, cameras = self._views(), self.settings.cameras
        for name, camera in self._cameras.items():
            camera.check(views.get(name) or CameraView(), cameras[name], self._health)
        for loss in self.history.take_losses():
            self._publisher.post(health.once("state", "", loss))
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
        self._pool.apply_masks(settings.cameras)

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
        self._publisher.post(Configure(settings))
        self._start_cameras()
        self._stats_due_s = min(self._stats_due_s, time.monotonic() + FIRST_STATS_S)

    def camera_view(self, name: str) -> CameraView | None:
        worker = self._pool.homes.get(name)
        return worker.report().cameras.get(name) if worker else None

    def live_view(self, name: str, shown_stamp: str = "") -> LiveView | None:
        """None if there is no frame, or none but the one with this stamp."""
        worker = self._pool.homes.get(name)
        return worker.live_view(name, shown_stamp) if worker else None

    def learnt_overlay(self, name: str) -> Overlay | None:
        worker = self._pool.homes.get(name)
        return worker.learnt_overlay(name) if worker else None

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
        for name, view in self._views().items():
            if not view.status.is_online:
                reason = view.last_error or "no picture yet"
                found.setdefault(("offline", name), Problem("offline", name, reason))
        if time.monotonic() - self._publisher.progress_s >= STALLED_S:
            found["delivery", ""] = Problem("delivery", "", "publishing is stuck")
        if self.settings.mqtt.is_on and self._is_refused():
            reason = self.stats.get("broker_error") or "not connected"
            found["broker", ""] = Problem("broker", "", reason)
        return list(found.values())

    def _start(self, parts: ExitStack) -> None:
        settings, pool = self.settings, self._pool
        self._digest = settings.digest
        folder = settings.state_dir / DEVICE_FOLDER
        self._state_lock, self._control = parts.enter_context(ExitStack()), ExitStack()
        self._state_lock.enter_context(control.state_lock(folder))
        # Before the publisher, which waits only so long for the cameras.
        is_own_process = pool.prepare(settings) == 1
        self._system = SystemStats(settings.state_dir, pool.processes)
        parallel = min(usable_cores(), len(settings.cameras)) if is_own_process else 1
        opened = open_accelerator(settings.accelerator, settings.state_dir, parallel)
        self._accelerator = parts.enter_context(closing(opened))
        self._evidence = evidence = EvidenceStore(settings.state_dir, settings.retention)
        parts.callback(evidence.background.finish, STOP_TIMEOUT_S)
        self.history = history = History(settings.state_dir, settings.retention)
        outbox = parts.enter_context(closing(Outbox(folder / "outbox.sqlite")))
        self._publisher = publisher = Publisher(
            settings, outbox, self._on_command, self._read_stats, history.add
        )
        history.start(publisher.recent_records())
        parts.callback(history.close)
        self.verdicts = Verdicts(publisher, history, lambda: pool.homes)
        parts.callback(self.verdicts.close)
        self.verdicts.listen(publisher.answer)
        self._health = HealthEvents(publisher)
        pool.open(SharedParts(settings.state_dir, self._accelerator, publisher.post, evidence))
        parts.callback(pool.finish_evidence)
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
            all(view.status.is_online for view in self._views().values())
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
        self._cameras = {
            name: self._cameras.get(name) or CameraHealth(name) for name in self.settings.cameras
        }
        self._pool.assign(self.settings, self._publisher.is_armed_by_command)

    def _stop_cameras(self, names: Collection[str]) -> None:
        self._cameras = {name: each for name, each in self._cameras.items() if name not in names}
        self._pool.stop(names)
        for name in names:
            self._health.end_all(name)
            self._publisher.post(EndOpenEvents(name, "shutdown"))

    def _views(self) -> dict[str, CameraView]:
        return _views_in(self._pool.reports())

    def _read_stats(self) -> dict[str, Any]:
        reports = self._pool.reports()
        views = _views_in(reports)
        disk_errors = (
            self._evidence.error,
            *(report.evidence_error for report in reports),
            *(view.save_error for view in views.values()),
            self.history.error,
        )
        return self._system.read(self._pool.processes) | {
            "config": self._digest,
            "accelerator": self._accelerator.name,
            "inference_ms": _cost_ms(reports, "tsm"),
            "detector_accelerator": self._accelerator.name_for("detector"),
            "detector_ms": _cost_ms(reports, "detector"),
            "disk_error": next(filter(None, disk_errors), None),
            "heartbeat_error": self._heartbeat.error,
            "cameras": {
                name: camera.stats(views.get(name) or CameraView())
                for name, camera in self._cameras.items()
            },
        }

    def _on_command(self, command: commands.Command) -> None:
        if isinstance(command, commands.Feedback):
            if command.event_id is None:
                self.verdicts.give_on_latest(command.verdict, command.camera)
            else:
                self.verdicts.give(command.event_id, command.verdict, command.camera)
        else:
            self._pool.arm(command.camera, command.is_armed)
            state = "armed" if command.is_armed else "disarmed"
            log.info("%s: %s by command", command.camera, state)

    def _send_test_event(self, name: str, label: str) -> str:
        settings, worker, view = self.settings, self._pool.homes.get(name), self.camera_view(name)
        if not (worker and view and name in settings.cameras):
            raise UsageError(
                f'the service has no camera "{name}"; {suggestion(name, self._cameras)}'
            )
        event = test_event.create(label, settings.cameras[name], view.status.taught or ())
        worker.post_with_snapshot(name, event, test_event.TEST_FIELDS)
        return test_event.see_through(self._publisher, settings, name, event)


def _views_in(reports: Collection[WorkerReport]) -> dict[str, CameraView]:
    return {name: view for report in reports for name, view in report.cameras.items()}


def _cost_ms(reports: Collection[WorkerReport], network: Network) -> float | None:
    costs_s = [cost_s for report in reports if (cost_s := report.costs_s.get(network))]
    return round(1000 * statistics.median(costs_s), 2) if costs_s else None


def _is_same_source(old: CameraSettings, new: CameraSettings) -> bool:
    return all(getattr(old, key) == getattr(new, key) for key in SourceSettings.model_fields)
