"""The process that `Isolated` starts: it opens one accelerator and answers passes."""

from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from appliance.accelerators.devices import DEVICES
from appliance.accelerators.errors import AcceleratorError
from appliance.child_process import connect_to_parent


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
    pipe, [device, place] = connect_to_parent()
    serve(pipe, device, Path(place) if place else None)
