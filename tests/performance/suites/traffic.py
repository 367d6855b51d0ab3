"""What a device with one camera sends to its broker, on the simulated scene of the demo."""

import statistics
import tempfile
from collections.abc import Iterable
from pathlib import Path

from appliance.service.service import STATS_EVERY_S
from models.synthetic.demo_scene import write_scene
from tests.accuracy.figure import Figure
from tests.support.device import BASE, Process, write_config
from tests.support.mosquitto import Message, Mosquitto, Subscriber

# MQTT 5's header on a message at QoS 1, and the acknowledgement.
OVERHEAD_BYTES = 12
DAY_S = 86_400


def measure(quick: bool) -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_scene(video := folder / "scene.mp4")
        with Mosquitto(folder) as broker, Subscriber(broker) as seen:
            cameras = {"front": {"source": video}}
            with Process(write_config(folder, broker, cameras, {"snapshots": True})):
                seen.wait_for(f"{BASE}/front/available", "offline", timeout_s=120)
    events = len({event["id"] for event in seen.events()})
    of_events = [*seen.on(f"{BASE}/events"), *seen.on(f"{BASE}/+/state")]
    discovery = {sent.topic: sent for sent in seen.on("homeassistant/#")}.values()
    stats_bytes = _mean_bytes(seen.on(f"{BASE}/stats"))
    return [
        Figure("idle, MB a day", stats_bytes * DAY_S / STATS_EVERY_S / 1e6),
        Figure("an event with its end and states, kB", sum(map(_bytes, of_events)) / events / 1e3),
        Figure("a change of motion, bytes", _mean_bytes(seen.on(f"{BASE}/+/motion"))),
        Figure("a 360p snapshot, kB", _mean_bytes(seen.on(f"{BASE}/+/snapshot/+")) / 1e3),
        Figure("discovery, kB", sum(map(_bytes, discovery)) / 1e3),
    ]


def _bytes(sent: Message) -> int:
    return len(sent.topic) + len(sent.payload) + OVERHEAD_BYTES


def _mean_bytes(messages: Iterable[Message]) -> float:
    return statistics.mean(map(_bytes, messages))
