"""A test for change that costs a tenth of a proper look, for scenes in which nothing happens."""

import cv2

from appliance.frame import Image
from appliance.motion.blobs import TWO_BY_TWO
from appliance.motion.lighting import PEDESTAL
from appliance.motion.picture import Plane


class Lookout:
    def __init__(self, usual: Plane, tolerance: Plane) -> None:
        self._usual = cv2.convertScaleAbs(usual, beta=-PEDESTAL)
        self._tolerance = cv2.convertScaleAbs(tolerance)

    def sees_change(self, small: Image) -> bool:
        changed = cv2.compare(cv2.absdiff(small, self._usual), self._tolerance, cv2.CMP_GT)
        return cv2.hasNonZero(changed) and cv2.hasNonZero(cv2.erode(changed, TWO_BY_TWO))
