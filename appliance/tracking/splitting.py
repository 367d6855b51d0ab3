"""Splits a low, wide body from the blob that it shares with people who stand.

The detector boxes those who stand, and often misses someone who goes down at their feet. What is
left of the blob outside their boxes is that body, and becomes a region of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from appliance import xyxy
from appliance.frame import Image
from appliance.tracking.matching import Region
from appliance.tracking.tracklet import Tracklet

# Someone stands in their box if they were detected this recently, or have not moved since, and
# this share of its upper half is foreground. That half empties when they go down themselves.
MAX_DETECTION_AGE_S = 1.2
MIN_UPPER_FILL = 0.2
# The region's box must be this many times the largest of theirs, for there to be anything to find.
MIN_ROOM = 1.5
# Of the foreground of the smallest who stands. Less is a limb, a bag or a shadow.
MIN_BODY_SHARE = 0.45
# A track that is not standing takes the body if they share this much of the smaller box.
MIN_OVERLAP = 0.2
_OPENING = np.ones((3, 3), np.uint8)


def split_bodies(
    regions: Sequence[Region], tracklets: Sequence[Tracklet], mask: Image | None
) -> list[Region]:
    """The regions, and after them those that were split from them."""
    if mask is None:
        return list(regions)
    matched = {tracklet for region in regions for tracklet in region.tracklets}
    free, bodies = [tracklet for tracklet in tracklets if tracklet not in matched], []
    for region in regions:
        standing = [tracklet for tracklet in region.tracklets if _stands(tracklet, mask)]
        if not (standing and (body := _split(region, standing, mask))):
            continue
        others = [t for t in (*region.tracklets, *free) if t not in standing]
        near = [t for t in others if xyxy.overlap(t.search_box, body.box) > MIN_OVERLAP]
        if near:
            owner = max(near, key=lambda t: (t.is_pinned, t.id > 0, xyxy.iou(t.expected, body.box)))
            (free if owner in free else region.tracklets).remove(owner)
            body.tracklets.append(owner)
        bodies.append(body)
    return [*regions, *bodies]


def _stands(tracklet: Tracklet, mask: Image) -> bool:
    left, top, right, bottom = box = tracklet.expected
    is_recent = tracklet.moved_s - tracklet.detected_s < MAX_DETECTION_AGE_S
    if tracklet.classes.label != "person" or not (is_recent and xyxy.is_upright(box)):
        return False
    upper = mask[xyxy.slices((left, top, right, (top + bottom) / 2))]
    return tracklet.misses == 0 and int(np.count_nonzero(upper)) > MIN_UPPER_FILL * upper.size


def _split(region: Region, standing: Sequence[Tracklet], mask: Image) -> Region | None:
    """If there is a body, the region's box shrinks to what is left without it."""
    boxes = [tracklet.expected for tracklet in standing]
    if xyxy.area(region.box) < MIN_ROOM * max(map(xyxy.area, boxes)):
        return None
    own = mask & xyxy.mask_of([blob.box for blob in region.blobs], mask.shape)
    outside = cv2.morphologyEx(own & ~xyxy.mask_of(boxes, mask.shape), cv2.MORPH_OPEN, _OPENING)
    min_px = MIN_BODY_SHARE * min(np.count_nonzero(own[xyxy.slices(box)]) for box in boxes)
    if cv2.countNonZero(outside) < max(min_px, 1):
        return None
    x, y, width, height = cv2.boundingRect(outside)
    statistics = cv2.connectedComponentsWithStats(outside[y : y + height, x : x + width])[2][1:]
    left, top, width, height, area_px = statistics[statistics[:, -1].argmax()].tolist()
    box = x + left, y + top, x + left + width, y + top + height
    is_low = xyxy.centre(box).imag > min(xyxy.centre(each).imag for each in boxes)
    if xyxy.is_upright(box) or area_px < min_px or not is_low:
        return None
    left, top, width, height = cv2.boundingRect(own & ~xyxy.mask_of([box], mask.shape, 1))
    if not width:
        return None
    region.box = left, top, left + width, top + height
    blob = replace(max(region.blobs, key=lambda blob: blob.area_px), box=box, area_px=area_px)
    return Region([blob], box, region.still_s, parent=standing[0])
