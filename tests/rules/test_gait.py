import math

import cv2
import numpy as np
import pytest

from appliance.geometry import Box
from appliance.inference.crops import Picture
from appliance.observation import Track
from appliance.rules.gait import Gait

ROWS, ASPECT, HEIGHT = 180, 2.0, 0.4
TEXTURE = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (72, 28), np.uint8), (0, 0), 2)
TAKEN_FOR_A_WALK = {"run": 0.03, "walk": 0.96, "fall": 0.0}
TAKEN_FOR_A_RUN = {"run": 0.96, "walk": 0.03, "fall": 0.0}


def follow(speed, cadence_hz, bounce, actions=TAKEN_FOR_A_WALK, rate_hz=10):
    """A textured body that travels and bounces, in its heights a second, under a steady box."""
    gait = Gait()
    for time_s in np.arange(0, 1.6, 1 / rate_hz).tolist():
        left, turn = 0.1 + speed * HEIGHT * time_s, 2 * math.pi * cadence_hz
        top = 0.3 + HEIGHT * bounce / turn * math.sin(turn * time_s)
        shift = np.array([[1, 0, left * ROWS], [0, 1, top * ROWS]])
        luma = cv2.warpAffine(TEXTURE, shift, (2 * ROWS, ROWS), borderValue=128)
        box = Box(left / ASPECT, 0.3, 28 / ROWS / ASPECT, HEIGHT)
        track = Track(1, box, (speed * HEIGHT / ASPECT, 0), 0, time_s, time_s, box)
        gait.update(track, Picture(luma, time_s, ASPECT))
        probabilities = gait.classify(actions)
    return gait, max(probabilities, key=probabilities.get)


@pytest.mark.parametrize(
    ("speed", "cadence_hz", "bounce"), [(0, 1.5, 0.1), (0.7, 1.9, 0.15), (2, 2.8, 0.4)]
)
def test_speed_cadence_and_bounce_are_measured(speed, cadence_hz, bounce):
    gait, _ = follow(speed, cadence_hz, bounce)
    assert gait.speed() == pytest.approx(speed, abs=0.02)
    assert gait.steps().cadence_hz == pytest.approx(cadence_hz, abs=0.11)
    assert gait.steps().bounce == pytest.approx(bounce, rel=0.25)


def test_quick_steps_are_a_run_even_towards_the_camera():
    assert follow(0, 2.7, 0.35)[1] == "run"


def test_slow_steps_are_a_walk():
    assert follow(0.7, 1.7, 0.14, TAKEN_FOR_A_RUN)[1] == "walk"


def test_speed_alone_makes_a_run_in_video_too_slow_to_show_steps():
    gait, label = follow(1.8, 2.8, 0.4, rate_hz=5)
    assert (gait.steps(), label) == (None, "run")


def test_a_rider_is_fast_but_neither_runs_nor_walks():
    gait, _ = follow(2, 2.8, 0)
    assert max(gait.classify({"run": 0.05, "walk": 0.05, "fall": 0.0}).values()) < 0.2
