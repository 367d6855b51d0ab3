"""The last seconds of a stream as the camera coded them, for clips that need no encoder."""

import threading
from collections import deque
from collections.abc import Sequence
from fractions import Fraction
from typing import BinaryIO

import av

from appliance.capture.containers import seconds
from appliance.capture.packets import Packet, copy_of

KEPT_S = 30.0
# 30 s at 4 Mbit/s. A faster stream is kept for less time.
MOST_BYTES = 16 * 2**20
CLIP_TICKS_PER_S = 90_000
# A stream that reorders its pictures completes each this long after its packet, at most.
REORDERING_S = 0.3


class PacketRing:
    """Always begins with a key frame, and holds one unbroken stream. Any thread may read it."""

    def __init__(self, kept_s: float = KEPT_S, most_bytes: int = MOST_BYTES) -> None:
        self._kept_s = kept_s
        self._most_bytes = most_bytes
        self._groups: deque[list[Packet]] = deque()
        self._bytes = 0
        self._is_enabled = True
        self._lock = threading.Lock()

    def enable(self, is_enabled: bool) -> None:
        """Disabled, it is emptied and stays empty."""
        with self._lock:
            self._is_enabled = is_enabled
            if not is_enabled:
                self._groups.clear()
                self._bytes = 0

    def add(self, packet: Packet) -> None:
        with self._lock:
            groups = self._groups
            if groups and groups[0][0].coding is not packet.coding:
                groups.clear()
                self._bytes = 0
            if self._is_enabled and packet.is_key and packet.coding.template is not None:
                groups.append([])
            if not groups:
                return
            groups[-1].append(packet)
            self._bytes += packet.size
            while self._bytes > self._most_bytes or (
                len(groups) > 1 and groups[1][0].time_s <= packet.time_s - self._kept_s
            ):
                self._bytes -= sum(old.size for old in groups.popleft())

    def since(self, time_s: float) -> list[Packet]:
        """From the last key frame before a frame's time, or from the oldest there is."""
        with self._lock:
            begun = sum(group[0].time_s <= time_s - REORDERING_S for group in self._groups)
            return [packet for group in list(self._groups)[max(begun - 1, 0) :] for packet in group]


def write_mp4(packets: Sequence[Packet], file: BinaryIO) -> None:
    """The packets come from one call of `since`, or from several with one `coding`."""
    template = packets[0].coding.template
    assert template is not None
    with av.open(file, "w", "mp4") as clip:
        stream = clip.add_stream_from_template(template, opaque=True)
        last_tick = -1
        for packet in packets:
            data = copy_of(packet.data)
            data.stream, data.time_base = stream, Fraction(1, CLIP_TICKS_PER_S)
            tick = round((packet.time_s - packets[0].time_s) * CLIP_TICKS_PER_S)
            # The last frame would be cut off if it had no length.
            data.duration = max(tick - last_tick, 1)
            data.dts = last_tick = last_tick + data.duration
            data.pts = last_tick + round(_shown_after_s(packet) * CLIP_TICKS_PER_S)
            clip.mux(data)


def _shown_after_s(packet: Packet) -> float:
    data = packet.data
    if data.pts is None or data.dts is None:
        return 0.0
    return seconds(max(data.pts - data.dts, 0), data.time_base) or 0.0
