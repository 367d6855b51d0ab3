"""Repairs a picture before background subtraction: stabilisation and error concealment.

Shake is a translation, found by block matching at the background's strongest edges. A lost packet
smears the lower rows or turns them grey, and the last good rows are put in their place.
"""

from typing import cast

import cv2
import numpy as np

from appliance.frame import Image
from appliance.motion.images import Mask, Plane, noise_median

KEYPOINTS = 400
# Every seventh pixel is a candidate, which spreads the keypoints out.
KEYPOINT_STRIDE = 7
# About 4% of the picture's height.
MAX_SHIFT_PX = 5
# Added to each contrast, in grey levels, so that noise on a blank wall does not pass for shake.
CONTRAST_FLOOR = 10.0
# A shift is applied if it leaves at most this share of the mismatch.
MAX_RESIDUAL = 0.8

# In a smear each row differs from the next by less than this many grey levels, on average, and by
# less than this share of what it did in the last picture.
MAX_SMEAR_DETAIL = 0.7
MAX_SMEAR_RATIO = 0.4
MIN_SMEAR_ROWS = 6
# A key frame has come by then, so what is still flat is really so.
MAX_CONCEALED_S = 5.0


class Stabilizer:
    def __init__(self, contrast: Plane) -> None:
        inner = np.zeros_like(contrast)
        inside = (slice(MAX_SHIFT_PX, -MAX_SHIFT_PX),) * 2
        inner[inside] = contrast[inside] + CONTRAST_FLOOR
        self._keypoints = (
            KEYPOINT_STRIDE
            * np.argpartition(inner.ravel()[::KEYPOINT_STRIDE], -KEYPOINTS)[-KEYPOINTS:]
        )
        self._contrast = inner.take(self._keypoints)

    def mismatch(self, distance: Plane, occupied: Mask | None) -> float:
        """The median difference at an edge, as a share of its contrast."""
        shares = distance.take(self._keypoints) / self._contrast
        return noise_median(
            shares if occupied is None else shares[occupied.take(self._keypoints) == 0]
        )

    def align(self, picture: Plane, expected: Plane) -> Plane | None:
        """The picture moved back into place, if it is out of place."""
        height, width = picture.shape
        steps = np.arange(-MAX_SHIFT_PX, MAX_SHIFT_PX + 1)
        keypoints, contrast = self._keypoints[::2], self._contrast[::2]
        tried = picture.take(keypoints + (width * steps[:, None] + steps)[..., None])
        # Capped, so that something passing over a few keypoints has little say.
        errors = np.minimum(np.abs(tried - expected.take(keypoints)) / contrast, 0.5).mean(axis=2)
        row, column = divmod(int(errors.argmin()), len(steps))
        x, y = _subpixel_minimum(errors[row], column), _subpixel_minimum(errors[:, column], row)
        shift = np.array([[1, 0, MAX_SHIFT_PX - x], [0, 1, MAX_SHIFT_PX - y]], np.float32)
        moved = cv2.warpAffine(
            picture, shift, (width, height), expected.copy(), borderMode=cv2.BORDER_TRANSPARENT
        )
        left = np.minimum(np.abs(moved.take(keypoints) - expected.take(keypoints)) / contrast, 0.5)
        return (
            cast(Plane, moved)
            if left.mean() < MAX_RESIDUAL * errors[MAX_SHIFT_PX, MAX_SHIFT_PX]
            else None
        )


def _subpixel_minimum(errors: Plane, index: int) -> float:
    """The tip of a V fitted through the lowest sample and its neighbours."""
    if not 0 < index < len(errors) - 1:
        return index
    before, lowest, after = map(float, errors[index - 1 : index + 2])
    return index + (before - after) / (2 * (max(before, after) - lowest) + 1e-6)


class ErrorConcealer:
    def __init__(self, small: Image, time_s: float) -> None:
        self._last, self._whole_s = small, time_s

    def conceal(self, small: Image, time_s: float) -> Image:
        top = self._top_of_smear(small)
        if top is None or time_s - self._whole_s > MAX_CONCEALED_S:
            self._whole_s = time_s
        else:
            small = np.vstack([small[:top], self._last[top:]])
        self._last = small
        return small

    def _top_of_smear(self, small: Image) -> int | None:
        lowest = small[-MIN_SMEAR_ROWS:]
        if cv2.norm(lowest[1:], lowest[:-1], cv2.NORM_L1) > MAX_SMEAR_DETAIL * lowest[1:].size:
            return None
        now, before = _detail(small), _detail(self._last)
        (detailed,) = (now > MAX_SMEAR_DETAIL).nonzero()
        # A picture that is flat all over is dark or covered.
        if not len(detailed):
            return None
        top = int(detailed[-1])
        is_smear = (
            len(now) - top >= MIN_SMEAR_ROWS
            and now[top + 1 :].sum() < MAX_SMEAR_RATIO * before[top + 1 :].sum()
        )
        # Darkness takes detail as well, but as much from the rows above.
        is_intact_above = now[:top].sum() >= (1 - MAX_SMEAR_RATIO) * before[:top].sum()
        return top if is_smear and is_intact_above else None


def _detail(small: Image) -> Plane:
    """How much each row differs from the next."""
    steps = cv2.absdiff(small[1:], small[:-1])
    return cast(Plane, cv2.reduce(steps, 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F).ravel())
