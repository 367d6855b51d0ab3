"""Sparse optical flow: pyramidal Lucas-Kanade with a forward-backward check.

Points are seeded on a grid wherever the picture changes, and each takes the mean velocity of its
neighbours that go the same way. No tracks are needed, so a crowd is measured as well as one person.
"""

import math
from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np

from appliance.anomaly.cues import Floats, Indices
from appliance.frame import Image
from appliance.observation import Track

# One point to a square of this side, where the picture changed by this many grey levels.
SPACING_PX = 6
MIN_CHANGE = 6
# Bounds the cost of a full picture, and leaves a dozen points to each of twenty people. A fifth of
# it is always free for new points.
MAX_POINTS = 256
WINDOW_PX = 8
PYRAMID_LEVELS = 3
# How far from where it was expected a point can be found.
SEARCH_MARGIN_PX = 32
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 5, 0.03)
# A point tracked forwards and then back must land this near to where it began.
MAX_FORWARD_BACKWARD_PX = 1.0
# The mean difference of its patch, in grey levels.
MAX_MATCH_ERROR = 30
# Slower than this, a point has slipped on to the background.
MIN_PX_PER_S = 3.0
# A new point on a track that goes this far in a step is looked for where the track went. It is
# taken to have been going so for this long, which is too short to sway what is then measured.
FAST_STEP_PX = 8
INITIAL_FLOW_S = 0.005
# The time constant of a point's velocity: about one stride, so that a swinging limb evens out.
VELOCITY_TIME_CONSTANT_S = 0.5
# Points this near that go the same way are one body. People are taller than wide.
BODY_PX = np.array([24, 32], np.float32)
# Seconds of tracking, summed over a body's points: the least that counts, and a prior at rest
# that keeps a barely seen body from seeming fast.
MIN_SUPPORT_S = 0.5
PRIOR_S = 0.5
# Points that disagree are flailing limbs or bad matches. A body's speed is marked down by this
# much of their spread, so that wheels and walkers of one speed are told apart.
SPREAD_DISCOUNT = 0.5
# Around a point that has lasted this long, new points are allowed outside the mask.
ESTABLISHED_S = 0.3
# Someone who comes up to the camera crosses the picture faster, and changes more of it than even
# a running crowd does. Past this share, speeds are scaled down by the size that it implies.
STRONG_CHANGE = 24
MAX_DISTANT_SHARE = 0.05
# Cameras repeat frames. For this long an unchanged picture is a repeat, not a standstill.
MAX_REPEAT_S = 0.45

NO_POINTS: Floats = np.zeros((0, 2), np.float32)


class OpticalFlow:
    def __init__(self, picture: Image, time_s: float) -> None:
        self._picture, self._time_s = picture, time_s
        self._size = np.array(picture.shape[::-1], np.float32)
        # A row for each point: x and y, then its decaying sums of x, y and seconds travelled.
        self._points: Floats = np.zeros((0, 5), np.float32)
        self._last_mask: Image | None = None
        self._last_result = NO_POINTS, NO_POINTS

    @property
    def has_bodies(self) -> bool:
        """The last update measured something."""
        return len(self._last_result[0]) > 0

    def update(
        self, picture: Image, time_s: float, mask: Image | None, tracks: Sequence[Track] = ()
    ) -> tuple[Floats, Floats]:
        """Places as fractions of the picture, and their velocities in its heights a second.

        `mask` may have any size. New points begin only in it, but a body that is being
        tracked stays so without it, since the gate loses people in a crowd.
        """
        step_s = time_s - self._time_s
        change = _per_square(cast(Image, cv2.absdiff(picture, self._picture)))
        if step_s < MAX_REPEAT_S and change.max() <= MIN_CHANGE // 2:
            return self._last_result
        strong_share = np.count_nonzero(change > STRONG_CHANGE) / change.size
        nearness = math.sqrt(max(strong_share / MAX_DISTANT_SHARE, 1))
        squares = _squares(self._points, change.shape)
        if mask is not None:
            change &= self._seed_mask(mask, change.shape, squares)
        points = self._reseed(change, squares, tracks, step_s)
        self._points = self._track_points(points, picture, step_s) if len(points) else points
        self._picture, self._time_s = picture, time_s
        places, velocities = _body_velocities(self._points, self._size)
        self._last_result = places, velocities / nearness
        return self._last_result

    def _seed_mask(self, mask: Image, shape: tuple[int, ...], squares: Indices) -> Image:
        """Points begin in the earlier picture, and a fast thing has left its place there."""
        resized = cast(Image, cv2.resize(mask, shape[::-1], interpolation=cv2.INTER_LINEAR))
        either = resized.copy() if self._last_mask is None else resized | self._last_mask
        self._last_mask = resized
        either.flat[squares[self._points[:, 4] > ESTABLISHED_S]] = 1
        return cast(Image, cv2.dilate(cv2.compare(either, 0, cv2.CMP_GT), None))  # type: ignore[call-overload]

    def _reseed(
        self, change: Image, squares: Indices, tracks: Sequence[Track], step_s: float
    ) -> Floats:
        """The oldest point of each square that still changes, and new ones where there is none."""
        ranks = np.arange(len(squares))
        oldest = np.empty(change.size, np.intp)
        oldest[squares[::-1]] = ranks[::-1]
        kept = ranks[(oldest[squares] == ranks) & (change.flat[squares] > MIN_CHANGE // 2)]
        change.flat[squares] = 0
        room = max(MAX_POINTS - len(kept), MAX_POINTS // 5)
        vacant = _subsample(np.flatnonzero(change > MIN_CHANGE), room)
        new = np.full((len(vacant), 5), (0, 0, 0, 0, INITIAL_FLOW_S), np.float32)
        new[:, 1], new[:, 0] = np.divmod(vacant, change.shape[1])
        new[:, :2] = new[:, :2] * SPACING_PX + (SPACING_PX - 1) / 2
        self._set_initial_flow(new, tracks, step_s)
        return np.concatenate([self._points[_subsample(kept, MAX_POINTS - len(new))], new])

    def _set_initial_flow(self, new: Floats, tracks: Sequence[Track], step_s: float) -> None:
        """Gives new points on a fast track its velocity as their initial flow."""
        height, width = self._picture.shape
        for track in tracks:
            box, across, down = track.box, track.velocity[0] * width, track.velocity[1] * height
            if math.hypot(across, down) * step_s > FAST_STEP_PX:
                x, y = box.centre
                centre = x * width - across * step_s, y * height - down * step_s
                half = box.width * width / 2 + SPACING_PX, box.height * height / 2 + SPACING_PX
                inside = (np.abs(new[:, :2] - centre) < half).all(axis=1)
                new[inside, 2:4] = across * INITIAL_FLOW_S, down * INITIAL_FLOW_S

    def _track_points(self, points: Floats, picture: Image, step_s: float) -> Floats:
        predicted = points[:, 2:4] * (step_s / points[:, 4:])
        # Most of the cost is for each pixel, so only the part that has points is given.
        left, top, width, height = cv2.boundingRect(
            np.concatenate([points[:, :2], points[:, :2] + predicted])
        )
        corner = np.array(
            [max(left - SEARCH_MARGIN_PX, 0), max(top - SEARCH_MARGIN_PX, 0)], np.float32
        )
        part = np.s_[
            int(corner[1]) : top + height + SEARCH_MARGIN_PX,
            int(corner[0]) : left + width + SEARCH_MARGIN_PX,
        ]
        earlier, later = self._picture[part], picture[part]
        before = points[:, :2] - corner
        after, error = _lucas_kanade(earlier, later, before, before + predicted, PYRAMID_LEVELS)
        back, _ = _lucas_kanade(later, earlier, after, before.copy(), 0)
        points[:, :2] = after + corner
        points[:, 2:] *= math.exp(-step_s / VELOCITY_TIME_CONSTANT_S)
        points[:, 2:4] += after - before
        points[:, 4] += step_s
        tracked: Floats = points[
            (error < MAX_MATCH_ERROR)
            & (np.hypot(*(back - before).T) < MAX_FORWARD_BACKWARD_PX)
            & (np.hypot(points[:, 2], points[:, 3]) > MIN_PX_PER_S * points[:, 4])
            & (np.minimum(after[:, 0], after[:, 1]) >= 0)
        ]
        return tracked


def _per_square(picture: Image) -> Image:
    rows, columns = (side // SPACING_PX for side in picture.shape)
    whole = picture[: rows * SPACING_PX, : columns * SPACING_PX]
    return cast(Image, cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA))


def _squares(points: Floats, shape: tuple[int, ...]) -> Indices:
    x, y = (points[:, :2] * (1 / SPACING_PX)).astype(np.intp).T
    return cast(Indices, np.ravel_multi_index((y, x), shape, mode="clip"))


def _subsample(indices: np.ndarray, limit: int) -> np.ndarray:
    return indices if len(indices) <= limit else indices[np.arange(limit) * len(indices) // limit]


def _lucas_kanade(
    first: Image, second: Image, points: Floats, guess: Floats, levels: int
) -> tuple[Floats, Floats]:
    """Where the points went, and their matching error, which is infinite if they were lost."""
    found, status, error = cv2.calcOpticalFlowPyrLK(
        first,
        second,
        points,
        guess,
        winSize=(WINDOW_PX, WINDOW_PX),
        maxLevel=levels,
        criteria=_CRITERIA,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return cast(Floats, found), np.where(status, error, np.inf).ravel()


def _body_velocities(points: Floats, size: Floats) -> tuple[Floats, Floats]:
    """Gives each point the mean velocity of its body, and drops those that stand alone."""
    if not len(points):
        return NO_POINTS, NO_POINTS
    places, travel = points[:, :2] / BODY_PX, points[:, 2:4].copy()
    halves = np.square(places).sum(axis=1, keepdims=True) / 2
    # For every pair, half of 1 less the squared distance, as one product of matrices.
    ones = np.ones_like(halves)
    nearness = np.hstack([places, 0.5 - halves, ones]) @ np.hstack([places, ones, -halves]).T
    products = travel @ travel.T.copy()
    terms = np.column_stack([points[:, 2:], products.diagonal() / points[:, 4]])
    is_same_body = cv2.threshold(cv2.min(nearness, products), 0, 1, cv2.THRESH_BINARY)[1]
    sums = is_same_body @ terms
    supported = sums[:, 2] >= MIN_SUPPORT_S
    sums = sums[supported]
    across, down, seconds, squares = sums.T
    spread = np.sqrt(np.maximum(seconds * squares / (across * across + down * down) - 1, 0))
    scale = np.exp(-SPREAD_DISCOUNT * spread) / ((seconds + PRIOR_S) * size[1])
    return points[supported, :2] / size, sums[:, :2] * scale[:, None]
