"""The accelerators other than the CPU, and the known-answer test and timing of any of them.

To add one, write a module with the names in `Device`, and list it in `DEVICES`.
"""

import statistics
import time
from pathlib import Path
from typing import Protocol

import numpy as np

from appliance.accelerators import coral, tensorrt
from appliance.accelerators.backend import Backend
from appliance.errors import AcceleratorError
from appliance.inference import model
from appliance.inference.model import Network


class Device(Protocol):
    """`folder` is for what belongs to this board: a compiled model, or built engines."""

    BUILDS_SLOWLY: bool
    GUIDE: str

    def is_present(self, folder: Path | None) -> bool:
        """Whether `auto` should try it. Quick, and loads no native code."""

    def prepare(self, folder: Path | None) -> None:
        """Raises `AcceleratorError` for what can be known without waiting for a build."""

    def start(self, folder: Path | None) -> Backend: ...


DEVICES: dict[str, Device] = {"coral": coral, "tensorrt": tensorrt}

# Room for another runtime's rounding, and for floats against int8, which differ more in a map than
# in a pooled embedding. A lost state is far beyond it, and a blank map is at 1.
MAX_ERRORS: dict[Network, float] = {"tsm": 0.25, "detector": 0.5}


def error_of(backend: Backend, network: Network) -> float:
    """The distance from the known answer, as a share of that answer's length."""
    description, state = model.describe(network), None
    for crop in model.known_crops(description.crop_px, network):
        outputs, state = backend.run(network, crop, state)
    found, answer = np.concatenate(outputs, axis=-1), description.known_answer
    if found.shape != answer.shape:
        return 1.0
    # Most of a map is its channels' bias, which a network that saw nothing would give too.
    signal = answer - answer.mean(axis=(0, 1)) if answer.ndim == 3 else answer
    return float(np.linalg.norm(found - answer) / np.linalg.norm(signal))


def check_known_answer(backend: Backend) -> None:
    for network in backend.networks:
        error = error_of(backend, network)
        if not error <= MAX_ERRORS[network]:
            raise AcceleratorError(
                f"{backend.name} gives wrong answers ({network}, {error:.0%} off), so its model "
                "file or its library is damaged or does not match; install them again"
            )


def pass_time_s(backend: Backend, network: Network, passes: int = 25) -> float:
    """The median, on the wall clock."""
    crop, state, times_s = model.known_crops(model.describe(network).crop_px, network)[0], None, []
    for _ in range(passes):
        began_s = time.perf_counter()
        _, state = backend.run(network, crop, state)
        times_s.append(time.perf_counter() - began_s)
    return statistics.median(times_s)


def missing_networks(backend: Backend, folder: Path | None) -> str | None:
    """What a started device leaves to the CPU, and what to do. Only a Coral can lack a network."""
    if "detector" in backend.networks:
        return None
    return (
        "the object detector has not been compiled for it, and runs on the CPU; "
        f"{coral.how_to_compile(folder)}"
    )
