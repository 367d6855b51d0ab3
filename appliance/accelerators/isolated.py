"""An accelerator in a process of its own.

libedgetpu aborts on a USB error and crashes beside the wrong interpreter, and TensorRT builds
for minutes in one call. None of that can be caught in the process where it happens.
"""

import threading
from pathlib import Path
from typing import Any

from appliance.accelerators.devices import DEVICES
from appliance.accelerators.errors import AcceleratorCrashError, AcceleratorError
from appliance.child_process import ChildProcess
from appliance.frame import Image
from appliance.inference.accelerator import Embedding, State

# Within the 90 s that systemd allows for a start.
START_TIMEOUT_S = 40.0
BUILD_TIMEOUT_S = 1800.0
# A pass takes milliseconds, but the first one also sends the weights over USB.
PASS_TIMEOUT_S = 5.0


class Isolated:
    """Any thread may call it. After an error it is of no more use."""

    def __init__(self, name: str, folder: Path | None) -> None:
        self.name = name
        self._lock = threading.Lock()
        self._is_prepared = False
        place = str(folder.absolute() if folder else "")
        self._child = ChildProcess("appliance.accelerators.child", name, place)

    def wait_until_prepared(self) -> None:
        if not self._is_prepared:
            self._ask(None, START_TIMEOUT_S)
            self._is_prepared = True

    def wait_until_started(self) -> None:
        self.wait_until_prepared()
        self._ask(None, BUILD_TIMEOUT_S if DEVICES[self.name].BUILDS_SLOWLY else START_TIMEOUT_S)

    def infer(self, crop: Image, state: State | None) -> tuple[Embedding, State]:
        embedding, state = self._ask((crop, state), PASS_TIMEOUT_S)
        return embedding, state

    def close(self) -> None:
        """An idle child is let go, so that it releases the device; a busy one is killed."""
        if self._lock.acquire(blocking=False):
            self._child.close()
            self._lock.release()
        else:
            self._child.kill()

    def _ask(self, question: object, timeout_s: float) -> Any:
        with self._lock:
            try:
                if question is not None:
                    self._child.pipe.send(question)
                if not self._child.pipe.poll(timeout_s):
                    # Its late answer would otherwise be taken for the next caller's.
                    self._child.close(timeout_s=0)
                    raise AcceleratorCrashError(f"it hung for {timeout_s:.0f} s")
                answer = self._child.pipe.recv()
            except (EOFError, OSError):
                raise AcceleratorCrashError(f"it crashed ({self._child.exit_reason()})") from None
        if isinstance(answer, AcceleratorError):
            raise answer
        return answer
