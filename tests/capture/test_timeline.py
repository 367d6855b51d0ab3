from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.capture.timestamps import Timeline


def placed(stamps_s, rate=Fraction(10)):
    return list(map(Timeline(rate).place, stamps_s))


@given(
    st.lists(st.none() | st.floats(-1e6, 1e6), min_size=2),
    st.none() | st.fractions(Fraction(1, 10**4), 10**6),
)
def test_times_start_at_zero_and_always_rise(stamps_s, rate):
    times_s = placed(stamps_s, rate)
    assert times_s[0] == 0
    assert min(np.diff(times_s)) > 0


@given(st.floats(-1e4, 1e6), st.lists(st.floats(0.005, 60), min_size=1))
def test_believable_stamps_keep_their_spacing(first_s, steps_s):
    assert np.diff(placed(first_s + np.cumsum([0, *steps_s]))) == pytest.approx(steps_s)


@pytest.mark.parametrize(
    "stamps_s",
    [
        [None] * 5,
        [7.0] * 5,
        [5, 5.1, None, None, 5.4],
        [None, 9.1, 9.2, 9.3, 9.4],
        [50, 50.1, 0, 0.1, 0.2],
        [0, 0.1, 95_000, 95_000.1, 95_000.2],
    ],
)
def test_missing_repeated_and_reset_stamps_take_the_usual_step(stamps_s):
    assert placed(stamps_s) == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])


def test_a_long_jump_is_kept_if_the_header_accounts_for_it_and_else_noted():
    assert placed([0, 0.1, 7200])[-1] == pytest.approx(7200)
    assert list(map(Timeline(Fraction(10), 200_001).place, [0, 200_000])) == [0, 200_000]
    timeline = Timeline(Fraction(10))
    assert list(map(timeline.place, [0, 200_000])) == pytest.approx([0, 0.1])
    assert timeline.skipped_s == 200_000


def test_one_stamp_out_of_order_does_not_shift_the_rest():
    assert placed([0, 0.1, 0.05, 0.3, 0.4])[-2:] == pytest.approx([0.3, 0.4])


def test_stamps_that_keep_falling_back_do_not_slow_the_clock():
    assert placed([(step % 5) / 10 for step in range(200)])[-1] == pytest.approx(19.9, rel=0.1)
