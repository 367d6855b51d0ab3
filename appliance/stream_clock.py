"""The pipeline's clock, which stands still while a stream is broken.

No stage then needs a case for breaks: no track is lost and no timer runs out during one.
"""

import math
from collections import deque
from dataclasses import replace

from appliance.events import Event
from appliance.frame import GRID_S, Frame

# A shorter break ends no event.
LONG_BREAK_S = 10.0
# After a break this long the camera is reported as offline, and nothing is inferred across it.
OFFLINE_S = 30.0
_MIN_STEP_S = 0.01
# An event that began before the oldest of these is dated a little late.
_MAX_BREAKS = 1000


class StreamClock:
    def __init__(self) -> None:
        self.time_s = self.last_frame_s = -math.inf
        self.skipped_s = 0.0
        self._is_paused = False
        self._breaks: deque[tuple[float, float]] = deque(maxlen=_MAX_BREAKS)
        """This clock's time when the stream resumed, and the seconds cut out; oldest first."""

    def pause(self) -> None:
        """Whatever frame comes next follows a break."""
        self._is_paused = True

    def break_before(self, frame: Frame) -> float | None:
        """How long the stream was broken just before the next frame, if it was."""
        is_break = (frame.after_break or self._is_paused) and self.last_frame_s > -math.inf
        return frame.time_s - self.last_frame_s if is_break else None

    def retime(self, frame: Frame, is_new_view: bool) -> Frame:
        """The next frame in stream time. To later stages, only a new view is a break."""
        time_s = self.advance(frame.time_s, after_break=self.break_before(frame) is not None)
        if time_s == frame.time_s and is_new_view == frame.after_break:
            return frame
        return replace(frame, time_s=time_s, after_break=is_new_view)

    def dated(self, events: list[Event], frame_s: float) -> list[Event]:
        """The events on the frames' clock, as of `frame_s`."""
        return [replace(e, start_s=self.frame_time_s(e.start_s), time_s=frame_s) for e in events]

    def advance(self, frame_s: float, after_break: bool) -> float:
        """The stream time of the next frame."""
        self._is_paused = False
        if after_break:
            # In whole steps, which keeps the phase of the sampling grid.
            cut_s = GRID_S * math.floor((frame_s - self.last_frame_s - _MIN_STEP_S) / GRID_S)
            cut_s = max(cut_s, 0.0)
            self.skipped_s += cut_s
            self._breaks.append((frame_s - self.skipped_s, cut_s))
        self.time_s, self.last_frame_s = frame_s - self.skipped_s, frame_s
        return self.time_s

    def frame_time_s(self, time_s: float) -> float:
        """When this clock read that time, on the frames' clock."""
        cut_since_s = sum(cut_s for resumed_s, cut_s in self._breaks if resumed_s > time_s)
        return time_s + self.skipped_s - cut_since_s
