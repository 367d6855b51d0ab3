"""A worker in a process of its own, which is started again if it crashes or hangs.

    the service:  WorkerProcess ──▶ _ChildWorker    settings, commands and requests for pictures
                  _Listener     ◀── _ChildWorker    events, reports and passes for the accelerator

Workers are forked from a fork server that has imported the modules, so they share that memory.
"""

import copyreg
import faulthandler
import fcntl
import gc
import logging
import math
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, cast
from zoneinfo import ZoneInfo

import psutil

from appliance.accelerators.backend import Pass
from appliance.accelerators.cpu import Cpu
from appliance.accelerators.supervisor import PASS_TIMEOUT_S, BorrowedDevice, Supervisor
from appliance.anomaly.thresholds import Overlay
from appliance.backoff import Backoff
from appliance.child_process import EXIT_TIMEOUT_S, describe_exit
from appliance.config import CameraSettings
from appliance.config.settings import RetentionSettings, system_timezone
from appliance.errors import AcceleratorError, ApplianceError
from appliance.events import Event
from appliance.evidence.recorder import Outcome
from appliance.evidence.store import EvidenceStore
from appliance.frame import Image
from appliance.inference.model import NETWORKS, Network, State
from appliance.publish.publisher import AddEvent, EndAfterCrash, Request, SetStatus
from appliance.publish.state import CameraStatus
from appliance.service import health, systemd
from appliance.service.camera_thread import MIN_STABLE_S, SharedParts
from appliance.service.channel import Channel, NoAnswerError
from appliance.service.health import CameraView
from appliance.service.live_view import LiveView
from appliance.service.worker import Assignment, Worker, WorkerReport

log = logging.getLogger(__name__)

REPORT_EVERY_S = 0.5
ANSWER_TIMEOUT_S = 10
FIRST_RESTART_S, MAX_RESTART_S = 0.5, 60.0
# A worker that was only paused along with the service has reported again by then.
KILL_AFTER_S = 3 * REPORT_EVERY_S

# Before a worker that hangs is killed, the log shows where every thread was.
_DUMP_THREADS = signal.SIGUSR1
_FORK_SERVER = multiprocessing.get_context("forkserver")


@cache
def can_start_processes() -> bool:
    """The first call starts the fork server, and waits for its imports."""
    _FORK_SERVER.set_forkserver_preload(["appliance.cli", __name__])
    # The zone in a file with no name, such as a container's /etc/localtime, does not pickle.
    copyreg.pickle(
        ZoneInfo, lambda zone: (system_timezone, ()) if zone.key == "local" else zone.__reduce__()
    )
    try:
        if Path(sys.path[0]).absolute() != Path.cwd():
            # Or the fork server would look for its modules in the current folder first.
            os.environ["PYTHONSAFEPATH"] = "1"
        (probe := _FORK_SERVER.Process()).start()
        probe.join()
    except (OSError, EOFError) as error:
        log.warning("no worker process can be started (%s), so the cameras share one", error)
        return False
    return True


class WorkerProcess:
    """Has the methods of `Worker`. It keeps the assignment, for the process after a crash."""

    def __init__(self) -> None:
        self.processes: tuple[psutil.Process, ...] = ()
        """Its own and the fork server, while it runs."""
        self._assignment: Assignment
        self._listener = _Listener()
        self._channel: Channel[_ChildWorker] | None = None
        self._stuck_since_s: float | None = None
        self._kill_reason: str | None = None
        self._lock = threading.Lock()
        """A change reaches either the running process or the assignment of the next."""
        self._has_started, self._is_closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_running, name="worker", daemon=True)

    def open(self, shared: SharedParts) -> None:
        with self._lock:
            self._listener.shared = shared
            if self._channel:
                self._channel.notify(_ChildWorker.connect, shared.state_dir, self._device_names())

    def assign(self, assignment: Assignment) -> None:
        with self._lock:
            self._assignment = assignment
            if self._channel:
                self._channel.notify(Worker.assign, assignment)
            elif not self._thread.ident:
                self._thread.start()

    def request_stop(self, names: Collection[str]) -> None:
        with self._lock:
            kept = {
                name: each for name, each in self._assignment.cameras.items() if name not in names
            }
            self._assignment = replace(self._assignment, cameras=kept)
            if self._channel:
                self._channel.notify(Worker.request_stop, names)

    def join(self, deadline_s: float) -> None:
        if channel := self._channel:
            try:
                channel.call(_until(deadline_s), Worker.join, deadline_s)
            except NoAnswerError:
                self._kill(channel, "did not stop a camera")
        # Without the stopped cameras, whose views must not pass for those of their successors.
        self._listener.report = self.report()

    def finish_evidence(self, deadline_s: float) -> None:
        """Waits for the clips that are being written."""
        if channel := self._channel:
            with suppress(NoAnswerError):
                channel.call(_until(deadline_s), _ChildWorker.finish_evidence, deadline_s)

    def close(self) -> None:
        """Ends the process. Its cameras should have stopped."""
        with self._lock:
            self._is_closed.set()
            if self._channel:
                self._channel.disconnect()
        self._thread.join(ANSWER_TIMEOUT_S)

    def apply_masks(self, cameras: Mapping[str, CameraSettings]) -> None:
        if channel := self._channel:
            channel.notify(_ChildWorker.apply_masks, cameras)

    def supervise(self) -> bool:
        """A camera that hangs costs only this process, so the service itself stays well."""
        if not (channel := self._channel):
            return True
        now_s, views = time.monotonic(), self.report().cameras.values()
        if self._listener.silent_s < health.STALLED_S and not any(each.is_stuck for each in views):
            self._stuck_since_s = None
            channel.notify(_ChildWorker.refresh, self._device_names())
        elif self._stuck_since_s is None:
            self._stuck_since_s = now_s
            self._signal(_DUMP_THREADS)
        elif now_s - self._stuck_since_s >= KILL_AFTER_S:
            self._kill(channel, f"was stuck for over {health.STALLED_S:.0f} s")
        return True

    def report(self) -> WorkerReport:
        """The latest that has come, so it never waits."""
        latest, assignment = self._listener.report, self._assignment
        views = {
            name: latest.cameras.get(name)
            or CameraView(CameraStatus(is_armed=name not in assignment.disarmed))
            for name in assignment.cameras
        }
        return replace(latest, cameras=views)

    def arm(self, name: str, is_armed: bool) -> None:
        with self._lock:
            disarmed = self._assignment.disarmed
            disarmed = disarmed - {name} if is_armed else disarmed | {name}
            self._assignment = replace(self._assignment, disarmed=disarmed)
            if self._channel:
                self._channel.notify(Worker.arm, name, is_armed)

    def dismiss(self, name: str, event_id: str) -> bool:
        # A button that was pressed while the device was away is read as the cameras start.
        self._has_started.wait(ANSWER_TIMEOUT_S)
        if not (channel := self._channel):
            raise ApplianceError(f"{name} is restarting; give the verdict again")
        return channel.call(2 * health.STALLED_S, Worker.dismiss, name, event_id)

    def live_view(self, name: str, shown_stamp: str) -> LiveView | None:
        with suppress(NoAnswerError):
            if channel := self._responsive_channel():
                return channel.call(ANSWER_TIMEOUT_S, Worker.live_view, name, shown_stamp)
        return None

    def learnt_overlay(self, name: str) -> Overlay | None:
        with suppress(NoAnswerError):
            if channel := self._responsive_channel():
                return channel.call(ANSWER_TIMEOUT_S, Worker.learnt_overlay, name)
        return None

    def post_with_snapshot(self, name: str, event: Event, fields: Mapping[str, Any]) -> None:
        if channel := self._responsive_channel():
            channel.call(ANSWER_TIMEOUT_S, Worker.post_with_snapshot, name, event, fields)
        else:
            self._listener.shared.post(AddEvent(name, event, fields))

    def _responsive_channel(self) -> "Channel[_ChildWorker] | None":
        """The page has few threads, and must not spend them on a worker that has fallen silent."""
        return self._channel if self._listener.silent_s < ANSWER_TIMEOUT_S else None

    def _device_names(self) -> dict[Network, str]:
        accelerator = self._listener.shared.accelerator
        return {network: accelerator.name_for(network) for network in NETWORKS}

    def _signal(self, number: signal.Signals) -> None:
        for process in self.processes[:1]:
            with suppress(psutil.Error):
                process.send_signal(number)

    def _kill(self, channel: "Channel[_ChildWorker]", reason: str) -> None:
        if channel.is_connected:
            self._kill_reason = reason
            self._signal(signal.SIGKILL)
            # A process that waits for a driver does not die until that returns.
            channel.disconnect()

    def _keep_running(self) -> None:
        restart = Backoff(FIRST_RESTART_S, MAX_RESTART_S)
        while not self._is_closed.wait(restart.wait_s):
            began_s = time.monotonic()
            try:
                reason = self._run_process()
            except (OSError, EOFError, psutil.Error) as error:
                reason = f"cannot be started ({error})"
            is_news = restart.fail_after(time.monotonic() - began_s, MIN_STABLE_S)
            views = self.report().cameras
            self._listener.report_crash(views, f"its worker process {reason}", is_news)

    def _run_process(self) -> str:
        """Until it has ended, and all that it sent has been handled. Returns why it ended."""
        parallel = math.ceil(self._assignment.cores * self._assignment.share)
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                child = _FORK_SERVER.Process(target=_run_child, args=(theirs, parallel))
                child.start()
            process = psutil.Process(child.pid)
            self.processes = process, psutil.Process(process.ppid())
            channel = Channel[_ChildWorker](ours, ANSWER_TIMEOUT_S)
            self._take_over(channel)
            channel.serve(self._listener)
        self._channel = None
        child.join(EXIT_TIMEOUT_S)
        # Not by `child`, which counts as dead as soon as the fork server is.
        self._signal(signal.SIGKILL)
        self.processes = ()
        child.join(EXIT_TIMEOUT_S)
        return self._kill_reason or f"crashed ({describe_exit(child.exitcode or 0)})"

    def _take_over(self, channel: "Channel[_ChildWorker]") -> None:
        self._stuck_since_s = self._kill_reason = None
        self._listener.heard_s = time.monotonic()
        with self._lock:
            if self._is_closed.is_set():
                channel.disconnect()
            state_dir = self._listener.shared.state_dir
            channel.notify(_ChildWorker.connect, state_dir, self._device_names())
            channel.notify(Worker.assign, self._assignment)
            self._channel = channel
        self._has_started.set()


def _until(deadline_s: float) -> float:
    """With time for the answer to come."""
    return max(deadline_s - time.monotonic(), 0.0) + EXIT_TIMEOUT_S


class _Listener:
    """The service's end of the channel."""

    def __init__(self) -> None:
        self.shared: SharedParts
        self.report, self.heard_s = WorkerReport({}, {}), time.monotonic()
        self._snapshots: dict[str, Outcome] = {}
        """By file name, those that are still being written."""

    @property
    def silent_s(self) -> float:
        return time.monotonic() - self.heard_s

    def take_report(self, report: WorkerReport) -> None:
        self.report, self.heard_s = report, time.monotonic()

    def post(self, requests: list[Request], awaited: Mapping[int, str]) -> None:
        """`awaited` names, by its request's index, each snapshot that `end_snapshot` will end."""
        for index, name in awaited.items():
            outcome = self._snapshots[name] = Outcome()
            requests[index] = replace(cast(AddEvent, requests[index]), pending_snapshot=outcome)
        self.shared.post(*requests)

    def end_snapshot(self, name: str, missing: tuple[str, ...]) -> None:
        self._snapshots.pop(name).set_result(missing)

    def count_evidence(self, written_bytes: int) -> None:
        self.shared.evidence.count(written_bytes)

    def run_on_device(self, name: str, network: Network, crop: Image, state: State | None) -> Pass:
        if not isinstance(accelerator := self.shared.accelerator, Supervisor):
            raise AcceleratorError(f"{name} no longer serves")
        return accelerator.run_on_device(name, network, crop, state)

    def report_crash(self, views: Mapping[str, CameraView], problem: str, is_news: bool) -> None:
        """Publishes what the worker no longer can, for the cameras that it was still running."""
        for name in list(self._snapshots):
            is_written = self.shared.evidence.has(name)
            self.end_snapshot(name, ("clip",) if is_written else ("snapshot", "clip"))
        self.report = WorkerReport({name: view.lost(problem) for name, view in views.items()}, {})
        for name, view in self.report.cameras.items():
            log.error("%s: %s", name, problem)
            self.shared.post(EndAfterCrash(name), SetStatus(name, view.status))
            if is_news:
                self.shared.post(health.gap(name, problem))


class _ChildWorker(Worker):
    """The worker's end. It has its own interpreters, and writes its own evidence."""

    def __init__(self, channel: Channel[_Listener], parallel: int) -> None:
        super().__init__()
        self._channel = channel
        self._device = BorrowedDevice(
            Cpu(parallel),
            lambda *request: channel.call(2 * PASS_TIMEOUT_S, _Listener.run_on_device, *request),
        )
        self._reporter = threading.Thread(target=self._keep_reporting, name="reports", daemon=True)

    def connect(self, state_dir: Path, device_names: Mapping[Network, str]) -> None:
        self._device.names = device_names
        evidence = EvidenceStore(
            state_dir,
            RetentionSettings(),
            lambda written_bytes: self._channel.notify(_Listener.count_evidence, written_bytes),
        )
        self.open(SharedParts(state_dir, self._device, self._post, evidence))
        if not self._reporter.ident:
            self._reporter.start()

    def apply_masks(self, cameras: Mapping[str, CameraSettings]) -> None:
        self._shared.evidence.set_cameras(cameras)

    def refresh(self, device_names: Mapping[Network, str]) -> None:
        self._device.names, evidence = device_names, self._shared.evidence
        if evidence.background.is_idle:
            evidence.background.offer(evidence.has_room)

    def finish_evidence(self, deadline_s: float) -> None:
        self._shared.evidence.background.finish(max(deadline_s - time.monotonic(), 0.0))

    def _keep_reporting(self) -> None:
        while True:
            time.sleep(REPORT_EVERY_S)
            self._channel.notify(_Listener.take_report, self.report())

    def _post(self, *requests: Request) -> None:
        """A future cannot be sent, so a snapshot's outcome follows its event."""
        plain, awaited, outcomes = list(requests), dict[int, str](), dict[str, Outcome]()
        for index, request in enumerate(requests):
            if isinstance(request, AddEvent) and request.pending_snapshot:
                awaited[index] = name = request.fields["snapshot"]
                outcomes[name] = request.pending_snapshot
                plain[index] = replace(request, pending_snapshot=None)
        self._channel.notify(_Listener.post, plain, awaited)
        for name, outcome in outcomes.items():
            outcome.add_done_callback(partial(self._end_snapshot, name))

    def _end_snapshot(self, name: str, outcome: Outcome) -> None:
        self._channel.notify(_Listener.end_snapshot, name, outcome.result())


def _run_child(end: socket.socket, parallel: int) -> None:
    # A collection would touch, and so copy, every page that is shared with the fork server.
    gc.freeze()
    # A terminal signals the whole group, and the service needs its workers while it shuts down.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    faulthandler.register(_DUMP_THREADS)
    _die_with_service()
    systemd.set_up_logging()
    end.set_inheritable(False)
    channel = Channel[_Listener](end)
    channel.serve(_ChildWorker(channel, parallel))


def _die_with_service() -> None:
    """The kernel sends SIGKILL when the service's end of a pipe closes, even to a hung process."""
    service = multiprocessing.parent_process()
    assert service
    fcntl.fcntl(service.sentinel, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(service.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(service.sentinel, fcntl.F_SETFL, os.O_ASYNC)
