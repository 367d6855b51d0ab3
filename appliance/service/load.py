"""Whether a camera's thread keeps up with its frames, and gets enough of them to see a fall.

Divides the passes of the model that the device can afford between its cameras.
"""

import math
import os
import threading
import time
from collections import deque

from appliance.frame import Image
from appliance.inference.model import Accelerator, Embedding, State

# The rest of each core decodes, gates and tracks, which cannot be put off.
CPU_SHARE = 0.35
DEVICE_SHARE = 0.8
# A quiet spell pays for the burst of passes that a newcomer needs.
SAVED_S = 3.0
REFILL_S = 0.1
# Until a pass has been timed, assume a slow board.
FIRST_GUESS_S = 0.005


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class TimedAccelerator:
    def __init__(self, accelerator: Accelerator, cores: int) -> None:
        self._accelerator = accelerator
        self._cores = cores
        self._costs_s: deque[float] = deque(maxlen=32)

    @property
    def name(self) -> str:
        return self._accelerator.name

    def infer(self, crop: Image, state: State | None) -> tuple[Embedding, State]:
        # Waiting for a core is no part of what a pass costs.
        read_s = time.thread_time if self.name == "cpu" else time.monotonic
        began_s = read_s()
        result = self._accelerator.infer(crop, state)
        self._costs_s.append(read_s() - began_s)
        return result

    def cost_s(self, quantile: float = 0.5) -> float | None:
        costs_s = sorted(self._costs_s.copy())
        return costs_s[int(quantile * len(costs_s))] if costs_s else None

    def affordable_hz(self) -> float:
        busy_share = CPU_SHARE * self._cores if self.name == "cpu" else DEVICE_SHARE
        # The slower passes on a device were queueing for it.
        return busy_share / (self.cost_s(0.25) or FIRST_GUESS_S)


class Budget:
    """Every camera earns an equal share. What one has no room to save, any other may spend."""

    def __init__(self, accelerator: TimedAccelerator) -> None:
        self._accelerator = accelerator
        self._own: dict[str, float] = {}
        self._common = 0.0
        self._filled_s = float("-inf")
        self._lock = threading.Lock()

    def join(self, camera: str) -> None:
        with self._lock:
            self._own[camera] = 0.0

    def leave(self, camera: str) -> None:
        with self._lock:
            del self._own[camera]

    def allowance(self, camera: str, now_s: float) -> int:
        if now_s - self._filled_s >= REFILL_S:
            self._refill(now_s)
        return max(int(self._own[camera] + self._common), 0)

    def spend(self, camera: str, passes: int) -> None:
        with self._lock:
            borrowed = min(max(passes - self._own[camera], 0.0), self._common, passes)
            self._common -= borrowed
            self._own[camera] -= passes - borrowed

    def _refill(self, now_s: float) -> None:
        with self._lock:
            rate_hz = self._accelerator.affordable_hz()
            elapsed_s = min(max(now_s - self._filled_s, 0.0), SAVED_S)
            self._filled_s = max(now_s, self._filled_s)
            share_hz = rate_hz / len(self._own)
            # Never less than one pass, or a slow board with many cameras would make none.
            most = max(share_hz * SAVED_S, 1.0)
            for camera, saved in self._own.items():
                earned = saved + share_hz * elapsed_s
                self._own[camera] = min(earned, most)
                self._common += max(earned - most, 0.0)
            self._common = min(self._common, rate_hz * SAVED_S)


# On Le2i's coffee room, falls begin to be missed below this rate.
MIN_FALL_HZ = 4
# Leaves room for jitter at that rate.
MAX_STEP_S = 1.2 / MIN_FALL_HZ
SLOW_S = 30.0
RECOVERED_S = 10.0
# Time in short steps pays off this share of itself, so long steps add up from a fifth of the time.
_REPAID_SHARE = 0.25
# No frame in a whole window was this fresh: a backlog after a stall or a doze clears sooner.
MAX_LAG_S, LAG_WINDOW_S = 0.5, 1.5
# Shedding hides the overload that caused it, so it is held this long.
SHED_S = 30.0


class LoadMonitor:
    def __init__(self) -> None:
        self.is_behind = False
        """Frames wait for the CPU, so work that falls do not need is to be shed."""
        self.is_slow = False
        self._frame_s = self._lagging_since_s = math.inf
        self._behind_s = self._long_step_s = -math.inf
        self._deficit_s = 0.0

    def update(self, frame_s: float, now_s: float, is_dozing: bool) -> None:
        """Both times are on `time.monotonic`. A dozing camera skips frames on purpose."""
        is_lagging = now_s - frame_s > MAX_LAG_S
        self._lagging_since_s = min(self._lagging_since_s, now_s) if is_lagging else math.inf
        if now_s - self._lagging_since_s >= LAG_WINDOW_S:
            self._behind_s = now_s
        self.is_behind = now_s - self._behind_s < SHED_S

        step_s, self._frame_s = max(frame_s - self._frame_s, 0.0), frame_s
        if step_s > MAX_STEP_S and (self.is_behind or not is_dozing):
            # One outage alone is `offline`, not `slow`.
            self._deficit_s = min(self._deficit_s + min(step_s, RECOVERED_S), SLOW_S)
            self._long_step_s = frame_s
            self.is_slow |= self._deficit_s >= SLOW_S
        else:
            self._deficit_s = max(self._deficit_s - _REPAID_SHARE * step_s, 0.0)
            self.is_slow &= frame_s - self._long_step_s < RECOVERED_S
