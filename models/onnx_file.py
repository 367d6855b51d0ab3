"""Writes a graph as a float .onnx file, old enough for the Jetson's builds of ONNX Runtime."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from appliance.inference.model import CROP, EMBEDDING
from models.graph import INPUT_SCALE, Conv, Graph

_IR_VERSION = 8
_OPSET = 17


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, kind: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """An input that is not a name is a constant."""
        name = name or f"n{len(self.nodes)}"
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        self.nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def conv(self, conv: Conv, source: str) -> str:
        outputs, _, kernel, _ = conv.weights.shape
        after = kernel // 2
        before = after if conv.stride == 1 else 0
        result = self.node(
            "Conv",
            source,
            conv.weights,
            conv.bias,
            group=outputs if conv.is_depthwise else 1,
            strides=[conv.stride] * 2,
            pads=[before, before, after, after],
        )
        return self.node("Clip", result, np.float32(0), np.float32(6)) if conv.relu6 else result

    def _constant(self, values: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name


def _value(name: str, *shape: int) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, *shape])


def to_onnx(graph: Graph) -> bytes:
    writer, side, channels = _Writer(), graph.size_px, 3
    inputs, outputs = [_value(CROP, side, side, channels)], []
    tensor = writer.node("Transpose", CROP, perm=[0, 3, 1, 2])
    tensor = writer.node(
        "Mul", writer.node("Sub", tensor, np.float32(128)), np.float32(INPUT_SCALE)
    )
    states = iter(graph.states.items())
    for block in graph.blocks:
        branch = tensor
        if block.shifted:
            state_in, state_out = next(states)
            inputs.append(_value(state_in, block.shifted, side, side))
            outputs.append(_value(state_out, block.shifted, side, side))
            writer.node("Slice", tensor, [0], [block.shifted], [1], name=state_out)
            rest = writer.node("Slice", tensor, [block.shifted], [channels], [1])
            branch = writer.node("Concat", state_in, rest, axis=1)
        for conv in block.convs:
            branch = writer.conv(conv, branch)
            side, channels = side // conv.stride, len(conv.bias)
        tensor = writer.node("Add", tensor, branch) if block.sum_limits else branch
    writer.node("Flatten", writer.node("GlobalAveragePool", tensor), name=EMBEDDING)
    outputs.insert(0, _value(EMBEDDING, channels))
    model = helper.make_model(
        helper.make_graph(writer.nodes, "tsm", inputs, outputs, writer.constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    return bytes(model.SerializeToString())
