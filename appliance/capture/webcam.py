"""V4L2 cameras, read through FFmpeg in the format that costs least."""

import errno
import math
import time
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from threading import Event

import av

from appliance.capture import containers, v4l2
from appliance.capture.errors import CaptureError
from appliance.capture.live_clock import LiveClock
from appliance.capture.packets import Coding, Packet, copy_of
from appliance.config.source import Attached, Device

# The model sees crops of about 100 px, and two raw streams of this size fit one USB 2 bus.
DEFAULT_SIZE = (640, 480)
DEFAULT_FPS = 15.0
OPEN_TIMEOUT_S = 5.0
# FFmpeg's name for each V4L2 format, cheapest first. The first five need no conversion to luma.
FORMATS = {
    "NV12": "nv12",
    "YU12": "yuv420p",
    "YV12": "yuv420p",
    "422P": "yuv422p",
    "YUYV": "yuyv422",
    "UYVY": "uyvy422",
    "MJPG": "mjpeg",
    "JPEG": "mjpeg",
    "BGR3": "bgr24",
    "RGB3": "rgb24",
    "H264": "h264",
    "GREY": "gray",
    "Y16 ": "gray16le",
}
# AVFMT_FLAG_NONBLOCK, which has no name among the options. Without it a frozen camera would hold
# its reader inside the driver, and the device could never be opened again.
NONBLOCKING = "4"

REASONS = {
    errno.ENOENT: "there is no such device; plug the camera in, or see `ls /dev/v4l/by-id`",
    errno.ENODEV: "the camera was unplugged",
    errno.EACCES: "this user may not open it; add the user to the group video",
    errno.EPERM: "this process may not open it; allow the device in its unit or container",
    errno.EBUSY: "another program is using it, perhaps the appliance service",
    errno.ENOTTY: "this device is not a camera",
    errno.ENOSPC: "the USB bus is full; lower size or fps, or use another port",
}


def read(
    source: Attached | Device, size: tuple[int, int] | None, fps: float | None, stop: Event
) -> Generator[Packet, None, None]:
    size, fps = size or DEFAULT_SIZE, fps or DEFAULT_FPS
    try:
        path = find(source)
        mode, rate = choose_mode(v4l2.modes(path, size), size, fps)
        options = {
            "input_format": FORMATS[mode.fourcc],
            "video_size": f"{mode.width}x{mode.height}",
            "framerate": f"{rate:.3f}",
            "fflags": NONBLOCKING,
        }
        with av.open(
            str(path), format="v4l2", container_options=options, timeout=(OPEN_TIMEOUT_S, None)
        ) as container:
            yield from _follow(containers.video_stream(container), rate, stop)
    except (OSError, av.FFmpegError) as error:
        reason = REASONS.get(error.errno or 0, f"cannot read the camera ({error.strerror})")
        raise CaptureError(reason) from None


def find(source: Attached | Device) -> Path:
    if isinstance(source, Device):
        if not v4l2.is_webcam(source.path):
            raise CaptureError(
                "this device gives no pictures by itself; for a USB camera use the name that ends "
                "in video-index0, and for a ribbon-cable camera, picamera or csi"
            )
        return source.path
    found = v4l2.webcams()
    if source.index >= len(found):
        raise CaptureError(f"{len(found)} webcams are plugged in; check the cable")
    return found[source.index]


def choose_mode(
    modes: Sequence[v4l2.Mode], size: tuple[int, int], fps: float
) -> tuple[v4l2.Mode, float]:
    """Fast enough, then nearest in size, then cheapest; at the lowest rate that is enough."""
    choices = [(mode, rate) for mode in modes for rate in mode.rates or (fps,)]
    choices = [(mode, rate) for mode, rate in choices if mode.fourcc in FORMATS]
    if not choices:
        offered = ", ".join(sorted({mode.fourcc for mode in modes})) or "none"
        raise CaptureError(f"the camera has no format that can be read; it offers {offered}")

    def cost(choice: tuple[v4l2.Mode, float]) -> tuple[float, ...]:
        mode, rate = choice
        # 14.985 is as good as 15.
        shortfall = max(0.99 * fps - rate, 0)
        mismatch = abs(math.log(mode.width / size[0])) + abs(math.log(mode.height / size[1]))
        return shortfall, mismatch, list(FORMATS).index(mode.fourcc), rate

    return min(choices, key=cost)


def _follow(stream: av.VideoStream, rate: float, stop: Event) -> Iterator[Packet]:
    coding, clock = Coding(stream), LiveClock()
    while not stop.is_set():
        try:
            for data in containers.video_packets(stream):
                now_s = time.monotonic()
                # The packet lies in the driver's memory, which goes when the device is closed.
                yield Packet(copy_of(data), coding, clock.place(coding.stamp_s(data), now_s), now_s)
            return
        except BlockingIOError:
            time.sleep(min(0.5 / rate, 0.1))
