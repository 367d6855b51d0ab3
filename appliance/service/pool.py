"""The worker pool: how many processes there are, and which cameras each one runs.

Much of the analysis holds Python's global interpreter lock, so a process uses about one core.
"""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import psutil

from appliance.background import in_background
from appliance.config import CameraSettings, Settings
from appliance.cores import requested_jobs, usable_cores
from appliance.service.camera_thread import SharedParts
from appliance.service.worker import Assignment, Worker, WorkerReport

if TYPE_CHECKING:
    # It is imported only where it is needed, which spares a single process over a megabyte.
    from appliance.service.worker_process import WorkerProcess

STOP_TIMEOUT_S = 10.0
# A board's cores are slow, so each of its few cameras gets a process. A server's core carries many,
# and further processes would only cost memory.
BOARD_CORES, CAMERAS_PER_WORKER = 4, 4
# A worker's own cost with its part of the fork server's, and how much of the memory that may take.
WORKER_BYTES, MAX_MEMORY_SHARE = 60e6, 0.25

AnyWorker: TypeAlias = "Worker | WorkerProcess"


def worker_count(cameras: int, cores: int, memory_bytes: float) -> int:
    useful = max(min(cameras, BOARD_CORES), math.ceil(cameras / CAMERAS_PER_WORKER))
    return max(min(useful, cores, int(MAX_MEMORY_SHARE * memory_bytes / WORKER_BYTES)), 1)


def planned_workers(cameras: int) -> int:
    """On this machine. One means the service's own process."""
    if jobs := requested_jobs():
        return min(jobs, cameras)
    return worker_count(cameras, usable_cores(), psutil.virtual_memory().total)


class WorkerPool:
    """It outlives a service that a reload restarts, so that the cameras keep their tracks.

    A camera never moves to another worker, since that would end its events.
    """

    def __init__(self) -> None:
        self.homes: Mapping[str, AnyWorker] = {}
        """By camera. It is replaced and never changed, so any thread may read it."""
        self._arming_lock = threading.Lock()

    @property
    def processes(self) -> set[psutil.Process]:
        """Besides the service's own."""
        return {process for child in self._children for process in child.processes}

    def prepare(self, settings: Settings) -> int:
        """Returns how many processes are to run its cameras. The first call may take seconds."""
        if (count := planned_workers(len(settings.cameras))) == 1:
            return 1
        from appliance.service.worker_process import can_start_processes

        return count if can_start_processes() else 1

    def open(self, shared: SharedParts) -> None:
        self._shared = shared
        for worker in self._workers:
            worker.open(shared)

    def assign(self, settings: Settings, is_armed: Callable[[str], bool]) -> None:
        """Starts new cameras and configures the rest. Those that are gone must have stopped."""
        earlier, homes = self._children, self._place(settings)
        total = len(settings.cameras)
        # A command that comes meanwhile must find its camera, or be read here.
        with self._arming_lock:
            for worker in dict.fromkeys(homes.values()):
                cameras = {name: settings.cameras[name] for name in homes if homes[name] is worker}
                worker.assign(
                    Assignment(
                        cameras,
                        frozenset(name for name in cameras if not is_armed(name)),
                        settings.timezone,
                        settings.retention,
                        min(usable_cores(), total),
                        len(cameras) / total,
                    )
                )
            self.homes = homes
        idle = [child for child in earlier if child not in homes.values()]
        _finish_evidence(idle)
        for child in idle:
            child.close()

    def stop(self, cameras: Collection[str]) -> None:
        workers = {self.homes[name] for name in cameras if name in self.homes}
        for worker in workers:
            worker.request_stop(cameras)
        deadline_s = time.monotonic() + STOP_TIMEOUT_S
        for joined in [in_background("stop", partial(each.join, deadline_s)) for each in workers]:
            joined.result()

    def finish_evidence(self) -> None:
        _finish_evidence(self._children)

    def close(self) -> None:
        for child in self._children:
            child.close()
        self.homes = {}

    def apply_masks(self, cameras: Mapping[str, CameraSettings]) -> None:
        for child in self._children:
            child.apply_masks(cameras)

    def arm(self, camera: str, is_armed: bool) -> None:
        with self._arming_lock:
            if worker := self.homes.get(camera):
                worker.arm(camera, is_armed)

    def supervise(self) -> bool:
        """To be called every few seconds. False if the service's own process must be restarted."""
        are_well = [worker.supervise() for worker in self._workers]
        return all(are_well)

    def reports(self) -> list[WorkerReport]:
        return [worker.report() for worker in self._workers]

    @property
    def _workers(self) -> list[AnyWorker]:
        return list(dict.fromkeys(self.homes.values()))

    @property
    def _children(self) -> list["WorkerProcess"]:
        return [worker for worker in self._workers if not isinstance(worker, Worker)]

    def _place(self, settings: Settings) -> dict[str, AnyWorker]:
        """A new camera gets a new worker while more are wanted, and else the one with the fewest.

        Once there are worker processes, the service's own takes no further camera.
        """
        homes = {name: home for name, home in self.homes.items() if name in settings.cameras}
        wanted = self.prepare(settings)
        for name in settings.cameras:
            if name in homes:
                continue
            loads = Counter(
                home for home in homes.values() if wanted == 1 or not isinstance(home, Worker)
            )
            if len(loads) >= wanted:
                homes[name] = min(loads, key=loads.__getitem__)
            else:
                homes[name] = _new_worker(in_own_process=wanted > 1)
                homes[name].open(self._shared)
        return homes


def _new_worker(in_own_process: bool) -> AnyWorker:
    if not in_own_process:
        return Worker()
    from appliance.service.worker_process import WorkerProcess

    return WorkerProcess()


def _finish_evidence(children: Collection["WorkerProcess"]) -> None:
    deadline_s = time.monotonic() + STOP_TIMEOUT_S
    for child in children:
        child.finish_evidence(deadline_s)
