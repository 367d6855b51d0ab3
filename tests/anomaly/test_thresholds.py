import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from appliance.anomaly.cues import DAY_S, PEAK_BINS, SPEED
from appliance.anomaly.model import PeakStatistics
from appliance.anomaly.thresholds import Scale


def threshold(peaks, days, false_alarms_per_day):
    counts = np.bincount([SPEED.bin_of(peak) for peak in peaks], minlength=PEAK_BINS).astype(float)
    return Scale.of(
        SPEED, counts, PeakStatistics(exposure_s=days * DAY_S), false_alarms_per_day
    ).threshold


@given(st.lists(st.floats(0, 5), max_size=200), st.floats(0, 40), st.floats(0.01, 100))
def test_threshold_never_rises_with_the_alarms_allowed(peaks, days, rate):
    assert SPEED.min_threshold <= threshold(peaks, days, 2 * rate) <= threshold(peaks, days, rate)


@given(st.sampled_from([1, 3, 30]), st.sampled_from([1, 5, 50]))
def test_threshold_gives_the_rate_that_was_asked_for(days, rate):
    windows_a_day, start, tail = 2000, 0.3, 0.15
    ranks = (np.arange(days * windows_a_day) + 0.5) / (days * windows_a_day)
    found = threshold((start - tail * np.log(ranks)).tolist(), days, rate)
    true_rate = windows_a_day * math.exp((start - found) / tail)
    assert 0.5 < true_rate / (rate * SPEED.alarm_share) < 2.5


def test_two_real_incidents_in_the_past_hardly_move_the_threshold():
    peaks = np.random.default_rng(0).normal(0.6, 0.1, 2000).tolist()
    assert threshold([*peaks, 3, 3], 1, 1) < threshold(peaks, 1, 1) + 0.15
