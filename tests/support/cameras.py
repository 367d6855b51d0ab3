"""Reading a `Camera` in a test."""

import threading
import time
from contextlib import contextmanager

from appliance.capture.camera import Camera, Outage
from appliance.config.camera import CameraSettings
from appliance.frame import Frame
from tests.support.mosquitto import PATIENCE_S


def settings_of(source, **settings):
    return CameraSettings.model_validate({"source": str(source), **settings})


def camera_of(source, **settings):
    return Camera(settings_of(source, **settings))


class Reading:
    def __init__(self, items):
        self.items = items
        self.seen = []

    def frames(self, count):
        """The next frames, whatever outages come between."""
        return [self._next(Frame) for _ in range(count)]

    def outage(self):
        return self._next(Outage)

    def _next(self, kind):
        deadline_s = time.monotonic() + PATIENCE_S
        for item in self.items:
            self.seen.append(item)
            if isinstance(item, kind):
                return item
            assert time.monotonic() < deadline_s, f"no {kind.__name__} came; the last was {item}"
        raise AssertionError(f"the camera ended with no {kind.__name__}")


@contextmanager
def reading(camera):
    stop = threading.Event()
    items = camera.read(stop)
    try:
        yield Reading(items)
    finally:
        stop.set()
        items.close()
