"""A GStreamer pipeline that ends in pictures, run through the system's PyGObject."""

from functools import cache
from typing import Any

import av

from appliance.capture.errors import CaptureError
from appliance.capture.pictures import planar_picture

_SINK = "video/x-raw,format=I420 ! appsink name=sink sync=false max-buffers=8"


@cache
def libraries() -> Any:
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


class Pipeline:
    def __init__(self, elements: str) -> None:
        self._gi = gi = libraries()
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
        # With no allocation query answered, the planes lie as the capabilities imply.
        layout = video.VideoInfo.new_from_caps(sample.get_caps())
        content = buffer.extract_dup(0, buffer.get_size())
        return planar_picture(content, layout.width, layout.height, layout.offset, layout.stride)
