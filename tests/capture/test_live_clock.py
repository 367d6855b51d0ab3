import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.capture.timestamps import MIN_LIVE_STEP_S, LiveClock

TRUE_S = 1000 + np.arange(900) / 15


def placed(stamps_s, arrivals_s):
    return np.array(list(map(LiveClock().place, stamps_s, arrivals_s)))


@given(st.lists(st.tuples(st.none() | st.floats(-1e5, 1e5), st.floats(0, 20)), min_size=2))
def test_times_rise_and_do_not_run_ahead_of_arrival(packets):
    stamps_s, gaps_s = zip(*packets, strict=True)
    times_s = placed(stamps_s, np.cumsum(gaps_s))
    assert min(np.diff(times_s)) > 0
    assert max(times_s - np.cumsum(gaps_s)) <= len(packets) * MIN_LIVE_STEP_S


def test_jitter_hardly_shows_in_the_spacing():
    arrivals_s = np.maximum.accumulate(TRUE_S + np.random.default_rng(0).exponential(0.04, 900))
    assert np.diff(placed(TRUE_S - 990, arrivals_s))[30:] == pytest.approx(1 / 15, abs=0.01)


def test_frames_held_up_by_a_stall_keep_their_true_times():
    arrivals_s = np.where((TRUE_S > 1020) & (TRUE_S < 1025), 1025, TRUE_S)
    assert placed(TRUE_S - 990, arrivals_s) == pytest.approx(TRUE_S, abs=0.001)


@pytest.mark.parametrize("pace", [0.5, 0.999, 1.001, 2])
def test_a_camera_clock_of_the_wrong_pace_is_followed(pace):
    times_s = placed(TRUE_S * pace, TRUE_S)
    assert max(TRUE_S - times_s) < 2.5
    assert times_s[-1] - times_s[-301] == pytest.approx(20, rel=0.03)


@pytest.mark.parametrize("jump_s", [-3600, -0.5, 3600])
def test_a_camera_clock_that_is_set_leaves_no_mark(jump_s):
    stamps_s = np.where(TRUE_S > 1020, TRUE_S + jump_s, TRUE_S)
    assert placed(stamps_s, TRUE_S) == pytest.approx(TRUE_S, abs=0.001)
