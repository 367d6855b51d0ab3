from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.web.auth import (
    MAX_FAILURES,
    MAX_FAILURES_PER_ADDRESS,
    RATE_LIMIT_WINDOW_S,
    SESSION_LIFETIME_S,
    RateLimitError,
    Sessions,
)


class Clock:
    now_s = 0.0

    def __call__(self):
        return self.now_s


def test_a_guesser_is_locked_out_for_a_while_and_others_are_not():
    sessions = Sessions("pässword", clock := Clock())
    for _ in range(MAX_FAILURES_PER_ADDRESS):
        assert sessions.sign_in("\ud800", "guesser") is None
    with pytest.raises(RateLimitError):
        sessions.sign_in("pässword", "guesser")
    assert sessions.sign_in("pässword", "owner")
    clock.now_s += RATE_LIMIT_WINDOW_S
    assert sessions.sign_in("pässword", "guesser")


def test_a_session_expires():
    sessions = Sessions("password", clock := Clock())
    token = sessions.sign_in("password", "owner")
    assert (sessions.is_valid(token), sessions.is_valid("")) == (True, False)
    clock.now_s += SESSION_LIFETIME_S
    assert not sessions.is_valid(token)


@given(st.lists(st.tuples(st.integers(0, 10), st.integers(0, 50)), min_size=60, max_size=120))
def test_rate_limit_holds_across_addresses(attempts):
    sessions, accepted_s = Sessions("password", clock := Clock()), []
    for wait_s, address in attempts:
        clock.now_s += wait_s
        with suppress(RateLimitError):
            sessions.sign_in("guess", str(address))
            accepted_s.append(clock.now_s)
        assert (
            sum(time_s > clock.now_s - RATE_LIMIT_WINDOW_S for time_s in accepted_s) <= MAX_FAILURES
        )
