"""The two shipped networks' files, the side files that describe their graphs, and what runs them.

The TSM takes `crop`, of shape (1, size, size, 3), and every `state_in_N`. It gives `embedding` and
every `state_out_N`. The object detector takes `crop`, of shape (1, size, size, 1), and gives
`logits` and `log_distances`. It has no state.
In a .tflite file all are int8, the crop is its pixels less 128, and a state starts at its zero
point. In an .onnx file all are float32, the crop is its pixels as they are, and a state starts
at 0. Channels come last in both.
"""

import json
import os
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from appliance.errors import ApplianceError
from appliance.frame import Image

Network = Literal["tsm", "detector"]
NETWORKS: tuple[Network, ...] = ("tsm", "detector")

Tensor = NDArray[np.float32]
Embedding = Tensor
State = Any
"""The temporal shift buffers of one track. Only the accelerator that made it can read it."""

SHIPPED = Path(__file__).parents[1] / "model_files"
FOLDER = Path(os.environ.get("APPLIANCE_MODEL") or SHIPPED)


def file_of(network: Network, suffix: str) -> Path:
    """A folder of one's own may replace only one of the networks."""
    folder = FOLDER if (FOLDER / f"{network}.json").is_file() else SHIPPED
    return folder / f"{network}{suffix}"


TFLITE = file_of("tsm", ".tflite")
ONNX = file_of("tsm", ".onnx")
SIDE_FILE = file_of("tsm", ".json")
HEADS = SIDE_FILE.with_name("heads.npz")

CROP = "crop"
EMBEDDING = "embedding"
LOGITS = "logits"
LOG_DISTANCES = "log_distances"
OUTPUTS: dict[Network, tuple[str, ...]] = {"tsm": (EMBEDDING,), "detector": (LOGITS, LOG_DISTANCES)}
SIDE_FILE_VERSION = 1


class Accelerator(Protocol):
    @property
    def name(self) -> str: ...

    def infer(self, crop: Image, state: State | None) -> tuple[Embedding, State]:
        """One pass of the TSM on a crop of shape (size, size, 3). No state starts a run.

        The results are the caller's to keep, and the given state is left as it was.
        """

    def detect(self, crop: Image) -> tuple[Tensor, Tensor]:
        """One pass of the object detector on a crop of shape (size, size, 1).

        Gives its logits and log distances, each of shape (rows, columns, channels).
        """


@dataclass(frozen=True, eq=False)
class ModelDescription:
    hash: str
    """Of the .tflite file. Whatever is derived from embeddings is stamped with the TSM's."""
    crop_px: int
    states: dict[str, str]
    """For each state input, by name, the output that feeds it on the next pass."""
    known_answer: Tensor
    """The int8 model's last outputs, joined by channel, when `known_crops` are run in order."""

    @property
    def embedding_size(self) -> int:
        return len(self.known_answer)


@cache
def describe(network: Network = "tsm") -> ModelDescription:
    path = file_of(network, ".json")
    try:
        side = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ApplianceError(f"cannot read the model: {error}; install appliance again") from None
    if side["version"] != SIDE_FILE_VERSION:
        raise ApplianceError(f"{path} belongs to another release; install appliance again")
    answer = np.array(side["known_answer"], np.float32)
    return ModelDescription(side["hash"], side["crop_px"], side["states"], answer)


def known_crops(crop_px: int, network: Network = "tsm") -> list[Image]:
    return _moving_bar(crop_px) if network == "tsm" else [_stick_figure(crop_px)]


def _moving_bar(crop_px: int) -> list[Image]:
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


def _stick_figure(crop_px: int) -> Image:
    """Left of centre, so that the maps have a peak and no symmetry. Integers give one result."""
    rows, columns = np.indices((crop_px, crop_px))
    y, x = rows * 128 // crop_px, abs(columns * 128 // crop_px - 48)
    head = x**2 + (y - 28) ** 2 < 64
    trunk = (x < 10) & (y >= 37) & (y < 72)
    arms = (abs(x - 10 - (y - 38) // 4) < 3) & (y >= 38) & (y < 72)
    legs = (abs(x - 5 - (y - 72) // 6) < 5) & (y >= 72) & (y < 112)
    ground = 170 - 40 * (y > 88) + (rows * 7 + columns * 13) * (rows + 3 * columns) % 17
    return np.dstack([ground - 110 * (head | trunk | arms | legs)]).astype(np.uint8)
