"""What a connection gives: coded pictures and the means to decode them, or plain pictures."""

import io
from dataclasses import dataclass

import av

from appliance.capture import containers

# Codings that an MP4 file can hold as they are, and that browsers and phones play.
CLIP_CODECS = frozenset({"h264", "hevc"})


class Coding:
    """One unbroken stream's format. A reconnection or a new lap of a file has a new one."""

    def __init__(self, stream: av.VideoStream) -> None:
        self.name = stream.codec_context.name
        self.decoder = stream.codec_context
        """For the camera's own thread. It outlives the container."""
        self.pixel_aspect = containers.pixel_aspect(stream)
        self.has_only_key_frames = stream.codec_context.codec.intra_only
        # A packet makes a new fraction each time that it is asked for its own time base.
        self._tick_s = containers.seconds(1, stream.time_base)
        self.template: av.VideoStream | None = None
        """What to give `add_stream_from_template`, where the packets can go into a clip."""
        # A stream joined between key frames may not have said its size yet.
        if self.name in CLIP_CODECS and self.decoder.width:
            holder = av.open(io.BytesIO(), "w", "mp4")
            self.template = holder.add_stream_from_template(stream, opaque=True)

    def stamp_s(self, data: "av.Packet[av.stream.Stream]") -> float | None:
        return None if (ticks := data.dts) is None or not self._tick_s else ticks * self._tick_s


@dataclass(frozen=True, slots=True, eq=False)
class Packet:
    data: "av.Packet[av.stream.Stream]"
    coding: Coding
    time_s: float
    """On `time.monotonic`, in the order of decoding. A frame has the time of the packet that
    completes it."""
    arrival_s: float

    @property
    def is_key(self) -> bool:
        return self.coding.has_only_key_frames or self.data.is_keyframe

    @property
    def is_dispensable(self) -> bool:
        return self.coding.has_only_key_frames

    @property
    def size(self) -> int:
        return self.data.size


@dataclass(frozen=True, slots=True, eq=False)
class Shot:
    """An 8-bit 4:2:0 picture from a camera on this board."""

    picture: av.VideoFrame
    time_s: float
    is_dispensable = True

    @property
    def size(self) -> int:
        return self.picture.width * self.picture.height * 3 // 2


def copy_of(data: "av.Packet[av.stream.Stream]") -> "av.Packet[av.stream.Stream]":
    copy: av.Packet[av.stream.Stream] = av.Packet(data.size)
    copy.update(bytes(data))
    copy.is_keyframe = data.is_keyframe
    return copy
