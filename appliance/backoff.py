"""Exponential back-off with jitter."""

import random
import time

# Each delay is shortened at random, so that a fleet does not return to its server all at once.
MIN_JITTER_FACTOR = 0.6


class Backoff:
    def __init__(self, first_s: float, max_s: float, factor: float = 2.0) -> None:
        self._first_s = first_s
        self._max_s = max_s
        self._factor = factor
        self._delay_s, self._due_s = first_s, 0.0

    @property
    def wait_s(self) -> float:
        """Until the next attempt; 0 once it is time."""
        return max(self._due_s - time.monotonic(), 0.0)

    def fail(self) -> None:
        self._due_s = time.monotonic() + self._delay_s * random.uniform(MIN_JITTER_FACTOR, 1.0)
        self._delay_s = min(self._factor * self._delay_s, self._max_s)

    def fail_after(self, ran_s: float, stable_s: float) -> bool:
        """A run of `stable_s` counts as a recovery. Whether this is the first failure since one."""
        if ran_s >= stable_s:
            self.reset()
        is_first = not self._due_s
        self.fail()
        return is_first

    def reset(self) -> None:
        """Call it on recovery: the next failure then waits the first delay again."""
        self._delay_s, self._due_s = self._first_s, 0.0
