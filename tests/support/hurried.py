"""The product on clocks that skip the waits between a file's frames, so that a day takes minutes.

python -m tests.support.hurried run CONFIG
"""

import time

# It keeps the real clock, by which the broker judges it.
import paho.mqtt.client  # noqa: F401

from appliance.capture import file
from appliance.cli import main
from appliance.service.service import Service

TICK_S = 0.02
skipped_s = 0.0


def hurry(read):
    return lambda *which: read(*which) + skipped_s


def skip_until(_, due_s, stop):
    global skipped_s
    skipped_s += max(due_s - time.monotonic(), 0)
    return stop.is_set()


time.time, time.monotonic = hurry(time.time), hurry(time.monotonic)
time.clock_gettime = hurry(time.clock_gettime)
file.Clock.wait_until = skip_until
tick = Service.tick
Service.tick = lambda self: min(max(tick(self), 0), TICK_S)
if __name__ == "__main__":
    main()
