"""The motion history image (MHI): how recently each pixel changed."""

from typing import cast

import cv2
import numpy as np

from appliance.frame import Image
from appliance.motion.background import Comparison
from appliance.motion.images import Mask, Plane, above, at_most, ema_rate

FADE_S = 1.0
# Drift slower than this is not movement.
DRIFT_S = 1.5
# One changed pixel is noise.
MIN_MOVING_PX = 2


class MotionHistory:
    """A pixel is compared with its value when it last changed, which suits any frame rate."""

    def __init__(self, picture: Plane) -> None:
        self.image: Image = np.zeros(picture.shape, np.uint8)
        self.fresh: Mask = self.image
        """The pixels that changed in the last frame."""
        self._reference = picture.copy()

    def update(self, seen: Comparison, step_s: float) -> None:
        now = seen.unlit
        change = cv2.multiply(cv2.absdiff(now, self._reference), seen.gain)
        self.fresh = above(cast(Plane, change), seen.tolerance)
        cv2.accumulateWeighted(now, self._reference, ema_rate(step_s, DRIFT_S))
        cv2.copyTo(now, self.fresh, self._reference)
        self.fade(step_s)
        cv2.max(self.image, self.fresh, self.image)

    def fade(self, step_s: float) -> None:
        levels = max(255 * step_s / FADE_S, 1.0)
        self.image = cast(Image, cv2.addWeighted(self.image, 1, self.image, 0, -levels))

    def relight(self, factor: Plane) -> None:
        self._reference *= factor

    def still_for(self, duration_s: float) -> Mask:
        return at_most(self.image, 255 * (1 - duration_s / FADE_S))

    def restart(self, seen: Comparison) -> None:
        """Takes this picture for one in which nothing has moved."""
        self._reference = seen.unlit.copy()
        self.image = self.fresh = np.zeros_like(self.image)
