"""The CPU time of a backlog of alerts: falls that came and went while three webhooks refused them.

It counts from the first event until each target has heard of each, and includes the webhooks' own.
"""

import logging
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from appliance.publish.publisher import Configure
from tests.accuracy.figure import Figure
from tests.support.device import Publishing, end_of, event
from tests.support.mosquitto import eventually
from tests.support.targets import Webhook

TARGETS = 3
DRAIN_TIMEOUT_S = 120


def measure(quick: bool) -> list[Figure]:
    logging.getLogger("appliance.notify").setLevel(logging.CRITICAL)
    return [_measure(falls) for falls in ((30,) if quick else (30, 300))]


def _measure(falls: int) -> Figure:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        webhooks = [stack.enter_context(Webhook()) for _ in range(TARGETS)]
        for webhook in webhooks:
            webhook.status = 503
        urls = [webhook.url for webhook in webhooks]
        device = stack.enter_context(Publishing(Path(folder), None, notify=urls))
        began_s = time.process_time()
        for _ in range(falls):
            device.send(end_of(device.send(event())))
        for webhook in webhooks:
            webhook.status = 200
        # A reload ends the back-off.
        device.post(Configure(device.settings))
        eventually(
            lambda: all(len(each.messages) >= falls for each in webhooks), "all", DRAIN_TIMEOUT_S
        )
        cpu_s = time.process_time() - began_s
    detail = f"{1000 * cpu_s / falls / TARGETS:.1f} ms a message"
    return Figure(f"{falls} falls to {TARGETS} targets, CPU s", cpu_s, detail=detail)
