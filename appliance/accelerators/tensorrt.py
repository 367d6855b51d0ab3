"""The same weights as floats, on a Jetson's GPU through ONNX Runtime's TensorRT provider."""

import hashlib
import importlib.util
import platform
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from appliance.accelerators.backend import Graphs, Pass
from appliance.errors import AcceleratorError
from appliance.frame import Image
from appliance.inference import model
from appliance.inference.model import NETWORKS, Network, State
from appliance.storage import make_private_folder

BUILDS_SLOWLY = True
GUIDE = "docs/jetson.md"
PROVIDER = "TensorrtExecutionProvider"
# A Jetson's GPU shares its memory with everything else, and these networks need little.
WORKSPACE_BYTES = 256 * 2**20
# An engine fits one board, one release of its system and one of TensorRT.
BOARD_FILES = (Path("/proc/device-tree/model"), Path("/etc/nv_tegra_release"))
SYSTEM_LIBRARIES = Path("/usr/lib")

_INSTALL = f"install NVIDIA's onnxruntime-gpu in place of onnxruntime, as {GUIDE} says"


class OnnxGraph:
    def __init__(self, network: Network, providers: Sequence[Any]) -> None:
        self._session = _session(str(model.file_of(network, ".onnx")), providers)
        self._states = model.describe(network).states
        shapes = {tensor.name: tensor.shape for tensor in self._session.get_inputs()}
        self._initial_state = [np.zeros(shapes[name], np.float32) for name in self._states]
        self._outputs = model.OUTPUTS[network]

    def run(self, crop: Image, state: State | None) -> Pass:
        inputs = dict(zip(self._states, state or self._initial_state, strict=True))
        inputs[model.CROP] = crop.astype(np.float32, order="C")[np.newaxis]
        results = self._session.run([*self._outputs, *self._states.values()], inputs)
        count = len(self._outputs)
        return [output.squeeze() for output in results[:count]], results[count:]


def load(providers: Sequence[Any]) -> Graphs:
    return Graphs("tensorrt", {network: OnnxGraph(network, providers) for network in NETWORKS})


def is_present(folder: Path | None) -> bool:
    """Looks at files, since importing ONNX Runtime costs tens of megabytes."""
    spec = importlib.util.find_spec("onnxruntime")
    places = (spec and spec.submodule_search_locations) or ()
    return any(
        Path(place, "capi/libonnxruntime_providers_tensorrt.so").exists() for place in places
    )


def prepare(folder: Path | None) -> None:
    """Finds out in seconds, on a model of one operator, what a real build would in minutes."""
    try:
        import onnxruntime
        from onnxruntime.datasets import get_example
    except ImportError as error:
        raise AcceleratorError(f"ONNX Runtime cannot be loaded ({error}); {_INSTALL}") from None
    if PROVIDER not in onnxruntime.get_available_providers():
        raise AcceleratorError(f"this ONNX Runtime was built without TensorRT; {_INSTALL}")
    _session(get_example("sigmoid.onnx"), [(PROVIDER, {})])


def start(folder: Path | None) -> Graphs:
    options: dict[str, Any] = {"trt_fp16_enable": True, "trt_max_workspace_size": WORKSPACE_BYTES}
    if folder is None:
        return _build_engines(options)
    cache = engine_cache(folder)
    options |= {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(cache)}
    was_cached = any(cache.iterdir())
    try:
        return _build_engines(options)
    except Exception:
        # A power cut can leave half an engine, which would fail at every start.
        shutil.rmtree(cache)
        if not was_cached:
            raise
    make_private_folder(cache)
    return _build_engines(options)


def engine_cache(folder: Path) -> Path:
    """ONNX Runtime would load a stale engine, so the name changes with all that it depends on."""
    import onnxruntime

    inputs = [model.file_of(network, ".onnx").read_bytes() for network in NETWORKS]
    inputs.append(f"{onnxruntime.__version__} {platform.machine()}".encode())
    inputs += [path.name.encode() for path in sorted(SYSTEM_LIBRARIES.glob("*/libnvinfer.so.*"))]
    for path in BOARD_FILES:
        with suppress(OSError):
            inputs.append(path.read_bytes())
    cache = folder / "tensorrt" / hashlib.sha256(b"\0".join(inputs)).hexdigest()[:16]
    make_private_folder(cache)
    for stale in set(cache.parent.iterdir()) - {cache}:
        shutil.rmtree(stale, ignore_errors=True)
    return cache


def _build_engines(options: dict[str, Any]) -> Graphs:
    graphs = load([(PROVIDER, options), ("CUDAExecutionProvider", {})])
    # Some releases put the build off until the first pass.
    for network in NETWORKS:
        graphs.run(network, model.known_crops(model.describe(network).crop_px, network)[0], None)
    return graphs


def _session(path: str, providers: Sequence[Any]) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=providers)
    # Left alone, it takes the next provider with a mere warning, both now and after a failed pass.
    session.disable_fallback()
    wanted = providers[0] if isinstance(providers[0], str) else providers[0][0]
    if session.get_providers()[0] != wanted:
        raise AcceleratorError(
            f"ONNX Runtime cannot load {wanted}; check that the wheel matches this JetPack, and "
            "that this user is in the groups video and render"
        )
    return session
