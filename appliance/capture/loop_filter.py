"""FFmpeg's decoder, without H.264's loop filter wherever the drift from that is harmless.

The filter (deblocking) is a fifth of the cost. Without it each picture drifts further from the
encoder's, until a key frame resets it. The drift is small in a short GOP, and averages out when a
large picture is scaled down for the gate and the networks. Key frames are always filtered, so a
still background stays exact. The choice depends on the stream alone, so it is the same live and
from a file.
"""

from contextlib import suppress
from typing import Any

import av
from av.video.frame import PictureType

from appliance.capture.packets import DECODER_OPTIONS, Codec, copy_stream

MIN_PIXELS = 1280 * 720
# At 60 frames the drift holds the gate open a tenth longer, and by 150 it shows as blocks.
MAX_GOP_FRAMES = 32


class AdaptiveDecoder:
    """At each key frame it chooses by the GOP before, so a stream's first is decoded exactly."""

    def __init__(self, codec: Codec) -> None:
        self._context, self._is_exact, self._gop_frames = codec.decoder, True, 0
        self._template = codec.template if codec.name == "h264" and self._can_skip else None
        if self._template:
            # The stream's own decoder could not be freed once it was replaced.
            self._context = _open_decoder(self._template, is_exact=True)

    def decode(self, data: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        """None drains it. Raises `av.FFmpegError` for a damaged packet."""
        if self._template and data is not None:
            if not data.is_keyframe:
                self._gop_frames += 1
            elif self._gop_frames and (pictures := self._begin_gop(self._template, data)):
                return pictures
        return self._context.decode(data)

    def flush_buffers(self) -> None:
        self._context.flush_buffers()

    @property
    def _can_skip(self) -> bool:
        # A change of decoder would lose pictures that wait to be reordered.
        context = self._context
        return context.width * context.height >= MIN_PIXELS and not context.has_b_frames

    def _begin_gop(self, template: av.VideoStream, key: "av.Packet[Any]") -> list[av.VideoFrame]:
        """The key frame's picture if another decoder takes over, as options are fixed once open."""
        needs_exact = self._gop_frames >= MAX_GOP_FRAMES or not self._can_skip
        self._gop_frames = 0
        if needs_exact == self._is_exact:
            return []
        context, pictures = _open_decoder(template, needs_exact), []
        with suppress(av.FFmpegError):
            pictures = context.decode(key)
        # With intra refresh a key frame is no whole picture, and would never reset the drift.
        if [picture.pict_type for picture in pictures] != [PictureType.I]:
            return []
        self._context, self._is_exact = context, needs_exact
        return pictures


def _open_decoder(template: av.VideoStream, is_exact: bool) -> av.VideoCodecContext:
    stream = copy_stream(template)
    context = stream.codec_context
    # Or the decoder's pictures would stay in memory until the next garbage collection.
    stream.container.close()
    context.thread_count = 1
    context.options = DECODER_OPTIONS | {"skip_loop_filter": "default" if is_exact else "nokey"}
    return context
