"""Decides whether anything real is moving, and where."""

import math
from collections.abc import Sequence

from appliance.frame import Frame, Image
from appliance.geometry import Box, Polygon
from appliance.motion.edges import to_box
from appliance.motion.ignored import IgnoredArea
from appliance.motion.picture import shrink
from appliance.motion.segmenter import Segmenter
from appliance.observation import Hints, Motion, Track

# Looks fall on a grid in time, so that cameras of 10, 20 and 30 fps show the gate the same moments.
BUSY_HZ = 10
IDLE_HZ = 5
# A timestamp may be rounded to just before its moment on the grid.
EARLY_S = 0.01
# After the last movement the gate stays open for so long, and keeps looking often for so long.
HOLD_S = 0.8
ALERT_S = 1.5
# Slow things are measured only on the idle grid, if that leaves no more than this between looks.
LONGEST_STEP_S = 0.27
# Slow is under so many of its own lengths a second; a new track's speed is not known yet.
SLOW_LENGTHS = 4.0
NEW_S = 0.25


class Repeat(Motion):
    """A new picture with the last look's findings: enough for the model, and far cheaper."""


def next_look_s(time_s: float, rate_hz: int = BUSY_HZ) -> float:
    """After a look at this time, the first frame at or after the result gets the next."""
    return (math.floor((time_s + EARLY_S) * rate_hz) + 1) / rate_hz - EARLY_S


class Gate:
    def __init__(self, ignore: Sequence[Polygon] = ()) -> None:
        self._ignored = IgnoredArea(ignore)
        self._view: Segmenter | None = None
        self._due_s = self._started_s = self._moved_s = -math.inf
        self._is_alert = True
        self._measured_s = self._time_s = -math.inf
        self._regions: tuple[Box, ...] = ()

    def is_due(self, frame: Frame) -> bool:
        """Whether this frame is worth a look."""
        return frame.time_s >= self._due_s or frame.after_break

    def update(self, frame: Frame, earlier_tracks: Sequence[Track], hints: Hints) -> Motion:
        small, time_s, view = shrink(frame), frame.time_s, self._view
        step_s, self._time_s = time_s - self._time_s, time_s
        if not view or frame.after_break or hints.new_view or view.foreground.shape != small.shape:
            view = self._view = Segmenter(small, self._ignored, time_s)
            self._started_s, self._moved_s = time_s, -math.inf
        elif self._can_wait(view, earlier_tracks, step_s):
            self._due_s = next_look_s(time_s)
            return self._motion(Repeat, view, small)
        elif not self._is_alert and view.rests_through(small, time_s):
            self._due_s = next_look_s(time_s, IDLE_HZ)
            return self._motion(Repeat, view, small, is_unchanged=True)
        else:
            view.update(small, earlier_tracks, hints, time_s)
        if view.has_movement:
            self._moved_s = time_s
        self._is_alert = view.is_curious or time_s - max(self._moved_s, self._started_s) < ALERT_S
        self._due_s = next_look_s(time_s, BUSY_HZ if self._is_alert else IDLE_HZ)
        self._measured_s = time_s
        self._regions = tuple(to_box(edges, small.shape) for edges in view.regions.tolist())
        return self._motion(Motion, view, small)

    def _motion(
        self, sort: type[Motion], view: Segmenter, small: Image, is_unchanged: bool = False
    ) -> Motion:
        is_open = self._time_s - self._moved_s <= HOLD_S
        return sort(
            is_open, self._regions, small, view.foreground, view.history.image, is_unchanged
        )

    def _can_wait(self, view: Segmenter, tracks: Sequence[Track], step_s: float) -> bool:
        return (
            self._time_s < next_look_s(self._measured_s, IDLE_HZ)
            and self._time_s + step_s - self._measured_s <= LONGEST_STEP_S
            and not view.is_curious
            and bool(tracks)
            and all(_is_slow(track, self._time_s) for track in tracks)
        )


def _is_slow(track: Track, time_s: float) -> bool:
    across, down = track.velocity
    return time_s - track.born_s > NEW_S and (
        track.hidden
        or (
            abs(across) < SLOW_LENGTHS * track.box.width
            and abs(down) < SLOW_LENGTHS * track.box.height
        )
    )
