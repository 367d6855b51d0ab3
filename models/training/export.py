"""Post-training quantization, and the model's files: int8 TFLite, float ONNX and the side file."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter

from appliance.frame import Image
from appliance.inference import model
from models.graph import Weights
from models.onnx_file import to_onnx
from models.tflite import to_tflite
from models.training.cutting import Run
from models.training.network import Network


@torch.no_grad()
def export(network: Network, batches: Iterable[Run], folder: Path) -> "Int8Model":
    """The batches calibrate the int8 ranges."""
    network.eval().set_meters(measures=True)
    for batch in batches:
        network.embed(torch.from_numpy(batch.crops))
    network.set_meters(measures=False)
    graph = network.exported()
    tflite = to_tflite(graph)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / model.TFLITE.name).write_bytes(tflite)
    (folder / model.ONNX.name).write_bytes(to_onnx(graph))
    int8 = Int8Model(tflite, graph.states)
    answer = int8.embed(model.known_crops(graph.size_px))[-1]
    side = {
        "version": model.SIDE_FILE_VERSION,
        "hash": hashlib.sha256(tflite).hexdigest()[:16],
        "crop_px": graph.size_px,
        "states": graph.states,
        "known_answer": [round(value, 4) for value in answer.tolist()],
    }
    (folder / model.SIDE_FILE.name).write_text(json.dumps(side) + "\n")
    return int8


class Int8Model:
    """Runs an exported file without the accelerators' code, which its known answer checks."""

    def __init__(self, tflite: bytes, states: dict[str, str]) -> None:
        self._interpreter, self._states = Interpreter(model_content=tflite), states
        self._interpreter.allocate_tensors()
        details = self._interpreter.get_input_details() + self._interpreter.get_output_details()
        self._tensors = {detail["name"]: detail for detail in details}

    def embed(self, crops: Iterable[Image]) -> Weights:
        """One run, from no state."""
        interpreter, tensors, levels = self._interpreter, self._tensors, []
        state = {
            name: np.full(tensors[name]["shape"], tensors[name]["quantization"][1], np.int8)
            for name in self._states
        }
        for crop in crops:
            for name, values in {model.CROP: (crop[None] ^ 128).view(np.int8), **state}.items():
                interpreter.set_tensor(tensors[name]["index"], values)
            interpreter.invoke()
            state = {
                n: interpreter.get_tensor(tensors[o]["index"]) for n, o in self._states.items()
            }
            levels.append(interpreter.get_tensor(tensors[model.EMBEDDING]["index"])[0])
        scale, zero = tensors[model.EMBEDDING]["quantization"]
        return (np.array(levels, np.float32) - np.float32(zero)) * np.float32(scale)
