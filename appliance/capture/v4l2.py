"""Asks Video4Linux which cameras there are and what they offer. See linux/videodev2.h."""

import fcntl
import itertools
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DEVICES = Path("/dev")

CAN_CAPTURE = 0x1
CONVERTS_MEMORY = 0x4000 | 0x8000
NEEDS_MEDIA_CONTROLLER = 0x2000_0000
# A Pi's camera port and image processor pass for cameras, and give nothing without libcamera.
NOT_WEBCAMS = ("unicam", "bcm2835-isp", "rp1-cfe", "pispbe", "tegra-video")

_CAPTURE_TYPE = 1
_DISCRETE = 1
# The direction of each request, its number and its structure.
_QUERY_CAPABILITIES = (2, 0, struct.Struct("16s32s32s3I12x"))
_LIST_FORMATS = (3, 2, struct.Struct("3I32s4s16x"))
_LIST_SIZES = (3, 74, struct.Struct("I4s7I8x"))
_LIST_INTERVALS = (3, 75, struct.Struct("I4s9I8x"))


@dataclass(frozen=True, slots=True)
class Mode:
    fourcc: str
    width: int
    height: int
    rates: tuple[float, ...]
    """Empty where the driver takes any rate, or does not say."""


def webcams() -> list[Path]:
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
        driver, _, _, _, _, abilities = _ask(device, _QUERY_CAPABILITIES, b"")
    return abilities & (
        CAN_CAPTURE | CONVERTS_MEMORY | NEEDS_MEDIA_CONTROLLER
    ) == CAN_CAPTURE and not driver.decode(errors="replace").startswith(NOT_WEBCAMS)


def modes(path: Path, wanted_size: tuple[int, int]) -> list[Mode]:
    """Of a range of sizes, only the one nearest to the wanted size is listed."""
    with _opened(path) as device:
        return [
            Mode(fourcc.decode("latin-1"), *size, _rates(device, fourcc, size))
            for *_, fourcc in _list(device, _LIST_FORMATS, struct.pack("I", _CAPTURE_TYPE))
            for size in _sizes(device, fourcc, wanted_size) or [wanted_size]
        ]


def _sizes(device: int, fourcc: bytes, wanted: tuple[int, int]) -> list[tuple[int, int]]:
    return [
        (size[0], size[1])
        if kind == _DISCRETE
        else (_nearest(wanted[0], *size[:3]), _nearest(wanted[1], *size[3:]))
        for _, _, kind, *size in _list(device, _LIST_SIZES, fourcc)
    ]


def _nearest(wanted: int, least: int, most: int, step: int) -> int:
    within = min(max(wanted, least), most)
    return within - (within - least) % max(step, 1)


def _rates(device: int, fourcc: bytes, size: tuple[int, int]) -> tuple[float, ...]:
    intervals = _list(device, _LIST_INTERVALS, fourcc + struct.pack("2I", *size))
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


def _list(
    device: int, request: tuple[int, int, struct.Struct], key: bytes
) -> Iterator[tuple[Any, ...]]:
    for index in itertools.count():
        try:
            yield _ask(device, request, struct.pack("I", index) + key)
        except OSError:
            return


def _ask(device: int, request: tuple[int, int, struct.Struct], start: bytes) -> tuple[Any, ...]:
    direction, number, layout = request
    code = direction << 30 | layout.size << 16 | ord("V") << 8 | number
    return layout.unpack(fcntl.ioctl(device, code, start.ljust(layout.size, b"\0")))
