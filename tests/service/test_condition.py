from types import SimpleNamespace

from appliance.service.health import STALLED_S, CameraMonitor, WatchedAccelerator


def test_long_work_for_the_model_is_not_taken_for_a_hang():
    condition = CameraMonitor("front", SimpleNamespace(post=lambda _: None), is_armed=True)
    accelerator = WatchedAccelerator(SimpleNamespace(infer=lambda *_: None), condition)
    condition.progress_s -= 2 * STALLED_S
    assert not condition.is_making_progress()
    accelerator.infer(None, None)
    assert condition.is_making_progress()
