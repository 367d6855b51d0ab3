"""V4L2 webcams, read through FFmpeg in the format that costs least.

Devices, formats, sizes and rates are enumerated with the ioctls of linux/videodev2.h.
"""

import errno
import fcntl
import itertools
import math
import os
import struct
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

import av

from appliance.capture import packets
from appliance.capture.packets import Codec, Packet, copy_packet
from appliance.capture.timestamps import ClockSync
from appliance.config.camera import Attached, Device
from appliance.errors import CaptureError

DEVICES = Path("/dev")

V4L2_CAP_VIDEO_CAPTURE = 0x1
V4L2_CAP_VIDEO_M2M = 0x4000 | 0x8000  # Multi-planar or not.
V4L2_CAP_IO_MC = 0x2000_0000
# A Pi's camera port and image processor look like cameras, and give nothing without libcamera.
NON_WEBCAM_DRIVERS = ("unicam", "bcm2835-isp", "rp1-cfe", "pispbe", "tegra-video")

_CAPTURE_TYPE = 1
_DISCRETE = 1
# Each ioctl's direction, number and structure.
_VIDIOC_QUERYCAP = (2, 0, struct.Struct("16s32s32s3I12x"))
_VIDIOC_ENUM_FMT = (3, 2, struct.Struct("3I32s4s16x"))
_VIDIOC_ENUM_FRAMESIZES = (3, 74, struct.Struct("I4s7I8x"))
_VIDIOC_ENUM_FRAMEINTERVALS = (3, 75, struct.Struct("I4s9I8x"))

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


@dataclass(frozen=True, slots=True)
class Mode:
    fourcc: str
    width: int
    height: int
    rates: tuple[float, ...]
    """Empty where the driver takes any rate, or does not say."""


def read_packets(
    source: Attached | Device, size: tuple[int, int] | None, fps: float | None, stop: Event
) -> Generator[Packet, None, None]:
    size, fps = size or DEFAULT_SIZE, fps or DEFAULT_FPS
    try:
        path = find_device(source)
        mode, rate = choose_mode(list_modes(path, size), size, fps)
        options = {
            "input_format": FORMATS[mode.fourcc],
            "video_size": f"{mode.width}x{mode.height}",
            "framerate": f"{rate:.3f}",
            "fflags": NONBLOCKING,
        }
        with av.open(
            str(path), format="v4l2", container_options=options, timeout=(OPEN_TIMEOUT_S, None)
        ) as container:
            yield from _live_packets(packets.video_stream(container), rate, stop)
    except (OSError, av.FFmpegError) as error:
        reason = REASONS.get(error.errno or 0, f"cannot read the camera ({error.strerror})")
        raise CaptureError(reason) from None


def find_device(source: Attached | Device) -> Path:
    if isinstance(source, Device):
        if not is_webcam(source.path):
            raise CaptureError(
                "this device gives no pictures by itself; for a USB camera use the name that ends "
                "in video-index0, and for a ribbon-cable camera, picamera or csi"
            )
        return source.path
    found = list_webcams()
    if source.index >= len(found):
        raise CaptureError(f"{len(found)} webcams are plugged in; check the cable")
    return found[source.index]


def choose_mode(modes: Sequence[Mode], size: tuple[int, int], fps: float) -> tuple[Mode, float]:
    """Fast enough, then nearest in size, then cheapest; at the lowest rate that is enough."""
    choices = [(mode, rate) for mode in modes for rate in mode.rates or (fps,)]
    choices = [(mode, rate) for mode, rate in choices if mode.fourcc in FORMATS]
    if not choices:
        offered = ", ".join(sorted({mode.fourcc for mode in modes})) or "none"
        raise CaptureError(f"the camera has no format that can be read; it offers {offered}")

    def cost(choice: tuple[Mode, float]) -> tuple[float, ...]:
        mode, rate = choice
        # 14.985 is as good as 15.
        shortfall = max(0.99 * fps - rate, 0)
        mismatch = abs(math.log(mode.width / size[0])) + abs(math.log(mode.height / size[1]))
        return shortfall, mismatch, list(FORMATS).index(mode.fourcc), rate

    return min(choices, key=cost)


def _live_packets(stream: av.VideoStream, rate: float, stop: Event) -> Iterator[Packet]:
    codec, sync = Codec(stream), ClockSync()

    def copied(data: "av.Packet[av.stream.Stream]") -> Packet:
        now_s = time.monotonic()
        return Packet(copy_packet(data), codec, sync.place(codec.stamp_s(data), now_s), now_s)

    while not stop.is_set():
        try:
            # Freeing the driver's packet after the device is closed crashes FFmpeg. A loop
            # variable would keep it that long, in the traceback of a failed read.
            yield from map(copied, packets.video_packets(stream))
            return
        except BlockingIOError:
            time.sleep(min(0.5 / rate, 0.1))


def list_webcams() -> list[Path]:
    """Stable names first, sorted, so that the order is the same at every boot."""
    names = [
        *sorted(DEVICES.glob("v4l/by-path/*")),
        *sorted(DEVICES.glob("video[0-9]*"), key=lambda path: (len(path.name), path.name)),
    ]
    by_device: dict[Path, Path] = {}
    for name in names:
        by_device.setdefault(name.resolve(), name)
    return [name for name in by_device.values() if _may_be_webcam(name)]


def _may_be_webcam(path: Path) -> bool:
    try:
        return is_webcam(path)
    except PermissionError:
        return True
    except OSError:
        return False


def is_webcam(path: Path) -> bool:
    with _opened(path) as device:
        driver, _, _, _, _, capabilities = _ioctl(device, _VIDIOC_QUERYCAP, b"")
    relevant = capabilities & (V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_VIDEO_M2M | V4L2_CAP_IO_MC)
    return relevant == V4L2_CAP_VIDEO_CAPTURE and not driver.decode(errors="replace").startswith(
        NON_WEBCAM_DRIVERS
    )


def list_modes(path: Path, wanted_size: tuple[int, int]) -> list[Mode]:
    """Of a range of sizes, only the one nearest to the wanted size is listed."""
    with _opened(path) as device:
        return [
            Mode(fourcc.decode("latin-1"), *size, _rates(device, fourcc, size))
            for *_, fourcc in _enumerate(device, _VIDIOC_ENUM_FMT, struct.pack("I", _CAPTURE_TYPE))
            for size in _sizes(device, fourcc, wanted_size) or [wanted_size]
        ]


def _sizes(device: int, fourcc: bytes, wanted: tuple[int, int]) -> list[tuple[int, int]]:
    return [
        (size[0], size[1])
        if kind == _DISCRETE
        else (_nearest(wanted[0], *size[:3]), _nearest(wanted[1], *size[3:]))
        for _, _, kind, *size in _enumerate(device, _VIDIOC_ENUM_FRAMESIZES, fourcc)
    ]


def _nearest(wanted: int, minimum: int, maximum: int, step: int) -> int:
    within = min(max(wanted, minimum), maximum)
    return within - (within - minimum) % max(step, 1)


def _rates(device: int, fourcc: bytes, size: tuple[int, int]) -> tuple[float, ...]:
    intervals = _enumerate(device, _VIDIOC_ENUM_FRAMEINTERVALS, fourcc + struct.pack("2I", *size))
    return tuple(
        per / seconds
        for _, _, _, _, kind, seconds, per, *_ in intervals
        if kind == _DISCRETE and seconds
    )


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    device = os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        yield device
    finally:
        os.close(device)


def _enumerate(
    device: int, request: tuple[int, int, struct.Struct], key: bytes
) -> Iterator[tuple[Any, ...]]:
    for index in itertools.count():
        try:
            yield _ioctl(device, request, struct.pack("I", index) + key)
        except OSError:
            return


def _ioctl(device: int, request: tuple[int, int, struct.Struct], start: bytes) -> tuple[Any, ...]:
    direction, number, layout = request
    code = direction << 30 | layout.size << 16 | ord("V") << 8 | number
    return layout.unpack(fcntl.ioctl(device, code, start.ljust(layout.size, b"\0")))
