"""Puts a camera's timestamps on this machine's monotonic clock."""

# Lateness that lasts this long is a slow or stepped camera clock, not the network.
WINDOW_S = 2.0
# A stamp this far from its arrival says nothing of when its picture was taken.
MOST_DISAGREEMENT_S = 10.0
SMALLEST_STEP_S = 1e-4


class LiveClock:
    """Keeps the camera's spacing through jitter and bursts, and follows its drift.

    Times always rise, and are never later than arrival by more than the smallest steps.
    """

    def __init__(self) -> None:
        self._offset_s: float | None = None
        self._time_s = self._stamp_s = self._arrival_s = float("-inf")
        self._window_end_s: float | None = None
        self._least_late_s = float("inf")
        self._owed_s = self._repayment_rate = 0.0

    def place(self, stamp_s: float | None, arrival_s: float) -> float:
        time_s = arrival_s if stamp_s is None else self._from_stamp(stamp_s, arrival_s)
        self._time_s = max(time_s, self._time_s + SMALLEST_STEP_S)
        self._arrival_s = arrival_s
        return self._time_s

    def _from_stamp(self, stamp_s: float, arrival_s: float) -> float:
        stuck, self._stamp_s = stamp_s <= self._stamp_s, stamp_s
        delay_s = arrival_s - stamp_s
        if self._offset_s is None or stuck or delay_s - self._offset_s > MOST_DISAGREEMENT_S:
            self._offset_s, self._owed_s = delay_s, 0.0
            self._window_end_s, self._least_late_s = None, float("inf")
            return arrival_s
        repaid_s = min(self._owed_s, self._repayment_rate * (arrival_s - self._arrival_s))
        self._owed_s -= repaid_s
        self._offset_s = min(self._offset_s + repaid_s, delay_s)
        self._follow_drift(delay_s - self._offset_s - self._owed_s, arrival_s)
        return stamp_s + self._offset_s

    def _follow_drift(self, late_s: float, arrival_s: float) -> None:
        self._least_late_s = min(self._least_late_s, late_s)
        if self._window_end_s is None:
            self._window_end_s = arrival_s + WINDOW_S
        elif arrival_s >= self._window_end_s:
            self._owed_s = max(self._owed_s + self._least_late_s, 0.0)
            self._repayment_rate = self._owed_s / WINDOW_S
            self._window_end_s, self._least_late_s = None, float("inf")
