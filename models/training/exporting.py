"""Writes the files that ship."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter

from appliance.inference import model
from appliance.inference.heads import ACTIONS, KINDS, POSTURES
from appliance.inference.stream import WARM_SAMPLES
from models.graph import Graph
from models.onnx_file import to_onnx
from models.tflite import to_tflite
from models.training.network import Network
from models.training.sampling import Run


@torch.no_grad()
def export(network: Network, batches: Iterable[Run], folder: Path) -> None:
    """The batches set the int8 ranges, and are the everyday footage that teaching starts from."""
    network.eval().set_meters(measures=True, rounds=False)
    everyday = [
        network.embed(torch.from_numpy(batch.crops))[:, WARM_SAMPLES - 1 :].mean(1)
        for batch in batches
    ]
    network.set_meters(measures=False, rounds=False)
    graph = network.exported()
    tflite = to_tflite(graph)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / model.TFLITE.name).write_bytes(tflite)
    (folder / model.ONNX.name).write_bytes(to_onnx(graph))
    shipped = len(KINDS) + len(ACTIONS) + len(POSTURES)
    np.savez_compressed(
        folder / model.HEADS.name,
        weights=network.heads.weight[:shipped].T.contiguous().numpy(),
        bias=network.heads.bias[:shipped].numpy(),
        everyday=torch.cat(everyday).half().numpy(),
    )
    side = {
        "version": model.SIDE_FILE_VERSION,
        "hash": hashlib.sha256(tflite).hexdigest()[:16],
        "crop_px": graph.size_px,
        "states": graph.states,
        "known_answer": _known_answer(tflite, graph),
    }
    (folder / model.SIDE_FILE.name).write_text(json.dumps(side) + "\n")


def _known_answer(tflite: bytes, graph: Graph) -> list[float]:
    """Worked out apart from the accelerators, whose check it is."""
    interpreter = Interpreter(model_content=tflite)
    interpreter.allocate_tensors()
    ends = {
        d["name"]: d for d in interpreter.get_input_details() + interpreter.get_output_details()
    }
    state = {
        n: np.full(ends[n]["shape"], ends[n]["quantization"][1], np.int8) for n in graph.states
    }
    for crop in model.known_crops(graph.size_px):
        for name, values in {model.CROP: (crop[None] ^ 128).view(np.int8), **state}.items():
            interpreter.set_tensor(ends[name]["index"], values)
        interpreter.invoke()
        state = {n: interpreter.get_tensor(ends[out]["index"]) for n, out in graph.states.items()}
    scale, zero = ends[model.EMBEDDING]["quantization"]
    levels = interpreter.get_tensor(ends[model.EMBEDDING]["index"])[0].tolist()
    return [round((level - zero) * scale, 4) for level in levels]
