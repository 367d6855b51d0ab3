"""The shipped .tflite files, against the rules of Coral's compiler, and the TSM against time."""

import hashlib

import numpy as np
import pytest

from appliance.accelerators.cpu import Cpu
from appliance.inference import model
from appliance.inference.heads import ACTIONS
from tests.support import edgetpu, figures
from tests.support.edgetpu import OP, grid

SHIPPED = {network: model.file_of(network, ".tflite") for network in model.NETWORKS}


@pytest.mark.parametrize(
    ("network", "own_operators"),
    [
        ("tsm", {OP.CONCATENATION, OP.STRIDED_SLICE, OP.MEAN}),
        ("detector", {OP.RESIZE_NEAREST_NEIGHBOR}),
    ],
)
def test_the_graph_keeps_to_the_edge_tpus_rules(network, own_operators):
    edgetpu.assert_maps_whole(shipped := edgetpu.parse(SHIPPED[network]))
    codes = {code.builtinCode for code in shipped.operatorCodes}
    assert codes == {OP.CONV_2D, OP.DEPTHWISE_CONV_2D, OP.ADD, *own_operators}


def test_both_fit_the_parameter_cache_together():
    assert sum(path.stat().st_size for path in SHIPPED.values()) < edgetpu.PARAMETER_CACHE_BYTES


@pytest.mark.parametrize("network", model.NETWORKS)
def test_the_side_file_describes_the_graph(network):
    description = model.describe(network)
    assert description.hash == hashlib.sha256(SHIPPED[network].read_bytes()).hexdigest()[:16]
    (graph,) = edgetpu.parse(SHIPPED[network]).subgraphs
    inputs, outputs = (
        {graph.tensors[index].name.decode(): graph.tensors[index] for index in ends}
        for ends in (graph.inputs, graph.outputs)
    )
    states = description.states
    assert bool(states) == (network == "tsm")
    assert set(inputs) == {model.CROP, *states}
    assert set(outputs) == {*model.OUTPUTS[network], *states.values()}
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
