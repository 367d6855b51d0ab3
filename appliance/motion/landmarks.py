"""The background's strongest edges, which show when the camera shakes or loses focus."""

from typing import cast

import cv2
import numpy as np

from appliance.motion.picture import Mask, Plane, noise_median

COUNT = 400
# Every seventh pixel is tried, which spreads the landmarks out.
STRIDE = 7
# The most shake that is undone: about 4% of the picture's height.
REACH_PX = 5
# Added to each contrast, so that noise on a blank wall does not pass for shake.
FAINT = 10.0
# A shift is believed if it leaves at most this much of the mismatch.
BETTER = 0.8


class Landmarks:
    def __init__(self, contrast: Plane) -> None:
        inner = np.zeros_like(contrast)
        inside = (slice(REACH_PX, -REACH_PX),) * 2
        inner[inside] = contrast[inside] + FAINT
        self._places = STRIDE * np.argpartition(inner.ravel()[::STRIDE], -COUNT)[-COUNT:]
        self._contrast = inner.take(self._places)

    def mismatch(self, distance: Plane, occupied: Mask | None) -> float:
        """The usual difference at an edge, as a share of its contrast."""
        shares = distance.take(self._places) / self._contrast
        return noise_median(
            shares if occupied is None else shares[occupied.take(self._places) == 0]
        )

    def steady(self, picture: Plane, expected: Plane) -> Plane | None:
        """The picture moved back into place, if it is out of place."""
        height, width = picture.shape
        steps = np.arange(-REACH_PX, REACH_PX + 1)
        places, contrast = self._places[::2], self._contrast[::2]
        tried = picture.take(places + (width * steps[:, None] + steps)[..., None])
        # Capped, so that something passing over a few landmarks has little say.
        errors = np.minimum(np.abs(tried - expected.take(places)) / contrast, 0.5).mean(axis=2)
        row, column = divmod(int(errors.argmin()), len(steps))
        across, down = _lowest(errors[row], column), _lowest(errors[:, column], row)
        shift = np.array([[1, 0, REACH_PX - across], [0, 1, REACH_PX - down]], np.float32)
        moved = cv2.warpAffine(
            picture, shift, (width, height), expected.copy(), borderMode=cv2.BORDER_TRANSPARENT
        )
        left = np.minimum(np.abs(moved.take(places) - expected.take(places)) / contrast, 0.5)
        return cast(Plane, moved) if left.mean() < BETTER * errors[REACH_PX, REACH_PX] else None


def _lowest(errors: Plane, index: int) -> float:
    """Where between the samples a V through the lowest one and its neighbours has its point."""
    if not 0 < index < len(errors) - 1:
        return index
    before, lowest, after = map(float, errors[index - 1 : index + 2])
    return index + (before - after) / (2 * (max(before, after) - lowest) + 1e-6)
