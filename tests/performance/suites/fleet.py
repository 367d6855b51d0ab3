"""Whether `appliance watch` keeps up with a large fleet on a Mosquitto with its default limits.

Each simulated device has its own connection, and sends what a real one does: a state with every
event, and stats every ten seconds. The table and `--json` watch at the same time.
"""

import contextlib
import json
import re
import resource
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import psutil
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from appliance.events import Event
from appliance.geometry import Box
from tests.accuracy.figure import Figure
from tests.support.mosquitto import Mosquitto, eventually
from tests.support.watcher import Watcher

DEVICES = 1000
EVENTS_PER_S = 500
STATS_EVERY_S = 10
_STATS = {"cpu_percent": 9.5, "temperature_c": 51, "outbox": 0, "cameras": {"front": {"fps": 15}}}


class _Device:
    def __init__(self, name: str, port: int) -> None:
        self._name = name
        self.client = Client(CallbackAPIVersion.VERSION2, name)
        self.client.connect(Mosquitto.host, port, keepalive=0)
        for topic in ("available", "front/available"):
            self._publish(topic, "online")
        self.send_stats()

    def send_stats(self) -> None:
        self._publish("stats", json.dumps(_STATS))

    def send_event(self) -> str:
        reason, box = "a person came into view", Box(0.4, 0.3, 0.1, 0.4)
        event = Event(str(uuid.uuid4()), "start", "presence", "person", 0, 0, 0.9, reason, box=box)
        message = event.message(self._name, "front", time.time())
        state = {"open": [message], "last": {"presence": {"person": message}}}
        self._publish("events", json.dumps(message), retain=False)
        self._publish("front/state", json.dumps(state))
        return event.id

    def _publish(self, topic: str, payload: str, retain: bool = True) -> None:
        self.client.loop_read()
        self.client.publish(f"appliance/{self._name}/{topic}", payload, qos=1, retain=retain)


def measure(quick: bool) -> list[Figure]:
    max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder), extra="max_queued_messages 1000") as broker,
    ):
        devices = [_Device(f"site-{number:04}", broker.port) for number in range(DEVICES)]
        where = ("--host", broker.host, "--port", broker.port)
        with Watcher(*where, size=(160, 50)) as table, Watcher(*where, "--json") as lines:
            figures = _load(devices, table, lines, 4 if quick else 60)
        for device in devices:
            device.client.disconnect()
    return figures


def _load(devices: list[_Device], table: Watcher, lines: Watcher, length_s: int) -> list[Figure]:
    processes = {"table": table.process, "--json": lines.process}
    watchers = {name: psutil.Process(process.pid) for name, process in processes.items()}
    spent_s = {name: sum(process.cpu_times()[:2]) for name, process in watchers.items()}
    sent, began_s = [], time.monotonic()
    for number in range(length_s * EVENTS_PER_S):
        time.sleep(max(0, began_s + number / EVENTS_PER_S - time.monotonic()))
        sent.append(devices[number % DEVICES].send_event())
        turn, rest = divmod(number, EVENTS_PER_S * STATS_EVERY_S // DEVICES)
        if not rest:
            devices[turn % DEVICES].send_stats()
    sending_s = time.monotonic() - began_s
    lag_s = _wait(lambda: sent[-1].encode() in lines.output[-100_000:])
    _wait(lambda: _count(table, "events") >= len(sent))
    shown = [event["id"] for event in lines.events()]
    load = f"of {len(sent):,}"
    figures = [
        Figure("watch: events sent a second", len(sent) / sending_s, at_least=0.98 * EVENTS_PER_S),
        Figure("watch: devices in the table", _count(table, "online"), at_least=DEVICES),
        Figure("watch: events missed, table", abs(len(sent) - _count(table, "events")), at_most=0),
        Figure("watch: events missed, --json", len({*sent} - {*shown}), at_most=0, detail=load),
        Figure("watch: events repeated, --json", len(shown) - len({*shown}), at_most=0),
        Figure("watch: seconds behind at the end, --json", lag_s),
    ]
    for name, process in watchers.items():
        cores = (sum(process.cpu_times()[:2]) - spent_s[name]) / length_s
        memory = f"{process.memory_info().rss / 1e6:.0f} MB"
        figures.append(Figure(f"watch: share of a core, {name}", cores, at_most=1, detail=memory))
    return figures


def _count(table: Watcher, what: str) -> int:
    return int(re.findall(rf"([\d,]+) {what}", table.screen())[0].replace(",", ""))


def _wait(check: Callable[[], bool]) -> float:
    """Giving up is no error here: what never came is counted as missed."""
    began_s = time.monotonic()
    with contextlib.suppress(AssertionError):
        eventually(check)
    return time.monotonic() - began_s
