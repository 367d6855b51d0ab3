"""Whether a camera's thread keeps up with its frames, and gets enough of them to see a fall."""

import math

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
