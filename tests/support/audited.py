"""The staged product, logging beside its configuration how far each message has got.

A line is `decided ID PHASE TIME`, `queued ID PHASE`, `stored` (all that was queued is on the disk
now) or `started`.
"""

import os
import sys
import time

from appliance.cli import main
from appliance.publish.outbox import Outbox
from appliance.service.camera_thread import CameraThread
from tests.support.staged import add_cued_detector

AUDIT = os.open(f"{sys.argv[-1]}.audit", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
publish, add, write = CameraThread._publish, Outbox.add, Outbox._write


def audit(*words):
    os.write(AUDIT, " ".join(map(str, words)).encode() + b"\n")


def audited_publish(self, events, frame):
    for event in events:
        audit("decided", event.id, event.phase, time.monotonic())
    publish(self, events, frame)


def audited_add(self, message, *more):
    audit("queued", message["id"], message["phase"])
    return add(self, message, *more)


def audited_write(self, disk):
    write(self, disk)
    audit("stored")


CameraThread._publish, Outbox.add, Outbox._write = audited_publish, audited_add, audited_write
add_cued_detector()


def run():
    audit("started")
    main()


if __name__ == "__main__":
    run()
