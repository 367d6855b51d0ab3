"""A clock for playing files as cameras, on which waiting takes no time."""

import threading
from types import SimpleNamespace

from appliance import backoff
from appliance.capture import camera, decoder, file
from appliance.capture import camera as receiver


class Clock:
    def __init__(self, monkeypatch):
        self.now_s = 1000.0
        stand_in = SimpleNamespace(monotonic=lambda: self.now_s, sleep=self.advance)
        for module in (backoff, camera, decoder, file, receiver):
            monkeypatch.setattr(module, "time", stand_in)
        self.stop = threading.Event()
        self.stop.wait = lambda wait_s: self.advance(wait_s) or self.stop.is_set()

    def advance(self, wait_s):
        self.now_s += wait_s
