"""A Jetson's ribbon-cable camera, through Argus and GStreamer."""

import time
from collections.abc import Generator
from contextlib import closing
from fractions import Fraction
from threading import Event

from appliance.capture.errors import CaptureError
from appliance.capture.gstreamer import Pipeline
from appliance.capture.live_clock import LiveClock
from appliance.capture.packets import Shot

# Every common sensor has a mode for this.
DEFAULT_SIZE = (1280, 720)
DEFAULT_FPS = 15.0
STOP_CHECK_S = 0.5
ELEMENTS = (
    "nvarguscamerasrc sensor-id={index} ! video/x-raw(memory:NVMM),format=NV12,"
    "width={width},height={height},framerate={rate.numerator}/{rate.denominator} ! nvvidconv"
)


def read(
    index: int, size: tuple[int, int] | None, fps: float | None, stop: Event
) -> Generator[Shot, None, None]:
    width, height = size or DEFAULT_SIZE
    rate = Fraction(fps or DEFAULT_FPS).limit_denominator(1001)
    elements = ELEMENTS.format(index=index, width=width, height=height, rate=rate)
    clock = LiveClock()
    with closing(Pipeline(elements)) as pipeline:
        while not stop.is_set():
            if sample := pipeline.pull(STOP_CHECK_S):
                picture, stamp_s = sample
                yield Shot(picture, clock.place(stamp_s, time.monotonic()))
            elif pipeline.has_ended:
                raise CaptureError(
                    "Argus gives no frames; check the ribbon cable, and run `sudo systemctl "
                    "restart nvargus-daemon`"
                )
