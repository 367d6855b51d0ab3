"""Writes a graph as a full-int8 .tflite file, with only operators that the Edge TPU maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from appliance.inference.model import CROP, EMBEDDING, LOG_DISTANCES, LOGITS
from models.graph import INPUT_SCALE, Block, Conv, DetectorGraph, Graph

_OP = schema.BuiltinOperator
# The versions that Google's own int8 models carry. The Edge TPU compiler refuses later ones.
VERSIONS = {
    _OP.CONV_2D: 3,
    _OP.DEPTHWISE_CONV_2D: 3,
    _OP.ADD: 2,
    _OP.CONCATENATION: 2,
    _OP.STRIDED_SLICE: 2,
    _OP.MEAN: 2,
    # Version 3 adds half-pixel centres, which doubling a size does not need.
    _OP.RESIZE_NEAREST_NEIGHBOR: 2,
}
# Weights too small to matter would otherwise have a bias too large for 32 bits.
_MAX_BIAS = 2**24


@dataclass(frozen=True)
class _Tensor:
    index: int
    shape: tuple[int, ...]
    scale: float
    zero: int


def grid(limits: tuple[float, float]) -> tuple[float, int]:
    """The scale and zero point of int8 values that cover the limits and 0."""
    low, high = min(limits[0], 0.0), max(limits[1], 1e-3)
    scale = (high - low) / 255
    return scale, round(-128 - low / scale)


def to_tflite(graph: Graph) -> bytes:
    writer = _Writer()
    tensor = writer.tensor((1, graph.size_px, graph.size_px, 3), INPUT_SCALE, 0, CROP)
    writer.graph.inputs.append(tensor.index)
    states = iter(graph.states.items())
    for block in graph.blocks:
        branch = writer.shift(tensor, block.shifted, *next(states)) if block.shifted else tensor
        tensor = writer.block(block, tensor, branch)
    embedding = writer.tensor((1, tensor.shape[3]), *grid((0, graph.embedding_limit)), EMBEDDING)
    writer.operator(_OP.MEAN, "Reducer", [tensor.index, writer.integers([1, 2])], embedding)
    writer.graph.outputs.insert(0, embedding.index)
    return writer.finish()


def detector_to_tflite(graph: DetectorGraph) -> bytes:
    writer = _Writer()
    tensor = writer.tensor((1, graph.size_px, graph.size_px, 1), INPUT_SCALE, 0, CROP)
    writer.graph.inputs.append(tensor.index)
    features = [tensor := writer.block(block, tensor, tensor) for block in graph.backbone]
    for level in graph.levels:
        merged = writer.conv(level.lateral, features[level.tap])
        if level is not graph.levels[0]:
            merged = writer.add(merged, writer.upsample(tensor), level.sum_limits)
        tensor = writer.block(level.block, merged, merged)
    tensor = writer.block(graph.head, tensor, tensor)
    for name, conv in ((LOGITS, graph.logits), (LOG_DISTANCES, graph.log_distances)):
        writer.graph.outputs.append(writer.conv(conv, tensor, name).index)
    return writer.finish()


def _made(kind: str, **fields: Any) -> Any:
    made = getattr(schema, f"{kind}T")()
    vars(made).update(fields)
    return made


class _Writer:
    def __init__(self) -> None:
        self.graph = _made("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self._buffers = [_made("Buffer")]
        self._codes: list[int] = []

    def tensor(self, shape: tuple[int, ...], scale: float, zero: int, name: str = "") -> _Tensor:
        index = self._add(shape, schema.TensorType.INT8, name, scale=[scale], zeroPoint=[zero])
        return _Tensor(index, shape, scale, zero)

    def integers(self, values: Sequence[int]) -> int:
        return self._constant(np.array(values, np.int32))

    def operator(
        self, code: int, options: str, inputs: list[int], output: _Tensor, **settings: Any
    ) -> _Tensor:
        if code not in self._codes:
            self._codes.append(code)
        self.graph.operators.append(
            _made(
                "Operator",
                opcodeIndex=self._codes.index(code),
                inputs=inputs,
                outputs=[output.index],
                builtinOptionsType=getattr(schema.BuiltinOptions, f"{options}Options"),
                builtinOptions=_made(f"{options}Options", **settings),
            )
        )
        return output

    def block(self, block: Block, source: _Tensor, branch: _Tensor) -> _Tensor:
        for conv in block.convs:
            branch = self.conv(conv, branch)
        return self.add(source, branch, block.sum_limits) if block.sum_limits else branch

    def add(self, first: _Tensor, second: _Tensor, limits: tuple[float, float]) -> _Tensor:
        total = self.tensor(first.shape, *grid(limits))
        return self.operator(_OP.ADD, "Add", [first.index, second.index], total)

    def upsample(self, source: _Tensor) -> _Tensor:
        """To twice the height and width, by nearest neighbour."""
        size = [2 * side for side in source.shape[1:3]]
        output = self.tensor((1, *size, source.shape[3]), source.scale, source.zero)
        inputs = [source.index, self.integers(size)]
        return self.operator(_OP.RESIZE_NEAREST_NEIGHBOR, "ResizeNearestNeighbor", inputs, output)

    def shift(self, source: _Tensor, channels: int, state_in: str, state_out: str) -> _Tensor:
        """Everything here shares one quantization, so a state goes back in as it came out."""
        plane, total = source.shape[:3], source.shape[3]

        def alike(count: int, name: str = "") -> _Tensor:
            return self.tensor((*plane, count), source.scale, source.zero, name)

        def cut(first: int, last: int, name: str = "") -> _Tensor:
            bounds = map(self.integers, ([0, 0, 0, first], [*plane, last], [1, 1, 1, 1]))
            output = alike(last - first, name)
            return self.operator(_OP.STRIDED_SLICE, "StridedSlice", [source.index, *bounds], output)

        earlier = alike(channels, state_in)
        self.graph.inputs.append(earlier.index)
        self.graph.outputs.append(cut(0, channels, state_out).index)
        parts = [earlier.index, cut(channels, total).index]
        return self.operator(_OP.CONCATENATION, "Concatenation", parts, alike(total), axis=3)

    def finish(self) -> bytes:
        codes = [
            _made("OperatorCode", builtinCode=c, deprecatedBuiltinCode=c, version=VERSIONS[c])
            for c in self._codes
        ]
        parts = {"operatorCodes": codes, "subgraphs": [self.graph], "buffers": self._buffers}
        builder = flatbuffers.Builder(1 << 20)
        builder.Finish(_made("Model", version=3, **parts).Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def conv(self, conv: Conv, source: _Tensor, name: str = "") -> _Tensor:
        scales = np.maximum(
            np.abs(conv.weights).max(axis=(1, 2, 3)) / 127,
            np.abs(conv.bias) / source.scale / _MAX_BIAS + 1e-8,
        ).astype(np.float32)
        weights = np.round(conv.weights / scales[:, None, None, None]).astype(np.int8)
        bias_scales = scales * np.float32(source.scale)
        bias = np.round(conv.bias / bias_scales).astype(np.int32)
        layout, axis = ((1, 2, 3, 0), 3) if conv.is_depthwise else ((0, 2, 3, 1), 0)
        zeros = [0] * len(scales)
        inputs = [
            source.index,
            self._constant(
                weights.transpose(layout), scale=scales, zeroPoint=zeros, quantizedDimension=axis
            ),
            self._constant(bias, scale=bias_scales, zeroPoint=zeros),
        ]
        side = -(-source.shape[1] // conv.stride)
        output = self.tensor((1, side, side, len(bias)), *grid(conv.limits), name)
        activation = schema.ActivationFunctionType
        settings = {
            "padding": schema.Padding.SAME,
            "strideW": conv.stride,
            "strideH": conv.stride,
            "fusedActivationFunction": activation.RELU6 if conv.relu6 else activation.NONE,
        }
        if conv.is_depthwise:
            code, options = _OP.DEPTHWISE_CONV_2D, "DepthwiseConv2D"
            return self.operator(code, options, inputs, output, depthMultiplier=1, **settings)
        return self.operator(_OP.CONV_2D, "Conv2D", inputs, output, **settings)

    def _constant(self, values: NDArray[Any], **quantization: Any) -> int:
        kind = schema.TensorType.INT8 if values.dtype == np.int8 else schema.TensorType.INT32
        index = self._add(values.shape, kind, "", **quantization)
        self.graph.tensors[index].buffer = len(self._buffers)
        self._buffers.append(_made("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        return index

    def _add(self, shape: Sequence[int], kind: int, name: str, **quantization: Any) -> int:
        index = len(self.graph.tensors)
        tensor = _made("Tensor", shape=list(shape), type=kind, name=name or f"t{index}")
        tensor.quantization = _made("QuantizationParameters", **quantization)
        self.graph.tensors.append(tensor)
        return index
