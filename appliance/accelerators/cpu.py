"""The int8 model on the CPU, through LiteRT or its predecessor tflite-runtime."""

import importlib
import importlib.util
import os
import queue
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

from appliance.accelerators.errors import AcceleratorError
from appliance.accelerators.tflite import TfliteGraph
from appliance.frame import Image
from appliance.inference import model
from appliance.inference.accelerator import Embedding, State

# LiteRT first, since tflite-runtime is many times slower on x86.
RUNTIMES = ("ai_edge_litert", "tflite_runtime")


def runtime(packages: Sequence[str] = RUNTIMES) -> ModuleType:
    """The `interpreter` module of the first of these that is installed."""
    package = next(filter(importlib.util.find_spec, packages), None)
    if package is None:
        raise AcceleratorError("no interpreter is installed; run `pip install ai-edge-litert`")
    try:
        with warnings.catch_warnings():
            # LiteRT asks for a newer Python than JetPack has, at every start.
            warnings.simplefilter("ignore", FutureWarning)
            return importlib.import_module(f"{package}.interpreter")
    except ImportError as error:
        raise AcceleratorError(f"{package} cannot be loaded ({error}); install it again") from None


class Cpu:
    """Any number of threads may call it, and `parallel` of them run at once."""

    name = "cpu"

    def __init__(self, parallel: int = 1) -> None:
        self._runtime = runtime()
        self._idle: queue.SimpleQueue[TfliteGraph] = queue.SimpleQueue()
        # Each interpreter costs megabytes, so more are made only when threads collide.
        self._unmade = threading.Semaphore(parallel - 1)
        with _native_notices_hidden():
            self._idle.put(self._make())

    def infer(self, crop: Image, state: State | None) -> tuple[Embedding, State]:
        is_short = self._idle.empty() and self._unmade.acquire(blocking=False)
        graph = self._make() if is_short else self._idle.get()
        try:
            return graph.infer(crop, state)
        finally:
            self._idle.put(graph)

    def close(self) -> None:
        """It holds nothing but memory."""

    def _make(self) -> TfliteGraph:
        try:
            interpreter = self._runtime.Interpreter(model_path=str(model.TFLITE), num_threads=1)
            return TfliteGraph(interpreter, self.name)
        except (ValueError, RuntimeError) as error:
            raise AcceleratorError(
                f"cannot load the model ({error}); install appliance again"
            ) from None


@contextmanager
def _native_notices_hidden() -> Iterator[None]:
    """The first interpreter announces XNNPACK on stderr, and no setting stops it."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
