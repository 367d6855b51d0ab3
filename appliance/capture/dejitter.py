"""A jitter buffer for streams without timestamps, such as MJPEG.

Packets are dated by arrival and passed on at once. After a stall they are held until it is clear
whether a backlog follows, which is then dated backwards from its end at the stream's frame period.
The packets that FFmpeg reads while it probes a new stream are such a backlog too.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from appliance.capture.live_clock import SMALLEST_STEP_S
from appliance.capture.packets import Packet

# The frame period is averaged over this long, so a change of rate is followed within it.
PERIOD_WINDOW_S = 5.0
# A packet is overdue after two periods, and no sooner than this after one.
MIN_STALL_S = 0.1
# TCP needs a few round trips to get going again.
MIN_HOLD_S = 0.5
# Enough for a backlog that comes at twice the frame rate. It delays an alert by as much.
MAX_HOLD_S = 3.0
# Packets that were already waiting are read within this of each other.
BURST_S = 0.015
# Bounds memory if a server floods: 8 s at 60 frames a second.
MAX_HELD_PACKETS = 480
# Arrivals within this factor of the frame rate are live, and no backlog.
STEADY_FACTOR = 1.25


def dejitter(packets: Iterable[Packet], connected_s: float) -> Iterator[Packet]:
    """Sets `time_s` from `arrival_s`. Times rise, and are not later than arrival."""
    buffer = _JitterBuffer(connected_s)
    try:
        for packet in packets:
            yield from buffer.push(packet)
    except Exception:
        yield from buffer.release()
        raise
    yield from buffer.release()


class _JitterBuffer:
    def __init__(self, connected_s: float) -> None:
        self._last_s = connected_s
        self._times_s: deque[float] = deque(maxlen=MAX_HELD_PACKETS)
        self._held: list[Packet] = []
        self._period_s = 0.0

    def push(self, packet: Packet) -> Iterator[Packet]:
        if self._held and self._is_backlog_over(packet.arrival_s):
            yield from self.release(packet.arrival_s)
        if self._held or not self._times_s or self._is_after_stall(packet.arrival_s):
            self._held.append(packet)
        else:
            yield self._dated(packet, packet.arrival_s, packet.arrival_s)

    def release(self, now_s: float = 0.0) -> Iterator[Packet]:
        held, self._held = self._held, []
        arrivals_s = [packet.arrival_s for packet in held]
        if held and not self._times_s:
            live = sum(at_s - arrivals_s[0] > BURST_S for at_s in arrivals_s)
            self._period_s = (arrivals_s[-1] - arrivals_s[0]) / max(live, 1)
        # No wider than lets each packet fit between the stall's start and its own arrival.
        fits_s = [(at_s - self._last_s) / count for count, at_s in enumerate(arrivals_s, 1)]
        step_s = min([self._period_s, *fits_s])
        times_s = arrivals_s.copy()
        for index in reversed(range(len(held) - 1)):
            times_s[index] = min(times_s[index], times_s[index + 1] - step_s)
        for packet, time_s in zip(held, times_s, strict=True):
            # Time spent here must not count as the reader's lateness.
            yield self._dated(packet, time_s, max(now_s, arrivals_s[-1]))

    def _is_after_stall(self, now_s: float) -> bool:
        times_s = self._times_s
        if len(times_s) < 2 or now_s - times_s[-1] <= MIN_STALL_S:
            return False
        gaps_s = [later - earlier for earlier, later in pairwise(times_s)]
        # Without the longest, which may be a pause.
        gaps_s = sorted(gaps_s)[:-1] or gaps_s
        self._period_s = sum(gaps_s) / len(gaps_s)
        return now_s - times_s[-1] > self._period_s + max(self._period_s, MIN_STALL_S)

    def _is_backlog_over(self, now_s: float) -> bool:
        held, period_s = self._held, self._period_s
        held_s = now_s - held[0].arrival_s
        if held_s >= MAX_HOLD_S or len(held) >= MAX_HELD_PACKETS:
            return True
        if held_s < MIN_HOLD_S or not self._times_s:
            return held_s >= MIN_HOLD_S
        has_caught_up = held[-1].arrival_s - self._last_s < (len(held) + 0.1) * period_s
        count = max(round(MIN_HOLD_S / period_s), 2)
        pace = (now_s - held[-count].arrival_s) / (count * period_s) if count <= len(held) else 0
        return has_caught_up or 1 / STEADY_FACTOR < pace < STEADY_FACTOR

    def _dated(self, packet: Packet, time_s: float, arrival_s: float) -> Packet:
        times_s = self._times_s
        self._last_s = time_s = max(time_s, self._last_s + SMALLEST_STEP_S)
        times_s.append(time_s)
        while len(times_s) > 3 and times_s[0] < time_s - PERIOD_WINDOW_S:
            times_s.popleft()
        return replace(packet, time_s=time_s, arrival_s=arrival_s)
