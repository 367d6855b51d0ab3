import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.capture.packets import Packet
from appliance.capture.timestamps import MAX_HOLD_S, MIN_LIVE_STEP_S, dejitter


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
