"""Save and Undo: writes a camera's shapes into the configuration file, and puts them to use.

Only the shapes are put to use. Whatever else was edited in the file stays there, and waits for a
reload.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appliance.config import CameraSettings, Settings, load, writer
from appliance.config.document import indent_of
from appliance.config.loader import read_file
from appliance.errors import ApplianceError, ConfigError
from appliance.service.service import Service
from appliance.web.shapes import shapes_of, with_shapes

log = logging.getLogger(__name__)

MAX_WAIT_S = 2.0
"""For a reload or another save to finish."""


class ConflictError(ApplianceError):
    """The shapes are no longer those that the change started from."""


@dataclass(frozen=True)
class Version:
    """The file at one time, and one camera's shapes in it."""

    content: bytes
    shapes: dict[str, Any]


class Saver:
    """It outlives reloads. Hold `lock` to reload the file, or to stop the service."""

    def __init__(
        self,
        path: Path,
        *,
        is_demo: bool = False,
        complete: Callable[[Any], Any] = lambda given: given,
        on_save: Callable[[], None] = lambda: None,
    ) -> None:
        """`complete` is as for `load`."""
        self.lock = threading.Lock()
        self.path, self._is_demo = path.absolute(), is_demo
        self._complete, self._on_save = complete, on_save
        self._last_saves: dict[str, tuple[Version, Version]] = {}

    def refusal(self, settings: Settings) -> str | None:
        """Why the page may not save, if it may not."""
        web = settings.web
        if web and self._is_demo and not web.password:
            is_allowed = web.edit or "edit" not in web.model_fields_set
        else:
            is_allowed = bool(web and web.edit and web.password)
        if not is_allowed:
            return 'To save from here, set "edit: true" and a "password" under "web".'
        if not writer.can_replace(self.path):
            return f"The service may not write {self.path}."
        return None

    def can_undo(self, name: str, camera: CameraSettings) -> bool:
        last = self._last_saves.get(name)
        return last is not None and last[1].shapes == shapes_of(camera)

    def indent(self, name: str) -> int | None:
        """Of a camera's keys in the file, or None if they are in braces."""
        with suppress(ApplianceError, LookupError):
            if self.path.is_file():
                return indent_of(read_file(self.path), ("cameras", name))
        return 4

    def save(self, service: Service, name: str, shapes: Mapping[str, Any], base: Any) -> bool:
        """`base` is what `shapes_of` gave when the drawing began.

        Returns whether the file has other edits, which are not in use.
        """
        with self._exclusively(service, name):
            camera = service.settings.cameras[name]
            wanted = shapes_of(with_shapes(camera, shapes))
            if base != shapes_of(camera):
                raise ConflictError("the shapes were changed meanwhile; check them, and save again")
            return self._write(service, name, wanted)

    def undo(self, service: Service, name: str) -> bool:
        """Takes back the camera's last save. Returns as `save` does."""
        with self._exclusively(service, name):
            if not self.can_undo(name, service.settings.cameras[name]):
                raise ConflictError("the shapes were changed since that save")
            has_other_edits = self._write(service, name, self._last_saves[name][0].shapes)
            del self._last_saves[name]
            return has_other_edits

    @contextmanager
    def _exclusively(self, service: Service, name: str) -> Iterator[None]:
        if not self.lock.acquire(timeout=MAX_WAIT_S):
            raise ConflictError("the device is busy with its configuration; try again")
        try:
            if not service.camera_view(name):
                raise ConflictError("the camera has just been restarted; try again")
            yield
        finally:
            self.lock.release()

    def _write(self, service: Service, name: str, shapes: dict[str, Any]) -> bool:
        running = service.settings
        old = Version(read_file(self.path), shapes_of(running.cameras[name]))
        in_file = self._load(old.content, "has a fault, which `appliance check` names")
        # A save whose answer was lost has left the file ahead of the service.
        if name not in in_file.cameras or shapes_of(in_file.cameras[name]) not in (
            old.shapes,
            shapes,
        ):
            raise ConflictError(
                f"this camera's shapes were edited in {self.path} meanwhile; reload the service "
                "to see that edit, and then save"
            )
        if refusal := self.refusal(in_file):
            raise ApplianceError(f"{self.path} no longer allows it. {refusal.rstrip('.')}")
        new = Version(self._rewrite(old.content, in_file, name, shapes), shapes)
        if new.content != old.content:
            writer.replace(self.path, old.content, new.content)
            self._last_saves[name] = old, new
            self._on_save()
        settings = _changed(running, name, shapes)
        service.apply_masks(settings)
        service.adopt(settings)
        log.info("%s: the page has saved its shapes in %s", name, self.path)
        return _changed(in_file, name, shapes) != settings

    def _rewrite(
        self, content: bytes, in_file: Settings, name: str, shapes: dict[str, Any]
    ) -> bytes:
        from appliance.config.round_trip import change_camera

        before, after = self._last_saves.get(name, (None, None))
        if before and after and (content, shapes) == (after.content, before.shapes):
            new = before.content
        else:
            new = change_camera(content, name, shapes_of(in_file.cameras[name]), shapes)
        if self._load(new, "would not load with this change") != _changed(in_file, name, shapes):
            raise ApplianceError(f"more than this camera's shapes would change in {self.path}")
        return new

    def _load(self, content: bytes, problem: str) -> Settings:
        try:
            return load(self.path, content=content, check_files=False, complete=self._complete)
        except ConfigError:
            # Its text quotes the file, which the page's user may not be allowed to read.
            raise ApplianceError(f"{self.path} {problem}") from None


def _changed(settings: Settings, name: str, shapes: Mapping[str, Any]) -> Settings:
    camera = with_shapes(settings.cameras[name], shapes)
    return settings.model_copy(update={"cameras": settings.cameras | {name: camera}})
