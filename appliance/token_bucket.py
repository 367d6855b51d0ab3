"""A token bucket, for rate limits that allow a burst."""

from dataclasses import dataclass


@dataclass(slots=True)
class TokenBucket:
    """It has no clock and no lock: the owner adds what time has earned, and may resize it."""

    capacity: float = 0.0
    tokens: float = 0.0
    """Negative after more was taken than it held."""

    def add(self, tokens: float) -> float:
        """Returns the overflow: the tokens that did not fit."""
        total = self.tokens + tokens
        self.tokens = min(total, self.capacity)
        return total - self.tokens

    def take(self, tokens: float) -> None:
        """Takes the tokens even if that leaves a debt."""
        self.tokens -= tokens

    def try_take(self, tokens: float, reserve: float = 0.0) -> bool:
        """Takes the tokens only if that leaves at least `reserve`."""
        if self.tokens - reserve < tokens:
            return False
        self.take(tokens)
        return True
