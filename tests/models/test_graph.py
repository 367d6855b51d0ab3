"""The shipped .tflite file, against the rules of Coral's compiler and against time."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from appliance.accelerators.cpu import Cpu
from appliance.inference import model
from appliance.inference.heads import ACTIONS
from tests.support import figures

OP = schema.BuiltinOperator
HIGHEST_VERSIONS = {
    OP.CONV_2D: 3,
    OP.DEPTHWISE_CONV_2D: 3,
    OP.ADD: 2,
    OP.CONCATENATION: 2,
    OP.STRIDED_SLICE: 2,
    OP.MEAN: 2,
}
PARAMETER_CACHE_BYTES = 7 << 20


@pytest.fixture(scope="module")
def shipped():
    return schema.ModelT.InitFromPackedBuf(model.TFLITE.read_bytes())


def operators(shipped, code):
    (graph,) = shipped.subgraphs
    found = [o for o in graph.operators if shipped.operatorCodes[o.opcodeIndex].builtinCode == code]
    assert found
    return found


def constant(shipped, index):
    return shipped.buffers[shipped.subgraphs[0].tensors[index].buffer].data


def grid(tensor):
    return tensor.quantization.scale.tolist(), tensor.quantization.zeroPoint.tolist()


def test_every_operator_is_one_the_edge_tpu_maps(shipped):
    for code in shipped.operatorCodes:
        assert code.version <= HIGHEST_VERSIONS[code.builtinCode]
    assert model.TFLITE.stat().st_size < PARAMETER_CACHE_BYTES


def test_everything_computed_is_int8_of_a_fixed_shape(shipped):
    (graph,) = shipped.subgraphs
    for index in {*graph.inputs, *(index for op in graph.operators for index in op.outputs)}:
        tensor = graph.tensors[index]
        assert tensor.type == schema.TensorType.INT8
        assert tensor.shapeSignature is None
        assert len(tensor.shape) <= 4
        assert tensor.shape[0] == 1
        assert len(tensor.quantization.scale) == 1


def test_operators_keep_to_their_limits(shipped):
    for conv in operators(shipped, OP.CONV_2D) + operators(shipped, OP.DEPTHWISE_CONV_2D):
        assert conv.builtinOptions.dilationHFactor == conv.builtinOptions.dilationWFactor
        assert shipped.subgraphs[0].tensors[conv.inputs[1]].type == schema.TensorType.INT8
    for cut in operators(shipped, OP.STRIDED_SLICE):
        assert set(constant(shipped, cut.inputs[3]).view(np.int32)) == {1}
        assert cut.builtinOptions.ellipsisMask == cut.builtinOptions.newAxisMask == 0
    for join in operators(shipped, OP.CONCATENATION):
        assert join.builtinOptions.fusedActivationFunction == schema.ActivationFunctionType.NONE
        assert all(constant(shipped, index) is None for index in join.inputs)
    for mean in operators(shipped, OP.MEAN):
        assert constant(shipped, mean.inputs[1]).view(np.int32).tolist() == [1, 2]


def test_each_state_goes_back_in_as_it_came_out(shipped):
    (graph,) = shipped.subgraphs
    inputs, outputs = (
        {graph.tensors[index].name.decode(): graph.tensors[index] for index in ends}
        for ends in (graph.inputs, graph.outputs)
    )
    states = model.describe().states
    assert states
    assert set(inputs) == {model.CROP, *states}
    assert set(outputs) == {model.EMBEDDING, *states.values()}
    for state_in, state_out in states.items():
        assert grid(inputs[state_in]) == grid(outputs[state_out])
        assert inputs[state_in].shape.tolist() == outputs[state_out].shape.tolist()


def test_the_same_crop_reads_differently_after_the_same_past_reversed():
    cpu, clip = Cpu(), figures.crops(figures.film(figures.fallen()))[12:21]
    forwards = figures.streamed(cpu, clip)[-1]
    backwards = figures.streamed(cpu, [*clip[-2::-1], clip[-1]])[-1]
    assert np.linalg.norm(forwards - backwards) > 0.1 * np.linalg.norm(forwards)


def test_a_fall_played_backwards_is_no_fall():
    def most_fall(pictures):
        embeddings = figures.streamed(Cpu(), figures.crops(pictures))
        return figures.actions(embeddings)[2:, ACTIONS.index("fall")].max()

    pictures = figures.film(figures.fallen(lying_s=1.0))
    assert most_fall(pictures) > 0.7
    assert most_fall(pictures[::-1]) < 0.4
