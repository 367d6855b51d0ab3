"""Google's compiler cannot be had here, so a script hands back a prepared result."""

import os

import flatbuffers
import pytest
from ai_edge_litert import schema_py_generated as schema

from appliance.accelerators import coral
from appliance.accelerators.edgetpu_compiler import compile_model
from appliance.errors import ApplianceError
from appliance.inference import model


def as_compiled(left_to_cpu=0, rename=False):
    """The shipped model, with all but its last few operators folded into the Edge TPU's one."""
    whole = schema.ModelT.InitFromPackedBuf(model.TFLITE.read_bytes())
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
    def give(content, exit_code=0):
        (tmp_path / "result").write_bytes(content)
        script = tmp_path / "edgetpu_compiler"
        script.write_text(
            f'#!/bin/sh\ncp "{tmp_path}/result" "$3/$(basename "$4" .tflite)_edgetpu.tflite"\n'
            f"exit {exit_code}\n"
        )
        script.chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return give


def test_a_graph_that_maps_whole_is_saved_where_the_service_looks(tmp_path, compiler):
    compiler(as_compiled())
    assert compile_model(tmp_path / "out") == coral.compiled_model(tmp_path / "out")


@pytest.mark.parametrize(
    ("how", "exit_code", "words"),
    [
        ({"left_to_cpu": 2}, 0, "left to the CPU: [A-Z]"),
        ({"rename": True}, 0, "renamed tensors"),
        ({}, 1, "edgetpu_compiler failed"),
    ],
)
def test_anything_less_fails_and_saves_nothing(tmp_path, compiler, how, exit_code, words):
    compiler(as_compiled(**how), exit_code)
    with pytest.raises(ApplianceError, match=words):
        compile_model(tmp_path / "out")
    assert not (tmp_path / "out").exists()
