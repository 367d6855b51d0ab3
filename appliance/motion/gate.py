"""The motion gate: decides which frames are measured, and whether anything is moving.

A quiet scene pays only for a frame-difference check. When that sees change, background
subtraction runs, at a rate that depends on how fast the tracks move.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import cv2
import numpy as np

from appliance import xyxy
from appliance.frame import GRID_S, Frame, Image
from appliance.geometry import Polygon
from appliance.motion.images import Plane
from appliance.motion.segmenter import Segmenter
from appliance.observation import Foreground, Hints, Motion, Track, TrackFeedback
from appliance.thumbnail import thumbnail
from appliance.xyxy import Xyxy

# Frames are analysed on a grid in time, so that cameras of 10, 20 and 30 fps give the same ones.
IDLE_HZ = 1 / GRID_S
BUSY_HZ = 2 * IDLE_HZ
# A timestamp may be rounded to just before its moment on the grid.
EARLY_S = 0.01
# After the last movement the gate stays open for so long, and at the busy rate for so long.
HOLD_S = 0.8
BUSY_S = 1.5
# While the frame difference shows nothing, a frame is measured this seldom. It is needed more
# often while the background is new, and to notice the small movements of someone who sits still.
REST_S = 2.9
WATCHFUL_REST_S = 0.9
SETTLING_S = 10.0
# Slow objects are measured only on the idle grid, if that leaves steps of no more than this.
MAX_STEP_S = 0.27
# In an object's own lengths a second. The speed of a younger track than this is not known.
MAX_SLOW_SPEED = 4.0
NEW_S = 0.15
# Someone who covers this share of the picture and has just left the background may be falling
# from a chair.
SETTING_OUT_S = 1.5
NEAR_AREA = 0.015
# Among so many tracks one is always new, so only speed counts, in one of every so many.
CROWD = 6
# The frame difference is of two noisy pictures, each made of fewer samples than a thumbnail.
DIFFERENCE_TOLERANCES = 1.15
# An object is ignored when this much of it is in the area: someone before a television is not.
IGNORED_SHARE = 0.6

_IGNORED_GRID = 256
# Noise seldom strikes one point and the one below it.
_PAIR = np.ones((2, 1), np.uint8)


def next_analysis_s(time_s: float, rate_hz: float = BUSY_HZ) -> float:
    """After a frame at this time, the first one at or after the result is analysed."""
    return (math.floor((time_s + EARLY_S) * rate_hz) + 1) / rate_hz - EARLY_S


class FrameDifference:
    """A tenth of the cost of a measurement. It reads few rows, as fetching them is most of that."""

    def __init__(self, luma: Image, tolerance: Plane) -> None:
        self._shape = luma.shape
        self._tolerance = cv2.convertScaleAbs(tolerance[1::2, 1::2], alpha=DIFFERENCE_TOLERANCES)
        self._reference = self._sample(luma)

    def has_changed(self, luma: Image) -> bool:
        if luma.shape != self._shape:
            return True
        distance = cv2.absdiff(self._sample(luma), self._reference)
        changed = cv2.compare(distance, self._tolerance, cv2.CMP_GT)
        return cv2.hasNonZero(changed) and cv2.hasNonZero(
            cv2.erode(changed, _PAIR, borderValue=(0,))
        )

    def _sample(self, luma: Image) -> Image:
        height, width = self._tolerance.shape
        return cast(Image, cv2.resize(cv2.resize(luma, (2 * width, height)), (width, height)))


class Gate:
    """For each frame that is due, call `segment`, and then `learn` if that gave a result."""

    motion: Motion
    """Of the last frame that was due."""
    segmenter: Segmenter

    def __init__(self, ignored: Sequence[Polygon] = ()) -> None:
        self.ignore(ignored)
        self._picture: Image | None = None
        self._difference: FrameDifference | None = None
        self._due_s = self._time_s = self._measured_s = -math.inf
        self._started_s = self._moved_s = -math.inf
        self._is_undecided = False

    def ignore(self, polygons: Sequence[Polygon]) -> None:
        """Nothing starts a track inside these."""
        self._ignored = np.zeros((_IGNORED_GRID, _IGNORED_GRID), np.uint8)
        self._has_ignored = bool(polygons)
        for polygon in polygons:
            corners = np.rint(np.array(polygon) * _IGNORED_GRID).astype(np.int32)
            cv2.fillPoly(self._ignored, [corners], (1,))

    def is_ignored(self, box: Xyxy) -> bool:
        if not self._has_ignored or self._picture is None:
            return False
        scaled = xyxy.from_box(xyxy.to_box(box, self._picture.shape), self._ignored.shape)
        part = self._ignored[xyxy.slices(scaled)]
        return bool(np.count_nonzero(part) > IGNORED_SHARE * part.size)

    @property
    def due_s(self) -> float:
        return self._due_s

    def is_due(self, frame: Frame) -> bool:
        return frame.time_s >= self._due_s or frame.after_break

    def resume(self) -> None:
        """The stream was briefly broken, so a change in the next frame need not be sudden."""
        if self._picture is not None:
            self.segmenter.skip_to(self._time_s)
            self.segmenter.global_change.hold_off(self._time_s)

    def segment(self, frame: Frame, tracks: Sequence[Track], hints: Hints) -> Foreground | None:
        """None if the frame needs no measurement of its own."""
        time_s, before = frame.time_s, self._picture
        step_s, self._time_s = time_s - self._time_s, time_s
        is_new = before is None or frame.after_break or hints.new_view
        if not is_new and self._skips(frame, tracks, step_s):
            return None
        self._picture = picture = thumbnail(frame)
        brightness = cv2.mean(picture)[0]
        if not is_new and before is not None and before.shape == picture.shape:
            blobs = self.segmenter.segment(picture, time_s)
            return Foreground(blobs, picture.shape, brightness, mask=self.segmenter.blob_mask)
        self.segmenter = Segmenter(picture, self.is_ignored, time_s)
        self._started_s, self._moved_s = time_s, -math.inf
        return Foreground((), picture.shape, brightness, is_new=True)

    def learn(self, frame: Frame, feedback: TrackFeedback) -> None:
        time_s, segmenter, picture = frame.time_s, self.segmenter, cast(Image, self._picture)
        segmenter.learn(feedback)
        if any(blob.still_s == 0 for blob in feedback.confirmed):
            self._moved_s = time_s
        self._is_undecided = feedback.has_candidates or segmenter.global_change.pending is not None
        is_busy = self._is_undecided or time_s - max(self._moved_s, self._started_s) < BUSY_S
        self._difference = None if is_busy else FrameDifference(frame.luma, segmenter.tolerance)
        self._measured_s = time_s
        self._due_s = next_analysis_s(time_s, BUSY_HZ if is_busy else IDLE_HZ)
        self.motion = Motion(self._is_open, picture, segmenter.foreground, segmenter.history.image)

    @property
    def _is_open(self) -> bool:
        return self._time_s - self._moved_s <= HOLD_S

    def _skips(self, frame: Frame, tracks: Sequence[Track], step_s: float) -> bool:
        """Whether the last measurement can stand for this frame. If so, it is given out again."""
        time_s = frame.time_s
        if not self._difference:
            if not self._can_wait(tracks, step_s):
                return False
            self._due_s = next_analysis_s(time_s)
            self.motion = replace(self.motion, is_open=self._is_open, picture=thumbnail(frame))
            return True
        if self._difference.has_changed(frame.luma):
            self.segmenter.skip_to(time_s - step_s)
            return False
        is_watchful = tracks or time_s - self._started_s < SETTLING_S
        if time_s - self._measured_s >= (WATCHFUL_REST_S if is_watchful else REST_S):
            return False
        self._due_s = next_analysis_s(time_s, IDLE_HZ)
        if not self.motion.is_unchanged:
            self.motion = replace(self.motion, is_unchanged=True)
        return True

    def _can_wait(self, tracks: Sequence[Track], step_s: float) -> bool:
        time_s, last_s = self._time_s, self._measured_s
        if time_s >= next_analysis_s(last_s, IDLE_HZ) or time_s + step_s - last_s > MAX_STEP_S:
            return False
        fast = sum(map(_is_fast, tracks))
        if len(tracks) >= CROWD:
            return fast < len(tracks) / CROWD
        is_starting = self._is_undecided or not tracks or any(_is_new(t, time_s) for t in tracks)
        return not (fast or is_starting)


def _is_new(track: Track, time_s: float) -> bool:
    box = track.box
    is_setting_out = box.area > NEAR_AREA and box.shared_area(track.origin) > track.origin.area / 2
    return time_s - track.born_s <= (SETTING_OUT_S if is_setting_out else NEW_S)


def _is_fast(track: Track) -> bool:
    box, (x_speed, y_speed) = track.box, track.velocity
    speed = max(abs(x_speed) / box.width, abs(y_speed) / box.height)
    return not track.hidden and speed > MAX_SLOW_SPEED
