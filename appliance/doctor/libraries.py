"""Finds the known clashes between libraries. It imports none of them, since some would crash."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from appliance.accelerators import coral
from appliance.doctor.verdict import Verdict

SHOWN = (
    "appliance",
    "numpy",
    "av",
    "ai-edge-litert",
    "tflite-runtime",
    "picamera2",
    "onnxruntime-gpu",
)
# Google's own libedgetpu crashes beside this interpreter and all later ones.
TOO_NEW_FOR_GOOGLES_LIBRARY = (2, 12)
SYSTEM_PACKAGES = Path("/usr/lib/python3/dist-packages")


def check_libraries() -> Iterator[Verdict]:
    clashes = [*_numpy_clashes(), *_coral_clashes(), *_onnx_clashes()]
    yield from (Verdict("FAIL", "libraries", clash) for clash in clashes)
    if not clashes:
        versions = (f"{name} {found.version}" for name in SHOWN if (found := _installed(name)))
        yield Verdict("ok", "libraries", ", ".join(versions))


def _numpy_clashes() -> Iterator[str]:
    if _release(_installed("numpy")) < (2,):
        return
    system_numpy = next(
        iter(metadata.distributions(name="numpy", path=[str(SYSTEM_PACKAGES)])), None
    )
    built_for_numpy_1 = {
        "picamera2": system_numpy and _release(system_numpy) < (2,),
        "tflite-runtime": _release(_installed("tflite-runtime")) < (2, 18),
        "onnxruntime-gpu": Path("/etc/nv_tegra_release").exists(),
    }
    for name, is_so in built_for_numpy_1.items():
        if is_so and _installed(name):
            yield (
                f"{name} was built for numpy 1, and numpy 2 is installed; run "
                "`pip install 'numpy<2' 'opencv-python-headless<4.12'` in the virtual environment"
            )


def _coral_clashes() -> Iterator[str]:
    if _installed("pycoral") and not coral.has_googles_pycoral():
        yield "the pycoral that is installed is not Google's; run `pip uninstall pycoral`"
    library = libedgetpu_version()
    runtime = _installed("tflite-runtime")
    # The community's builds name their TensorFlow, as in 16.0TF2.17.1-1.
    is_googles = library and "tf" not in library.lower()
    if is_googles and not (runtime and _release(runtime) < TOO_NEW_FOR_GOOGLES_LIBRARY):
        yield (
            f"libedgetpu {library} crashes beside every interpreter after tflite-runtime 2.11; "
            f"install a newer build of it, as {coral.GUIDE} says"
        )


def _onnx_clashes() -> Iterator[str]:
    if _installed("onnxruntime") and _installed("onnxruntime-gpu"):
        yield (
            "onnxruntime has overwritten onnxruntime-gpu; uninstall both, and install only "
            "onnxruntime-gpu again"
        )


def libedgetpu_version() -> str | None:
    command = ["dpkg-query", "--show", "--showformat=${Version}\n", "libedgetpu1-*"]
    with suppress(OSError):
        return next(
            iter(subprocess.run(command, capture_output=True, text=True).stdout.split()), None
        )
    return None


def _installed(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)


def _release(distribution: metadata.Distribution | None) -> tuple[int, ...]:
    return tuple(map(int, re.findall("[0-9]+", distribution.version)[:2])) if distribution else ()
