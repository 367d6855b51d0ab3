"""Keeps a camera's memory on disk, where the service and `learn` may both add to it."""

import fcntl
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from appliance.anomaly import formats
from appliance.anomaly.memory import Knowledge, Memory
from appliance.errors import ApplianceError
from appliance.storage import make_private_folder, write_atomically

# SD cards wear out, and an hour's learning is little to lose.
SAVE_EVERY_S = 3600.0
RETRY_S = 300.0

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
            self._stamp = self._current_stamp()
            return Memory(self._read(self._leave_out))
        except (OSError, ApplianceError) as error:
            _log.warning("%s; anomaly detection starts without it", self._explained(error))
            return Memory()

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
                knowledge = memory.on_top_of(self._read(self._set_aside))
                if memory.unsaved:
                    looks = formats.appearance_bytes(knowledge, self._model_hash)
                    write_atomically(self._appearance, looks)
                    write_atomically(self._scene, formats.scene_bytes(knowledge))
                self._stamp = self._current_stamp()
        except OSError as error:
            raise ApplianceError(self._explained(error)) from None
        memory.saved_as(knowledge)
        self._due_s = self._clock() + SAVE_EVERY_S

    def _read(self, on_damage: Callable[[Path, str], None]) -> Knowledge:
        knowledge = self._parse(self._scene, formats.read_scene, on_damage) or Knowledge()
        with_looks = partial(formats.with_appearance, knowledge, model_hash=self._model_hash)
        return self._parse(self._appearance, with_looks, on_damage) or knowledge

    def _parse(
        self,
        path: Path,
        parse: Callable[[bytes], Knowledge],
        on_damage: Callable[[Path, str], None],
    ) -> Knowledge | None:
        try:
            return parse(path.read_bytes())
        except FileNotFoundError:
            pass
        except formats.DamagedError as error:
            on_damage(path, f"{path} is damaged ({error})")
        except formats.NewerError as error:
            raise ApplianceError(
                f"{path} is from a newer release ({error}) and is left as it is; "
                "upgrade appliance, or remove the file to learn afresh"
            ) from None
        return None

    def _leave_out(self, _: Path, fault: str) -> None:
        _log.warning("%s, so what it held must be learnt again", fault)
        # Matches no file, so that the next `maintain` sets this one aside.
        self._stamp = (-1, -1)

    def _set_aside(self, path: Path, fault: str) -> None:
        aside = path.replace(path.with_suffix(".damaged"))
        _log.warning("%s; it is set aside as %s", fault, aside.name)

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
