"""Google's compiler cannot be had here, so a script hands back a prepared result."""

import os

import flatbuffers
import pytest
from ai_edge_litert import schema_py_generated as schema

from appliance.accelerators import coral
from appliance.accelerators.edgetpu_compiler import compile_models
from appliance.errors import ApplianceError
from appliance.inference import model


def as_compiled(network, left_to_cpu=0, rename=False):
    """The shipped model, with all but its last few operators folded into the Edge TPU's one."""
    whole = schema.ModelT.InitFromPackedBuf(model.file_of(network, ".tflite").read_bytes())
    graph, code, folded = whole.subgraphs[0], schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CUSTOM
    code.customCode = "edgetpu-custom-op"
    folded.opcodeIndex = len(whole.operatorCodes)
    folded.inputs, folded.outputs = graph.inputs, graph.outputs
    whole.operatorCodes.append(code)
    graph.operators = [folded, *graph.operators[len(graph.operators) - left_to_cpu :]]
    if rename:
        graph.tensors[graph.outputs[0]].name = "other"
    builder = flatbuffers.Builder()
    builder.Finish(whole.Pack(builder), b"TFL3")
    return builder.Output()


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    def give(exit_code=0, **faults):
        for network in model.NETWORKS:
            content = as_compiled(network, **faults.get(network, {}))
            (tmp_path / f"{network}_edgetpu.tflite").write_bytes(content)
        script = tmp_path / "edgetpu_compiler"
        script.write_text(
            f'#!/bin/sh\nout=$3; shift 3; echo $# >> "{tmp_path}/models_per_call"\n'
            f'for one; do cp "{tmp_path}/$(basename "$one" .tflite)_edgetpu.tflite" "$out"; done\n'
            f"exit {exit_code}\n"
        )
        script.chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return give


def test_both_networks_are_compiled_together_and_saved_where_the_service_looks(tmp_path, compiler):
    compiler()
    tsm, detector = compile_models(tmp_path / "out")
    assert coral.compiled_models(tmp_path / "out") == {"tsm": tsm, "detector": detector}
    assert (tmp_path / "models_per_call").read_text() == "2\n"


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({"tsm": {"left_to_cpu": 2}}, "tsm did not map whole; left to the CPU: [A-Z]"),
        ({"detector": {"left_to_cpu": 2}}, "detector did not map whole; left to the CPU: [A-Z]"),
        ({"tsm": {"rename": True}}, "renamed tensors of tsm"),
        ({"detector": {"rename": True}}, "renamed tensors of detector"),
        ({"exit_code": 1}, "edgetpu_compiler failed"),
    ],
)
def test_anything_less_fails_and_saves_nothing(tmp_path, compiler, how, words):
    compiler(**how)
    with pytest.raises(ApplianceError, match=words):
        compile_models(tmp_path / "out")
    assert not (tmp_path / "out").exists()
