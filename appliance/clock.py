"""The wall clock of a board with no battery: it may start in 1970, and it may jump."""

import time
import uuid
from datetime import datetime
from pathlib import Path

# Boards start at 1970, 2000 or the day their firmware was built; no release is older than this.
EARLIEST_TRUE_TIME_S = 1_767_225_600.0  # 2026-01-01
# NTP slews the monotonic clocks along with the wall clock, so only a step moves them apart.
MIN_JUMP_S = 0.1

# Unlike the frames' clock this one counts through a suspend, which is therefore not a jump.
_SINCE_BOOT = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def is_set(unix_s: float) -> bool:
    return unix_s >= EARLIEST_TRUE_TIME_S


def parse_iso(text: str) -> datetime:
    """ISO 8601. Python 3.10 does not know the Z of UTC."""
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def since_boot_s() -> float:
    return time.clock_gettime(_SINCE_BOOT)


def boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return str(uuid.uuid4())


def suspended_s() -> float:
    """What to add to a frame's time to put it on `since_boot_s`."""
    return _offset_s(_SINCE_BOOT, time.CLOCK_MONOTONIC)


def epoch_s() -> float:
    """The Unix time of the boot, by what the wall clock says now."""
    return _offset_s(time.CLOCK_REALTIME, _SINCE_BOOT)


def unix_s(frame_s: float) -> float | None:
    """A frame's time of day. None while the wall clock is not set."""
    moment_s = time.time() - (time.monotonic() - frame_s)
    return moment_s if is_set(moment_s) else None


class AgeClock:
    """The wall clock, and what it would say had it never jumped since it was set.

    What is stored is dated by the later and aged by the earlier, so no jump makes it look old.
    """

    def __init__(self) -> None:
        self._first_epoch_s: float | None = None

    def later_s(self) -> float:
        return max(self._read_s())

    def earlier_s(self) -> float:
        return min(self._read_s())

    def _read_s(self) -> tuple[float, float]:
        now_s, boot_s = since_boot_s(), epoch_s()
        if self._first_epoch_s is None and is_set(boot_s + now_s):
            self._first_epoch_s = boot_s
        return boot_s + now_s, (self._first_epoch_s or boot_s) + now_s


def _offset_s(ahead: int, behind: int) -> float:
    # A pause between two readings can only lower the result.
    return max(time.clock_gettime(ahead) - time.clock_gettime(behind) for _ in range(3))
