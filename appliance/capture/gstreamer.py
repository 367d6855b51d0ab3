"""GStreamer through the system's PyGObject, and hardware decoding with a software fallback.

FFmpeg's own V4L2 decoder is not used: it can block for ever, and it cannot reach a Jetson's.
"""

import logging
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import av

from appliance.capture.decoder import SoftwareDecoder
from appliance.capture.packets import Codec, Packet
from appliance.capture.pictures import planar_picture
from appliance.errors import CaptureError

_SINK = "video/x-raw,format=I420 ! appsink name=sink sync=false max-buffers=8"

log = logging.getLogger(__name__)

DEVICES = Path("/dev")
V4L2_DEVICES = Path("/sys/class/video4linux")
JETSON_ELEMENTS = "{codec}parse ! nvv4l2decoder disable-dpb={in_order} ! nvvidconv"
PI_4_ELEMENTS = "h264parse ! v4l2h264dec"
# Longer than a frame takes to decode, so that each picture comes back with its own packet.
PICTURE_TIMEOUT_S = 0.05
# More than any stream reorders, with time for the decoder to start.
MAX_PENDING_PACKETS = 45
DRAIN_TIMEOUT_S = 1.0

_GSTREAMER_NAMES = {"h264": ("h264", "avc"), "hevc": ("h265", "hvc1")}


@cache
def load_gstreamer() -> Any:
    """`gi.repository`, with what is used here loaded."""
    try:
        import gi

        for name in ("Gst", "GstApp", "GstVideo"):
            gi.require_version(name, "1.0")
        # GstApp is imported for the methods that it gives to its elements.
        from gi.repository import GLib, Gst, GstApp, GstVideo  # noqa: F401
    except (ImportError, ValueError) as error:
        raise CaptureError(
            f"GStreamer cannot be loaded ({error}); run `sudo apt install python3-gi "
            "gir1.2-gst-plugins-base-1.0`, and make the virtual environment with "
            "--system-site-packages"
        ) from None
    Gst.init([])
    return gi.repository


class GstPipeline:
    """A GStreamer pipeline that ends in an appsink of I420 pictures."""

    def __init__(self, elements: str) -> None:
        self._gi = gi = load_gstreamer()
        try:
            self._pipeline = gi.Gst.parse_launch(f"{elements} ! {_SINK}")
        except gi.GLib.Error as error:
            raise CaptureError(f"GStreamer lacks a part ({error.message})") from None
        self._sink = self._pipeline.get_by_name("sink")
        if self._pipeline.set_state(gi.Gst.State.PLAYING) == gi.Gst.StateChangeReturn.FAILURE:
            reason = self._failure()
            self.close()
            raise CaptureError(reason or "GStreamer cannot start")

    def push(self, content: bytes) -> None:
        """Feeds the element named `source`."""
        self._pipeline.get_by_name("source").push_buffer(self._gi.Gst.Buffer.new_wrapped(content))

    def end_input(self) -> None:
        self._pipeline.get_by_name("source").end_of_stream()

    def pull(self, timeout_s: float) -> tuple[av.VideoFrame, float | None] | None:
        """The next picture and its stamp, or None if none came in time or the stream is over."""
        sample = self._sink.try_pull_sample(round(timeout_s * 1e9))
        if sample is None:
            if reason := self._failure():
                raise CaptureError(reason)
            return None
        stamp = sample.get_buffer().pts
        return self._picture(sample), None if stamp == self._gi.Gst.CLOCK_TIME_NONE else stamp / 1e9

    @property
    def has_ended(self) -> bool:
        return bool(self._sink.is_eos())

    def close(self) -> None:
        self._pipeline.set_state(self._gi.Gst.State.NULL)

    def _failure(self) -> str | None:
        message = self._pipeline.get_bus().pop_filtered(self._gi.Gst.MessageType.ERROR)
        return message and f"GStreamer failed ({message.parse_error()[0].message})"

    def _picture(self, sample: Any) -> av.VideoFrame:
        video, buffer = self._gi.GstVideo, sample.get_buffer()
        # With no allocation query answered, the planes lie as the caps imply.
        layout = video.VideoInfo.new_from_caps(sample.get_caps())
        content = buffer.extract_dup(0, buffer.get_size())
        return planar_picture(content, layout.width, layout.height, layout.offset, layout.stride)


def hardware_elements(codec: Codec) -> str | None:
    """What decodes this stream on this board. A Pi 5 has no H.264 decoder."""
    if codec.name not in _GSTREAMER_NAMES:
        return None
    if (DEVICES / "v4l2-nvdec").exists() or (DEVICES / "nvhost-nvdec").exists():
        in_order = str(not codec.decoder.has_b_frames).lower()
        return JETSON_ELEMENTS.format(codec=_GSTREAMER_NAMES[codec.name][0], in_order=in_order)
    names = {path.read_text().strip() for path in V4L2_DEVICES.glob("*/name")}
    return PI_4_ELEMENTS if codec.name == "h264" and "bcm2835-codec-decode" in names else None


class HardwareDecoder:
    """After its first failure it decodes in software."""

    def __init__(self, codec: Codec, elements: str) -> None:
        self.has_failed = False
        self._software = SoftwareDecoder(codec)
        self._pipeline: GstPipeline | None = None
        self._pending = 0
        name, framing = _GSTREAMER_NAMES[codec.name]
        self._headers = codec.decoder.extradata or b""
        # A file has an avcC or hvcC record, which begins with its version; a camera has Annex B.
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
            self._pipeline = GstPipeline(self._elements)
        self._pipeline.push((self._headers if packet.is_key else b"") + bytes(packet.data))
        pictures: list[av.VideoFrame] = []
        while sample := self._pipeline.pull(0 if pictures else PICTURE_TIMEOUT_S):
            pictures.append(sample[0])
        self._pending = 0 if pictures else self._pending + 1
        if self._pending > MAX_PENDING_PACKETS:
            raise CaptureError("it gives no pictures")
        return pictures

    def _close_pipeline(self) -> None:
        if self._pipeline:
            self._pipeline.close()
            self._pipeline = None
