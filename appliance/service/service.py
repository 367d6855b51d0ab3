"""Starts the parts of a device in order, watches over them, and stops them in reverse."""

import logging
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Literal

from appliance.accelerators import open_accelerator
from appliance.config import Settings
from appliance.config.section import suggestion
from appliance.errors import ApplianceError, UsageError
from appliance.evidence.background import Background
from appliance.evidence.store import EvidenceStore
from appliance.publish import commands
from appliance.publish.courier import Courier
from appliance.publish.entry import Message
from appliance.publish.outbox import Outbox
from appliance.publish.publisher import Publisher
from appliance.service import control, systemd
from appliance.service.budget import Budget, TimedAccelerator, usable_cores
from appliance.service.camera import CameraWorker, Shared
from appliance.service.claim import claimed
from appliance.service.condition import STALLED_S
from appliance.service.health import Health
from appliance.storage import DEVICE_FOLDER

log = logging.getLogger(__name__)

STATS_EVERY_S = 10.0
# Soon enough to be useful, and late enough for the frame rate to mean something.
FIRST_STATS_S = 2.0
STOP_PATIENCE_S = 10.0
MOST_WAITING_FEEDBACK = 100


class Service:
    """`run` does it all. Or enter it, and call `tick` as often as that asks, from one thread."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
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
        return min(self._stats_due_s - now_s, systemd.watchdog_s() / 3)

    def can_adopt(self, settings: Settings) -> bool:
        """Whether `adopt` will do, or the service must start anew."""
        return settings.model_copy(update={"cameras": self.settings.cameras}) == self.settings

    def adopt(self, settings: Settings) -> None:
        """Cameras whose settings are the same carry on, with their events open."""
        if settings == self.settings:
            return
        self._page.close()
        old = self.settings.cameras
        self._stop_cameras([name for name in old if settings.cameras.get(name) != old[name]])
        self.settings, self._digest = settings, settings.digest
        self._shared.courier.post(lambda publisher: publisher.board.configure(settings))
        self._start_cameras()
        self._open_page()
        self._stats_due_s = min(self._stats_due_s, time.monotonic() + FIRST_STATS_S)

    def recent_events(self) -> list[Message]:
        """The latest message of each, newest first."""
        return self._shared.courier.ask(lambda publisher: publisher.journal.recent_events())

    def evidence_path(self, event_id: str, kind: Literal["snapshot", "clip"]) -> Path | None:
        entry = self._publisher.journal.history.recent.get(event_id)
        if entry is None or kind not in entry.message:
            return None
        path = self.settings.state_dir / str(entry.message[kind])
        return path if path.is_file() else None

    def _start(self, parts: ExitStack) -> None:
        settings = self.settings
        self._health, self._digest = Health(settings.state_dir), settings.digest
        folder = settings.state_dir / DEVICE_FOLDER
        parts.enter_context(claimed(folder))
        cores = min(usable_cores(), len(settings.cameras))
        opened = open_accelerator(settings.accelerator, settings.state_dir, cores)
        self._accelerator = TimedAccelerator(parts.enter_context(closing(opened)), cores)
        evidence = EvidenceStore(settings.state_dir, settings.retention)
        parts.callback(evidence.background.finish, STOP_PATIENCE_S)
        self._feedback = Background("feedback", MOST_WAITING_FEEDBACK)
        parts.callback(self._feedback.finish, 0)
        outbox = parts.enter_context(closing(Outbox(folder / "outbox.sqlite")))
        self._publisher = Publisher(settings, outbox, self._obey, self._read_stats)
        courier = Courier(self._publisher)
        budget = Budget(self._accelerator)
        self._shared = Shared(
            settings.state_dir, settings.timezone, self._accelerator, budget, courier, evidence
        )
        courier.start()
        parts.callback(courier.stop)
        parts.callback(lambda: self._stop_cameras(list(self.cameras)))
        self._start_cameras()
        self._stats_due_s = time.monotonic() + FIRST_STATS_S
        parts.enter_context(control.listening(folder, self._send_test_event))
        parts.callback(self._page.close)
        self._open_page()
        log.info("%s runs on %s", settings.device, self._accelerator.name)

    def _start_cameras(self) -> None:
        is_armed = self._publisher.board.is_armed_by_command
        running = self.cameras
        self.cameras = {
            name: running.get(name) or CameraWorker(name, camera, self._shared, is_armed(name))
            for name, camera in self.settings.cameras.items()
        }
        for name in self.cameras.keys() - running.keys():
            self.cameras[name].start()

    def _stop_cameras(self, names: Collection[str]) -> None:
        stopping = [self.cameras[name] for name in names]
        self.cameras = {name: each for name, each in self.cameras.items() if name not in names}
        for camera in stopping:
            camera.ask_to_stop()
        deadline_s = time.monotonic() + STOP_PATIENCE_S
        for camera in stopping:
            camera.join(deadline_s)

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
        return self._health.read() | {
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
        elif not self._feedback.offer(lambda: camera.mark_normal(command.event_id)):
            log.warning("%s: ignored feedback: too much is waiting", camera.name)

    def _send_test_event(self, name: str, label: str) -> None:
        if name not in self.cameras:
            raise UsageError(
                f'the service has no camera "{name}"; {suggestion(name, self.cameras)}'
            )
        self.cameras[name].pretend(label)
