"""A full outbox drains to Mosquitto on loopback, and a new fall happens meanwhile."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

from appliance.publish.outbox import MAX_ON_DISK, Outbox
from tests.accuracy.figure import Figure
from tests.support.device import BASE, Publishing, event
from tests.support.mosquitto import Mosquitto, Subscriber, eventually

# Mosquitto's own default, which the tests' broker changes.
NAGLE = "set_tcp_nodelay false"


def measure(quick: bool) -> list[Figure]:
    backlog = MAX_ON_DISK // (10 if quick else 1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _fill(folder / "state/.device/outbox.sqlite", backlog)
        with (
            Mosquitto(folder, extra=NAGLE) as broker,
            Subscriber(broker, f"{BASE}/front/state") as seen,
        ):
            device = Publishing(folder, broker)
            began_s, began_cpu_s = time.monotonic(), time.process_time()
            with device:
                eventually(lambda: device.outbox.depth < 0.9 * backlog)
                fell_s, fall = time.monotonic(), device.send(event())
                state = seen.wait_for(f"{BASE}/front/state", lambda sent: fall.id in sent.text)
                eventually(lambda: not device.outbox.depth, "the backlog to drain", 900)
                wall_s, cpu_s = time.monotonic() - began_s, time.process_time() - began_cpu_s
    return [
        Figure("messages a second that the broker accepts", backlog / wall_s, at_least=2000),
        Figure("ms of CPU for each", 1000 * cpu_s / backlog),
        Figure("s until state shows the new fall", state.received_s - fell_s, at_most=1.0),
    ]


def _fill(path: Path, messages: int) -> None:
    with closing(Outbox(path)) as outbox:
        for number in range(messages):
            crossing = event("gate", "crossing", "once", direction="in")
            outbox.add(crossing.message("porch", "front", 0.0), 1.0, 2.0)
            if number % 5000 == 0:
                outbox.commit()
