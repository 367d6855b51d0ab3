"""The networks as plain arrays, between the training framework and the files that ship."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Weights = NDArray[np.float32]

STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)
"""MobileNetV2's: expansion, channels, blocks and stride."""
STEM_CHANNELS = 32
INPUT_SCALE = 1 / 64
"""The network sees a crop's pixels less 128, times this."""


@dataclass(frozen=True)
class BlockShape:
    name: str
    inputs: int
    hidden: int
    outputs: int
    stride: int

    @property
    def is_residual(self) -> bool:
        return self.inputs == self.outputs and self.stride == 1


def block_shapes(stages: int, width: float = 1.0) -> Iterator[BlockShape]:
    inputs = STEM_CHANNELS
    for stage, (expansion, outputs, blocks, stride) in enumerate(STAGES[:stages]):
        for number in range(blocks):
            name = f"blocks.{stage}.{number}"
            hidden = round(inputs * expansion * width) if expansion > 1 else inputs
            yield BlockShape(name, inputs, hidden, outputs, 1 if number else stride)
            inputs = outputs


@dataclass(frozen=True, eq=False)
class Conv:
    """Padded as TensorFlow's `SAME` does."""

    weights: Weights
    """Outputs, inputs, height and width; a depthwise one has one input."""
    bias: Weights
    stride: int
    relu6: bool
    limits: tuple[float, float]
    """Of its output."""
    is_stem: bool = False
    """A stem may have one input without being depthwise."""

    @property
    def is_depthwise(self) -> bool:
        return bool(self.weights.shape[1] == 1) and not self.is_stem


@dataclass(frozen=True, eq=False)
class Block:
    convs: list[Conv]
    sum_limits: tuple[float, float] | None = None
    """Of its output, if it adds its input to its result."""
    shifted: int = 0
    """How many of its input's channels come from the pass before."""


@dataclass(frozen=True, eq=False)
class Graph:
    size_px: int
    blocks: list[Block]
    embedding_limit: float

    @property
    def states(self) -> dict[str, str]:
        count = sum(block.shifted > 0 for block in self.blocks)
        return {f"state_in_{number}": f"state_out_{number}" for number in range(count)}


@dataclass(frozen=True, eq=False)
class Level:
    """One stride of a feature pyramid.

    It adds the coarser level, upsampled by nearest neighbour, to a projection of the backbone.
    """

    tap: int
    """The backbone's block whose output it takes."""
    lateral: Conv
    sum_limits: tuple[float, float]
    block: Block


@dataclass(frozen=True, eq=False)
class DetectorGraph:
    size_px: int
    backbone: list[Block]
    levels: list[Level]
    """The coarsest first."""
    head: Block
    logits: Conv
    log_distances: Conv
