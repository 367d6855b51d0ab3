from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.capture.packets import Packet
from appliance.capture.timestamps import MAX_HOLD_S, MIN_LIVE_STEP_S, ClockSync, Timeline, dejitter

TRUE_S = 1000 + np.arange(900) / 15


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
def test_plausible_stamps_keep_their_spacing(first_s, steps_s):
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
def test_missing_repeated_and_reset_stamps_take_the_nominal_period(stamps_s):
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


def synced(stamps_s, arrivals_s):
    return np.array(list(map(ClockSync().place, stamps_s, arrivals_s)))


@given(st.lists(st.tuples(st.none() | st.floats(-1e5, 1e5), st.floats(0, 20)), min_size=2))
def test_live_times_rise_and_do_not_run_ahead_of_arrival(packets):
    stamps_s, gaps_s = zip(*packets, strict=True)
    times_s = synced(stamps_s, np.cumsum(gaps_s))
    assert min(np.diff(times_s)) > 0
    assert max(times_s - np.cumsum(gaps_s)) <= len(packets) * MIN_LIVE_STEP_S


def test_jitter_hardly_shows_in_the_spacing():
    arrivals_s = np.maximum.accumulate(TRUE_S + np.random.default_rng(0).exponential(0.04, 900))
    assert np.diff(synced(TRUE_S - 990, arrivals_s))[30:] == pytest.approx(1 / 15, abs=0.01)


def test_frames_held_up_by_a_stall_keep_their_true_times():
    arrivals_s = np.where((TRUE_S > 1020) & (TRUE_S < 1025), 1025, TRUE_S)
    assert synced(TRUE_S - 990, arrivals_s) == pytest.approx(TRUE_S, abs=0.001)


@pytest.mark.parametrize("pace", [0.5, 0.999, 1.001, 2])
def test_a_camera_clock_that_drifts_is_followed(pace):
    times_s = synced(TRUE_S * pace, TRUE_S)
    assert max(TRUE_S - times_s) < 2.5
    assert times_s[-1] - times_s[-301] == pytest.approx(20, rel=0.03)


@pytest.mark.parametrize("jump_s", [-3600, -0.5, 3600])
def test_a_camera_clock_that_is_stepped_does_not_shift_times(jump_s):
    stamps_s = np.where(TRUE_S > 1020, TRUE_S + jump_s, TRUE_S)
    assert synced(stamps_s, TRUE_S) == pytest.approx(TRUE_S, abs=0.001)


def arriving(arrivals_s):
    return (Packet(None, None, 0.0, arrival_s) for arrival_s in arrivals_s)


def dated(arrivals_s):
    return np.array([packet.time_s for packet in dejitter(arriving(arrivals_s), -0.1)])


def stalled(true_s, start_s, stall_s, speed=1000):
    backlog_s = start_s + stall_s + (true_s - start_s) / speed
    return np.where(true_s > start_s, np.maximum(true_s, backlog_s), true_s)


@given(st.lists(st.sampled_from([0, 0.04]) | st.floats(0, 5), min_size=2, max_size=200))
def test_every_packet_is_given_at_a_rising_time_no_later_than_its_arrival(gaps_s):
    times_s = dated(np.cumsum(gaps_s))
    assert min(np.diff(times_s)) > 0
    assert max(times_s - np.cumsum(gaps_s)) <= len(gaps_s) * MIN_LIVE_STEP_S


@given(st.sampled_from([5, 15, 30]), st.floats(1, 9), st.floats(0.5, 4), st.floats(2.5, 1000))
def test_a_backlog_gets_its_true_times(fps, start_s, stall_s, speed):
    true_s = np.arange(20 * fps) / fps
    times_s = dated(stalled(true_s, start_s, stall_s, speed))
    assert times_s == pytest.approx(true_s, abs=0.15 / fps)


@pytest.mark.parametrize("seed", range(5))
def test_stalls_in_a_row_on_a_jittery_link_get_their_true_times(seed):
    true_s = np.arange(500) / 25
    arrivals_s = true_s + np.random.default_rng(seed).exponential(0.02, 500)
    arrivals_s = stalled(stalled(np.maximum.accumulate(arrivals_s), 6, 2.5), 8.7, 3)
    assert dated(arrivals_s) == pytest.approx(true_s, abs=0.2)


def test_the_packets_read_while_probing_get_their_true_times():
    true_s = np.arange(60) / 20
    assert dated(np.maximum(true_s, 0.6)) == pytest.approx(true_s, abs=0.001)


def test_a_pause_with_no_backlog_stays_a_pause():
    true_s = np.delete(np.arange(300) / 15, range(100, 140))
    assert dated(true_s) == pytest.approx(true_s, abs=0.001)


@pytest.mark.parametrize(("before", "after"), [(30, 5), (15, 1), (5, 30), (1, 15)])
def test_a_new_rate_is_followed_and_then_nothing_is_held(before, after):
    true_s = np.concatenate([np.arange(0, 10, 1 / before), np.arange(10, 30, 1 / after)])
    packets = list(dejitter(arriving(true_s), -0.1))
    assert [packet.time_s for packet in packets] == pytest.approx(true_s, abs=0.001)
    held_s = np.array([packet.arrival_s for packet in packets]) - true_s
    assert max(held_s) <= MAX_HOLD_S + 1 / after
    assert max(held_s[true_s > 20]) == 0


def test_a_backlog_is_given_out_before_the_error_that_follows_it():
    def dying():
        yield from arriving(stalled(np.arange(60) / 15, 1.5, 2.5))
        raise EOFError

    packets = []
    with pytest.raises(EOFError):
        packets.extend(dejitter(dying(), -0.1))
    assert np.diff([packet.time_s for packet in packets])[-30:] == pytest.approx(1 / 15, abs=0.001)
