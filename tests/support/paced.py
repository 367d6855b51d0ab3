"""A fake clock for playing files as cameras, on which waiting takes no time."""

import threading

from appliance.capture.file import Clock


class FakeClock(Clock):
    def __init__(self):
        self.time_s = 1000.0
        self.stop = _Stop(self)
        """For `Camera.read`. Waiting on it advances this clock."""

    def now_s(self):
        return self.time_s

    def wait_until(self, due_s, stop):
        self.advance(max(due_s - self.time_s, 0))
        return stop.is_set()

    def advance(self, duration_s):
        self.time_s += duration_s


class _Stop(threading.Event):
    def __init__(self, clock):
        super().__init__()
        self._clock = clock

    def wait(self, timeout):
        self._clock.advance(timeout)
        return self.is_set()
