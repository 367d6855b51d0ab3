"""The page's event loop waits for no other thread."""

import asyncio

from appliance.service.worker import CameraWorker
from tests.web.test_guard import CAMERA, ask


def test_publishing_thread_is_never_waited_for_on_the_event_loop(start_device, monkeypatch):
    on_the_loop = []

    def recent_events():
        on_the_loop.append(asyncio._get_running_loop() is not None)
        return []

    with start_device({"front": {}}) as service:
        monkeypatch.setattr(service, "recent_events", recent_events)
        monkeypatch.setattr(CameraWorker, "dismiss", lambda *_: True)
        assert ask(service, f"{CAMERA}/events")[0] == 200
        assert ask(service, f"{CAMERA}/events/1/normal", "{}")[0] == 200
    assert on_the_loop == [False]
