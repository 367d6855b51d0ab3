"""Run by tests/system/vivid.py in a virtual machine, where /dev/video0 is the `vivid` driver."""

import fcntl
import gc
import struct
import threading
import time
from pathlib import Path

import numpy as np

from appliance.capture import webcam
from appliance.capture.camera import Outage
from appliance.capture.pictures import FrameConverter
from appliance.config.camera import Device
from tests.support.cameras import camera_of, reading

DEVICE = Path("/dev/video0")
DRIVER = Path("/sys/bus/platform/drivers/vivid")
QUERY_CONTROL, SET_CONTROL, NEXT_CONTROL = 0xC044_5624, 0xC008_561C, 0x8000_0000


def set_control(name, value):
    with DEVICE.open("rb") as device:
        number, found = 0, b""
        while found.rstrip(b"\0") != name:
            question = struct.pack("I64x", number | NEXT_CONTROL)
            number, found = struct.unpack("I4x32s28x", fcntl.ioctl(device, QUERY_CONTROL, question))
        fcntl.ioctl(device, SET_CONTROL, struct.pack("Ii", number, value))


def assert_colour_bars(frame):
    """They run from white to black, each darker than the last, and the sixth is red."""
    height, width = frame.luma.shape
    middles = np.arange(1, 16, 2) * width // 16
    assert max(np.diff(frame.luma[height - 5, middles].astype(int))) < 0
    blue, green, red = frame.colour()[height - 5, middles[5]].astype(int)
    assert red > max(blue, green) + 100 or blue == green == red


def read_each_format():
    offered = {mode.fourcc for mode in webcam.list_modes(DEVICE, (320, 180))} & {*webcam.FORMATS}
    assert {"NV12", "YUYV", "GREY"} <= offered
    all_formats = webcam.FORMATS
    for fourcc in sorted(offered):
        webcam.FORMATS = {fourcc: all_formats[fourcc]}
        packets = webcam.read_packets(Device(DEVICE), (320, 180), 5, threading.Event())
        packet = next(packets)
        packets.close()
        assert_colour_bars(FrameConverter().convert(packet.codec.decoder.decode(packet.data)[0], 0))
    webcam.FORMATS = all_formats
    print("vivid: read", *sorted(offered))


def time_until(what, wait):
    began_s = time.monotonic()
    result = wait()
    print(f"vivid: {what} after {time.monotonic() - began_s:.1f} s", getattr(result, "reason", ""))
    return result, time.monotonic() - began_s


def survive_faults():
    with reading(camera_of("webcam", size="320x180", fps=5)) as stream:
        frames = stream.frames(12)
        assert not any(isinstance(item, Outage) for item in stream.seen), stream.seen
        assert frames[0].luma.shape == (180, 320)
        assert abs(np.median(np.diff([frame.time_s for frame in frames])) - 0.2) < 0.02
        with reading(camera_of(DEVICE)) as second:
            assert "another program is using it" in second.outage().reason

        set_control(b"Percentage of Dropped Buffers", 100)
        assert time_until("frozen: offline", stream.outage)[1] < 15
        set_control(b"Percentage of Dropped Buffers", 0)
        assert time_until("thawed: working", lambda: stream.frames(1))[1] < 10

        (DRIVER / "unbind").write_text("vivid.0")
        assert time_until("unplugged: offline", stream.outage)[1] < 15
        assert "plugged in" in stream.outage().reason
        gc.collect()  # Whatever still pointed into the closed device would crash here.
        (DRIVER / "bind").write_text("vivid.0")
        [frame], waited_s = time_until("plugged in: working", lambda: stream.frames(1))
        assert frame.after_break
        assert waited_s < 10
    # Frames outlive the device's memory.
    assert_colour_bars(frames[0])


if __name__ == "__main__":
    assert webcam.list_webcams()[0] == DEVICE
    read_each_format()
    survive_faults()
    print("vivid: all passed")
