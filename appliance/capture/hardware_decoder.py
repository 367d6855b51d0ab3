"""A board's video decoder, through GStreamer, with software to take over if it fails.

FFmpeg's own V4L2 decoder is not used: it can block for ever, and it cannot reach a Jetson's.
"""

import logging
from contextlib import suppress
from pathlib import Path

import av

from appliance.capture.decoding import SoftwareDecoder
from appliance.capture.errors import CaptureError
from appliance.capture.gstreamer import Pipeline
from appliance.capture.packets import Coding, Packet

log = logging.getLogger(__name__)

DEVICES = Path("/dev")
V4L2_DEVICES = Path("/sys/class/video4linux")
JETSON = "{coding}parse ! nvv4l2decoder disable-dpb={in_order} ! nvvidconv"
PI_4 = "h264parse ! v4l2h264dec"
# Longer than a frame takes to decode, so that each picture comes back with its own packet.
PICTURE_TIMEOUT_S = 0.05
# More than any stream reorders, with time for the decoder to start.
MOST_UNANSWERED_PACKETS = 45
DRAIN_TIMEOUT_S = 1.0

_GSTREAMER_NAMES = {"h264": ("h264", "avc"), "hevc": ("h265", "hvc1")}


def board_elements(coding: Coding) -> str | None:
    """What decodes this stream on this board. A Pi 5 has no H.264 decoder."""
    if coding.name not in _GSTREAMER_NAMES:
        return None
    if (DEVICES / "v4l2-nvdec").exists() or (DEVICES / "nvhost-nvdec").exists():
        in_order = str(not coding.decoder.has_b_frames).lower()
        return JETSON.format(coding=_GSTREAMER_NAMES[coding.name][0], in_order=in_order)
    names = {path.read_text().strip() for path in V4L2_DEVICES.glob("*/name")}
    return PI_4 if coding.name == "h264" and "bcm2835-codec-decode" in names else None


class HardwareDecoder:
    def __init__(self, coding: Coding, elements: str) -> None:
        self.has_failed = False
        self._software = SoftwareDecoder(coding)
        self._pipeline: Pipeline | None = None
        self._unanswered = 0
        name, framing = _GSTREAMER_NAMES[coding.name]
        self._headers = coding.decoder.extradata or b""
        # A file's headers are a record that begins with its version; a camera's are plain units.
        if self._headers[:1] == b"\x01":
            framing, self._headers = f"{framing},codec_data=(buffer){self._headers.hex()}", b""
        else:
            framing = "byte-stream"
        caps = f"video/x-{name},alignment=au,stream-format={framing}"
        self._elements = f'appsrc name=source format=time caps="{caps}" ! {elements}'

    def decode(self, packet: Packet) -> list[av.VideoFrame]:
        if not self.has_failed:
            try:
                return self._decode(packet)
            except CaptureError as error:
                log.warning("the hardware decoder failed, so software decodes instead: %s", error)
                self.has_failed = True
                self._close_pipeline()
        return self._software.decode(packet)

    def drain(self) -> list[av.VideoFrame]:
        if self._pipeline is None:
            return self._software.drain()
        pictures = []
        self._pipeline.end_input()
        with suppress(CaptureError):
            while sample := self._pipeline.pull(DRAIN_TIMEOUT_S):
                pictures.append(sample[0])
        self._close_pipeline()
        return pictures

    def close(self) -> None:
        self._close_pipeline()
        self._software.close()

    def _decode(self, packet: Packet) -> list[av.VideoFrame]:
        if self._pipeline is None:
            if not packet.is_key:
                return []
            self._pipeline = Pipeline(self._elements)
        self._pipeline.push((self._headers if packet.is_key else b"") + bytes(packet.data))
        pictures: list[av.VideoFrame] = []
        while sample := self._pipeline.pull(0 if pictures else PICTURE_TIMEOUT_S):
            pictures.append(sample[0])
        self._unanswered = 0 if pictures else self._unanswered + 1
        if self._unanswered > MOST_UNANSWERED_PACKETS:
            raise CaptureError("it gives no pictures")
        return pictures

    def _close_pipeline(self) -> None:
        if self._pipeline:
            self._pipeline.close()
            self._pipeline = None
