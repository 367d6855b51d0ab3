"""When to try again."""

import random
import time


class Backoff:
    def __init__(self, first_s: float, longest_s: float) -> None:
        self._first_s = first_s
        self._longest_s = longest_s
        self._pause_s, self._due_s = first_s, 0.0

    @property
    def wait_s(self) -> float:
        """0 once it is time."""
        return max(self._due_s - time.monotonic(), 0.0)

    def fail(self) -> None:
        # Spread out, so that a fleet does not return to its broker all at once.
        self._due_s = time.monotonic() + self._pause_s * random.uniform(0.6, 1.0)
        self._pause_s = min(2 * self._pause_s, self._longest_s)

    def reset(self) -> None:
        self._pause_s, self._due_s = self._first_s, 0.0
