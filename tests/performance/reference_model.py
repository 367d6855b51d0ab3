"""A plain int8 MobileNetV2, the reference for cost. Its weights are random; speed is the same."""

import numpy as np

from models.graph import STAGES, STEM_CHANNELS, Block, Conv, Graph, block_shapes
from models.tflite import to_tflite

_FEATURES = 1280


def plain_mobilenet_v2(size_px: int) -> bytes:
    """A .tflite file. It ends at the pooled features, a little short of a classifier."""
    rng = np.random.default_rng(0)

    def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, relu6: bool = True) -> Conv:
        spread = (2 / inputs / kernel**2) ** 0.5
        weights = rng.normal(0, spread, (outputs, inputs, kernel, kernel)).astype(np.float32)
        return Conv(weights, np.zeros(outputs, np.float32), stride, relu6, (0 if relu6 else -6, 6))

    blocks = [Block([conv(3, STEM_CHANNELS, 3, 2)])]
    for shape in block_shapes(len(STAGES)):
        convs = [conv(shape.inputs, shape.hidden, 1)] if shape.hidden > shape.inputs else []
        convs.append(conv(1, shape.hidden, 3, shape.stride))
        convs.append(conv(shape.hidden, shape.outputs, 1, relu6=False))
        blocks.append(Block(convs, (-8, 8) if shape.is_residual else None))
    blocks.append(Block([conv(STAGES[-1][1], _FEATURES, 1)]))
    return to_tflite(Graph(size_px, blocks, 6))
