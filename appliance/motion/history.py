"""The motion history image: how recently each pixel changed."""

from typing import cast

import cv2
import numpy as np

from appliance.frame import Image
from appliance.motion.background import Comparison
from appliance.motion.lighting import relight
from appliance.motion.picture import Plane, share

FADE_S = 1.0
# Drift slower than this is not movement.
DRIFT_S = 1.5


class History:
    """A pixel is compared with its value when it last changed, so the frame rate is no matter."""

    def __init__(self, picture: Plane) -> None:
        self.image: Image = np.zeros(picture.shape, np.uint8)
        self.fresh: Image = np.zeros(picture.shape, np.uint8)
        """255 where a pixel changed in the last frame."""
        self._reference = picture.copy()

    def update(self, seen: Comparison, step_s: float) -> None:
        now = relight(seen.picture, 1 / seen.gain)
        change = cv2.absdiff(now, self._reference) * seen.gain
        self.fresh = cast(Image, cv2.compare(change, seen.tolerance, cv2.CMP_GT))
        cv2.accumulateWeighted(now, self._reference, share(step_s, DRIFT_S))
        cv2.copyTo(now, self.fresh, self._reference)
        faded = cv2.subtract(self.image, (max(255 * step_s / FADE_S, 1.0),))
        self.image = cast(Image, cv2.max(faded, self.fresh))
