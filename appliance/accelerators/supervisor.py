"""Runs a device in a child process, and falls back to the CPU while it starts or is down.

libedgetpu aborts on a USB error and crashes beside the wrong interpreter, and TensorRT builds
for minutes in one call. None of that can be caught in the process where it happens. Run as a
program, this module is the child.
"""

import logging
import math
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from appliance.accelerators import devices
from appliance.accelerators.backend import Backend, Pass
from appliance.accelerators.cpu import Cpu
from appliance.accelerators.devices import DEVICES
from appliance.backoff import Backoff
from appliance.child_process import ChildProcess, connect_to_parent
from appliance.errors import AcceleratorCrashError, AcceleratorError, ApplianceError
from appliance.frame import Image
from appliance.inference import model
from appliance.inference.model import Network, State

log = logging.getLogger(__name__)

# Within the 90 s that systemd allows for a start.
START_TIMEOUT_S = 40.0
BUILD_TIMEOUT_S = 1800.0
# A pass takes milliseconds, but the first one also sends the weights over USB.
PASS_TIMEOUT_S = 5.0
# Exponential back-off: a loose USB plug may recover, but a mismatched library does not.
FIRST_RETRY_S = 60.0
MAX_RETRY_S = 6 * 3600.0
# A device that has served this long has recovered. One that crashes under load has not.
RECOVERED_S = 600.0


class AcceleratorProcess(Backend):
    """Any thread may call it. After an error it is of no more use."""

    def __init__(self, name: str, folder: Path | None) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._is_prepared = False
        place = str(folder.absolute() if folder else "")
        self._child = ChildProcess("appliance.accelerators.supervisor", name, place)

    @property
    def name(self) -> str:
        return self._name

    def wait_until_prepared(self) -> None:
        if not self._is_prepared:
            self._request(None, START_TIMEOUT_S)
            self._is_prepared = True

    def wait_until_started(self) -> None:
        self.wait_until_prepared()
        self.networks = self._request(
            None, BUILD_TIMEOUT_S if DEVICES[self.name].BUILDS_SLOWLY else START_TIMEOUT_S
        )

    def run(self, network: Network, crop: Image, state: State | None) -> Pass:
        outputs, state = self._request((network, crop, state), PASS_TIMEOUT_S)
        return outputs, state

    def close(self) -> None:
        """An idle child is let go, so that it releases the device; a busy one is killed."""
        if self._lock.acquire(blocking=False):
            self._child.close()
            self._lock.release()
        else:
            self._child.kill()

    def _request(self, request: object, timeout_s: float) -> Any:
        with self._lock:
            try:
                if request is not None:
                    self._child.pipe.send(request)
                if not self._child.pipe.poll(timeout_s):
                    # Its late reply would otherwise be taken for the next caller's.
                    self._child.close(timeout_s=0)
                    raise AcceleratorCrashError(f"it hung for {timeout_s:.0f} s")
                reply = self._child.pipe.recv()
            except (EOFError, OSError):
                raise AcceleratorCrashError(f"it crashed ({self._child.exit_reason()})") from None
        if isinstance(reply, AcceleratorError):
            raise reply
        return reply


@dataclass(frozen=True, slots=True, eq=False)
class PortableState:
    """A track's state, in a form that survives a change of accelerator."""

    made_by: str
    """The accelerator's name."""
    state: State
    crops: tuple[Image, ...]
    """The last few. The network remembers no more, so they rebuild the state anywhere."""


class _DeviceOrCpu(Backend):
    """Runs each network where `name_for` says, and on the CPU if that fails."""

    def __init__(self, cpu: Cpu) -> None:
        self._cpu = cpu

    @abstractmethod
    def run_on_device(self, name: str, network: Network, crop: Image, state: State | None) -> Pass:
        """With the device's own state. Raises if that device fails, or no longer serves."""

    def run(self, network: Network, crop: Image, state: State | None) -> Pass:
        if (name := self.name_for(network)) != self._cpu.name:
            with suppress(ApplianceError):
                return _run_on(name, partial(self.run_on_device, name), network, crop, state)
        return _run_on(self._cpu.name, self._cpu.run, network, crop, state)


class BorrowedDevice(_DeviceOrCpu):
    """In a worker process: the device of the service's `Supervisor`, and a CPU of its own."""

    def __init__(
        self, cpu: Cpu, run_on_device: Callable[[str, Network, Image, State | None], Pass]
    ) -> None:
        super().__init__(cpu)
        self.names: Mapping[Network, str] = {}
        """Of what runs each network, as the service last said."""
        self._run_on_device = run_on_device

    @property
    def name(self) -> str:
        return self.name_for("tsm")

    def name_for(self, network: Network) -> str:
        return self.names.get(network, self._cpu.name)

    def run_on_device(self, name: str, network: Network, crop: Image, state: State | None) -> Pass:
        try:
            return self._run_on_device(name, network, crop, state)
        except ApplianceError:
            self.names = {}
            raise


class Supervisor(_DeviceOrCpu):
    def __init__(self, cpu: Cpu, folder: Path | None) -> None:
        super().__init__(cpu)
        self._folder = folder
        self._current: Backend = cpu
        self._children: set[AcceleratorProcess] = set()
        self._backoff = Backoff(FIRST_RETRY_S, MAX_RETRY_S)
        self._serving_since_s = math.inf
        self._closed = threading.Event()
        self._lock = threading.Lock()

    @property
    def name(self) -> str:
        return self._current.name

    def name_for(self, network: Network) -> str:
        return self._backend_for(network).name

    def require(self, name: str) -> None:
        """Raises if it cannot start. A crash is no such case: restarting would only repeat it."""
        child = self._spawn(name)
        try:
            child.wait_until_prepared()
            if DEVICES[name].BUILDS_SLOWLY and self._folder:
                log.info("%s is building or loading its engine; the CPU serves meanwhile", name)
                _in_background(self._start_or_fall_back, child)
            else:
                self._use(self._started(child))
        except AcceleratorCrashError as error:
            self._fall_back(child, error)
        except AcceleratorError as error:
            self._discard(child)
            raise AcceleratorError(f"accelerator {name} cannot start: {error}") from None

    def find_fastest(self, names: Sequence[str]) -> threading.Thread:
        return _in_background(self._use_fastest, names)

    def run_on_device(self, name: str, network: Network, crop: Image, state: State | None) -> Pass:
        current = self._backend_for(network)
        if not isinstance(current, AcceleratorProcess) or current.name != name:
            raise AcceleratorError(f"{name} no longer serves")
        try:
            return current.run(network, crop, state)
        except AcceleratorError as error:
            self._fall_back(current, error)
            raise

    def close(self) -> None:
        self._closed.set()
        self._current = self._cpu
        for child in list(self._children):
            self._discard(child)

    def _backend_for(self, network: Network) -> Backend:
        current = self._current
        return current if network in current.networks else self._cpu

    def _use_fastest(self, names: Sequence[str]) -> None:
        for name in names:
            child = self._spawn(name)
            try:
                networks = self._started(child).networks
                time_s = sum(devices.pass_time_s(child, network) for network in networks)
                best_s = sum(devices.pass_time_s(self, network) for network in networks)
            except AcceleratorError as error:
                if self._discard(child):
                    log.warning("%s is not used, so %s serves: %s", name, self.name, error)
                continue
            if time_s < best_s:
                self._use(child)
            else:
                log.info("%s is not used: %s is faster here", name, self.name)
                self._discard(child)

    def _start_or_fall_back(self, child: AcceleratorProcess) -> None:
        try:
            self._use(self._started(child))
        except AcceleratorError as error:
            self._fall_back(child, error)

    def _started(self, child: AcceleratorProcess) -> AcceleratorProcess:
        child.wait_until_started()
        devices.check_known_answer(child)
        return child

    def _use(self, child: AcceleratorProcess) -> None:
        replaced, self._current = self._current, child
        self._serving_since_s = time.monotonic()
        log.info("the model now runs on %s", child.name)
        if advice := devices.missing_networks(child, self._folder):
            log.warning("%s: %s", child.name, advice)
        if isinstance(replaced, AcceleratorProcess):
            self._discard(replaced)

    def _fall_back(self, child: AcceleratorProcess, error: AcceleratorError) -> None:
        if self._current is child:
            self._current = self._cpu
        if self._discard(child):
            self._backoff.fail_after(time.monotonic() - self._serving_since_s, RECOVERED_S)
            self._serving_since_s = math.inf
            wait_s = self._backoff.wait_s
            message = "%s failed, so the model runs on the CPU; it is tried again in %.0f s: %s"
            log.error(message, child.name, wait_s, error)
            _in_background(self._retry, child.name, wait_s)

    def _retry(self, name: str, wait_s: float) -> None:
        if not self._closed.wait(wait_s):
            self._start_or_fall_back(self._spawn(name))

    def _spawn(self, name: str) -> AcceleratorProcess:
        child = AcceleratorProcess(name, self._folder)
        self._children.add(child)
        if self._closed.is_set():
            self._discard(child)
        return child

    def _discard(self, child: AcceleratorProcess) -> bool:
        """True for only the first of the threads that find it dead."""
        with self._lock:
            if child not in self._children:
                return False
            self._children.remove(child)
        child.close()
        return True


def _run_on(
    name: str,
    run: Callable[[Network, Image, State | None], Pass],
    network: Network,
    crop: Image,
    portable: PortableState | None,
) -> Pass:
    remembered = len(model.describe(network).states)
    if not remembered:
        return run(network, crop, None)
    crops = portable.crops if portable else ()
    state = None
    if portable and portable.made_by == name:
        state = portable.state
    else:
        for earlier in crops:
            _, state = run(network, earlier, state)
    outputs, state = run(network, crop, state)
    return outputs, PortableState(name, state, (*crops, crop.copy())[-remembered:])


def _in_background(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name="accelerator", daemon=True)
    thread.start()
    return thread


def serve(parent: Connection, name: str, folder: Path | None) -> None:
    """Replies once when prepared, with its networks when started, then once for each pass."""
    try:
        DEVICES[name].prepare(folder)
        parent.send(None)
        backend = DEVICES[name].start(folder)
        parent.send(backend.networks)
        while True:
            parent.send(backend.run(*parent.recv()))
    except Exception as error:
        with suppress(OSError):
            parent.send(AcceleratorError(" ".join(str(error).split())))


if __name__ == "__main__":
    pipe, [device, place] = connect_to_parent()
    serve(pipe, device, Path(place) if place else None)
