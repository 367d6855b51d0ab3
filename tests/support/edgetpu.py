"""The rules that Coral publishes for a graph, and the operator versions that its compiler maps."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

OP = schema.BuiltinOperator
HIGHEST_VERSIONS = {
    OP.CONV_2D: 3,
    OP.DEPTHWISE_CONV_2D: 3,
    OP.ADD: 2,
    OP.CONCATENATION: 2,
    OP.STRIDED_SLICE: 2,
    OP.MEAN: 2,
    # Compilers 14.1 and 15.0 are reported to refuse version 3, which has half-pixel centres.
    OP.RESIZE_NEAREST_NEIGHBOR: 2,
}
PARAMETER_CACHE_BYTES = 7 << 20


def parse(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes())


def grid(tensor):
    return tensor.quantization.scale.tolist(), tensor.quantization.zeroPoint.tolist()


def assert_maps_whole(model):
    (graph,) = model.subgraphs
    for code in model.operatorCodes:
        assert code.version <= HIGHEST_VERSIONS[code.builtinCode]
    for index in {*graph.inputs, *(index for op in graph.operators for index in op.outputs)}:
        tensor = graph.tensors[index]
        assert tensor.type == schema.TensorType.INT8
        assert tensor.shapeSignature is None
        assert len(tensor.shape) <= 4
        assert tensor.shape[0] == 1
        assert len(tensor.quantization.scale) == 1
    for op in graph.operators:
        _assert_within_limits(model, op)


def _assert_within_limits(model, op):
    tensors, options = model.subgraphs[0].tensors, op.builtinOptions
    inputs, result = [tensors[index] for index in op.inputs], tensors[op.outputs[0]]
    constants = [model.buffers[tensor.buffer].data for tensor in inputs]
    code = model.operatorCodes[op.opcodeIndex].builtinCode
    if code in (OP.CONV_2D, OP.DEPTHWISE_CONV_2D):
        assert options.dilationHFactor == options.dilationWFactor
        assert inputs[1].type == schema.TensorType.INT8
        assert code == OP.CONV_2D or inputs[0].shape[3] == result.shape[3]
    elif code == OP.STRIDED_SLICE:
        assert set(constants[3].view(np.int32)) == {1}
        assert options.ellipsisMask == options.newAxisMask == 0
    elif code == OP.CONCATENATION:
        assert options.fusedActivationFunction == schema.ActivationFunctionType.NONE
        assert all(constant is None for constant in constants)
    elif code == OP.MEAN:
        assert constants[1].view(np.int32).tolist() == [1, 2]
    elif code == OP.RESIZE_NEAREST_NEIGHBOR:
        assert not options.halfPixelCenters
        assert not options.alignCorners
        assert grid(inputs[0]) == grid(result)
        # It may be left to the CPU where its sizes would lose precision. Doubling loses none.
        assert constants[1].view(np.int32).tolist() == (2 * inputs[0].shape[1:3]).tolist()
