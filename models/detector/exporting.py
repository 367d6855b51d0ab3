"""Writes the detector's files, and runs the int8 one."""

import hashlib
import json
from pathlib import Path

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter

from appliance.frame import Image
from appliance.inference.model import CROP, LOG_DISTANCES, LOGITS, SIDE_FILE_VERSION, known_crops
from appliance.inference.object_detector import CROP_PX
from appliance.storage import write_atomically
from models.detector.network import Detector
from models.detector.sampling import Maps, Sampler
from models.onnx_file import detector_to_onnx
from models.tflite import detector_to_tflite

TFLITE = "detector.tflite"
ONNX = "detector.onnx"
SIDE_FILE = "detector.json"
_CALIBRATION_BATCHES, _CALIBRATION_CROPS = 24, 4


def export(detector: Detector, sampler: Sampler, folder: Path) -> None:
    """The sampler's crops set the int8 ranges."""
    rng = np.random.default_rng(0)
    batches = [sampler.batch(rng, _CALIBRATION_CROPS) for _ in range(_CALIBRATION_BATCHES)]
    graph = detector.exported([torch.from_numpy(batch.crops) for batch in batches])
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / TFLITE, detector_to_tflite(graph))
    write_atomically(folder / ONNX, detector_to_onnx(graph))
    write_side_file(folder)


def write_side_file(folder: Path) -> None:
    (crop,) = known_crops(CROP_PX, "detector")
    answer = np.concatenate(Int8Detector(folder / TFLITE)(crop), axis=-1)
    side = {
        "version": SIDE_FILE_VERSION,
        "hash": hashlib.sha256((folder / TFLITE).read_bytes()).hexdigest()[:16],
        "crop_px": CROP_PX,
        "states": {},
        "known_answer": answer.astype(float).round(2).tolist(),
    }
    write_atomically(folder / SIDE_FILE, json.dumps(side).encode() + b"\n")


class Int8Detector:
    """Runs an exported file without the accelerators' code, which its known answer checks."""

    def __init__(self, path: Path) -> None:
        self._interpreter = Interpreter(model_path=str(path), num_threads=1)
        self._interpreter.allocate_tensors()
        details = self._interpreter.get_input_details() + self._interpreter.get_output_details()
        self._tensors = {detail["name"]: detail for detail in details}

    def __call__(self, crop: Image) -> tuple[Maps, Maps]:
        """From a crop of shape (size, size, 1): logits and log distances."""
        self._interpreter.set_tensor(self._tensors[CROP]["index"], (crop[None] ^ 128).view(np.int8))
        self._interpreter.invoke()
        return self._dequantized(LOGITS), self._dequantized(LOG_DISTANCES)

    def _dequantized(self, name: str) -> Maps:
        scale, zero = self._tensors[name]["quantization"]
        levels = self._interpreter.get_tensor(self._tensors[name]["index"])[0]
        return (levels.astype(np.float32) - zero) * scale
