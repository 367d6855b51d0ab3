import threading
from types import SimpleNamespace

import pytest

from appliance.capture import camera
from appliance.errors import CaptureError
from tests.support.mosquitto import eventually


def test_a_call_that_hangs_is_an_outage_and_its_thread_ends_when_it_returns(monkeypatch):
    monkeypatch.setattr(camera, "SILENCE_S", 0.0)
    release, closed = threading.Event(), threading.Event()

    def connection(_):
        try:
            release.wait()
            while True:
                yield SimpleNamespace(size=1, is_dispensable=False)
        finally:
            closed.set()

    with pytest.raises(CaptureError, match="no video has come"):
        next(camera.ReaderThread(connection, print).items(threading.Event()))
    release.set()
    assert closed.wait(60)


@pytest.mark.parametrize(("is_dispensable", "delivered"), [(True, 6), (False, 20)])
def test_a_backlog_drops_whole_pictures_but_never_packets(is_dispensable, delivered):
    made, drops, proceed = [], [], threading.Event()

    def connection(_):
        for index in range(20):
            made.append(index)
            yield SimpleNamespace(size=camera.MAX_WAITING_BYTES // 4, is_dispensable=is_dispensable)
            proceed.wait()
        made.append("all")

    items = camera.ReaderThread(connection, lambda: drops.append(1)).items(threading.Event())
    received = [next(items)]
    proceed.set()
    eventually(lambda: len(made) == (21 if is_dispensable else 7))
    with pytest.raises(CaptureError, match="has ended"):
        received.extend(items)
    assert (len(received), len(drops)) == (delivered, 20 - delivered)
