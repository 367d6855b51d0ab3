"""A recording played in real time, as if it were a camera."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event

import av

from appliance.capture import containers
from appliance.capture.errors import CaptureError
from appliance.capture.packets import Coding, Packet
from appliance.capture.timeline import Timeline
from appliance.motion.gate import IDLE_HZ

# A longer pause in a recording is cut short, or it would look like a camera that has frozen.
LONGEST_WAIT_S = 5.0
# Waiting on an event costs twice the CPU of sleeping, so short waits are slept.
LONGEST_SLEEP_S = 0.25
# The pipeline looks on a grid in time. Begun on it, a file gives what `analyze` finds there.
GRID_S = 1 / IDLE_HZ


def play_file(path: Path, loop: bool, stop: Event) -> Generator[Packet, None, None]:
    is_first = True
    while not stop.is_set():
        with containers.open_file(path) as container:
            yield from play(containers.video_stream(container), stop, is_first)
        is_first = False
        if not loop:
            return


def play(stream: av.VideoStream, stop: Event, on_grid: bool = False) -> Iterator[Packet]:
    coding = Coding(stream)
    timeline = Timeline(containers.declared_rate(stream))
    due_s, last_s = time.monotonic(), None
    if on_grid:
        due_s = math.ceil(due_s / GRID_S) * GRID_S
    # What precedes a cut in the file is still played.
    with suppress(av.InvalidDataError):
        for data in containers.video_packets(stream):
            offset_s = timeline.place(coding.stamp_s(data))
            due_s += 0.0 if last_s is None else min(offset_s - last_s, LONGEST_WAIT_S)
            last_s = offset_s
            if _wait_until(due_s, stop):
                return
            yield Packet(data, coding, due_s, due_s)
    if last_s is None:
        raise CaptureError("not a video: it holds no pictures")
    _wait_until(due_s + min(timeline.step_s, LONGEST_WAIT_S), stop)


def _wait_until(due_s: float, stop: Event) -> bool:
    wait_s = due_s - time.monotonic()
    if wait_s > LONGEST_SLEEP_S:
        return stop.wait(wait_s)
    if wait_s > 0:
        time.sleep(wait_s)
    return stop.is_set()
