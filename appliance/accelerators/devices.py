"""The accelerators other than the CPU, and the known-answer test and timing of any of them.

To add one, write a module with the names in `Device`, and list it in `DEVICES`.
"""

import statistics
import time
from pathlib import Path
from typing import Protocol

import numpy as np

from appliance.accelerators import coral, tensorrt
from appliance.errors import AcceleratorError
from appliance.inference import model
from appliance.inference.model import Accelerator


class Device(Protocol):
    """`folder` is for what belongs to this board: a compiled model, or built engines."""

    BUILDS_SLOWLY: bool
    GUIDE: str

    def is_present(self, folder: Path | None) -> bool:
        """Whether `auto` should try it. Quick, and loads no native code."""

    def prepare(self, folder: Path | None) -> None:
        """Raises `AcceleratorError` for what can be known without waiting for a build."""

    def start(self, folder: Path | None) -> Accelerator: ...


DEVICES: dict[str, Device] = {"coral": coral, "tensorrt": tensorrt}

# Room for another runtime's rounding, and for floats against int8. A lost state is far beyond it.
MAX_ERROR = 0.25


def error_of(accelerator: Accelerator) -> float:
    """The distance from the known answer, as a share of that answer's length."""
    description, state = model.describe(), None
    for crop in model.known_crops(description.crop_px):
        embedding, state = accelerator.infer(crop, state)
    answer = description.known_answer
    return float(np.linalg.norm(embedding - answer) / np.linalg.norm(answer))


def check_known_answer(accelerator: Accelerator) -> None:
    error = error_of(accelerator)
    if not error <= MAX_ERROR:
        raise AcceleratorError(
            f"{accelerator.name} gives wrong answers ({error:.0%} off), so its model file or its "
            "library is damaged or does not match; install them again"
        )


def pass_time_s(accelerator: Accelerator, passes: int = 25) -> float:
    """The median, on the wall clock."""
    crop, state, times_s = model.known_crops(model.describe().crop_px)[0], None, []
    for _ in range(passes):
        began_s = time.perf_counter()
        _, state = accelerator.infer(crop, state)
        times_s.append(time.perf_counter() - began_s)
    return statistics.median(times_s)
