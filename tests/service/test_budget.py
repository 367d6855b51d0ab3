from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.service.load import SAVED_S, Budget

SECONDS, FPS = 60, 15


def passes_made(rate_hz, wishes):
    """Each camera wishes for so many passes on every frame."""
    budget = Budget(SimpleNamespace(affordable_hz=lambda: rate_hz))
    made = dict.fromkeys(map(str, range(len(wishes))), 0)
    for camera in made:
        budget.join(camera)
    for frame in range(SECONDS * FPS):
        for camera, wish in zip(made, wishes, strict=True):
            passes = min(wish, budget.allowance(camera, frame / FPS))
            budget.spend(camera, passes)
            made[camera] += passes
    return list(made.values())


@given(st.integers(2, 200), st.lists(st.integers(0, 20), min_size=1, max_size=6))
def test_cameras_get_their_share_and_together_no_more_than_can_be_afforded(rate_hz, wishes):
    made = passes_made(rate_hz, wishes)
    assert sum(made) <= rate_hz * (SECONDS + SAVED_S)
    for passes, wish in zip(made, wishes, strict=True):
        assert passes >= 0.95 * SECONDS * min(wish * FPS, rate_hz / len(wishes))


def test_busy_camera_may_spend_what_idle_ones_do_not():
    assert passes_made(40, [10, 0, 0, 0]) == [pytest.approx(40 * SECONDS, rel=0.05), 0, 0, 0]
