"""The accelerators other than the CPU. Each is a module with the same few names."""

from pathlib import Path
from typing import Protocol

from appliance.accelerators import coral, tensorrt
from appliance.inference.accelerator import Accelerator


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
