"""The evidence folder: atomic writes, and retention by age, total size and free disk space.

Sweeps and fsync run on a background thread, so that no caller waits for them.
"""

import logging
import os
import queue
import re
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from appliance import clock
from appliance.config import CameraSettings
from appliance.config.settings import RetentionSettings
from appliance.events import ROUTINE_ACTIONS, Event
from appliance.evidence import images
from appliance.storage import give_to_folder_owner, make_private_folder

log = logging.getLogger(__name__)

# Left free for the outbox, what has been learnt and the system; a tenth of a smaller disk.
RESERVE_BYTES = 200_000_000
SWEEP_INTERVAL_S = 3600.0
# A sweep lists every file, so it goes down to this share of the limit and is seldom needed.
LOW_WATERMARK = 0.9
MAX_QUEUED_JOBS = 64

_FOLDER = "evidence"
_FULL = "the disk is nearly full"
_OWN_FILE_NAME = re.compile(r"[a-z_]+-[0-9a-f-]{36}\.(jpg|mp4)(\.part)?")
# A file's name begins with its event's type, or with one of these labels, and that gives its rank.
_RANKS = {"walk": 0, "run": 0, "crossing": 0, "action": 2, "inactivity": 2, "absence": 2}
_DEFAULT_RANK = 1


class WorkQueue:
    """A worker thread with a bounded queue, for jobs that may be dropped but must not block."""

    def __init__(self, name: str, max_queued: int) -> None:
        self._max_queued = max_queued
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def offer(self, job: Callable[[], object]) -> bool:
        """Returns False, and drops the job, if the queue is full."""
        has_room = self._jobs.qsize() < self._max_queued
        if has_room:
            self._jobs.put(job)
        return has_room

    def force(self, job: Callable[[], object]) -> None:
        """Ignores the bound, for a rare job that must follow those before it."""
        self._jobs.put(job)

    def finish(self, timeout_s: float | None) -> None:
        self._jobs.put(None)
        self._thread.join(timeout_s)

    def _run(self) -> None:
        while job := self._jobs.get():
            try:
                job()
            except Exception:
                log.exception("a fault in the %s thread", self._thread.name)
            del job


@dataclass(frozen=True, order=True)
class _File:
    rank: int
    written_s: float
    size: int
    path: str


def evidence_name(camera: str, event: Event, suffix: str) -> str:
    """As events give it: relative to the state folder."""
    is_minor = event.type == "action" and event.label in ROUTINE_ACTIONS
    return f"{camera}/{_FOLDER}/{event.label if is_minor else event.type}-{event.id}{suffix}"


def retention_rank(name: str) -> int:
    """Lower ranks are removed first, so that a busy line does not displace a fall."""
    return _RANKS.get(Path(name).name.partition("-")[0], _DEFAULT_RANK)


class EvidenceStore:
    """Saves the evidence of all cameras, and applies retention. Any thread may use it."""

    def __init__(self, state_dir: Path, retention: RetentionSettings) -> None:
        self.error: str | None = None
        self.background = WorkQueue("evidence", MAX_QUEUED_JOBS)
        self._state_dir = state_dir
        self._cameras: dict[str, CameraSettings | None] = {}
        self._bytes = 0
        self._is_sweep_queued = False
        self._first_epoch_s: float | None = None
        self._lock = threading.Lock()
        self.configure(retention)

    @property
    def is_full(self) -> bool:
        """As last found. It does not touch the disk."""
        return self.error == _FULL

    def configure(self, retention: RetentionSettings) -> None:
        """The next `maintain` applies the limits to the files that exist."""
        self._max_bytes = retention.megabytes * 1e6
        self._max_age_s = retention.days * 86400
        self._swept_s = float("-inf")

    def set_camera(self, name: str, settings: CameraSettings) -> None:
        """From now on, nothing that these settings hide is stored for the camera."""
        self._cameras[name] = settings

    def set_cameras(self, cameras: Mapping[str, CameraSettings]) -> None:
        """For a reload, before any camera is stopped. Those left out store nothing more."""
        self._cameras = dict.fromkeys(list(self._cameras)) | dict(cameras)

    def has_room(self) -> bool:
        if self._shortage_bytes() > 0:
            self._report(_FULL)
            if self._bytes:
                self._request_sweep()
            return False
        if self.is_full:
            log.info("the disk has room for evidence again")
            self.error = None
        return True

    def save(self, name: str, content: bytes, masks: images.Masks = frozenset()) -> bool:
        """`masks` are those that were applied to the content."""
        if not (self._is_allowed(name, masks) and self.has_room()):
            return False
        path = self._state_dir / name
        partial_file = Path(f"{path}.part")
        try:
            make_private_folder(path.parent)
            partial_file.touch(0o600)
            partial_file.write_bytes(content)
            give_to_folder_owner(partial_file)
            os.utime(partial_file, (max(self._times_s()),) * 2)
            if not self._is_allowed(name, masks):
                partial_file.unlink()
                return False
            partial_file.replace(path)
        except OSError as error:
            with suppress(OSError):
                partial_file.unlink()
            self._report(f"{path.parent} cannot be written ({error.strerror})")
            return False
        self.error = None
        self.background.offer(partial(_fsync, path))
        with self._lock:
            self._bytes += len(content)
        if self._bytes > self._max_bytes:
            self._request_sweep()
        return True

    def maintain(self) -> None:
        """To be called every few seconds."""
        self.has_room()
        if time.monotonic() - self._swept_s > min(SWEEP_INTERVAL_S, self._max_age_s / 10):
            self._request_sweep()

    def sweep(self) -> None:
        self._is_sweep_queued, self._swept_s = False, time.monotonic()
        counted_bytes = self._bytes
        files = sorted(self._files())
        total = sum(file.size for file in files)
        allowed = min(self._max_bytes, total - self._shortage_bytes())
        wanted = allowed * LOW_WATERMARK if total > allowed else total
        cutoff_s = min(self._times_s()) - self._max_age_s
        for file in sorted(files, key=lambda file: file.written_s >= cutoff_s):
            if total > wanted or file.written_s < cutoff_s:
                with suppress(OSError):
                    Path(file.path).unlink()
                    total -= file.size
        with self._lock:
            self._bytes += total - counted_bytes

    def _is_allowed(self, name: str, masks: images.Masks) -> bool:
        camera, cameras = name.partition("/")[0], self._cameras
        if camera not in cameras:
            return True
        settings = cameras[camera]
        if name.endswith(".mp4") and settings and settings.evidence != "clips":
            return False
        return images.allows(settings, masks)

    def _request_sweep(self) -> None:
        if not self._is_sweep_queued:
            self._is_sweep_queued = True
            if not self.background.offer(self.sweep):
                self._is_sweep_queued = False

    def _files(self) -> list[_File]:
        files = []
        now_s = max(self._times_s())
        for path in self._state_dir.glob(f"*/{_FOLDER}/*"):
            with suppress(OSError):
                if _OWN_FILE_NAME.fullmatch(path.name):
                    status = path.stat()
                    written_s = status.st_mtime
                    if clock.is_set(now_s) and not clock.is_set(written_s):
                        # Its age is unknown, and counts from now.
                        os.utime(path, (written_s := now_s,) * 2)
                    rank = retention_rank(path.name)
                    files.append(_File(rank, written_s, status.st_size, str(path)))
        return files

    def _times_s(self) -> tuple[float, float]:
        """By the wall clock, and by what it would say had it never jumped since it was set.

        Files are dated by the later and aged by the earlier, so no jump makes them look old.
        """
        now_s, epoch_s = clock.since_boot_s(), clock.epoch_s()
        if self._first_epoch_s is None and clock.is_set(epoch_s + now_s):
            self._first_epoch_s = epoch_s
        return epoch_s + now_s, (self._first_epoch_s or epoch_s) + now_s

    def _shortage_bytes(self) -> float:
        try:
            disk = shutil.disk_usage(self._state_dir)
        except OSError:
            return 0
        return min(RESERVE_BYTES, disk.total / 10) - disk.free

    def _report(self, problem: str) -> None:
        if not self.error:
            log.error("%s; events go out without snapshots or clips", problem)
        self.error = problem


def _fsync(path: Path) -> None:
    with suppress(OSError), path.open("rb") as file:
        os.fsync(file.fileno())
