"""Rising times from whatever timestamps a stream carries."""

from fractions import Fraction

# Rates that cameras really record at, from a time lapse to a phone's slow motion.
SHORTEST_STEP_S = 1 / 250
LONGEST_STEP_S = 100.0
# What FFmpeg assumes of a stream that states no rate.
DEFAULT_STEP_S = 1 / 25
# Stamps this far back are only out of order; further, the recorder's clock was reset.
REORDERING_S = 1.0
# A longer jump is taken for a reset clock, unless the header's length accounts for it.
MAX_PAUSE_S = 86_400.0


class Timeline:
    """Keeps the spacing of believable stamps, and carries on at the usual pace across the rest."""

    def __init__(self, declared_rate: Fraction | None, declared_s: float | None = None) -> None:
        self.skipped_s = 0.0
        """How far the last stamp jumped ahead, if that was too far to be believed."""
        self._max_pause_s = max(MAX_PAUSE_S, declared_s or 0.0)
        step_s = float(1 / declared_rate) if declared_rate else 0.0
        self._rate_is_absurd = not SHORTEST_STEP_S <= step_s <= LONGEST_STEP_S
        self.step_s = DEFAULT_STEP_S if self._rate_is_absurd else step_s
        self._time_s: float | None = None
        self._stamp_s: float | None = None
        self._shift_s = 0.0
        self._was_behind = False

    def place(self, stamp_s: float | None) -> float:
        """The next frame's time. The first is 0."""
        self.skipped_s = 0.0
        usual_s = 0.0 if self._time_s is None else self._time_s + self.step_s
        if stamp_s is None or stamp_s == self._stamp_s:
            self._time_s = usual_s
            return usual_s
        if self._time_s is None or self._stamp_s is None or self._is_jump(stamp_s, self._stamp_s):
            self._shift_s = usual_s - stamp_s
            if self._stamp_s is not None and stamp_s - self._stamp_s >= self._max_pause_s:
                self.skipped_s = stamp_s - self._stamp_s
        time_s = stamp_s + self._shift_s
        if self._time_s is not None and time_s <= self._time_s + 1e-6:
            # Half a step, so that the stamps catch up again. If they do not, they were reset.
            time_s = self._time_s + self.step_s / 2
            if self._was_behind:
                time_s += self.step_s
                self._shift_s = time_s - stamp_s
            self._was_behind = not self._was_behind
        else:
            self._was_behind = False
        self._time_s, self._stamp_s = time_s, stamp_s
        return time_s

    def _is_jump(self, stamp_s: float, previous_s: float) -> bool:
        step_s = stamp_s - previous_s
        if self._rate_is_absurd and (abs(step_s) < SHORTEST_STEP_S or step_s > LONGEST_STEP_S):
            return True
        return not -REORDERING_S < step_s < self._max_pause_s
