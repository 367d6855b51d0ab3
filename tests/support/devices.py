"""Stand-ins for a Coral and a GPU, at the edge of the libraries that drive them.

Each is put where a child process finds it, so that all of our own code runs as on a board.
"""

import os
import shutil
import subprocess

import pytest

from appliance.accelerators import coral
from appliance.inference import model
from tests.support.mediamtx import program

# The real interpreter loads this as its delegate. It claims no operator, so the CPU computes.
LIBEDGETPU = r"""
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int prepare(void *context, void *delegate) { return 0; }
static void *delegate[16] = {NULL, prepare};

void *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void *report) {
    const char *fault = getenv("FAKE_EDGETPU_FAULT") ?: "";
    if (!strcmp(fault, "segfault")) *(volatile int *)0 = 0;
    if (!strcmp(fault, "hang")) pause();
    return strcmp(fault, "absent") ? delegate : NULL;
}

void tflite_plugin_destroy_delegate(void *delegate) {}
"""

PYCORAL = """
from ai_edge_litert.interpreter import Interpreter, load_delegate
from pathlib import Path

def make_interpreter(model_path_or_content, device=None):
    Path(__file__).with_name("used").touch()
    delegates = [load_delegate("libedgetpu.so.1", {})]
    return Interpreter(model_path=model_path_or_content, experimental_delegates=delegates)
"""

# The real ONNX Runtime computes on the CPU, and claims the providers that it was asked for.
TENSORRT = """
import json, os, sys, time
from pathlib import Path

if "appliance.accelerators.supervisor" in sys.orig_argv:
    import onnxruntime

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers):
            super().__init__(path, options, providers=["CPUExecutionProvider"])
            self.asked = [name for name, _ in providers]
            if cache := providers[0][1].get("trt_engine_cache_path"):
                engine = Path(cache, f"{Path(path).stem}.engine")
                while not engine.exists() and Path(__file__).with_name("building").exists():
                    time.sleep(0.02)
                if engine.exists():
                    json.loads(engine.read_text())
                else:
                    engine.write_text(json.dumps(providers[0][1]))

        def get_providers(self):
            has_fault = os.environ.get("FAKE_TENSORRT_FAULT")
            return super().get_providers() if has_fault else self.asked

    onnxruntime.InferenceSession = Session
    onnxruntime.get_available_providers = lambda: ["TensorrtExecutionProvider"]
"""


def attach_coral(state_dir, monkeypatch):
    """The uncompiled models stand for the compiled ones."""
    folder = state_dir / ".device"
    folder.mkdir(parents=True, exist_ok=True)
    for network in model.NETWORKS:
        shutil.copy(model.file_of(network, ".tflite"), folder / coral.compiled_name(network))
    command = [program("gcc"), "-shared", "-fPIC", "-xc", "-", "-o", folder / coral.LIBRARY]
    subprocess.run(command, input=LIBEDGETPU, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=os.pathsep)


def install(folder, monkeypatch, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def install_pycoral(folder, monkeypatch):
    install(folder, monkeypatch, {"pycoral/__init__.py": "", "pycoral/utils/edgetpu.py": PYCORAL})


def attach_gpu(folder, monkeypatch):
    """An engine is not finished while a file named `building` is in the folder."""
    pytest.importorskip("onnxruntime")
    install(folder, monkeypatch, {"sitecustomize.py": TENSORRT})
