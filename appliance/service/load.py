"""Sharing the processor: the cameras' inference budget, and noticing a camera that falls behind.

The budget is a token bucket for each camera, in inferences, and one more for their overflow.
An inference is a pass of the TSM. A pass of the detector is charged as several, by its cost.
"""

import math
import threading
import time
from collections import deque

from appliance.accelerators.backend import Backend, Pass
from appliance.frame import Image
from appliance.inference.model import NETWORKS, Network, State
from appliance.token_bucket import TokenBucket

# The rest of each core decodes, gates and tracks, which cannot be put off.
CPU_SHARE = 0.35
DEVICE_SHARE = 0.8
# A bucket holds this much of its rate, for the burst of inferences that a new track needs.
BURST_S = 3.0
REFILL_S = 0.1
# Until an inference has been timed, assume a slow board.
INITIAL_COST_S = 0.005

# On Le2i's coffee room, falls begin to be missed below this rate.
MIN_FALL_HZ = 4
# Leaves room for jitter at that rate.
MAX_STEP_S = 1.2 / MIN_FALL_HZ
SLOW_S = 30.0
RECOVERED_S = 10.0
# A short step cuts the deficit by this share of itself, so it grows once a fifth of the time is in
# long steps.
DEFICIT_DECAY = 0.25
# Every frame of a whole window must lag this much: a backlog after a stall or a doze clears sooner.
MAX_LAG_S, LAG_WINDOW_S = 0.5, 1.5
# Shedding hides the overload that caused it, so it is held this long.
SHED_S = 30.0


class TimedAccelerator(Backend):
    """Measures what each network's latest passes cost, and so how many the device can afford."""

    def __init__(self, backend: Backend, cores: int) -> None:
        self._backend = backend
        self.cores, self.share = cores, 1.0
        """The cores that the device's cameras can use, and this process's share of all passes."""
        self._costs_s = {network: deque[float](maxlen=32) for network in NETWORKS}

    @property
    def name(self) -> str:
        return self._backend.name

    def name_for(self, network: Network) -> str:
        return self._backend.name_for(network)

    def run(self, network: Network, crop: Image, state: State | None) -> Pass:
        # Waiting for a core is no part of what a pass costs.
        read_s = time.thread_time if self.name_for(network) == "cpu" else time.monotonic
        began_s = read_s()
        result = self._backend.run(network, crop, state)
        self._costs_s[network].append(read_s() - began_s)
        return result

    def cost_s(self, network: Network, quantile: float = 0.5) -> float | None:
        costs_s = sorted(self._costs_s[network].copy())
        return costs_s[int(quantile * len(costs_s))] if costs_s else None

    def affordable_hz(self) -> float:
        """In passes of the TSM."""
        busy_share = CPU_SHARE * self.cores if self.name == "cpu" else DEVICE_SHARE
        return self.share * busy_share / self._unqueued_cost_s("tsm")

    def detector_weight(self) -> float:
        """How many passes of the TSM one of the detector displaces: none, on another processor."""
        if self.name_for("detector") != self.name:
            return 0.0
        return self._unqueued_cost_s("detector") / self._unqueued_cost_s("tsm")

    def _unqueued_cost_s(self, network: Network) -> float:
        # The slower passes on a device were queueing for it.
        return self.cost_s(network, 0.25) or INITIAL_COST_S


class Budget:
    """Every camera earns an equal share. What one has no room to save, any other may spend."""

    def __init__(self, accelerator: TimedAccelerator) -> None:
        self.accelerator = accelerator
        self._buckets: dict[str, TokenBucket] = {}
        self._overflow = TokenBucket()
        self._filled_s = -math.inf
        self._lock = threading.Lock()

    def add_camera(self, camera: str) -> None:
        with self._lock:
            self._buckets[camera] = TokenBucket()

    def remove_camera(self, camera: str) -> None:
        with self._lock:
            del self._buckets[camera]

    def allowance(self, camera: str, now_s: float) -> int:
        if now_s - self._filled_s >= REFILL_S:
            self._refill(now_s)
        return max(int(self._buckets[camera].tokens + self._overflow.tokens), 0)

    def spend(self, camera: str, inferences: int, detector_passes: int = 0) -> None:
        """The detector runs up no debt, which would keep the TSM from a fall for long after."""
        wanted = detector_passes and detector_passes * self.accelerator.detector_weight()
        with self._lock:
            bucket = self._buckets[camera]
            spare = max(bucket.tokens + self._overflow.tokens - inferences, 0.0)
            cost = inferences + min(wanted, spare)
            borrowed = min(max(cost - bucket.tokens, 0.0), self._overflow.tokens, cost)
            self._overflow.take(borrowed)
            bucket.take(cost - borrowed)

    def _refill(self, now_s: float) -> None:
        with self._lock:
            rate_hz = self.accelerator.affordable_hz()
            elapsed_s = min(max(now_s - self._filled_s, 0.0), BURST_S)
            self._filled_s = max(now_s, self._filled_s)
            share_hz = rate_hz / len(self._buckets)
            self._overflow.capacity = rate_hz * BURST_S
            for bucket in self._buckets.values():
                # Never less than one inference, or a slow board with many cameras would make none.
                bucket.capacity = max(share_hz * BURST_S, 1.0)
                self._overflow.add(bucket.add(share_hz * elapsed_s))


class LoadMonitor:
    """Whether a camera's thread keeps up with its frames, and gets enough to see a fall."""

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
            self._deficit_s = max(self._deficit_s - DEFICIT_DECAY * step_s, 0.0)
            self.is_slow &= frame_s - self._long_step_s < RECOVERED_S
