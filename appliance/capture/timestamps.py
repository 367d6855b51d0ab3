"""Strictly rising frame times, in seconds, from whatever timestamps a source has.

`Timeline` repairs a file's timestamps, `ClockSync` maps a live camera's to the monotonic clock, and
`dejitter` is a jitter buffer for live streams that have none, such as MJPEG.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

from appliance.capture.packets import Packet

# Rates that cameras really record at, from a time lapse to a phone's slow motion.
MIN_STEP_S = 1 / 250
MAX_STEP_S = 100.0
# What FFmpeg assumes of a stream that states no rate.
DEFAULT_STEP_S = 1 / 25
# Stamps this far back are only out of order; further, the recorder's clock was reset.
REORDERING_S = 1.0
# A longer jump is taken for a reset clock, unless the header's length accounts for it.
MAX_PAUSE_S = 86_400.0

# Lateness that lasts this long is a slow or stepped camera clock, not the network.
DRIFT_WINDOW_S = 2.0
# A stamp this far from its arrival says nothing of when its picture was taken.
MAX_DELAY_S = 10.0
MIN_LIVE_STEP_S = 1e-4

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
# Arrivals within this factor of the frame rate are live, and not a backlog.
STEADY_FACTOR = 1.25


class Timeline:
    """Keeps the spacing of plausible timestamps, and uses the nominal frame period for the rest."""

    def __init__(self, declared_rate: Fraction | None, declared_s: float | None = None) -> None:
        self.skipped_s = 0.0
        """How far the last stamp jumped ahead, if that was implausibly far."""
        self._max_pause_s = max(MAX_PAUSE_S, declared_s or 0.0)
        step_s = float(1 / declared_rate) if declared_rate else 0.0
        self._is_rate_implausible = not MIN_STEP_S <= step_s <= MAX_STEP_S
        self.step_s = DEFAULT_STEP_S if self._is_rate_implausible else step_s
        self._time_s: float | None = None
        self._stamp_s: float | None = None
        self._shift_s = 0.0
        self._was_behind = False

    def place(self, stamp_s: float | None) -> float:
        """The next frame's time. The first is 0."""
        self.skipped_s = 0.0
        nominal_s = 0.0 if self._time_s is None else self._time_s + self.step_s
        if stamp_s is None or stamp_s == self._stamp_s:
            self._time_s = nominal_s
            return nominal_s
        if self._time_s is None or self._stamp_s is None or self._is_jump(stamp_s, self._stamp_s):
            self._shift_s = nominal_s - stamp_s
            if self._stamp_s is not None and stamp_s - self._stamp_s >= self._max_pause_s:
                self.skipped_s = stamp_s - self._stamp_s
        time_s = stamp_s + self._shift_s
        if self._time_s is not None and time_s <= self._time_s + 1e-6:
            # Half a step, so that the stamps catch up again. If they do not, they were reset.
            time_s = self._time_s + self.step_s / 2
            if self._was_behind:
                time_s += self.step_s
                self._shift_s = time_s - stamp_s
            self._was_behind = not self._was_behind
        else:
            self._was_behind = False
        self._time_s, self._stamp_s = time_s, stamp_s
        return time_s

    def _is_jump(self, stamp_s: float, previous_s: float) -> bool:
        step_s = stamp_s - previous_s
        if self._is_rate_implausible and (abs(step_s) < MIN_STEP_S or step_s > MAX_STEP_S):
            return True
        return not -REORDERING_S < step_s < self._max_pause_s


class ClockSync:
    """Keeps the camera's frame spacing through jitter and bursts, and follows its clock drift.

    The offset between the clocks is the minimum delay seen. Where a whole window arrives late, the
    offset is slewed up over the next one.
    Times always rise, and are never later than arrival by more than the smallest steps.
    """

    def __init__(self) -> None:
        self._offset_s: float | None = None
        self._time_s = self._stamp_s = self._arrival_s = float("-inf")
        self._window_end_s: float | None = None
        self._min_late_s = float("inf")
        self._pending_slew_s = self._slew_rate = 0.0

    def place(self, stamp_s: float | None, arrival_s: float) -> float:
        time_s = arrival_s if stamp_s is None else self._from_stamp(stamp_s, arrival_s)
        self._time_s = max(time_s, self._time_s + MIN_LIVE_STEP_S)
        self._arrival_s = arrival_s
        return self._time_s

    def _from_stamp(self, stamp_s: float, arrival_s: float) -> float:
        stuck, self._stamp_s = stamp_s <= self._stamp_s, stamp_s
        delay_s = arrival_s - stamp_s
        if self._offset_s is None or stuck or delay_s - self._offset_s > MAX_DELAY_S:
            self._offset_s, self._pending_slew_s = delay_s, 0.0
            self._window_end_s, self._min_late_s = None, float("inf")
            return arrival_s
        slew_s = min(self._pending_slew_s, self._slew_rate * (arrival_s - self._arrival_s))
        self._pending_slew_s -= slew_s
        self._offset_s = min(self._offset_s + slew_s, delay_s)
        self._track_drift(delay_s - self._offset_s - self._pending_slew_s, arrival_s)
        return stamp_s + self._offset_s

    def _track_drift(self, late_s: float, arrival_s: float) -> None:
        self._min_late_s = min(self._min_late_s, late_s)
        if self._window_end_s is None:
            self._window_end_s = arrival_s + DRIFT_WINDOW_S
        elif arrival_s >= self._window_end_s:
            self._pending_slew_s = max(self._pending_slew_s + self._min_late_s, 0.0)
            self._slew_rate = self._pending_slew_s / DRIFT_WINDOW_S
            self._window_end_s, self._min_late_s = None, float("inf")


def dejitter(packets: Iterable[Packet], connected_s: float) -> Iterator[Packet]:
    """Sets `time_s` from `arrival_s`. Times rise, and are not later than arrival.

    Packets normally pass at once. After a stall they are held until it is clear whether a backlog
    follows, which is then dated backwards from its end at the stream's frame period. The packets
    that FFmpeg reads while it probes a new stream are such a backlog too.
    """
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
            yield self._with_time(packet, packet.arrival_s, packet.arrival_s)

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
            yield self._with_time(packet, time_s, max(now_s, arrivals_s[-1]))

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

    def _with_time(self, packet: Packet, time_s: float, arrival_s: float) -> Packet:
        times_s = self._times_s
        self._last_s = time_s = max(time_s, self._last_s + MIN_LIVE_STEP_S)
        times_s.append(time_s)
        while len(times_s) > 3 and times_s[0] < time_s - PERIOD_WINDOW_S:
            times_s.popleft()
        return replace(packet, time_s=time_s, arrival_s=arrival_s)
