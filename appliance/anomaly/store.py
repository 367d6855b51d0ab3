"""Keeps a camera's memory on disk, where the service and `learn` may both add to it."""

import fcntl
import logging
import os
import time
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

_log = logging.getLogger(__name__)


class Store:
    def __init__(
        self, state_folder: Path, model_hash: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._folder = state_folder / "anomaly"
        self._scene = self._folder / "scene.npz"
        self._appearance = self._folder / "appearance.npz"
        self._model_hash = model_hash
        self._clock = clock
        self._due_s = clock() + SAVE_EVERY_S
        self._not_before_s = clock()
        self._stamp: tuple[int, int] | None = None
        """Of the scene file that the memory rests on."""

    def load(self) -> Memory:
        """Writes nothing. What cannot be read is logged and left out."""
        try:
            stamp = self._current_stamp()
            stored, damage = self._read()
        except (OSError, ApplianceError) as error:
            _log.warning("%s; anomaly detection starts without it", self._explained(error))
            return Memory()
        for path, fault in damage.items():
            _log.warning("%s is damaged (%s), so what it held must be learnt again", path, fault)
        self._stamp = _STALE if damage else stamp
        return Memory(stored)

    def maintain(self, memory: Memory) -> None:
        """Picks up what `learn` wrote, and saves when it is time. Failures are only logged."""
        now_s = self._clock()
        if now_s < self._not_before_s:
            return
        news = memory.unsaved.incidents.values() if memory.unsaved else ()
        urgent = memory.starts_afresh or any(each.pardoned for each in news)
        try:
            if urgent or now_s >= self._due_s or self._current_stamp() != self._stamp:
                self.save(memory)
        except (OSError, ApplianceError) as error:
            _log.warning("%s", self._explained(error))
            self._not_before_s = now_s + RETRY_S

    def save(self, memory: Memory) -> None:
        """Adds what is unsaved to whatever is on disk by now, and takes up the sum."""
        try:
            with self._locked():
                stored, damage = self._read()
                for path, fault in damage.items():
                    aside = path.replace(path.with_suffix(".damaged"))
                    _log.warning(
                        "%s is damaged (%s), and is set aside as %s", path, fault, aside.name
                    )
                knowledge = memory.known if damage else memory.on_top_of(stored)
                if memory.unsaved or damage:
                    looks = formats.appearance_bytes(knowledge, self._model_hash)
                    write_atomically(self._appearance, looks)
                    write_atomically(self._scene, formats.scene_bytes(knowledge))
                self._stamp = self._current_stamp()
        except OSError as error:
            raise ApplianceError(self._explained(error)) from None
        memory.saved_as(knowledge)
        self._due_s = self._clock() + SAVE_EVERY_S

    def _read(self) -> tuple[Knowledge, dict[Path, str]]:
        """What is stored, and what is wrong with each file that could not be used."""
        knowledge, damage = Knowledge(), {}
        for path in filter(Path.exists, (self._scene, self._appearance)):
            content = path.read_bytes()
            try:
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
