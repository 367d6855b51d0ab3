"""The staged product, noting beside its configuration how far each message has got.

A line is `decided ID PHASE TIME`, `queued ID PHASE`, `stored` (all that was queued is on the disk
now) or `started`.
"""

import os
import sys
import time

from appliance.cli import main
from appliance.publish.outbox import Outbox
from appliance.service.worker import CameraWorker
from tests.support.staged import add_cued_detector

AUDIT = os.open(f"{sys.argv[-1]}.audit", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
publish, add, write = CameraWorker._publish, Outbox.add, Outbox._write


def note(*words):
    os.write(AUDIT, " ".join(map(str, words)).encode() + b"\n")


def noted_publish(self, events, frame):
    for event in events:
        note("decided", event.id, event.phase, time.monotonic())
    publish(self, events, frame)


def noted_add(self, message, *more):
    note("queued", message["id"], message["phase"])
    return add(self, message, *more)


def noted_write(self, disk):
    write(self, disk)
    note("stored")


CameraWorker._publish, Outbox.add, Outbox._write = noted_publish, noted_add, noted_write
note("started")
add_cued_detector()
main()
