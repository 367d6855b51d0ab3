"""Decides whether anything real is moving, and where."""

import math
from collections.abc import Sequence

from appliance.frame import Frame, Image
from appliance.motion.edges import to_box
from appliance.motion.ignored import IgnoredArea
from appliance.motion.lookout import Lookout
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
# While the lookout sees no change, a proper look is taken this seldom. It is needed more often
# while the background is new, and to notice the small movements of someone who sits still.
REST_S = 2.9
WATCHFUL_REST_S = 0.9
SETTLING_S = 10.0
# Slow things are measured only on the idle grid, if that leaves no more than this between looks.
MAX_STEP_S = 0.27
# Slow is under so many of its own lengths a second; a new track's speed is not known yet.
SLOW_LENGTHS = 4.0
NEW_S = 0.15
# Someone near who was background until now may be falling from a chair, and trails a ghost.
SETTING_OUT_S = 1.5
NEAR_AREA = 0.015
# Among so many something is always starting, so only speed in one of every so many counts.
CROWD = 6


class Repeat(Motion):
    """The last proper look's findings, given again for a frame that needs none of its own."""


def next_look_s(time_s: float, rate_hz: int = BUSY_HZ) -> float:
    """After a look at this time, the first frame at or after the result gets the next."""
    return (math.floor((time_s + EARLY_S) * rate_hz) + 1) / rate_hz - EARLY_S


class Gate:
    def __init__(self, ignored: IgnoredArea | None = None) -> None:
        self._ignored = ignored or IgnoredArea()
        self._view: Segmenter | None = None
        self._last: Motion | None = None
        self._lookout: Lookout | None = None
        self._due_s = self._time_s = self._measured_s = -math.inf
        self._started_s = self._moved_s = -math.inf

    def is_due(self, frame: Frame) -> bool:
        """Whether this frame is worth a look."""
        return frame.time_s >= self._due_s or frame.after_break

    def resume(self) -> None:
        """The stream was briefly broken, so a change in the next frame need not be sudden."""
        if self._view:
            self._view.skip_to(self._time_s)
            self._view.resume()

    def update(self, frame: Frame, earlier_tracks: Sequence[Track], hints: Hints) -> Motion:
        time_s, last = frame.time_s, self._last
        step_s, self._time_s = time_s - self._time_s, time_s
        if frame.after_break or hints.new_view:
            self._view = None
        if not self._view or not last:
            return self._measure(frame, earlier_tracks, hints)
        if self._lookout and not self._lookout.sees_change(frame.luma):
            is_watchful = earlier_tracks or time_s - self._started_s < SETTLING_S
            if time_s - self._measured_s >= (WATCHFUL_REST_S if is_watchful else REST_S):
                return self._measure(frame, earlier_tracks, hints)
            self._due_s = next_look_s(time_s, IDLE_HZ)
            return self._repeat(last, last.picture, is_unchanged=True)
        if self._lookout:
            self._view.skip_to(time_s - step_s)
        elif self._can_wait(earlier_tracks, self._view.is_curious, step_s):
            self._due_s = next_look_s(time_s)
            return self._repeat(last, shrink(frame), is_unchanged=False)
        return self._measure(frame, earlier_tracks, hints)

    @property
    def _is_open(self) -> bool:
        return self._time_s - self._moved_s <= HOLD_S

    def _measure(self, frame: Frame, tracks: Sequence[Track], hints: Hints) -> Motion:
        small, time_s, view = shrink(frame), frame.time_s, self._view
        if view and view.foreground.shape == small.shape:
            view.update(small, tracks, hints, time_s)
        else:
            view = self._view = Segmenter(small, self._ignored, time_s)
            self._started_s, self._moved_s = time_s, -math.inf
        if view.has_movement:
            self._moved_s = time_s
        is_alert = view.is_curious or time_s - max(self._moved_s, self._started_s) < ALERT_S
        self._lookout = None if is_alert else Lookout(frame.luma, view.tolerance)
        self._measured_s = time_s
        self._due_s = next_look_s(time_s, BUSY_HZ if is_alert else IDLE_HZ)
        regions = tuple(to_box(edges, small.shape) for edges in view.regions.tolist())
        self._last = Motion(self._is_open, regions, small, view.foreground, view.history.image)
        return self._last

    def _repeat(self, last: Motion, picture: Image, is_unchanged: bool) -> Repeat:
        return Repeat(
            self._is_open, last.regions, picture, last.foreground, last.history, is_unchanged
        )

    def _can_wait(self, tracks: Sequence[Track], is_curious: bool, step_s: float) -> bool:
        time_s, measured_s = self._time_s, self._measured_s
        if time_s >= next_look_s(measured_s, IDLE_HZ) or time_s + step_s - measured_s > MAX_STEP_S:
            return False
        fast = sum(map(_is_fast, tracks))
        if len(tracks) >= CROWD:
            return fast < len(tracks) / CROWD
        is_starting = is_curious or not tracks or any(_is_new(track, time_s) for track in tracks)
        return not (fast or is_starting)


def _is_new(track: Track, time_s: float) -> bool:
    box = track.box
    is_setting_out = box.area > NEAR_AREA and box.shared_area(track.origin) > track.origin.area / 2
    return time_s - track.born_s <= (SETTING_OUT_S if is_setting_out else NEW_S)


def _is_fast(track: Track) -> bool:
    box, (across, down) = track.box, track.velocity
    return not track.hidden and max(abs(across) / box.width, abs(down) / box.height) > SLOW_LENGTHS
