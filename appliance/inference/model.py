"""The shipped model's files, the side file that describes its graph, and what runs it.

Both graphs take `crop` and every `state_in_N`, and give `embedding` and every `state_out_N`.
In the .tflite file all are int8, the crop is its pixels less 128, and a state starts at its zero
point. In the .onnx file all are float32, the crop is its pixels as they are, and a state starts
at 0. The crop is (1, size, size, 3) in both.
"""

import json
import os
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from appliance.errors import ApplianceError
from appliance.frame import Image

Embedding = NDArray[np.float32]
State = Any
"""The temporal shift buffers of one track. Only the accelerator that made it can read it."""

FOLDER = Path(os.environ.get("APPLIANCE_MODEL") or Path(__file__).parents[1] / "model_files")
TFLITE = FOLDER / "tsm.tflite"
ONNX = FOLDER / "tsm.onnx"
HEADS = FOLDER / "heads.npz"
SIDE_FILE = FOLDER / "tsm.json"

CROP = "crop"
EMBEDDING = "embedding"
SIDE_FILE_VERSION = 1


class Accelerator(Protocol):
    @property
    def name(self) -> str: ...

    def infer(self, crop: Image, state: State | None) -> tuple[Embedding, State]:
        """One pass on a crop of shape (size, size, 3). No state means that a run starts here.

        The results are the caller's to keep, and the given state is left as it was.
        """


@dataclass(frozen=True, eq=False)
class ModelDescription:
    hash: str
    """Of the .tflite file. Whatever is derived from embeddings is stamped with it."""
    crop_px: int
    embedding_size: int
    states: dict[str, str]
    """For each state input, by name, the output that feeds it on the next pass."""
    known_answer: Embedding
    """The int8 model's last embedding when `known_crops` are run in order from no state."""


@cache
def describe() -> ModelDescription:
    try:
        side = json.loads(SIDE_FILE.read_bytes())
    except (OSError, ValueError) as error:
        raise ApplianceError(f"cannot read the model: {error}; install appliance again") from None
    if side["version"] != SIDE_FILE_VERSION:
        raise ApplianceError(f"{SIDE_FILE} belongs to another release; install appliance again")
    answer = np.array(side["known_answer"], np.float32)
    return ModelDescription(side["hash"], side["crop_px"], len(answer), side["states"], answer)


def known_crops(crop_px: int) -> list[Image]:
    """A bar that crosses a chequered ground. It moves, so the answer depends on the state."""
    rows, columns = np.indices((crop_px, crop_px))
    ground = 96 + 48 * ((rows // 8 + columns // 8) % 2)
    bars = [
        (abs(columns - crop_px * (2 + step) // 9 - rows * step // 16) < crop_px // 8).astype(int)
        for step in range(5)
    ]
    return [
        np.dstack([ground + 90 * bar, 128 + 90 * (bar - before), 160 * (bar ^ before)]).astype(
            np.uint8
        )
        for before, bar in pairwise(bars)
    ]
