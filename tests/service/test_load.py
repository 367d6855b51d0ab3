from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.accelerators.cpu import Cpu
from appliance.service import load
from appliance.service.load import BURST_S, Budget, LoadMonitor, TimedAccelerator

SECONDS, FPS = 60, 15


def inferences_made(rate_hz, demands):
    """Each camera asks for so many inferences on every frame."""
    budget = Budget(SimpleNamespace(affordable_hz=lambda: rate_hz))
    made = dict.fromkeys(map(str, range(len(demands))), 0)
    for camera in made:
        budget.add_camera(camera)
    for frame in range(SECONDS * FPS):
        for camera, demand in zip(made, demands, strict=True):
            inferences = min(demand, budget.allowance(camera, frame / FPS))
            budget.spend(camera, inferences)
            made[camera] += inferences
    return list(made.values())


@given(st.integers(2, 200), st.lists(st.integers(0, 20), min_size=1, max_size=6))
def test_cameras_get_their_share_and_together_no_more_than_can_be_afforded(rate_hz, demands):
    made = inferences_made(rate_hz, demands)
    assert sum(made) <= rate_hz * (SECONDS + BURST_S)
    for inferences, demand in zip(made, demands, strict=True):
        assert inferences >= 0.95 * SECONDS * min(demand * FPS, rate_hz / len(demands))


def test_busy_camera_may_spend_what_idle_ones_do_not():
    assert inferences_made(40, [10, 0, 0, 0]) == [pytest.approx(40 * SECONDS, rel=0.05), 0, 0, 0]


def test_the_detector_is_charged_by_its_cost_and_runs_up_no_debt():
    budget = Budget(SimpleNamespace(affordable_hz=lambda: 10, detector_weight=lambda: 4))
    budget.add_camera("hall")
    assert budget.allowance("hall", 0) == 30
    budget.spend("hall", 2, detector_passes=3)
    assert budget.allowance("hall", 0) == 16
    budget.spend("hall", 0, detector_passes=1000)
    assert [budget.allowance("hall", now_s) for now_s in (0, 1)] == [0, 10]


@pytest.mark.parametrize(("tsm_on", "weight"), [("cpu", 4), ("coral", 0)])
def test_the_detector_displaces_the_tsm_only_on_the_same_processor(monkeypatch, tsm_on, weight):
    clock = SimpleNamespace(now_s=0)

    class Timed(Cpu):
        name = tsm_on

        def name_for(self, network):
            return tsm_on if network == "tsm" else "cpu"

        def run(self, network, crop, state):
            clock.now_s += {"tsm": 1, "detector": 4}[network]

    clock.monotonic = clock.thread_time = lambda: clock.now_s
    monkeypatch.setattr(load, "time", clock)
    timed = TimedAccelerator(Timed(), cores=1)
    for network in ("tsm", "detector"):
        timed.run(network, None, None)
    assert (timed.cost_s("tsm"), timed.cost_s("detector")) == (1, 4)
    assert timed.detector_weight() == weight


def feed(monitor, first_s, last_s, step_s, lag_s=0.0, is_dozing=False):
    for number in range(round((last_s - first_s) / step_s) + 1):
        frame_s = first_s + number * step_s
        monitor.update(frame_s, frame_s + lag_s, is_dozing)
    return monitor.is_behind, monitor.is_slow


def test_slow_begins_after_30_s_and_ends_after_10_good_ones():
    monitor = LoadMonitor()
    assert feed(monitor, 0, 29, 1, lag_s=2) == (True, False)
    assert feed(monitor, 30, 31, 1, lag_s=2) == (True, True)
    assert feed(monitor, 31.1, 40, 0.1) == (True, True)
    assert feed(monitor, 40.1, 70, 0.1) == (False, False)


def test_doze_and_one_outage_are_not_slow():
    monitor = LoadMonitor()
    assert feed(monitor, 0, 300, 4, is_dozing=True) == (False, False)
    assert feed(monitor, 400, 500, 0.2) == (False, False)


def test_bursts_with_long_holes_between_are_slow():
    monitor = LoadMonitor()
    for began_s in range(0, 80, 2):
        feed(monitor, began_s, began_s + 0.6, 0.04)
    assert monitor.is_slow
