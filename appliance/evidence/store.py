"""The evidence folder: atomic writes, and retention by age, total size and free disk space.

Sweeps and fsync run on a background thread, so that no caller waits for them.
"""

import logging
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from appliance import clock
from appliance.background import WorkQueue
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
# A clip ends at this share of the limit, so that one event cannot displace all others.
MAX_CLIP_SHARE = 0.1
MIN_CLIP_LIMIT_BYTES = 32 * 2**20

_FOLDER = "evidence"
_FULL = "the disk is nearly full"
_OWN_FILE_NAME = re.compile(r"([a-z_]+)-([0-9a-f-]{36})\.(jpg|mp4)(\.part)?")
# A file's name begins with its event's type, or with one of these labels, and that gives its rank.
_RANKS = {"walk": 0, "run": 0, "crossing": 0, "action": 2, "inactivity": 2, "absence": 2}
_DEFAULT_RANK = 1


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


def stored_evidence(
    state_dir: Path, is_known: Callable[[str], bool]
) -> Iterator[tuple[str, tuple[str, str, str], dict[str, str], float]]:
    """What the files' names tell of each event whose id is not known.

    That is its id; its camera, type and label, the last being the type again for all but walks and
    runs; the fields that name its files; and when they were written.
    """
    for path in state_dir.glob(f"*/{_FOLDER}/*"):
        match = _OWN_FILE_NAME.fullmatch(path.name)
        if not match or match[4] or is_known(match[2]):
            continue
        files = {
            field: str(file.relative_to(state_dir))
            for field, suffix in (("snapshot", ".jpg"), ("clip", ".mp4"))
            if (file := path.with_suffix(suffix)).exists()
        }
        name = path.parts[-3], "action" if match[1] in ROUTINE_ACTIONS else match[1], match[1]
        with suppress(OSError):
            yield match[2], name, files, path.stat().st_mtime


def spare_bytes(state_dir: Path, reserve_share: float = 1.0) -> float:
    """Free on its disk beyond the reserve; negative when that is being used."""
    try:
        disk = shutil.disk_usage(state_dir)
    except OSError:
        return 0
    return disk.free - reserve_share * min(RESERVE_BYTES, disk.total / 10)


class EvidenceStore:
    """Saves the evidence of all cameras, and applies retention. Any thread may use it."""

    def __init__(
        self,
        state_dir: Path,
        retention: RetentionSettings,
        count: Callable[[int], None] | None = None,
    ) -> None:
        """A worker process gives the `count` of the service's store, which alone then sweeps."""
        self._on_written = count or self.count
        self.error: str | None = None
        self.background = WorkQueue("evidence", MAX_QUEUED_JOBS)
        self._state_dir = state_dir
        self._cameras: dict[str, CameraSettings | None] = {}
        self._bytes = 0
        self._is_sweep_queued = False
        self._ages = clock.AgeClock()
        self._lock = threading.Lock()
        self.configure(retention)

    @property
    def is_full(self) -> bool:
        """As last found. It does not touch the disk."""
        return self.error == _FULL

    def configure(self, retention: RetentionSettings) -> None:
        """The next `maintain` applies the limits to the files that exist."""
        self._max_bytes = retention.megabytes * 1e6
        self.max_clip_bytes = max(self._max_bytes * MAX_CLIP_SHARE, MIN_CLIP_LIMIT_BYTES)
        self._max_age_s = retention.days * 86400
        self._swept_s = float("-inf")

    def set_camera(self, name: str, settings: CameraSettings) -> None:
        """From now on, nothing that these settings hide is stored for the camera."""
        self._cameras[name] = settings

    def set_cameras(self, cameras: Mapping[str, CameraSettings]) -> None:
        """For a reload, before any camera is stopped. Those left out store nothing more."""
        self._cameras = dict.fromkeys(list(self._cameras)) | dict(cameras)

    def has(self, name: str) -> bool:
        return (self._state_dir / name).exists()

    def has_room(self) -> bool:
        if spare_bytes(self._state_dir) < 0:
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
        is_allowed = partial(self._is_allowed, name, masks)
        is_saved = is_allowed() and self._replace(name, lambda f: f.write(content), is_allowed)
        if is_saved:
            self._note_written(name, len(content))
        return is_saved

    def append(self, name: str, content: bytes, masks: images.Masks) -> bool:
        """To a file that was saved, unless retention has removed it since."""
        if not (self._is_allowed(name, masks) and self.has_room()):
            return False
        path, size = self._state_dir / name, None
        try:
            with path.open("r+b") as file:
                size = file.seek(0, os.SEEK_END)
                file.write(content)
            os.utime(path, (self._ages.later_s(),) * 2)
        except OSError as error:
            if size is not None:
                with suppress(OSError):
                    os.truncate(path, size)
                self._report(f"{path.parent} cannot be written ({error.strerror})")
            return False
        self._note_written(name, len(content))
        return True

    def rewrite(self, name: str, convert: Callable[[Path, BinaryIO], object]) -> None:
        """Puts a file's pictures into another form. If that fails, it stays as it is."""
        path = self._state_dir / name
        with suppress(OSError):
            if spare_bytes(self._state_dir) > path.stat().st_size:
                self._replace(name, partial(convert, path), path.exists, is_synced_first=True)

    def count(self, written_bytes: int) -> None:
        with self._lock:
            self._bytes += written_bytes
        if self._bytes > self._max_bytes:
            self._request_sweep()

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
        allowed = min(self._max_bytes, total + spare_bytes(self._state_dir))
        wanted = allowed * LOW_WATERMARK if total > allowed else total
        cutoff_s = self._ages.earlier_s() - self._max_age_s
        for file in sorted(files, key=lambda file: file.written_s >= cutoff_s):
            if total > wanted or file.written_s < cutoff_s:
                with suppress(OSError):
                    Path(file.path).unlink()
                    total -= file.size
        with self._lock:
            self._bytes += total - counted_bytes

    def _replace(
        self,
        name: str,
        write: Callable[[BinaryIO], object],
        is_still_wanted: Callable[[], bool],
        is_synced_first: bool = False,
    ) -> bool:
        if not self.has_room():
            return False
        path = self._state_dir / name
        partial_file = Path(f"{path}.part")
        try:
            make_private_folder(path.parent)
            partial_file.touch(0o600)
            with partial_file.open("wb") as file:
                write(file)
            give_to_folder_owner(partial_file)
            os.utime(partial_file, (self._ages.later_s(),) * 2)
            if is_synced_first:
                _fsync(partial_file)
            if not is_still_wanted():
                return False
            partial_file.replace(path)
        except OSError as error:
            self._report(f"{path.parent} cannot be written ({error.strerror})")
            return False
        finally:
            with suppress(OSError):
                partial_file.unlink()
        self.error = None
        return True

    def _note_written(self, name: str, written_bytes: int) -> None:
        self.background.offer(partial(_fsync, self._state_dir / name))
        self._on_written(written_bytes)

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
        now_s = self._ages.later_s()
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

    def _report(self, problem: str) -> None:
        if not self.error:
            log.error("%s; events go out without snapshots or clips", problem)
        self.error = problem


def _fsync(path: Path) -> None:
    with suppress(OSError), path.open("rb") as file:
        os.fsync(file.fileno())
