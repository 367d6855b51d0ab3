"""When a tentative track is confirmed, when a track ends, and when the detector is asked about it.

A track is confirmed when the detector names it or its blob has moved as an object does, so the
detector's silence hides no mover. A person is kept until they are seen to leave.
"""

import math

from appliance import xyxy
from appliance.observation import Blob
from appliance.tracking.classes import VERIFIED_SCORE
from appliance.tracking.matching import SURE_SCORE, Region
from appliance.tracking.measurement import FIT_IOU
from appliance.tracking.tracklet import EXIT_S, MAX_MISSES, RESTING_S, Step, Tracklet

# Confirmation. A salient blob must move for this long, which is three frames; a large new one less.
CONFIRM_S = 0.19
LARGE_PX = 150
# Among clutter it must also get somewhere, unless it has this area.
NEAR_PX = 600
# For so long after a vehicle has driven by, what comes in large is confirmed at once.
TRAFFIC_S = 5.0
# Any other must travel this far and long in one direction. It may be travelling from the last.
TRAVEL_PX = 10.0
TRAVEL_S = 0.5
MIN_TRAVEL_PX = 3.0
# What splits from a track and lies still waits until the gate could have found it to be a ghost.
STILL_CONFIRM_S = 1.1
# Someone who only stirs gives evidence slowly, and has this long to give enough.
MAX_TENTATIVE_S = 10.0

# Lifetimes. A hidden track coasts for this long; one that is young or at the border for less.
MAX_COAST_S = 2.0
MIN_COAST_S = 0.4
# What is neither a person nor held becomes background after standing this long.
PARKED_S = 60.0
# An unnamed track ends when its blob has not looked like an object for this long.
MAX_UNLIKE_S = 1.0
# What waves in one place over dynamic background, undetected, is foliage. A sure person must
# have done so without a pause for this long.
MAX_WAVING_S = 10.0
# Someone whom the background model holds is kept for this long after their last sign of life.
UNDETECTED_S = 60.0
# Below this share of the brightness in which someone was last seen, it is too dark to tell.
DARK_SHARE = 0.6
# A person's track that comes to rest soon after the border, with under this share of the
# foreground that it had there, has stayed with a chair or a ghost while they went out.
MAX_RESIDUE_SHARE = 0.6

# Seconds between passes of the detector: while there is a question, for a mover about which
# there is none, and for what is still. Every pass that settles nothing lengthens the first.
QUESTION_S = 0.13
MOVING_RECHECK_S = 1.0
STILL_RECHECK_S = 10.0
BACK_OFF = 1.35


def is_proven(step: Step, tracklet: Tracklet, region: Region | None) -> bool:
    """Whether a tentative track is an object."""
    time_s, classes, blob = step.time_s, tracklet.classes, tracklet.blob
    if classes.label:
        return True
    found = tracklet.detection
    is_mover = blob is not None and blob.is_mover and time_s > tracklet.born_s
    is_mover &= not (blob and _is_like_clutter(step, blob))
    if found and found.is_foreground and is_mover and found.scores[0] >= VERIFIED_SCORE:
        return True
    # Of those that share a blob, it speaks for the oldest, unless one is confirmed.
    if not (region and blob) or tracklet is not min(
        region.tracklets, key=lambda t: (not t.id, t.born_s)
    ):
        return False
    if tracklet.has_arrived and blob.may_start:
        return True
    if tracklet.is_resting(time_s):
        is_lasting = blob.is_object and time_s - tracklet.born_s >= STILL_CONFIRM_S
        return is_lasting and (tracklet.parent_id > 0 or blob.was_carried)
    if not blob.is_salient:
        return False
    min_score = VERIFIED_SCORE if blob.is_cluttered else SURE_SCORE
    if found and found.is_foreground and max(found.scores) >= min_score:
        return True
    is_sudden = time_s - tracklet.born_s < TRAVEL_S
    confirm_s = CONFIRM_S * (math.sqrt(min(LARGE_PX / blob.area_px, 1)) if is_sudden else 1)
    # What comes in over the border only grows at first.
    is_entering = blob.area_px >= LARGE_PX and step.is_at_border(blob.box)
    is_plausible = (
        not blob.is_cluttered
        or blob.area_px >= NEAR_PX
        or tracklet.has_gone(MIN_TRAVEL_PX)
        or (is_entering and tracklet.moving_s >= CONFIRM_S)
    )
    has_lasted = is_plausible and tracklet.moving_s >= confirm_s
    return not blob.is_foliage and (
        has_lasted or (is_entering and time_s - step.traffic_s < TRAFFIC_S)
    )


def survives(step: Step, tracklet: Tracklet, region: Region) -> bool:
    """Weighs the region as evidence for a track in it, and says whether the track goes on."""
    blob = max(region.blobs, key=lambda blob: blob.area_px)
    _weigh(step, tracklet, blob)
    return not (_is_background(step, tracklet, blob) or _has_exited(step, tracklet, region))


def _weigh(step: Step, tracklet: Tracklet, blob: Blob) -> None:
    time_s, tracklet.blob = step.time_s, blob
    if time_s > tracklet.born_s:
        credit_s = min(step.length_s, CONFIRM_S / 2) * (1 if blob.is_mover else -1)
        tracklet.moving_s = min(max(tracklet.moving_s + credit_s, 0), 2 * TRAVEL_S)
    is_like_clutter = _is_like_clutter(step, blob)
    if blob.is_object and not is_like_clutter:
        tracklet.object_s = time_s
    if tracklet.is_resting(time_s) or tracklet.moving_s >= TRAVEL_S:
        tracklet.waving_since_s = time_s
    # A confirmed track is searched for so widely that it can hop from one streak to the next.
    if tracklet.moving_s >= TRAVEL_S and not (is_like_clutter and tracklet.id):
        tracklet.has_arrived |= tracklet.has_gone(TRAVEL_PX)
    if not tracklet.id and tracklet.misses >= 2:
        tracklet.detected_s, tracklet.is_in_background = -math.inf, False


def _is_background(step: Step, tracklet: Tracklet, blob: Blob) -> bool:
    """Whether it is parked, is foliage, rain or snow, or is only light."""
    if not tracklet.id or tracklet.is_held_by_rule:
        return False
    time_s, classes = step.time_s, tracklet.classes
    is_resting = tracklet.is_resting(time_s)
    if is_resting and classes.label != "person" and time_s - tracklet.settled_s > PARKED_S:
        step.feedback.released.append(tracklet.box)
        return True
    is_waving = blob.is_dynamic and not (is_resting or tracklet.has_gone(MIN_TRAVEL_PX))
    if classes.label == "person" and classes.is_sure:
        is_weak = time_s - tracklet.waving_since_s > MAX_WAVING_S
    else:
        is_weak = classes.label is None or not tracklet.moving_s
    if is_waving and is_weak and tracklet.misses >= MAX_MISSES:
        step.feedback.foliage.append(tracklet.box)
        return True
    is_unseen = not tracklet.was_detected and tracklet.misses >= MAX_MISSES
    if is_unseen and not tracklet.has_arrived and _is_like_clutter(step, blob):
        return True
    is_trusted = classes.label is not None or (tracklet.has_arrived and not is_waving)
    return not is_trusted and time_s - tracklet.object_s >= MAX_UNLIKE_S


def _is_like_clutter(step: Step, blob: Blob) -> bool:
    """A small mover that does not stand out from those that have lately come and gone."""
    is_faint = blob.is_mover and not blob.is_salient and blob.area_px < LARGE_PX
    return blob.is_cluttered and is_faint and step.is_stormy


def _has_exited(step: Step, tracklet: Tracklet, region: Region) -> bool:
    time_s, area_px = step.time_s, sum(blob.area_px for blob in region.blobs)
    if step.is_at_border(region.box):
        # A ghost in the blob hides that its owner is walking.
        may_walk = time_s - tracklet.settled_s < EXIT_S or not tracklet.has_left_origin
        if region.still_s == 0 and may_walk and not tracklet.is_resting(time_s):
            is_same_visit = time_s - tracklet.border_s < EXIT_S
            tracklet.border_px = max(area_px, tracklet.border_px * is_same_visit)
            tracklet.border_s = time_s
        return False
    if not tracklet.is_in_doubt or tracklet.is_pinned:
        return False
    if area_px >= MAX_RESIDUE_SHARE * tracklet.border_px:
        tracklet.border_s = -math.inf
        return False
    return tracklet.inspected_s > tracklet.moved_s + RESTING_S + QUESTION_S


def coast(step: Step, tracklet: Tracklet) -> bool:
    """Moves on a track that was not measured, and says whether it goes on."""
    time_s = step.time_s
    unseen_s = time_s - tracklet.seen_s
    if not tracklet.id:
        if tracklet.was_detected:
            tracklet.stay()
            return tracklet.misses < MAX_MISSES and unseen_s < MAX_TENTATIVE_S
        if tracklet.blob and not (tracklet.blob.still_s or tracklet.has_gone(MIN_TRAVEL_PX)):
            step.feedback.transient.append(tracklet.blob)
        return False

    is_standing = tracklet.is_held and not tracklet.is_travelling(tracklet.seen_s)
    is_recent = time_s - max(tracklet.verified_s, tracklet.moved_s, tracklet.born_s) < UNDETECTED_S
    tracklet.is_hidden = not (is_standing and tracklet.is_in_background and is_recent)
    is_dark = step.brightness < DARK_SHARE * tracklet.brightness
    if not tracklet.is_hidden or tracklet.is_pinned or (is_standing and is_dark):
        tracklet.stay()
        return True
    if tracklet.has_travelled:
        tracklet.box = tracklet.expected
    else:
        tracklet.stay()
    coast_s = min(max(tracklet.seen_s - tracklet.born_s, MIN_COAST_S), MAX_COAST_S)
    has_left = tracklet.has_travelled and step.is_at_border(tracklet.box)
    if unseen_s < (MIN_COAST_S if has_left else coast_s):
        return True
    tracklet.may_return = not has_left
    return False


def recheck_s(step: Step, tracklet: Tracklet, region: Region | None) -> float:
    """How long after the detector's last pass over a track the next one is due."""
    is_new = not (tracklet.id or tracklet.was_detected)
    if is_new and not (region and _is_worth_a_pass(step, tracklet, region.blobs[0])):
        return math.inf
    is_resting, classes = tracklet.is_resting(step.time_s), tracklet.classes
    limit_s = STILL_RECHECK_S if is_resting else MOVING_RECHECK_S
    if is_resting and tracklet.is_in_doubt and tracklet.inspected_s < tracklet.moved_s + 1:
        return QUESTION_S
    if classes.label is None or not tracklet.id:
        return _backed_off(classes.passes - MAX_MISSES, 2 * limit_s)
    if region is None:
        is_question = not tracklet.is_in_background or tracklet.misses > 0
    else:
        is_shared = len(region.tracklets) > 1
        is_unfit = xyxy.iou(tracklet.expected, region.box) < FIT_IOU
        is_question = not is_resting and (is_shared or is_unfit)
    if is_question:
        return _backed_off(tracklet.misses, limit_s)
    return limit_s if classes.is_sure else limit_s / 3


def _is_worth_a_pass(step: Step, tracklet: Tracklet, blob: Blob) -> bool:
    """Of a tentative track. Snow would use up the budget, and leave none for whoever is in it."""
    if tracklet.is_precipitation:
        return False
    if _is_like_clutter(step, blob):
        return tracklet.has_gone(MIN_TRAVEL_PX)
    return blob.is_salient or (blob.is_mover and tracklet.moving_s > 0)


def _backed_off(passes: int, limit_s: float) -> float:
    return min(QUESTION_S * BACK_OFF ** min(max(passes, 0), 20), limit_s)
