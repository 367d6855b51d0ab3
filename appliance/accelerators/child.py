"""The process that `Isolated` starts: it opens one accelerator and answers passes."""

import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from appliance.accelerators.devices import DEVICES
from appliance.accelerators.errors import AcceleratorError


def serve(parent: Connection, name: str, folder: Path | None) -> None:
    """Answers once when prepared, once when started, then once for each pass."""
    try:
        DEVICES[name].prepare(folder)
        parent.send(None)
        accelerator = DEVICES[name].start(folder)
        parent.send(None)
        while True:
            parent.send(accelerator.infer(*parent.recv()))
    except Exception as error:
        with suppress(OSError):
            parent.send(AcceleratorError(" ".join(str(error).split())))


if __name__ == "__main__":
    # systemd signals the whole service, which still needs answers while it winds down.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    serve(Connection(int(sys.argv[1])), sys.argv[2], Path(sys.argv[3]) if sys.argv[3] else None)
