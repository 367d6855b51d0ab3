"""Whether two pictures were taken by one camera pointing one way."""

import cv2

from appliance.frame import Image
from appliance.motion.picture import small_size
from appliance.tamper.look import Look
from appliance.tamper.verdict import LEAST_DETAILED_SHARE, judge


def is_same_view(before: Image, after: Image) -> bool:
    """Compares edges, so movers and light do not count. A blank picture disproves nothing."""
    if before.shape != after.shape:
        return False
    size = small_size(before.shape[1] / before.shape[0])
    usual, now = (
        Look(cv2.resize(picture, size, interpolation=cv2.INTER_AREA)) for picture in (before, after)
    )
    verdict = judge(usual, now, is_steady=True)
    is_blank = now.has_detail.mean() < LEAST_DETAILED_SHARE
    return verdict is None or verdict.label == "relit" or bool(is_blank)
