"""How the board and the process are doing."""

import os
import shutil
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from appliance import clock
from appliance.events import utc_text

_SENSORS = Path("/sys/class/thermal")
# Sensors that are switched off read -256 or -40.
_BELIEVABLE_MILLIDEGREES = range(-39_000, 150_000)


class Health:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._version = version("appliance")
        self._sensors = sorted(_SENSORS.glob("thermal_zone*/temp"))
        self._began_s = self._read_s = time.monotonic()
        self._cpu_s = time.process_time()

    def read(self) -> dict[str, Any]:
        """CPU is of one core, since the call before."""
        now_s, cpu_s = time.monotonic(), time.process_time()
        busy = (cpu_s - self._cpu_s) / max(now_s - self._read_s, 1e-3)
        self._read_s, self._cpu_s = now_s, cpu_s
        return {
            "time": utc_text(time.time()),
            "clock_set": clock.is_set(time.time()),
            "version": self._version,
            "uptime_s": round(now_s - self._began_s),
            "cpu_percent": round(100 * busy, 1),
            "memory_mb": _resident_mb(),
            "temperature_c": self._hottest_c(),
            "disk_free_mb": self._free_mb(),
        }

    def _hottest_c(self) -> float | None:
        readings = []
        for sensor in self._sensors:
            with suppress(OSError, ValueError):
                readings.append(int(sensor.read_bytes()))
        believable = [each for each in readings if each in _BELIEVABLE_MILLIDEGREES]
        return round(max(believable) / 1000, 1) if believable else None

    def _free_mb(self) -> int | None:
        try:
            return round(shutil.disk_usage(self._state_dir).free / 1e6)
        except OSError:
            return None


def _resident_mb() -> float | None:
    try:
        pages = int(Path("/proc/self/statm").read_bytes().split()[1])
    except OSError:
        return None
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6, 1)
