"""Uses a device whenever it works, and the CPU while it is starting or after it has crashed."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from appliance.accelerators import known_answer
from appliance.accelerators.cpu import Cpu
from appliance.accelerators.devices import DEVICES
from appliance.accelerators.errors import AcceleratorCrashError, AcceleratorError
from appliance.accelerators.isolated import Isolated
from appliance.backoff import Backoff
from appliance.frame import Image
from appliance.inference import model
from appliance.inference.accelerator import Embedding, State

log = logging.getLogger(__name__)

# A loose USB plug heals; a mismatched library does not, and is tried ever more rarely.
FIRST_RETRY_S = 60.0
MAX_RETRY_S = 6 * 3600.0
# A device that has served this long has recovered. One that crashes under load has not.
RECOVERED_S = 600.0


@dataclass(frozen=True, slots=True, eq=False)
class Run:
    made_by: Cpu | Isolated
    state: State
    crops: tuple[Image, ...]
    """The last few. The network remembers no more, so they rebuild the state anywhere."""


class Offload:
    def __init__(self, cpu: Cpu, folder: Path | None) -> None:
        self._cpu = cpu
        self._folder = folder
        self._current: Cpu | Isolated = cpu
        self._children: set[Isolated] = set()
        self._backoff = Backoff(FIRST_RETRY_S, MAX_RETRY_S)
        self._serving_since_s = math.inf
        self._closed = threading.Event()
        self._lock = threading.Lock()

    @property
    def name(self) -> str:
        return self._current.name

    def require(self, name: str) -> None:
        """Raises if it cannot start. A crash is no such case: restarting would only repeat it."""
        child = self._spawn(name)
        try:
            child.wait_until_prepared()
            if DEVICES[name].BUILDS_SLOWLY and self._folder:
                log.info("%s is building or loading its engine; the CPU serves meanwhile", name)
                _in_background(self._try, child)
            else:
                self._use(self._started(child))
        except AcceleratorCrashError as error:
            self._fall_back(child, error)
        except AcceleratorError as error:
            self._discard(child)
            raise AcceleratorError(f"accelerator {name} cannot start: {error}") from None

    def find_fastest(self, names: Sequence[str]) -> threading.Thread:
        return _in_background(self._race, names)

    def infer(self, crop: Image, state: State | None) -> tuple[Embedding, State]:
        current = self._current
        try:
            return _continue(current, crop, state)
        except AcceleratorError as error:
            if not isinstance(current, Isolated):
                raise
            self._fall_back(current, error)
            return _continue(self._cpu, crop, state)

    def close(self) -> None:
        self._closed.set()
        self._current = self._cpu
        for child in list(self._children):
            self._discard(child)

    def _race(self, names: Sequence[str]) -> None:
        for name in names:
            child = self._spawn(name)
            try:
                time_s = known_answer.pass_time_s(self._started(child))
                best_s = known_answer.pass_time_s(self._current)
            except AcceleratorError as error:
                if self._discard(child):
                    log.warning("%s is not used, so %s serves: %s", name, self.name, error)
                continue
            if time_s < best_s:
                self._use(child)
            else:
                log.info("%s is not used: %s is faster here", name, self.name)
                self._discard(child)

    def _try(self, child: Isolated) -> None:
        try:
            self._use(self._started(child))
        except AcceleratorError as error:
            self._fall_back(child, error)

    def _started(self, child: Isolated) -> Isolated:
        child.wait_until_started()
        known_answer.check(child)
        return child

    def _use(self, child: Isolated) -> None:
        replaced, self._current = self._current, child
        self._serving_since_s = time.monotonic()
        log.info("the model now runs on %s", child.name)
        if isinstance(replaced, Isolated):
            self._discard(replaced)

    def _fall_back(self, child: Isolated, error: AcceleratorError) -> None:
        if self._current is child:
            self._current = self._cpu
        if self._discard(child):
            if time.monotonic() - self._serving_since_s >= RECOVERED_S:
                self._backoff.reset()
            self._serving_since_s = math.inf
            self._backoff.fail()
            wait_s = self._backoff.wait_s
            message = "%s failed, so the model runs on the CPU; it is tried again in %.0f s: %s"
            log.error(message, child.name, wait_s, error)
            _in_background(self._retry, child.name, wait_s)

    def _retry(self, name: str, wait_s: float) -> None:
        if not self._closed.wait(wait_s):
            self._try(self._spawn(name))

    def _spawn(self, name: str) -> Isolated:
        child = Isolated(name, self._folder)
        self._children.add(child)
        if self._closed.is_set():
            self._discard(child)
        return child

    def _discard(self, child: Isolated) -> bool:
        """True for only the first of the threads that find it dead."""
        with self._lock:
            if child not in self._children:
                return False
            self._children.remove(child)
        child.close()
        return True


def _continue(accelerator: Cpu | Isolated, crop: Image, run: Run | None) -> tuple[Embedding, Run]:
    crops = run.crops if run else ()
    state = None
    if run and run.made_by is accelerator:
        state = run.state
    else:
        for earlier in crops:
            _, state = accelerator.infer(earlier, state)
    embedding, state = accelerator.infer(crop, state)
    remembered = len(model.describe().states)
    return embedding, Run(accelerator, state, (*crops, crop.copy())[-remembered:])


def _in_background(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name="accelerator", daemon=True)
    thread.start()
    return thread
