"""How many busy 360p15 cameras this machine carries without losing their events."""

import json
import os
import time
from collections import Counter
from pathlib import Path

from tests.accuracy.figure import Figure
from tests.performance import clips
from tests.performance.harness import (
    Harness,
    baseline,
    compare,
    cpu_s,
    decode_only,
    open_harness,
    running,
)

# Lines, so that a camera has enough events for a loss to show.
_LINES = {f"x{x}": {"from": [x / 10, 0], "to": [x / 10, 1]} for x in range(3, 9)}
_KEPT = 0.9
_TIMEOUT_S = 3 * clips.LENGTH_S


def measure(quick: bool) -> list[Figure]:
    video, cores = clips.busy(360), len(os.sched_getaffinity(0))
    with open_harness() as harness:
        costs = compare(lambda: {"baseline": baseline(video), "floor": decode_only(video)}, runs=1)
        (alone,), share = _play(harness, video, 1)
        figures = [Figure("1 camera, % of a core", 100 * share, detail=f"floor {costs['floor']}")]
        carried = 0
        for count in (16,) if quick else range(16, 129, 8):
            cameras, share = _play(harness, video, count)
            kept = min((events & alone).total() for events in cameras) / alone.total()
            detail = f"the worst camera gave {kept:.0%} of its {alone.total()} events"
            figures.append(Figure(f"{count} cameras, % of a core", 100 * share, detail=detail))
            if kept < _KEPT:
                break
            carried = count
    rival = cores / costs["baseline"].core_share
    detail = f"the baseline would fill {cores} cores with {rival:.1f}"
    return [
        *figures,
        Figure("cameras carried", carried, at_least=16),
        Figure(
            "cameras over the baseline's",
            carried / rival,
            at_least=None if quick else 2,
            detail=detail,
        ),
    ]


def _play(harness: Harness, video: Path, count: int) -> tuple[list[Counter[str]], float]:
    """Each camera's events from playing the clip once, and the service's share of a core."""
    events = {f"c{number}": Counter[str]() for number in range(count)}
    command = harness.service(*[video] * count, loop=False, lines=_LINES)
    online, ended, started_s = set[str](), set[str](), 0.0
    with harness.listener() as listener, running(command) as process:
        device, deadline_s = Path(command[-1]).parent.name, time.monotonic() + _TIMEOUT_S
        while len(ended) < count and time.monotonic() < deadline_s:
            for topic, payload in listener.take(1):
                match topic.removeprefix(f"{device}/").split("/"):
                    case ["events"] if (event := json.loads(payload))["phase"] != "end":
                        events[event["camera"]][event["label"] + event.get("direction", "")] += 1
                    case [camera, "available"] if payload == b"online" and camera in events:
                        online.add(camera)
                        started_s = started_s or cpu_s([process])
                    case [camera, "available"] if camera in online:
                        ended.add(camera)
        return list(events.values()), (cpu_s([process]) - started_s) / clips.LENGTH_S
