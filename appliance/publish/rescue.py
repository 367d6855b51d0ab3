"""Gets what can be got out of an outbox that SQLite cannot open, and makes way for a new one.

The old files keep a `.rescue` name until the new one holds their content, so a power cut at any
step loses nothing more.
"""

import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from appliance.publish import lines


def is_unfinished(path: Path) -> bool:
    return bool(_set_aside(path))


def read(path: Path) -> Iterator[dict[str, Any]]:
    """Every whole line, in no order, with old versions of a record among them."""
    for file in [*_set_aside(path), *_in_use(path)]:
        yield from lines.find_all(file.read_bytes())


def make_way(path: Path) -> None:
    for file in _in_use(path):
        if next(lines.find_all(file.read_bytes()), None) or not is_unfinished(path):
            file.rename(f"{file}.{secrets.token_hex(4)}.rescue")
        else:
            file.unlink()


def finish(path: Path, keep_copy: bool) -> None:
    for file in sorted(_set_aside(path), key=lambda file: file.stat().st_size):
        if keep_copy:
            file.replace(path.with_suffix(".damaged"))
        else:
            file.unlink()


def _in_use(path: Path) -> list[Path]:
    return [file for file in (path, Path(f"{path}-wal")) if file.exists()]


def _set_aside(path: Path) -> list[Path]:
    return list(path.parent.glob(f"{path.name}*.rescue"))
