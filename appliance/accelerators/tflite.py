"""The int8 graph on any TensorFlow Lite interpreter, with its tensors bound by name."""

from typing import Any

import numpy as np

from appliance.frame import Image
from appliance.inference import model
from appliance.inference.accelerator import Embedding, State


class TfliteGraph:
    """Serves one thread at a time."""

    def __init__(self, interpreter: Any, name: str) -> None:
        self.name = name
        self._interpreter = interpreter
        interpreter.allocate_tensors()
        # The Edge TPU compiler keeps tensors' names, but neither their numbers nor signatures.
        inputs = {tensor["name"]: tensor for tensor in interpreter.get_input_details()}
        outputs = {tensor["name"]: tensor for tensor in interpreter.get_output_details()}
        states = model.describe().states
        self._crop = inputs[model.CROP]["index"]
        self._states_in = [inputs[name]["index"] for name in states]
        self._states_out = [outputs[name]["index"] for name in states.values()]
        self._fresh = [
            np.full(inputs[name]["shape"], inputs[name]["quantization"][1], np.int8)
            for name in states
        ]
        self._embedding = outputs[model.EMBEDDING]["index"]
        scale, zero = outputs[model.EMBEDDING]["quantization"]
        self._scale, self._zero = np.float32(scale), np.float32(zero)

    def infer(self, crop: Image, state: State | None) -> tuple[Embedding, State]:
        interpreter = self._interpreter
        interpreter.set_tensor(self._crop, (crop ^ np.uint8(128)).view(np.int8)[np.newaxis])
        for index, tensor in zip(self._states_in, state or self._fresh, strict=True):
            interpreter.set_tensor(index, tensor)
        interpreter.invoke()
        levels = interpreter.get_tensor(self._embedding).ravel().astype(np.float32)
        state = [interpreter.get_tensor(index) for index in self._states_out]
        return (levels - self._zero) * self._scale, state
