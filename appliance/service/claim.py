"""Keeps a second service out of a state folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from appliance.errors import ApplianceError
from appliance.storage import make_private_folder


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """The lock is on the folder itself, so it holds on a full or read-only disk too."""
    with ExitStack() as stack:
        # With no folder there is nothing to share, and the outbox reports the cause.
        with suppress(OSError):
            make_private_folder(folder)
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ApplianceError(
                    f"another service is using {folder.parent}; stop it, or give this one its "
                    'own "state_dir"'
                ) from None
        yield
