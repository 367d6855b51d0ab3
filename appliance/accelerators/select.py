"""Opens the accelerator that the configuration names."""

from pathlib import Path
from typing import Protocol

from appliance.accelerators import devices
from appliance.accelerators.cpu import Cpu
from appliance.accelerators.devices import DEVICES
from appliance.inference.model import Accelerator

# Long enough for a Coral to start, so that the first `stats` name it.
SELECTION_WAIT_S = 5.0


class OpenAccelerator(Accelerator, Protocol):
    """Any thread may call it. Its name is that of what is serving just now."""

    def close(self) -> None: ...


def device_folder(state_dir: Path | None) -> Path | None:
    return state_dir / ".device" if state_dir else None


def open_accelerator(
    name: str, state_dir: Path | None = None, parallel: int = 1
) -> OpenAccelerator:
    """`parallel` is how many passes may run on the CPU at once.

    With no state folder the work is on recordings. There `auto` means the CPU, which gives the
    same result every time and leaves a device to the service.
    """
    cpu = Cpu(parallel)
    devices.check_known_answer(cpu)
    folder = device_folder(state_dir)
    candidates = []
    if name == "auto" and folder:
        candidates = [each for each, device in DEVICES.items() if device.is_present(folder)]
    if name not in DEVICES and not candidates:
        return cpu

    from appliance.accelerators.supervisor import Supervisor

    supervisor = Supervisor(cpu, folder)
    if candidates:
        selection = supervisor.find_fastest(candidates)
        selection.join(0 if DEVICES[candidates[0]].BUILDS_SLOWLY else SELECTION_WAIT_S)
    else:
        supervisor.require(name)
    return supervisor
