"""The int8 networks on the CPU, through LiteRT or its predecessor tflite-runtime."""

import importlib
import importlib.util
import os
import queue
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from appliance.accelerators.backend import Backend, Pass
from appliance.errors import AcceleratorError
from appliance.frame import Image
from appliance.inference import model
from appliance.inference.model import NETWORKS, Network, State

# LiteRT first, since tflite-runtime is many times slower on x86.
RUNTIMES = ("ai_edge_litert", "tflite_runtime")


class TfliteGraph:
    """A network on any TensorFlow Lite interpreter, bound by tensor name. Not thread-safe."""

    def __init__(self, interpreter: Any, network: Network) -> None:
        self._interpreter = interpreter
        interpreter.allocate_tensors()
        # The Edge TPU compiler keeps tensors' names, but neither their numbers nor signatures.
        inputs = {tensor["name"]: tensor for tensor in interpreter.get_input_details()}
        outputs = {tensor["name"]: tensor for tensor in interpreter.get_output_details()}
        states = model.describe(network).states
        self._crop = inputs[model.CROP]["index"]
        self._states_in = [inputs[name]["index"] for name in states]
        self._states_out = [outputs[name]["index"] for name in states.values()]
        self._initial_state = [
            np.full(inputs[name]["shape"], inputs[name]["quantization"][1], np.int8)
            for name in states
        ]
        self._outputs = [
            (outputs[name]["index"], *map(np.float32, outputs[name]["quantization"]))
            for name in model.OUTPUTS[network]
        ]

    def run(self, crop: Image, state: State | None) -> Pass:
        interpreter = self._interpreter
        interpreter.set_tensor(self._crop, (crop ^ np.uint8(128)).view(np.int8)[np.newaxis])
        for index, tensor in zip(self._states_in, state or self._initial_state, strict=True):
            interpreter.set_tensor(index, tensor)
        interpreter.invoke()
        outputs = [
            (interpreter.get_tensor(index)[0].astype(np.float32) - zero_point) * scale
            for index, scale, zero_point in self._outputs
        ]
        return outputs, [interpreter.get_tensor(index) for index in self._states_out]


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


class Cpu(Backend):
    """Any number of threads may call it, and `parallel` of them run each network at once."""

    name = "cpu"

    def __init__(self, parallel: int = 1) -> None:
        with _native_notices_hidden():
            self._pools = {network: _GraphPool(network, parallel) for network in NETWORKS}

    def run(self, network: Network, crop: Image, state: State | None) -> Pass:
        return self._pools[network].run(crop, state)


class _GraphPool:
    def __init__(self, network: Network, size: int) -> None:
        self._network = network
        self._runtime = runtime()
        self._idle: queue.SimpleQueue[TfliteGraph] = queue.SimpleQueue()
        # Each interpreter costs megabytes, so more are made only when threads collide.
        self._spare_slots = threading.Semaphore(size - 1)
        self._idle.put(self._new_graph())

    def run(self, crop: Image, state: State | None) -> Pass:
        needs_another = self._idle.empty() and self._spare_slots.acquire(blocking=False)
        graph = self._new_graph() if needs_another else self._idle.get()
        try:
            return graph.run(crop, state)
        finally:
            self._idle.put(graph)

    def _new_graph(self) -> TfliteGraph:
        path = model.file_of(self._network, ".tflite")
        try:
            interpreter = self._runtime.Interpreter(model_path=str(path), num_threads=1)
            return TfliteGraph(interpreter, self._network)
        except (ValueError, RuntimeError) as error:
            raise AcceleratorError(
                f"cannot load the model {path.name} ({error}); install appliance again"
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
