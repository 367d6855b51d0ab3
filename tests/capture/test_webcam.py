"""What needs no device. tests/system/vivid.py reads from a real kernel driver."""

import errno
import threading
import weakref
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from unittest.mock import MagicMock

import av
import pytest
from av.container import InputContainer
from av.stream import Disposition

from appliance.capture import webcam
from appliance.capture.webcam import Mode, choose_mode
from appliance.config.camera import Device
from appliance.errors import CaptureError
from tests.support.cameras import camera_of, reading

USB_2_CAMERA = [
    Mode("MJPG", 1280, 720, (30, 15)),
    Mode("MJPG", 640, 480, (30, 15)),
    Mode("YUYV", 1280, 720, (7.5, 5)),
    Mode("YUYV", 640, 480, (30, 20, 14.985, 5)),
    Mode("YUYV", 160, 120, (30,)),
    Mode("pRAA", 640, 480, (15,)),
]


@pytest.mark.parametrize(
    ("size", "fps", "chosen"),
    [
        ((640, 480), 15, ("YUYV", 640, 14.985)),
        ((640, 400), 25, ("YUYV", 640, 30)),
        ((1280, 720), 15, ("MJPG", 1280, 15)),
        ((1280, 720), 5, ("YUYV", 1280, 5)),
        ((1920, 1080), 60, ("MJPG", 1280, 30)),
    ],
)
def test_raw_frames_are_taken_unless_they_are_too_slow(size, fps, chosen):
    mode, rate = choose_mode(USB_2_CAMERA, size, fps)
    assert (mode.fourcc, mode.width, rate) == chosen


def test_a_camera_with_no_usable_format_lists_what_it_has():
    with pytest.raises(CaptureError, match="it offers pRAA"):
        choose_mode(USB_2_CAMERA[-1:], (640, 480), 15)


def test_webcams_are_counted_by_their_sockets_and_not_by_their_numbers(tmp_path, monkeypatch):
    sockets = tmp_path / "v4l/by-path"
    sockets.mkdir(parents=True)
    for number in (0, 1, 2, 3, 10, 9):
        (tmp_path / f"video{number}").touch()
    for name, number in {"usb-1-index0": 2, "usb-1-index1": 3, "usb-2-index0": 0}.items():
        (sockets / name).symlink_to(tmp_path / f"video{number}")
    monkeypatch.setattr(webcam, "DEVICES", tmp_path)
    monkeypatch.setattr(webcam, "is_webcam", lambda path: path.resolve().name[5:] not in ("1", "3"))
    names = [path.name for path in webcam.list_webcams()]
    assert names == ["usb-1-index0", "usb-2-index0", "video9", "video10"]


@pytest.mark.parametrize(
    ("source", "words"),
    [("/dev/null", "is not a camera"), ("/dev/v4l/absent", "plug the camera in")],
)
def test_a_device_that_is_not_a_camera_is_an_outage(source, words):
    with reading(camera_of(source)) as stream:
        assert words in stream.outage().reason


class DriverPacket:
    """In FFmpeg's v4l2.c, freeing one writes to the device's context, which closing frees."""

    size, dts, is_keyframe = 16, 0, True

    def __bytes__(self):
        return bytes(self.size)


@pytest.mark.parametrize("wanted", [1, 3], ids=["stopped", "unplugged"])
def test_every_buffer_is_back_with_the_driver_before_the_device_closes(monkeypatch, wanted):
    lent, lent_at_close = weakref.WeakSet(), []

    def lend():
        lent.add(packet := DriverPacket())
        return packet

    def demux(stream):
        yield lend()
        yield lend()
        raise OSError(errno.ENODEV, "No such device")

    device = MagicMock(spec=InputContainer, demux=demux)
    device.__enter__.return_value = device
    device.__exit__.side_effect = lambda *error: lent_at_close.append(len(lent))
    stream = MagicMock(container=device, disposition=Disposition(0), time_base=Fraction(1, 10**6))
    stream.codec_context = av.CodecContext.create("rawvideo", "r")
    device.streams.video = [stream]
    monkeypatch.setattr(av, "open", lambda *path, **options: device)
    monkeypatch.setattr(webcam, "is_webcam", lambda path: True)
    monkeypatch.setattr(webcam, "list_modes", lambda path, size: USB_2_CAMERA)

    packets = webcam.read_packets(Device(Path("/dev/video0")), None, None, threading.Event())
    kept = []
    with suppress(CaptureError):
        kept.extend(islice(packets, wanted))
    packets.close()
    assert [packet.size for packet in kept] == [16, 16][:wanted]
    assert lent_at_close == [0]
