"""The page's API, without a browser."""

import asyncio
from types import SimpleNamespace

import pytest

from appliance.service.camera_thread import CameraThread
from appliance.web.api import _track
from tests.support.predictions import predicted_track
from tests.web.test_guard import ask


def test_disk_is_never_waited_for_on_the_event_loop(start_device, monkeypatch):
    on_the_loop = []

    def read(*_):
        on_the_loop.append(asyncio._get_running_loop() is not None)

    with start_device({"front": {}}) as service:
        monkeypatch.setattr(service.history, "_read", read)
        monkeypatch.setattr(CameraThread, "dismiss", lambda *_: True)
        assert ask(service, "/api/events")[0] == 200
        assert ask(service, "/api/counts?by=day&day=2027-01-04")[0] == 200
        assert ask(service, "/api/events/1/clip")[0] == 404
        assert ask(service, "/api/events/1/normal", "{}")[0] == 200
    assert set(on_the_loop) == {False}


@pytest.mark.parametrize(("hidden", "action"), [(False, "fall"), (True, None)])
def test_hidden_track_does_not_keep_its_last_action(hidden, action):
    track, prediction = predicted_track("fall", hidden=hidden)(0.0)
    live = SimpleNamespace(actions={track.id: prediction.actions})
    assert _track(live, track)["action"] == action
