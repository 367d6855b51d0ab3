import numpy as np
import pytest

from appliance.anomaly.features import BUSY_HZ, MAX_UNTRACKED_S, SETTLING_S, FeatureExtractor
from appliance.frame import Frame
from appliance.observation import Motion, Observation
from tests.anomaly.test_optical_flow import HEIGHT, picture

SPEED_PX = 30


def samples(is_open, moves_from_s=0.0, seconds=6):
    """By time. One body crosses the picture, and never gets a track."""
    extractor, found = FeatureExtractor(), {}
    for time_s in (np.arange(seconds * BUSY_HZ) / BUSY_HZ).tolist():
        luma = picture((40 + SPEED_PX * max(time_s - moves_from_s, 0), 100))
        small = luma[::2, ::2]
        motion = Motion(is_open(time_s), small, np.zeros_like(small), np.zeros_like(small))
        observation = Observation(Frame(luma, time_s, luma.copy), motion, (), {}, None)
        if sample := extractor.sample(observation):
            found[time_s] = sample
    return found


def test_body_that_is_in_view_from_the_start_is_followed_until_the_gate_opens():
    for time_s, sample in samples(lambda time_s: time_s >= 2).items():
        assert sample.is_trusted == (time_s >= 2)
        if time_s >= SETTLING_S:
            speed_px = np.median(sample.velocities[:, 0]) * HEIGHT
            assert speed_px == pytest.approx(SPEED_PX, rel=0.25)


def test_what_never_opens_the_gate_is_not_trusted_and_is_soon_dropped():
    moving = {time_s: each for time_s, each in samples(lambda _: False).items() if len(each.places)}
    assert SETTLING_S < max(moving) <= SETTLING_S + MAX_UNTRACKED_S
    assert not any(each.is_trusted for each in moving.values())


def test_movement_that_begins_behind_a_shut_gate_starts_no_flow():
    found = samples(lambda _: False, moves_from_s=1.5)
    assert not any(len(each.places) for each in found.values())
    assert all(each.is_trusted for time_s, each in found.items() if time_s >= SETTLING_S)
