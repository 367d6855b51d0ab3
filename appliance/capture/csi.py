"""A Jetson's ribbon-cable camera, through Argus and GStreamer.

nvarguscamerasrc connects to nvargus-daemon once in the life of a process, so each attempt runs in
a new one. Otherwise no attempt would work after the daemon has restarted.
"""

import time
from collections.abc import Generator
from contextlib import closing, suppress
from fractions import Fraction
from itertools import accumulate
from multiprocessing.connection import Connection
from threading import Event

from appliance.capture.gstreamer import GstPipeline
from appliance.capture.packets import RawFrame
from appliance.capture.pictures import planar_picture
from appliance.capture.timestamps import ClockSync
from appliance.child_process import ChildProcess, connect_to_parent
from appliance.errors import CaptureError

# Every common sensor has a mode for this.
DEFAULT_SIZE = (1280, 720)
DEFAULT_FPS = 15.0
STOP_POLL_S = 0.5
# A session that is killed, and not closed, can leave the daemon holding the sensor.
CLOSE_TIMEOUT_S = 5.0
ELEMENTS = (
    "nvarguscamerasrc sensor-id={index} ! video/x-raw(memory:NVMM),format=NV12,"
    "width={width},height={height},framerate={rate.numerator}/{rate.denominator} ! nvvidconv"
)
ADVICE = "check the ribbon cable, and run `sudo systemctl restart nvargus-daemon`"


def read_frames(
    index: int, size: tuple[int, int] | None, fps: float | None, stop: Event
) -> Generator[RawFrame, None, None]:
    width, height = size or DEFAULT_SIZE
    rate = Fraction(fps or DEFAULT_FPS).limit_denominator(1001)
    elements = ELEMENTS.format(index=index, width=width, height=height, rate=rate)
    sync, child = ClockSync(), ChildProcess(__name__, elements)
    try:
        while not stop.is_set():
            if child.pipe.poll(STOP_POLL_S):
                if isinstance(message := child.pipe.recv(), str):
                    raise CaptureError(message)
                planes, stamp_s = message
                yield RawFrame(planar_picture(*planes), sync.place(stamp_s, time.monotonic()))
    except (EOFError, OSError):
        raise CaptureError(f"Argus crashed ({child.exit_reason()}); {ADVICE}") from None
    finally:
        child.close(CLOSE_TIMEOUT_S)


def _serve(parent: Connection, elements: str) -> None:
    """Sends each picture with its timestamp, or why there are no more, until the pipe is closed."""
    try:
        with closing(GstPipeline(elements)) as pipeline:
            while not parent.poll():
                if sample := pipeline.pull(STOP_POLL_S):
                    picture, stamp_s = sample
                    content = b"".join(map(bytes, picture.planes))
                    offsets = [0, *accumulate(plane.buffer_size for plane in picture.planes)]
                    strides = [plane.line_size for plane in picture.planes]
                    planes = (content, picture.width, picture.height, offsets, strides)
                    parent.send((planes, stamp_s))
                elif pipeline.has_ended:
                    raise CaptureError(f"Argus gives no frames; {ADVICE}")
    except CaptureError as error:
        parent.send(str(error))


if __name__ == "__main__":
    pipe, [description] = connect_to_parent()
    with suppress(ConnectionError):
        _serve(pipe, description)
