"""Takes pictures from each camera, and measures what reading it costs."""

import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from appliance.capture.camera import Camera, Outage
from appliance.config.camera import CameraSettings
from appliance.doctor.verdict import Verdict
from appliance.frame import Frame

# A whole interval between key frames, which cost more than the rest.
WATCH_S = 2.0
AT_ONCE = 8
# The model samples a track five times a second.
LEAST_FPS = 4.5
# Beyond full HD, decoding costs far more than everything else and finds no more.
MOST_USEFUL_PIXELS = 1920 * 1088


@dataclass(frozen=True, slots=True)
class Trial:
    verdict: Verdict
    frame: Frame | None = None
    core_share: float = 0.0
    """Of one core, to receive and decode it."""


def try_cameras(cameras: Mapping[str, CameraSettings]) -> Iterator[Trial]:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        yield from pool.map(_try_camera, cameras, cameras.values())


def _try_camera(name: str, settings: CameraSettings) -> Trial:
    subject, count = f"camera {name}", 0
    first = last = None
    camera = Camera(settings.model_copy(update={"doze": False, "loop": False}))
    with closing(camera.read(threading.Event())) as items:
        for item in items:
            if isinstance(item, Outage):
                if last and item.is_final:
                    break
                return Trial(Verdict("FAIL", subject, item.reason))
            if first is None:
                first, began_cpu_s = item, time.thread_time()
            last, count = item, count + 1
            if last.time_s - first.time_s >= WATCH_S:
                break
    assert first
    assert last
    span_s = max(last.time_s - first.time_s, 1e-3)
    core_share = (time.thread_time() - began_cpu_s) / span_s
    height, width = last.luma.shape
    fps = (count - 1) / span_s
    text = f"{settings.source}: {width}x{height} at {fps:.1f} fps, {core_share:.0%} of a core"
    if advice := _advice(last, fps):
        return Trial(Verdict("warn", subject, f"{text}; {advice}"), last, core_share)
    return Trial(Verdict("ok", subject, text), last, core_share)


def _advice(frame: Frame, fps: float) -> str | None:
    if fps < LEAST_FPS:
        return "falls and fights need 5 fps or more, so raise its rate"
    if frame.luma.size > MOST_USEFUL_PIXELS:
        return "a smaller stream finds the same events for less, so use the camera's substream"
    return None
