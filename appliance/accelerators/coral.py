"""A Coral Edge TPU, USB or PCIe: through Google's pycoral, or else the libedgetpu delegate."""

import ctypes
import importlib.util
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from appliance.accelerators import cpu
from appliance.accelerators.backend import Graphs
from appliance.accelerators.cpu import TfliteGraph
from appliance.errors import AcceleratorError
from appliance.inference import model
from appliance.inference.model import NETWORKS, Network

BUILDS_SLOWLY = False
GUIDE = "docs/coral.md"
LIBRARY = "libedgetpu.so.1"
# libedgetpu is built against one release of TensorFlow, and tflite-runtime is what matches it.
RUNTIMES = ("tflite_runtime", "ai_edge_litert")
# Before and after its firmware is loaded.
USB_IDS = {("1a6e", "089a"), ("18d1", "9302")}
USB_DEVICES = Path("/sys/bus/usb/devices")
DEVICES = Path("/dev")


def compiled_name(network: Network) -> str:
    """With the network's hash in it, a file compiled from other weights is never loaded."""
    return f"{network}_{model.describe(network).hash[:12]}_edgetpu.tflite"


def compiled_models(folder: Path | None) -> dict[Network, Path]:
    """Release 0.1 compiled the TSM alone, and that file still serves."""
    return {
        network: path
        for network in NETWORKS
        for place in (model.FOLDER, folder)
        if place and os.path.isfile(path := place / compiled_name(network))  # noqa: PTH113
    }


def how_to_compile(folder: Path | None) -> str:
    return (
        "run scripts/compile-edgetpu on an x86-64 machine, and copy both "
        f"{' and '.join(map(compiled_name, NETWORKS))} into {folder or model.FOLDER}"
    )


def device_nodes() -> list[Path]:
    nodes = sorted(DEVICES.glob("apex_[0-9]*"))
    for vendor in USB_DEVICES.glob("*/idVendor"):
        # It is listed anew when its firmware loads, so it may vanish meanwhile.
        with suppress(OSError):
            fields = ("idVendor", "idProduct", "busnum", "devnum")
            *ids, bus, number = (vendor.with_name(field).read_text().strip() for field in fields)
            if tuple(ids) in USB_IDS:
                nodes.append(DEVICES / f"bus/usb/{bus:0>3}/{number:0>3}")
    return nodes


def has_googles_pycoral() -> bool:
    """PyPI's package of that name is an unrelated one, which is not even imported."""
    spec = importlib.util.find_spec("pycoral")
    folders = (spec and spec.submodule_search_locations) or ()
    return any(Path(folder, "utils/edgetpu.py").is_file() for folder in folders)


def is_present(folder: Path | None) -> bool:
    return bool(device_nodes() or compiled_models(folder))


def prepare(folder: Path | None) -> None:
    if "tsm" not in compiled_models(folder):
        raise AcceleratorError(f"the model has not been compiled for it; {how_to_compile(folder)}")
    try:
        ctypes.CDLL(LIBRARY)
    except OSError as error:
        raise AcceleratorError(
            f"libedgetpu cannot be loaded ({error}); install libedgetpu1-std as {GUIDE} says"
        ) from None


def start(folder: Path | None) -> Graphs:
    paths = compiled_models(folder)
    return Graphs("coral", {network: _load(network, path) for network, path in paths.items()})


def _load(network: Network, path: Path) -> TfliteGraph:
    try:
        return TfliteGraph(_interpreter(str(path)), network)
    except (ValueError, RuntimeError) as error:
        # The delegate gives no reason of its own.
        if "Failed to load delegate" in str(error):
            raise AcceleratorError(_why_no_device()) from None
        raise AcceleratorError(
            f"{path.name} does not load ({error}); compile it again, and check that "
            f"libedgetpu matches the interpreter as {GUIDE} says"
        ) from None


def _interpreter(path: str) -> Any:
    if has_googles_pycoral():
        from pycoral.utils.edgetpu import make_interpreter

        return make_interpreter(path)
    runtime = cpu.runtime(RUNTIMES)
    delegate = runtime.load_delegate(LIBRARY, {})
    return runtime.Interpreter(model_path=path, experimental_delegates=[delegate])


def _why_no_device() -> str:
    nodes = device_nodes()
    if not nodes:
        return "no Edge TPU is attached; plug it into a USB 3 port, or load the gasket driver"
    if not any(os.access(node, os.R_OK | os.W_OK) for node in nodes):
        return f"this user may not open {nodes[0]}; add it to the group that owns it"
    return "the Edge TPU is busy or lacks power; stop what else uses it, or use a powered hub"
