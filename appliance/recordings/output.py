"""Atomic output of a trace or a report. It replaces the last one when whole, never an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from appliance.errors import ApplianceError, UsageError

_OUTPUT_PREFIXES = (b'{"file": ', b"<!doctype html>")
_HEAD_BYTES = 4096


def refuse_to_replace(path: Path, inputs: Iterable[Path], state_folder: Path | None) -> None:
    with _writing(path):
        if not path.is_file():
            return
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    # `--trace *.mp4` takes the first video for the output.
    is_protected = b"\0" in head or any(_is_same_file(path, each) for each in inputs)
    if state_folder and head and not head.startswith(_OUTPUT_PREFIXES):
        is_protected |= any(_is_same_file(path, each) for each in state_folder.rglob("*"))
    if is_protected:
        raise UsageError(f"{path} is not an earlier trace or report; name another file")


class Output:
    """A context manager. What is not committed is thrown away."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._temporary: Path | None = None
        with _writing(path):
            # A link stays a link. A pipe, a device or /dev/stdout cannot be replaced.
            self._target = Path(os.path.realpath(path))
            if not path.exists() or (path.is_file() and not _is_standard_stream(path)):
                self._temporary = self._target.with_name(f".appliance-{secrets.token_hex(4)}.part")
            if self._temporary and path.exists():
                path.open("a").close()  # Refuses a file that is read-only.
            mode = "x" if self._temporary else "a"
            self._file = (self._temporary or path).open(mode, encoding="utf-8", errors="replace")
            if self._temporary and path.exists():
                shutil.copymode(path, self._temporary)

    def __enter__(self) -> "Output":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._file.close()
        if self._temporary:
            self._temporary.unlink(missing_ok=True)

    def write(self, pieces: Iterable[str]) -> None:
        with _writing(self._path):
            self._file.writelines(pieces)

    def commit(self, may_replace: bool) -> None:
        with _writing(self._path):
            self._file.flush()
            if self._temporary and (may_replace or not self._target.exists()):
                os.fsync(self._file.fileno())
                self._temporary.replace(self._target)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ApplianceError(f"cannot write {path}: {error.strerror}") from None


def _is_same_file(path: Path, other: Path) -> bool:
    try:
        return path.samefile(other)
    except OSError:
        return False


def _is_standard_stream(path: Path) -> bool:
    return any(_is_same_file(path, Path(f"/dev/fd/{number}")) for number in (1, 2))
