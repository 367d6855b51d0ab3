"""Who has given the password, and how often anyone may try."""

import hmac
import math
import secrets
import time
from collections import deque
from collections.abc import Callable

LIFETIME_S = 7 * 24 * 3600
MAX_SESSIONS = 100
WINDOW_S = 300.0
GUESSES_PER_ADDRESS = 5
GUESSES_IN_ALL = 30
"""One machine can take many addresses, so all of them together have a limit too."""


class TooManyGuessesError(Exception):
    def __init__(self, wait_s: float) -> None:
        self.wait_s = math.ceil(wait_s)


class Sessions:
    """They live in memory, so a restart, as for a new password, signs everyone out."""

    def __init__(self, password: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._password = password.encode()
        self._clock = clock
        self._expiries: dict[str, float] = {}
        self._failures: deque[tuple[float, str]] = deque()

    def sign_in(self, guess: str, address: str) -> str | None:
        """A new session's token, or None for a wrong guess."""
        now_s = self._clock()
        self._refuse_a_flood(address, now_s)
        if not hmac.compare_digest(guess.encode(errors="surrogatepass"), self._password):
            self._failures.append((now_s, address))
            return None
        if len(self._expiries) >= MAX_SESSIONS:
            self.sign_out(next(iter(self._expiries)))
        token = secrets.token_urlsafe(32)
        self._expiries[token] = now_s + LIFETIME_S
        return token

    def sign_out(self, token: str) -> None:
        self._expiries.pop(token, None)

    def is_valid(self, token: str) -> bool:
        return self._expiries.get(token, -math.inf) > self._clock()

    def _refuse_a_flood(self, address: str, now_s: float) -> None:
        while self._failures and self._failures[0][0] + WINDOW_S <= now_s:
            self._failures.popleft()
        own = [failure for failure in self._failures if failure[1] == address]
        for failures, limit in ((own, GUESSES_PER_ADDRESS), (self._failures, GUESSES_IN_ALL)):
            if len(failures) >= limit:
                raise TooManyGuessesError(failures[0][0] + WINDOW_S - now_s)
