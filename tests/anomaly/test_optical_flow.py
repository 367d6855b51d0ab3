import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.anomaly.optical_flow import MAX_POINTS, OpticalFlow
from appliance.geometry import Box
from appliance.observation import Track

HEIGHT, WIDTH = 240, 320


def texture(seed, shape):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random(shape), (0, 0), 2)
    return cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)


GROUND = texture(0, (HEIGHT, WIDTH)) // 4 + 90
BODY = texture(1, (48, 24))


def picture(*corners):
    canvas = GROUND.copy()
    for x, y in corners:
        shift = np.float32([[1, 0, x], [0, 1, y]])
        cv2.warpAffine(BODY, shift, (WIDTH, HEIGHT), canvas, borderMode=cv2.BORDER_TRANSPARENT)
    return canvas


def follow(pictures, fps=10, mask=None):
    flow = OpticalFlow(pictures[0], 0)
    for number, each in enumerate(pictures[1:], 1):
        places, velocities = flow.update(each, number / fps, mask)
    return places, velocities * HEIGHT


@settings(max_examples=20)
@given(st.floats(20, 60), st.floats(0, 2 * np.pi), st.sampled_from([5, 10]))
def test_measures_velocity_whatever_its_way_and_the_frame_rate(speed, angle, fps):
    velocity = speed * np.array([np.cos(angle), np.sin(angle)])
    _, measured = follow([picture((150, 95) + velocity * n / fps) for n in range(fps)], fps)
    assert np.linalg.norm(np.median(measured, axis=0) - velocity) < 0.2 * speed


def test_people_who_pass_each_other_keep_their_own_velocities():
    _, measured = follow([picture((100 + 3 * n, 100), (172 - 3 * n, 110)) for n in range(9)])
    assert measured[:, 0].max() == pytest.approx(30, rel=0.2)
    assert measured[:, 0].min() == pytest.approx(-30, rel=0.2)


def test_repeated_frames_do_not_double_the_speed():
    _, measured = follow([picture((100 + 6 * (n // 2), 100)) for n in range(11)])
    assert np.median(measured[:, 0]) == pytest.approx(30, rel=0.2)


def test_body_that_stops_is_dropped():
    places, _ = follow([picture((100 + 3 * min(n, 6), 100)) for n in range(14)])
    assert len(places) == 0


def test_only_the_masked_part_is_followed():
    left_half = np.zeros((120, 160), np.uint8)
    left_half[:, :80] = 255
    pictures = [picture((50 + 3 * n, 100), (230 + 3 * n, 100)) for n in range(6)]
    places, _ = follow(pictures, mask=left_half)
    assert 0 < places[:, 0].max() < 0.5


def test_body_stays_followed_when_the_mask_loses_it():
    flow, everywhere = OpticalFlow(picture((100, 100)), 0), np.full((120, 160), 255, np.uint8)
    for n in range(1, 20):
        places, _ = flow.update(picture((100 + 6 * n, 100)), n / 5, everywhere * (n < 4))
    assert places[:, 0].mean() * WIDTH == pytest.approx(100 + 6 * n + 12, abs=6)


@pytest.mark.parametrize("speed", [60, 150, 300])
def test_thing_that_leaps_past_its_own_width_is_measured_with_its_track(speed):
    flow = OpticalFlow(picture((10, 100)), 0)
    for n in range(1, 5):
        x, mask = 10 + speed * n // 5, np.zeros((HEIGHT, WIDTH), np.uint8)
        mask[100:148, x : x + 24] = 255
        box = Box(x / WIDTH, 100 / HEIGHT, 24 / WIDTH, 48 / HEIGHT)
        track = Track(1, box, (0.9 * speed / WIDTH, 0), 0, n / 5, n / 5, box)
        _, velocities = flow.update(picture((x, 100)), n / 5, mask, [track])
    assert np.median(velocities[:, 0]) * HEIGHT == pytest.approx(speed, rel=0.1)


def test_noise_is_not_movement():
    random = np.random.default_rng(0)
    places, _ = follow([random.integers(0, 256, GROUND.shape, np.uint8) for _ in range(6)])
    assert len(places) == 0


def test_full_picture_costs_no_more_than_the_cap():
    wide = texture(2, (HEIGHT, WIDTH + 40))
    places, _ = follow([wide[:, 3 * n : 3 * n + WIDTH].copy() for n in range(8)])
    assert MAX_POINTS / 3 < len(places) <= MAX_POINTS
