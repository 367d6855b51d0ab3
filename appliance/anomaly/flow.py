"""Follows points on whatever moves, so that a crowd is measured as well as one person is."""

import math
from typing import cast

import cv2
import numpy as np

from appliance.anomaly.grid import Floats, Indices
from appliance.frame import Image

# One point to a square of this side, where the picture changed by this many grey levels.
SPACING_PX = 6
LEAST_CHANGE = 6
# Bounds the cost of a full picture. A fifth of it is always free for new points.
MOST_POINTS = 160
WINDOW_PX = 8
PYRAMID_LEVELS = 3
# How far a point may go in one step, with room for the coarsest level's window.
REACH_PX = 40
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 5, 0.03)
# A point followed forwards and then back must land this near to where it began.
ROUND_TRIP_PX = 0.5
MOST_MISMATCH = 30
# Slower than this, a point has slipped on to the background.
LEAST_PX_PER_S = 3.0
# About one stride, so that a swinging limb evens out.
MEMORY_S = 0.5
# Points this near that go the same way are one body. People are taller than wide.
BODY_PX = np.array([24, 32], np.float32)
# Seconds of following, summed over a body's points: the least to be believed, and a drag
# that keeps a barely seen body from seeming fast.
LEAST_SUPPORT_S = 0.5
DRAG_S = 0.5
# A point that has lasted this long vouches for the squares around it.
PROVEN_S = 0.35
# Cameras repeat frames. For this long an unchanged picture is a repeat, not a standstill.
LONGEST_REPEAT_S = 0.45

NO_POINTS: Floats = np.zeros((0, 2), np.float32)


class Flow:
    def __init__(self, picture: Image, time_s: float) -> None:
        self._picture, self._time_s = picture, time_s
        # A row for each point: x and y, then its fading sums of x, y and seconds travelled.
        self._points: Floats = np.zeros((0, 5), np.float32)
        self._bodies = NO_POINTS, NO_POINTS

    def update(self, picture: Image, time_s: float, where: Image | None) -> tuple[Floats, Floats]:
        """Places as fractions of the picture, and their velocities in its heights a second.

        `where` is a mask of any size. Only what it covers is taken up, but a body that is being
        followed stays so without it, since the gate loses people in a crowd.
        """
        step_s = time_s - self._time_s
        change = _per_square(cast(Image, cv2.absdiff(picture, self._picture)))
        if step_s < LONGEST_REPEAT_S and change.max() <= LEAST_CHANGE // 2:
            return self._bodies
        if where is not None:
            covered = cv2.resize(where, change.shape[::-1], interpolation=cv2.INTER_LINEAR)
            covered.flat[_squares(self._points[self._points[:, 4] > PROVEN_S], change.shape)] = 1
            change &= cv2.dilate(cv2.compare(covered, 0, cv2.CMP_GT), None)  # type: ignore[call-overload]
        self._points = self._follow(self._replenished(change), picture, step_s)
        self._picture, self._time_s = picture, time_s
        self._bodies = _bodies(self._points, picture.shape)
        return self._bodies

    def _replenished(self, change: Image) -> Floats:
        """The oldest point of each square that still changes, and new ones where there is none."""
        squares, oldest = np.unique(_squares(self._points, change.shape), return_index=True)
        kept = np.sort(oldest[change.flat[squares] > LEAST_CHANGE // 2])
        change.flat[squares] = 0
        room = max(MOST_POINTS - len(kept), MOST_POINTS // 5)
        vacant = _thinned(np.flatnonzero(change > LEAST_CHANGE), room)
        new = np.zeros((len(vacant), 5), np.float32)
        new[:, 1], new[:, 0] = np.divmod(vacant, change.shape[1])
        new[:, :2] = new[:, :2] * SPACING_PX + (SPACING_PX - 1) / 2
        return np.concatenate([self._points[_thinned(kept, MOST_POINTS - len(new))], new])

    def _follow(self, points: Floats, picture: Image, step_s: float) -> Floats:
        if not len(points):
            return points
        # Most of the cost is for each pixel, so only the part that has points is given.
        corner = np.maximum(points[:, :2].min(axis=0) - REACH_PX, 0).round()
        (left, top), (right, bottom) = corner, points[:, :2].max(axis=0) + REACH_PX
        part = np.s_[int(top) : int(bottom), int(left) : int(right)]
        earlier, later = self._picture[part], picture[part]
        before = points[:, :2] - corner
        guess = before + points[:, 2:4] * (step_s / (points[:, 4:] + 0.02))
        after, mismatch = _match(earlier, later, before, guess, PYRAMID_LEVELS)
        back, _ = _match(later, earlier, after, before.copy(), 0)
        points[:, :2] = after + corner
        points[:, 2:] *= math.exp(-step_s / MEMORY_S)
        points[:, 2:4] += after - before
        points[:, 4] += step_s
        followed: Floats = points[
            (mismatch < MOST_MISMATCH)
            & (np.hypot(*(back - before).T) < ROUND_TRIP_PX)
            & (np.hypot(points[:, 2], points[:, 3]) > LEAST_PX_PER_S * points[:, 4])
            & (np.minimum(after[:, 0], after[:, 1]) >= 0)
        ]
        return followed


def _per_square(picture: Image) -> Image:
    rows, columns = (side // SPACING_PX for side in picture.shape)
    whole = picture[: rows * SPACING_PX, : columns * SPACING_PX]
    return cast(Image, cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA))


def _squares(points: Floats, shape: tuple[int, ...]) -> Indices:
    x, y = (points[:, :2] * (1 / SPACING_PX)).astype(np.intp).T
    return cast(Indices, np.ravel_multi_index((y, x), shape, mode="clip"))


def _thinned(indices: np.ndarray, most: int) -> np.ndarray:
    return indices if len(indices) <= most else indices[np.arange(most) * len(indices) // most]


def _match(
    first: Image, second: Image, points: Floats, guess: Floats, levels: int
) -> tuple[Floats, Floats]:
    """Where the points went, and how unlike they look there: infinitely, if they were lost."""
    found, status, mismatch = cv2.calcOpticalFlowPyrLK(
        first,
        second,
        points,
        guess,
        winSize=(WINDOW_PX, WINDOW_PX),
        maxLevel=levels,
        criteria=_CRITERIA,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return cast(Floats, found), np.where(status, mismatch, np.inf).ravel()


def _bodies(points: Floats, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Gives each point the mean velocity of its body, and drops those that stand alone."""
    x, y = (points[:, :2] / BODY_PX).T
    travel = points[:, 2:4]
    near = np.square(x[:, None] - x) + np.square(y[:, None] - y) < 1
    sums = (near & (travel @ travel.T > 0)).astype(np.float32) @ points[:, 2:]
    believed = sums[:, 2] >= LEAST_SUPPORT_S
    sums = sums[believed]
    places: Floats = points[believed, :2] / np.array(shape[::-1], np.float32)
    return places, sums[:, :2] / ((sums[:, 2:] + DRAG_S) * shape[0])
