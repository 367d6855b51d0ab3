"""Which box measures a track in this frame: its detection, its blob, or its share of one.

A detection holds the whole body but comes only now and then. In between, the blob moves the track.
"""

import math
from collections.abc import Sequence

from appliance import xyxy
from appliance.observation import DetectedObject
from appliance.tracking.classes import BACKGROUND_SCORE
from appliance.tracking.matching import SURE_SCORE, Region
from appliance.tracking.tracklet import BORDER_PX, MAX_MISSES, Step, Tracklet
from appliance.xyxy import Xyxy

# Occlusion. An unnamed track in a shared blob was a fragment, unless it has been alone for this
# long, or for the second time if it split from another in that blob.
MIN_ALONE_S = 0.5
MIN_CHILD_ALONE_S = 2.0
# A blob this much wider or taller than its largest track has room for another. With no room and
# no detection, a mover is believed to be hidden in it for so long.
ROOM = 1.25
MAX_OCCLUDED_S = 3.0
# Two movers cross while this much of one is behind the other, for up to so long. A detection is
# then clearly of one if it fits it at this IoU, and by this much better than the other.
MIN_CROSSING_OVERLAP = 0.15
MAX_CROSSING_S = 2.0
CLEAR_IOU = 0.6
CLEAR_LEAD = 0.4
# A resting object's pixels change for so long after a passer-by or the dark has left it.
UNCOVERING_S = 1.0
# A box that is partly inferred has so many times the noise of a measured one.
INFERRED_NOISE = 2.5
# A crossing ends when the top of a detection is lower by this share of the height, as in a fall.
MIN_DROP = 0.15
# A box fits a track at this IoU. One with under this share of its area is only a part of it.
FIT_IOU = 0.6
PART_SHARE = 0.4


def measure(step: Step, region: Region) -> None:
    """Moves the region's tracks on, and drops those that were only fragments of the others."""
    if len(region.tracklets) > 1:
        region.tracklets = _distinct(step, region)
    if len(region.tracklets) > 1:
        _measure_shared(step, region)
    else:
        _measure_alone(step, region.tracklets[0], region)
    for tracklet in region.tracklets:
        if tracklet.is_in_background and not tracklet.detection:
            # Once much of them has changed, the background no longer says that they are there.
            covered_px = sum(
                blob.area_px * xyxy.intersection(blob.box, tracklet.box) / xyxy.area(blob.box)
                for blob in region.blobs
            )
            tracklet.is_in_background = covered_px < PART_SHARE * xyxy.area(tracklet.box)


def measure_without_blob(step: Step, tracklet: Tracklet) -> bool:
    """Whether a detection alone shows where it is."""
    found = tracklet.detection
    if not found or max(found.scores) < BACKGROUND_SCORE:
        return False
    if not (found.is_stirring or found.is_foreground or tracklet.is_in_background):
        return False
    if found.still_s == 0:
        tracklet.moved_s = step.time_s
    tracklet.correct(_whole_box(tracklet, found), step.time_s)
    if not tracklet.is_travelling(step.time_s):
        tracklet.stay()
    return True


def _measure_alone(step: Step, tracklet: Tracklet, region: Region) -> None:
    time_s, box, found = step.time_s, region.box, tracklet.detection
    if tracklet.is_hidden:
        tracklet.occluded_s = time_s
    is_uncovered = tracklet.is_resting(time_s) and time_s - tracklet.occluded_s < UNCOVERING_S
    is_uncovered &= PART_SHARE * xyxy.area(box) < xyxy.area(tracklet.box)
    if region.still_s == 0 and not is_uncovered:
        tracklet.moved_s = time_s
    tracklet.alone_s += step.length_s
    tracklet.distinct_s = tracklet.clear_s = time_s
    is_part = xyxy.area(box) < PART_SHARE * xyxy.area(tracklet.expected)
    # The detector boxes those who stand well, and a blob is better for those who lie.
    is_person = tracklet.classes.label == "person" or not tracklet.id
    is_better = found and is_person and xyxy.is_upright(found.box)
    if tracklet.is_pinned and time_s - tracklet.moved_s > UNCOVERING_S:
        # Failing light takes parts of it away, but it has not moved.
        box = tracklet.box
    elif found and max(found.scores) >= SURE_SCORE and (is_better or is_part):
        offset = [detected - own for detected, own in zip(found.box, box, strict=True)]
        box, tracklet.offset = _whole_box(tracklet, found), None if is_part else offset
    elif is_part and tracklet.is_in_background and not tracklet.is_travelling(time_s):
        box = tracklet.box
    elif tracklet.offset:
        shifted = [own + offset for own, offset in zip(box, tracklet.offset, strict=True)]
        if xyxy.iou(shifted, tracklet.expected) > xyxy.iou(box, tracklet.expected):
            box = shifted
        else:
            tracklet.offset = None
    tracklet.correct(_beyond_border(step, tracklet, box), time_s)


def _whole_box(tracklet: Tracklet, found: DetectedObject) -> Xyxy:
    """A narrow window shows only the head and shoulders of someone who has not moved."""
    box = tracklet.box
    is_part = xyxy.area(found.box) < FIT_IOU * xyxy.area(box) and xyxy.overlap(found.box, box) > 0.8
    return box if is_part and not found.is_foreground else found.box


def _beyond_border(step: Step, tracklet: Tracklet, box: Xyxy) -> Xyxy:
    """A side at the picture's edge is not measured, so someone who walks out goes on."""
    (left, top, right, bottom), expected = box, tracklet.expected
    if tracklet.classes.label == "person" and tracklet.is_travelling(step.time_s):
        width = expected[2] - expected[0]
        if left <= BORDER_PX:
            left = min(left, max(expected[0], right - width))
        elif right >= step.shape[1] - BORDER_PX:
            right = max(right, min(expected[2], left + width))
    return left, top, right, bottom


def _distinct(step: Step, region: Region) -> list[Tracklet]:
    """The region's tracks, less those that were never objects of their own."""
    time_s, members = step.time_s, region.tracklets

    def is_established(tracklet: Tracklet) -> bool:
        if tracklet.is_pinned or tracklet.classes.is_sure:
            return True
        if tracklet.was_detected and tracklet.misses < (MAX_MISSES if tracklet.id else 1):
            return True
        is_child = any(other.id and other.id == tracklet.parent_id for other in members)
        has_faded = xyxy.area(tracklet.box) < PART_SHARE * xyxy.area(tracklet.origin)
        return (
            tracklet.id > 0
            and tracklet.alone_s >= (MIN_CHILD_ALONE_S if is_child else MIN_ALONE_S)
            and (tracklet.has_travelled or not has_faded)
        )

    senior = max(members, key=lambda t: (t.is_pinned, t.id > 0, xyxy.area(t.expected)))
    kept = [tracklet for tracklet in members if is_established(tracklet)]
    if senior not in kept and not any(tracklet.id for tracklet in kept):
        kept.append(senior)
    has_room = any(
        region.box[axis + 2] - region.box[axis]
        > ROOM * max(t.expected[axis + 2] - t.expected[axis] for t in members)
        for axis in (0, 1)
    )
    for tracklet in kept:
        may_be_there = has_room and tracklet.misses < 3 * MAX_MISSES
        if may_be_there or tracklet.is_pinned or tracklet.is_resting(time_s):
            tracklet.distinct_s = time_s
    return [t for t in kept if time_s - t.distinct_s < MAX_OCCLUDED_S] or [senior]


def _measure_shared(step: Step, region: Region) -> None:
    time_s, members = step.time_s, region.tracklets
    *others, largest = sorted(members, key=lambda tracklet: xyxy.area(tracklet.expected))
    small_px = PART_SHARE * xyxy.area(largest.expected)
    is_dominant = all(
        not t.id or (t.is_resting(time_s) and xyxy.area(t.expected) < small_px) for t in others
    )
    all_rest = all(tracklet.is_resting(time_s) for tracklet in members)
    predicted = {t: t.filter.box for t in members if t.id and not t.is_resting(time_s)}
    for tracklet, box in zip(members, _arrange(members, region.box), strict=True):
        found, is_resting = tracklet.detection, tracklet.is_resting(time_s)
        tracklet.offset, tracklet.occluded_s = None, time_s
        # What moves across a resting object is the passer-by.
        has_shifted = found and xyxy.iou(found.box, tracklet.box) < FIT_IOU
        is_active = not is_resting or has_shifted or (all_rest and tracklet is largest)
        if is_active and (found.still_s if found else region.still_s) == 0:
            tracklet.moved_s = time_s
        if _is_crossing(step, tracklet, predicted):
            tracklet.filter.keep_inside(region.box)
            tracklet.correct(tracklet.filter.box, time_s, math.inf)
        elif found and (is_active or max(found.scores) >= SURE_SCORE):
            tracklet.correct(found.box, time_s)
        elif is_dominant and tracklet is largest:
            tracklet.correct(region.box, time_s)
        elif is_resting or tracklet.is_in_background or tracklet.is_pinned:
            tracklet.stay()
            tracklet.correct(tracklet.box, time_s)
        else:
            tracklet.correct(box, time_s, INFERRED_NOISE)


def _is_crossing(step: Step, tracklet: Tracklet, predicted: dict[Tracklet, Xyxy]) -> bool:
    """Whether it is so far across another mover that only its prediction tells them apart.

    A detection then often holds both, and would pull it off its course.
    """
    own = predicted.get(tracklet)
    if own is None or tracklet.is_pinned or not tracklet.has_travelled:
        return False
    others = [box for other, box in predicted.items() if other is not tracklet]
    if all(xyxy.overlap(own, box) < MIN_CROSSING_OVERLAP for box in others):
        tracklet.clear_s = step.time_s
        return False
    if found := tracklet.detection:
        rival = max(xyxy.iou(found.box, box) for box in others)
        is_going_down = found.box[1] - own[1] > MIN_DROP * (own[3] - own[1])
        if is_going_down or xyxy.iou(found.box, own) > max(CLEAR_IOU, rival + CLEAR_LEAD):
            tracklet.clear_s = step.time_s
            return False
    return step.time_s - tracklet.clear_s < MAX_CROSSING_S


def _arrange(tracklets: Sequence[Tracklet], region: Xyxy) -> list[Xyxy]:
    """Boxes of the expected sizes inside a shared region, with the outermost at its sides."""
    boxes = [list(tracklet.expected) for tracklet in tracklets]
    for axis in (0, 1):
        low, high = region[axis], region[axis + 2]
        sides = [min(box[axis + 2] - box[axis], high - low) for box in boxes]
        starts = [(b[axis] + b[axis + 2] - side) / 2 for b, side in zip(boxes, sides, strict=True)]
        ends = [start + side for start, side in zip(starts, sides, strict=True)]
        first, last = starts.index(min(starts)), ends.index(max(ends))
        if first != last:
            starts[first], starts[last] = low, high - sides[last]
        else:
            starts[first], sides[first] = low, high - low
        for box, start, side in zip(boxes, starts, sides, strict=True):
            box[axis] = min(max(start, low), high - side)
            box[axis + 2] = box[axis] + side
    return list(boxes)
