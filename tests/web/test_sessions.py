from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.web.auth import (
    GUESSES_IN_ALL,
    GUESSES_PER_ADDRESS,
    LIFETIME_S,
    WINDOW_S,
    Sessions,
    TooManyGuessesError,
)


class Clock:
    now_s = 0.0

    def __call__(self):
        return self.now_s


def test_a_guesser_is_locked_out_for_a_while_and_others_are_not():
    sessions = Sessions("pässword", clock := Clock())
    for _ in range(GUESSES_PER_ADDRESS):
        assert sessions.sign_in("\ud800", "guesser") is None
    with pytest.raises(TooManyGuessesError):
        sessions.sign_in("pässword", "guesser")
    assert sessions.sign_in("pässword", "owner")
    clock.now_s += WINDOW_S
    assert sessions.sign_in("pässword", "guesser")


def test_a_session_expires():
    sessions = Sessions("password", clock := Clock())
    token = sessions.sign_in("password", "owner")
    assert (sessions.is_valid(token), sessions.is_valid("")) == (True, False)
    clock.now_s += LIFETIME_S
    assert not sessions.is_valid(token)


@given(st.lists(st.tuples(st.integers(0, 10), st.integers(0, 50)), min_size=60, max_size=120))
def test_many_addresses_buy_no_more_guesses(attempts):
    sessions, judged = Sessions("password", clock := Clock()), []
    for wait_s, address in attempts:
        clock.now_s += wait_s
        with suppress(TooManyGuessesError):
            sessions.sign_in("guess", str(address))
            judged.append(clock.now_s)
        assert sum(time_s > clock.now_s - WINDOW_S for time_s in judged) <= GUESSES_IN_ALL
