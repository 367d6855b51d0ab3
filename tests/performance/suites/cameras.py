"""How many busy 360p15 cameras one core carries, and two, without losing a fall or their events."""

import json
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import click
import psutil

from appliance.config.settings import MAX_CAMERAS
from tests.accuracy.figure import Figure
from tests.performance import clips
from tests.performance.harness import Harness, baseline, compare, cpu_s, open_harness, running

# Lines, so that a camera has enough events for a loss to show.
_LINES = {f"x{x}": {"from": [x / 10, 0], "to": [x / 10, 1]} for x in range(3, 9)}
_KEPT = 0.9
_TIMEOUT_S = 3 * clips.LENGTH_S
# Each play takes the clip's length. One core's limit is found more exactly, as it is a divisor.
_PLAYS_ON_ONE_CORE, _PLAYS_ON_TWO = 5, 4
# A core carries more cameras than one's cost suggests: its caches stay warm, and they shed work.
_MAX_OVER_ESTIMATE = 3


@dataclass(frozen=True)
class _Play:
    events: list[Counter[str]]
    """Of each camera."""
    core_share: float


class _Trials:
    """Plays the clip on many cameras, and compares each with a camera that plays it alone."""

    def __init__(self, harness: Harness, video: Path) -> None:
        self._harness, self._video = harness, video
        self.alone = _play(harness, video, 1)
        if not self.alone.events[0]["fall"]:
            raise click.ClickException(f"one camera alone does not find the fall in {video}")
        self.figures = [Figure("1 camera, % of a core", 100 * self.alone.core_share)]

    def carries(self, count: int, cores: int) -> bool:
        with _pinned(cores):
            play = _play(self._harness, self._video, count)
        (wanted,) = self.alone.events
        kept = min((events & wanted).total() for events in play.events) / wanted.total()
        falls = sum(events["fall"] >= wanted["fall"] for events in play.events)
        detail = f"{falls} kept their fall; the worst gave {kept:.0%} of {wanted.total()} events"
        name = f"{count} cameras on {'one core' if cores == 1 else 'two cores'}, % of a core"
        self.figures.append(Figure(name, 100 * play.core_share, detail=detail))
        return falls == count and kept >= _KEPT

    def bisect(self, low: int, high: int, cores: int, plays: int) -> int:
        """The most that were seen to be carried, of those between the two."""
        carried, high = 0, min(high, MAX_CAMERAS + 1)
        for _ in range(plays):
            if (count := (low + high) // 2) == low:
                break
            if self.carries(count, cores):
                carried = low = count
            else:
                high = count
        return carried


def measure(quick: bool) -> list[Figure]:
    if len(os.sched_getaffinity(0)) < 2:
        raise click.ClickException("this suite needs two cores")
    video = clips.busy_with_a_fall()
    with open_harness() as harness:
        rival = 2 / compare(lambda: {"": baseline(video)}, runs=1)[""].core_share
        trials = _Trials(harness, video)
        if quick:
            on_one, on_two = 0, 16 * trials.carries(16, cores=2)
        else:
            too_many = round(_MAX_OVER_ESTIMATE / trials.alone.core_share)
            on_one = trials.bisect(0, too_many, 1, _PLAYS_ON_ONE_CORE)
            on_two = trials.bisect(on_one, 3 * on_one, 2, _PLAYS_ON_TWO)
    figures = [
        *trials.figures,
        Figure("cameras carried", on_two, at_least=16, target=None if quick else 32),
        Figure(
            "cameras over the baseline's",
            on_two / rival,
            at_least=None if quick else 2,
            detail=f"the baseline would fill two cores with {rival:.1f}",
        ),
    ]
    if on_one:
        detail = f"one core carries {on_one}"
        figures.append(
            Figure("two cores over one", on_two / on_one, at_least=1, target=2, detail=detail)
        )
    return figures


@contextmanager
def _pinned(cores: int) -> Iterator[None]:
    """With the broker and the listener, which must not have a core to spare in one case alone."""

    def pin(allowed: list[int]) -> None:
        for thread in psutil.Process().threads():
            os.sched_setaffinity(thread.id, allowed)

    usable = sorted(os.sched_getaffinity(0))
    pin(usable[:cores])
    try:
        yield
    finally:
        pin(usable)


def _play(harness: Harness, video: Path, count: int) -> _Play:
    """Each camera plays the clip once."""

    def used_s() -> float:
        return cpu_s([process, *process.children(recursive=True)])

    events = {f"c{number}": Counter[str]() for number in range(count)}
    command = harness.service(*[video] * count, loop=False, lines=_LINES)
    online, ended, started_s = set[str](), set[str](), 0.0
    with harness.listener() as listener, running(command) as process:
        device, deadline_s = Path(command[-1]).parent.name, time.monotonic() + _TIMEOUT_S
        while len(ended) < count and time.monotonic() < deadline_s:
            for topic, payload in listener.take(1):
                match topic.removeprefix(f"{device}/").split("/"):
                    case ["events"] if (event := json.loads(payload))["phase"] != "end":
                        name = event["label"] + event.get("direction", "")
                        events.get(event["camera"], Counter())[name] += 1
                    case [camera, "available"] if payload == b"online" and camera in events:
                        online.add(camera)
                        started_s = started_s or used_s()
                    case [camera, "available"] if camera in online:
                        ended.add(camera)
        return _Play(list(events.values()), (used_s() - started_s) / clips.LENGTH_S)
