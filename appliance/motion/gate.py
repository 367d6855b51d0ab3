"""Decides whether anything real is moving, and where."""

import math
from collections.abc import Sequence

from appliance.frame import Frame
from appliance.geometry import Polygon
from appliance.motion.background import as_plane
from appliance.motion.edges import to_box
from appliance.motion.ignored import IgnoredArea
from appliance.motion.picture import shrink
from appliance.motion.segmenter import Segmenter
from appliance.observation import Hints, Motion, Track

# The least time between looks: up to 15 a second while anything moves, and 5 otherwise.
BUSY_STEP_S = 0.06
IDLE_STEP_S = 0.19
# After the last movement the gate stays open for so long, and keeps looking often for so long.
HOLD_S = 0.8
ALERT_S = 1.5


class Gate:
    def __init__(self, ignore: Sequence[Polygon] = ()) -> None:
        self._ignored = IgnoredArea(ignore)
        self._view: Segmenter | None = None
        self._due_s = self._started_s = self._moved_s = -math.inf

    def is_due(self, frame: Frame) -> bool:
        """Whether this frame is worth a look."""
        return frame.time_s >= self._due_s or frame.after_break

    def update(self, frame: Frame, earlier_tracks: Sequence[Track], hints: Hints) -> Motion:
        small, time_s, view = shrink(frame), frame.time_s, self._view
        if not view or frame.after_break or hints.new_view or view.foreground.shape != small.shape:
            view = self._view = Segmenter(as_plane(small), self._ignored, time_s)
            self._started_s, self._moved_s = time_s, -math.inf
        else:
            view.update(as_plane(small), earlier_tracks, hints, time_s)
        if view.has_movement:
            self._moved_s = time_s
        alert = view.is_curious or time_s - max(self._moved_s, self._started_s) < ALERT_S
        self._due_s = time_s + (BUSY_STEP_S if alert else IDLE_STEP_S)
        regions = tuple(to_box(edges, small.shape) for edges in view.regions.tolist())
        is_open = time_s - self._moved_s <= HOLD_S
        return Motion(is_open, regions, small, view.foreground, view.history.image)
