"""Writes state so that a power cut leaves the old file or the new one, never a mixture."""

import os
import stat
import tempfile
from pathlib import Path

DEVICE_FOLDER = ".device"
"""In the state folder, beside the cameras' own. No camera can have this name."""


def make_private_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        give_to_folder_owner(folder)


def give_to_folder_owner(path: Path) -> None:
    """What root writes into the service's folder must stay readable by the service."""
    if os.geteuid() == 0:
        owner = path.absolute().parent.stat()
        os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def write_atomically(path: Path, content: bytes, like: os.stat_result | None = None) -> None:
    """The file is readable by its owner alone, or has the owner, group and mode of `like`."""
    make_private_folder(path.parent)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if like:
                os.fchmod(descriptor, stat.S_IMODE(like.st_mode))
                os.fchown(descriptor, like.st_uid, like.st_gid)
            os.fsync(file.fileno())
        if not like:
            give_to_folder_owner(Path(temporary))
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
