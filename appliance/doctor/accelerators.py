"""Runs the known-answer check on each accelerator that the service would try, and times it."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from appliance.accelerators import known_answer
from appliance.accelerators.choice import OpenAccelerator, device_folder
from appliance.accelerators.cpu import Cpu
from appliance.accelerators.devices import DEVICES
from appliance.accelerators.errors import AcceleratorCrashError
from appliance.accelerators.isolated import Isolated
from appliance.config.settings import Settings
from appliance.doctor.machine import check_pcie_coral
from appliance.doctor.verdict import Verdict
from appliance.errors import ApplianceError
from appliance.service.budget import TimedAccelerator, usable_cores


@dataclass(frozen=True, slots=True)
class Trial:
    verdict: Verdict
    passes_hz: float = 0.0
    """How many the service would allow it."""


def try_accelerators(settings: Settings) -> Iterator[Trial]:
    folder = device_folder(settings.state_dir)
    is_auto = settings.accelerator == "auto"
    names = [
        name
        for name, device in DEVICES.items()
        if name == settings.accelerator or (is_auto and device.is_present(folder))
    ]
    cores = min(usable_cores(), len(settings.cameras))
    for name in ("cpu", *names):
        subject = f"accelerator {name}"
        try:
            accelerator: OpenAccelerator = Cpu() if name == "cpu" else Isolated(name, folder)
            with closing(accelerator):
                if isinstance(accelerator, Isolated):
                    accelerator.wait_until_started()
                known_answer.check(accelerator)
                timed = TimedAccelerator(accelerator, cores)
                pass_ms = 1000 * known_answer.pass_time_s(timed)
        except AcceleratorCrashError as error:
            fix = f"its library may not match its interpreter; see {DEVICES[name].GUIDE}"
            yield Trial(Verdict("FAIL", subject, f"{error}; {fix}"))
        except ApplianceError as error:
            yield Trial(Verdict("FAIL", subject, str(error)))
        else:
            verdict = Verdict("ok", subject, f"gives the known answer, in {pass_ms:.2f} ms a pass")
            yield Trial(verdict, timed.affordable_hz())
    yield from map(Trial, check_pcie_coral(settings))
