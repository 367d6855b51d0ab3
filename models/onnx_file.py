"""Writes a graph as a float .onnx file, old enough for the Jetson's builds of ONNX Runtime."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from appliance.inference.model import CROP, EMBEDDING, LOG_DISTANCES, LOGITS
from appliance.inference.object_detector import STRIDE_PX
from models.graph import INPUT_SCALE, Block, Conv, DetectorGraph, Graph

_IR_VERSION = 8
_OPSET = 17
_NEAREST = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def crop(self) -> str:
        """The input, scaled and with its channels first."""
        pixels = self.node("Transpose", CROP, perm=[0, 3, 1, 2])
        return self.node("Mul", self.node("Sub", pixels, np.float32(128)), np.float32(INPUT_SCALE))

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

    def block(self, block: Block, source: str, branch: str) -> str:
        for conv in block.convs:
            branch = self.conv(conv, branch)
        return self.node("Add", source, branch) if block.sum_limits else branch

    def finish(self, name: str, inputs: list[Any], outputs: list[Any]) -> bytes:
        model = helper.make_model(
            helper.make_graph(self.nodes, name, inputs, outputs, self.constants),
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET)],
        )
        return bytes(model.SerializeToString())

    def _constant(self, values: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name


def _value(name: str, *shape: int) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, *shape])


def to_onnx(graph: Graph) -> bytes:
    writer, side, channels = _Writer(), graph.size_px, 3
    inputs, outputs = [_value(CROP, side, side, channels)], []
    tensor = writer.crop()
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
        tensor = writer.block(block, tensor, branch)
        for conv in block.convs:
            side, channels = side // conv.stride, len(conv.bias)
    writer.node("Flatten", writer.node("GlobalAveragePool", tensor), name=EMBEDDING)
    outputs.insert(0, _value(EMBEDDING, channels))
    return writer.finish("tsm", inputs, outputs)


def detector_to_onnx(graph: DetectorGraph) -> bytes:
    writer, cells, outputs = _Writer(), graph.size_px // STRIDE_PX, []
    tensor = writer.crop()
    features = [tensor := writer.block(block, tensor, tensor) for block in graph.backbone]
    for level in graph.levels:
        merged = writer.conv(level.lateral, features[level.tap])
        if level is not graph.levels[0]:
            scales = np.array([1, 1, 2, 2], np.float32)
            merged = writer.node(
                "Add", merged, writer.node("Resize", tensor, "", scales, **_NEAREST)
            )
        tensor = writer.block(level.block, merged, merged)
    tensor = writer.block(graph.head, tensor, tensor)
    for name, conv in ((LOGITS, graph.logits), (LOG_DISTANCES, graph.log_distances)):
        writer.node("Transpose", writer.conv(conv, tensor), name=name, perm=[0, 2, 3, 1])
        outputs.append(_value(name, cells, cells, len(conv.bias)))
    return writer.finish("detector", [_value(CROP, graph.size_px, graph.size_px, 1)], outputs)
