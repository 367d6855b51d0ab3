"""Opens the accelerator that the configuration names."""

from pathlib import Path

from appliance.accelerators import devices
from appliance.accelerators.backend import Backend
from appliance.accelerators.cpu import Cpu
from appliance.accelerators.devices import DEVICES

# Long enough for a Coral to start, so that the first `stats` name it.
SELECTION_WAIT_S = 5.0


def device_folder(state_dir: Path | None) -> Path | None:
    return state_dir / ".device" if state_dir else None


def open_accelerator(name: str, state_dir: Path | None = None, parallel: int = 1) -> Backend:
    """Any thread may call the result. `parallel` is how many passes may run on the CPU at once.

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
