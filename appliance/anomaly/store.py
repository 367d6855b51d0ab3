"""Keeps a camera's memory on disk, where the service and `learn` may both add to it."""

import errno
import fcntl
import logging
import os
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from appliance.anomaly import formats
from appliance.anomaly.memory import Knowledge, Memory
from appliance.errors import ApplianceError
from appliance.storage import make_private_folder, write_atomically

# SD cards wear out, and an hour's learning is little to lose.
SAVE_EVERY_S = 3600.0
RETRY_S = 300.0
# Makes the next `maintain` look at the files.
_STALE = (-1, -1)
MAX_PROBLEMS = 20

_log = logging.getLogger(__name__)


class _HeldFolder:
    """Keeps a folder open, so that one made in its place cannot be given the same inode."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        weakref.finalize(self, os.close, self._descriptor)

    @property
    def was_replaced(self) -> bool:
        return not os.path.samestat(os.fstat(self._descriptor), self._path.stat())


class Store:
    def __init__(
        self, state_folder: Path, model_hash: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._state_folder = state_folder
        self._folder = state_folder / "anomaly"
        self._scene = self._folder / "scene.npz"
        self._appearance = self._folder / "appearance.npz"
        self._model_hash = model_hash
        self._clock = clock
        self._due_s = clock() + SAVE_EVERY_S
        self._not_before_s = clock()
        self._stamp: tuple[int, int] | None = None
        """Of the scene file that the memory rests on."""
        self._held: _HeldFolder | None = None
        self._problems: deque[str] = deque(maxlen=MAX_PROBLEMS)
        self._told: set[str] = set()
        """Since the last good save, so that a lasting fault is told once."""

    def take_problems(self) -> list[str]:
        """What was found damaged, lost or unusable since the last call, one sentence each."""
        return [self._problems.popleft() for _ in range(len(self._problems))]

    def load(self) -> Memory:
        """Writes nothing and never raises. What cannot be read is a problem, and is left out."""
        try:
            stamp = self._current_stamp()
            stored, damage = self._read()
            self._held = _HeldFolder(self._state_folder) if stamp else None
        except (OSError, ApplianceError) as error:
            self._tell(self._explained(error), "; anomaly detection starts without it")
            return Memory()
        for path, fault in damage.items():
            self._tell(f"{path} is damaged ({fault})", ", so what it held must be learnt again")
        self._stamp = _STALE if damage else stamp
        return Memory(stored)

    def maintain(self, memory: Memory) -> None:
        """Picks up what `learn` wrote, and saves when it is time. It never raises."""
        now_s = self._clock()
        if now_s < self._not_before_s:
            return
        news = memory.unsaved.incidents.values() if memory.unsaved else ()
        urgent = memory.starts_afresh or any(each.pardoned for each in news)
        try:
            if urgent or now_s >= self._due_s or self._current_stamp() != self._stamp:
                self.save(memory)
        except (OSError, ApplianceError) as error:
            self._tell(self._explained(error))
            self._not_before_s = now_s + RETRY_S

    def save(self, memory: Memory) -> None:
        """Adds what is unsaved to whatever is on disk by now, and takes up the sum."""
        try:
            with self._locked():
                stored, damage = self._read()
                for path, fault in damage.items():
                    aside = _set_aside(path)
                    _log.warning("%s is set aside as %s", path, aside.name)
                    self._tell(f"{path} is damaged ({fault})", ", and is written again")
                is_lost = self._is_lost()
                if is_lost:
                    self._tell(
                        f"{self._state_folder} was deleted",
                        "; the learnt scene is written again, but any taught actions are gone",
                    )
                knowledge = memory.known if damage or is_lost else memory.on_top_of(stored)
                if memory.unsaved or damage or is_lost:
                    looks = formats.appearance_bytes(knowledge, self._model_hash)
                    write_atomically(self._appearance, looks)
                    write_atomically(self._scene, formats.scene_bytes(knowledge))
                self._stamp = self._current_stamp()
                self._held = _HeldFolder(self._state_folder) if self._stamp else None
        except OSError as error:
            raise ApplianceError(self._explained(error)) from None
        memory.saved_as(knowledge)
        self._due_s = self._clock() + SAVE_EVERY_S
        self._told.clear()

    def _is_lost(self) -> bool:
        """Deleting the `anomaly` folder alone is no loss: it is how a user starts afresh."""
        return self._held is not None and self._held.was_replaced and not self._scene.exists()

    def _tell(self, fault: str, consequence: str = "") -> None:
        if fault not in self._told:
            self._told.add(fault)
            self._problems.append(fault + consequence)
            _log.warning("%s%s", fault, consequence)

    def _read(self) -> tuple[Knowledge, dict[Path, str]]:
        """What is stored, and what is wrong with each file that could not be used."""
        knowledge, damage = Knowledge(), {}
        for path in filter(Path.exists, (self._scene, self._appearance)):
            try:
                content = _content(path)
                if path == self._scene:
                    knowledge = formats.read_scene(content)
                else:
                    knowledge = formats.with_appearance(knowledge, content, self._model_hash)
            except formats.DamagedError as error:
                damage[path] = str(error)
            except formats.NewerError as error:
                raise ApplianceError(
                    f"{path} is from a newer release ({error}) and is left as it is; "
                    "upgrade appliance, or remove the file to learn afresh"
                ) from None
        return knowledge, damage

    def _current_stamp(self) -> tuple[int, int] | None:
        try:
            status = self._scene.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns

    @contextmanager
    def _locked(self) -> Iterator[None]:
        make_private_folder(self._folder)
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _explained(self, error: Exception) -> str:
        if isinstance(error, OSError):
            return f"cannot use {self._folder} for what is learnt: {error.strerror}"
        return str(error)


def _content(path: Path) -> bytes:
    """Other errors, such as a lack of permission, may pass and leave the file as good as ever."""
    if not path.is_file():
        raise formats.DamagedError("it is not a file")
    try:
        return path.read_bytes()
    except OSError as error:
        # ext4 gives the last two for a bad checksum and a corrupt inode.
        if error.errno in (errno.EIO, errno.EBADMSG, errno.EUCLEAN):
            raise formats.DamagedError(error.strerror) from None
        raise


def _set_aside(path: Path) -> Path:
    """A folder can neither replace nor be replaced, so it gets a name of its own."""
    aside = path.with_suffix(".damaged")
    if path.is_dir() or aside.is_dir():
        aside = path.with_suffix(f".{path.stat().st_ino}.damaged")
    return path.replace(aside)
