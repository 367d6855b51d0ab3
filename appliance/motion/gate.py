"""Decides whether anything real is moving, and where."""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from appliance.frame import Frame, Image
from appliance.geometry import Polygon
from appliance.motion.background import SQUARE_5, Background, Comparison
from appliance.motion.blobs import SQUARE_3, Blobs, close_gaps, despeckle
from appliance.motion.edges import Edges, from_boxes, to_box, window
from appliance.motion.ghosts import find_ghosts
from appliance.motion.history import History
from appliance.motion.ignored import IgnoredArea
from appliance.motion.picture import Plane, shrink
from appliance.motion.vetting import LEAST_KNOWN_PX, Vetting
from appliance.observation import Hints, Motion, Track

# The least time between looks: up to 15 a second while anything moves, and 5 otherwise.
BUSY_STEP_S = 0.06
IDLE_STEP_S = 0.19
ALERT_S = 1.5
HOLD_S = 0.7
GHOST_STEP_S = 0.25
# What nobody asks to hold becomes background after standing this long, as a parked car does.
PARKED_S = 60.0
UPSET_SHARE = 0.25


class Gate:
    def __init__(self, ignore: Sequence[Polygon] = ()) -> None:
        self._vetting = Vetting(IgnoredArea(ignore))
        self._time_s = self._alert_s = self._moved_s = self._ghosts_s = -math.inf
        self._nothing: Image = np.zeros((0, 0), np.uint8)

    def is_due(self, frame: Frame) -> bool:
        """Whether this frame is worth a look."""
        alert = self._vetting.has_candidates or self._time_s - self._alert_s < ALERT_S
        step_s = BUSY_STEP_S if alert else IDLE_STEP_S
        return frame.after_break or frame.time_s - self._time_s >= step_s

    def update(self, frame: Frame, earlier_tracks: Sequence[Track], hints: Hints) -> Motion:
        small = shrink(frame)
        picture = small.astype(np.float32)
        step_s, self._time_s = frame.time_s - self._time_s, frame.time_s
        if frame.after_break or hints.new_view or small.shape != self._nothing.shape:
            self._start(picture)
            return Motion(False, (), small, self._nothing, self._history.image)

        seen = self._background.compare(picture, self._occupied)
        self._history.update(seen, step_s)
        held = hints.hold | hints.pin
        tracks = [t for t in earlier_tracks if t.id in held or self._time_s - t.moved_s < PARKED_S]
        foreground = self._find_foreground(seen, tracks, step_s)
        self._absorb(seen, foreground, earlier_tracks, tracks)
        self._occupied = cv2.dilate(foreground, SQUARE_5) if len(self._regions) else None
        kept = self._occupied
        self._background.learn(seen, step_s, kept, None if kept is None else ~kept)

        regions = tuple(to_box(edges, small.shape) for edges in self._regions.tolist())
        is_open = self._time_s - self._moved_s <= HOLD_S
        return Motion(is_open, regions, small, foreground, self._history.image)

    def _start(self, picture: Plane) -> None:
        self._background = Background(picture)
        self._history = History(picture)
        self._vetting.forget()
        self._nothing = np.zeros(picture.shape, np.uint8)
        self._regions: Edges = np.empty((0, 4))
        self._occupied: Image | None = None
        self._alert_s, self._moved_s = self._time_s, -math.inf

    def _find_foreground(self, seen: Comparison, tracks: Sequence[Track], step_s: float) -> Image:
        mask = despeckle(seen.changed)
        if cv2.countNonZero(mask) < LEAST_KNOWN_PX:
            self._vetting.forget()
            self._regions = self._regions[:0]
            return self._nothing
        blobs = Blobs(close_gaps(mask))
        edges = blobs.edges()
        known = np.vstack([self._regions, from_boxes((t.box for t in tracks), mask.shape)])
        real = self._vetting.judge(blobs, edges, seen, self._history.fresh, known, step_s)
        self._regions = edges[real]
        if not len(self._regions):
            return self._nothing
        if (blobs.total(blobs.sample(self._history.fresh) > 0)[real] >= 2).any():
            self._moved_s = self._alert_s = self._time_s
        return blobs.paint(real)

    def _absorb(
        self, seen: Comparison, foreground: Image, tracks: Sequence[Track], kept: Sequence[Track]
    ) -> None:
        if not len(self._regions) or self._time_s - self._ghosts_s < GHOST_STEP_S:
            return
        self._ghosts_s = self._time_s
        arrived = self._cover(t for t in kept if t.box.iou(t.origin) < 0.05)
        gone = find_ghosts(seen, foreground, self._history.image, arrived)
        if len(kept) < len(tracks):
            gone |= self._cover(tracks) & ~self._cover(kept)
        self._background.absorb(seen.picture, seen.gain, cv2.dilate(gone, SQUARE_3))

    def _cover(self, tracks: Iterable[Track]) -> Image:
        mask = np.zeros_like(self._nothing)
        for edges in from_boxes((track.box for track in tracks), mask.shape).tolist():
            mask[window(edges, 1)] = 255
        return mask
