"""Multi-object tracking: blobs and detections in, tracks out. It sees no pixels.

Each frame, `predict` says where the detector would settle a question, and `update` takes its
answers. A track is tentative until the detector finds it or its blob has moved as an object does,
so the detector's silence hides no mover. Boxes are in pixels of the thumbnail.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from appliance import xyxy
from appliance.geometry import Box
from appliance.observation import (
    MAX_LOST_S,
    Blob,
    DetectedObject,
    Detections,
    Foreground,
    Hints,
    Prediction,
    Track,
    TrackFeedback,
)
from appliance.tracking.classes import BACKGROUND_SCORE
from appliance.tracking.matching import (
    SURE_SCORE,
    Region,
    arrange,
    match_blobs,
    match_detections,
    match_lost,
)
from appliance.tracking.tracklet import Tracklet
from appliance.xyxy import Xyxy

# Confirmation. A salient blob must move for this long, which is three frames; a large one less.
CONFIRM_S = 0.19
LARGE_PX = 150
# Any other must travel this far and long in one direction. It may be travelling from the last.
TRAVEL_PX = 10.0
TRAVEL_S = 0.5
MIN_TRAVEL_PX = 3.0
# What splits from a track and lies still waits until the gate could have found it to be a ghost.
STILL_CONFIRM_S = 1.1
# A detection starts a track from this score, unless it shares this much of the smaller box with
# a track that has its own detection, or half as much with one that has none.
MIN_NEW_SCORE = 0.5
MAX_NEW_OVERLAP = 0.6
# The background model starts from a picture that holds whatever is found this soon after it.
FIRST_PICTURE_S = 1.0

# Lifetimes. A hidden track coasts for this long; a young one for no longer than it was seen.
MAX_COAST_S = 2.0
MIN_COAST_S = 0.4
# One that vanishes this near to the border has left, and coasts for the shorter time.
BORDER_PX = 2
# What is neither a person nor held becomes background after standing this long.
PARKED_S = 60.0
# An unnamed track ends when its blob has not looked like an object for this long...
MAX_UNLIKE_S = 1.0
# ...or when it stirs in one place over dynamic background, and so many passes found nothing.
MAX_MISSES = 3
# Someone whom the background model holds is kept for this long after their last detection.
UNDETECTED_S = 60.0
# Below this share of the brightness in which someone was last seen, it is too dark to tell.
DARK_SHARE = 0.6
# A track may trail a ghost until it has left its first box, or has lived for this long.
MAX_GHOST_S = 6.0

# Occlusion. An unnamed track in a shared blob was a fragment, unless it has been alone for this
# long, or for the second time if it split from another in that blob.
MIN_ALONE_S = 0.5
MIN_CHILD_ALONE_S = 2.0
# A blob this much wider or taller than its largest track has room for another. With no room and
# no detection, a mover is believed to be hidden in it for so long.
ROOM = 1.25
MAX_OCCLUDED_S = 3.0
# A resting object's pixels change for so long after a passer-by or the dark has left it.
UNCOVERING_S = 1.0
# A box that is partly inferred has so many times the noise of a measured one.
INFERRED_NOISE = 2.5
# A box fits a track at this IoU. One with under this share of its area is only a part of it.
FIT_IOU = 0.6
PART_SHARE = 0.4

# Seconds between passes of the detector: while there is a question, for a mover about which
# there is none, and for what is still. Every pass that settles nothing lengthens the first.
QUESTION_S = 0.13
MOVING_RECHECK_S = 1.0
STILL_RECHECK_S = 10.0
BACK_OFF = 1.35


class Tracker:
    def __init__(self) -> None:
        self._tracklets: list[Tracklet] = []
        self._lost: list[Tracklet] = []
        """No longer given out, but a new track may still take over the identity."""
        self._regions: list[Region] = []
        self._ids = itertools.count(1)
        self._time_s = self._step_s = self._started_s = 0.0
        self._foreground = Foreground((), (), 0.0)
        self._hints = Hints()
        self._tracks: tuple[Track, ...] = ()
        self.feedback = TrackFeedback()
        """What the last update means for the background model."""

    def extrapolate(self, time_s: float) -> tuple[Track, ...]:
        """The tracks at a later frame that is not measured."""
        return tuple(_extrapolated(track, self._time_s, time_s) for track in self._tracks)

    def predict(self, time_s: float, foreground: Foreground) -> list[Xyxy]:
        """Returns where a pass of the detector is due, the most overdue first."""
        self._step_s, self._time_s, self._foreground = time_s - self._time_s, time_s, foreground
        if foreground.is_new:
            self._tracklets, self._lost, self._started_s = [], [], time_s
        for tracklet in self._tracklets:
            tracklet.predict(self._step_s)
        self._regions = match_blobs(self._tracklets, foreground.blobs, time_s)
        homes = {tracklet: region for region in self._regions for tracklet in region.tracklets}
        due = []
        for tracklet in self._tracklets:
            region, box = homes.get(tracklet), tracklet.expected
            waited_s = min(time_s - tracklet.inspected_s, STILL_RECHECK_S * 2)
            if (overdue := waited_s / _recheck_s(tracklet, region, time_s)) >= 1:
                is_alone = region and len(region.tracklets) == 1
                if region and (is_alone or xyxy.length(region.box) < 2 * xyxy.length(box)):
                    box = xyxy.union(box, region.box)
                due.append((overdue, box))
        return [box for _, box in sorted(due, key=lambda entry: -entry[0])]

    def update(
        self, detections: Detections, hints: Hints, predictions: Mapping[int, Prediction]
    ) -> tuple[Track, ...]:
        self._hints, self.feedback = hints, TrackFeedback()
        time_s, regions = self._time_s, self._regions
        if detections.objects:
            self._start_detected(match_detections(self._tracklets, detections.objects))
            regions = match_blobs(self._tracklets, self._foreground.blobs, time_s)
        for tracklet in self._tracklets:
            self._classify(tracklet, detections, predictions.get(tracklet.id))

        self._lost = [t for t in self._lost if time_s - t.seen_s < MAX_LOST_S]
        matched = {tracklet for region in regions for tracklet in region.tracklets}
        kept = [t for t in self._tracklets if t not in matched and self._follow_unmatched(t)]
        for region in regions:
            self._follow_region(region)
            kept += region.tracklets
        self._tracklets = sorted(kept, key=lambda tracklet: tracklet.born_s)
        homes = {tracklet: region for region in regions for tracklet in region.tracklets}
        for tracklet in [t for t in self._tracklets if not t.id]:
            if self._is_proven(tracklet, homes.get(tracklet)):
                self._confirm(tracklet)

        for region in regions:
            self._report_region(region)
        for tracklet in self._tracklets:
            self._report(tracklet)
        self._tracks = tuple(t.as_track(self._foreground.shape) for t in self._tracklets if t.id)
        return self._tracks

    def _start_detected(self, detections: Sequence[DetectedObject]) -> None:
        """A still picture is weak evidence, so a detection needs foreground or movement."""
        for found in detections:
            score, area = max(found.scores), xyxy.area(found.box)
            known = [t for t in self._tracklets if t.id or t.detection]
            if found.is_foreground:
                is_new = score >= MIN_NEW_SCORE and found.still_s == 0
                is_new = is_new and not any(_explains(tracklet, found) for tracklet in known)
            else:
                # Whatever passes a coat on a chair makes it seem to stir.
                is_new = found.is_stirring and found.scores[0] >= max(score, BACKGROUND_SCORE)
                is_new = is_new and not any(
                    xyxy.intersection(t.expected, found.box) > area / 10
                    for t in known
                    if t.classes.label or t.detection or t.has_travelled
                )
            if is_new and found.may_start:
                self._tracklets.append(tracklet := Tracklet(found.box, self._time_s, found.still_s))
                tracklet.detection = found

    def _classify(
        self, tracklet: Tracklet, detections: Detections, prediction: Prediction | None
    ) -> None:
        time_s, found = self._time_s, tracklet.detection
        if found:
            if not (tracklet.was_detected or tracklet.has_left_origin):
                tracklet.origin = found.box if not tracklet.has_travelled else tracklet.origin
                if tracklet.born_s - self._started_s < FIRST_PICTURE_S or not found.is_foreground:
                    tracklet.ghost = xyxy.union(tracklet.origin, found.box)
            tracklet.inspected_s = tracklet.detected_s = tracklet.distinct_s = time_s
            tracklet.misses = 0
            has_travelled = tracklet.has_travelled and found.is_foreground
            if has_travelled or found.is_stirring or (found.is_foreground and found.still_s == 0):
                tracklet.classes.add(found.scores, has_travelled)
            is_in_background = tracklet.is_in_background or not found.is_foreground
            tracklet.is_in_background = is_in_background and not tracklet.has_left_origin
        elif detections.covers(tracklet.expected):
            tracklet.inspected_s, tracklet.offset = time_s, None
            tracklet.misses += 1
            tracklet.classes.add((0.0, 0.0, 0.0), tracklet.has_travelled)
        if prediction and prediction.actions and not tracklet.is_resting(time_s):
            tracklet.classes.vote(prediction.person_score)

    def _follow_region(self, region: Region) -> None:
        if len(region.tracklets) > 1:
            region.tracklets = self._distinct(region)
        if len(region.tracklets) > 1:
            self._follow_shared(region)
        elif region.tracklets:
            self._follow_alone(region.tracklets[0], region)
        elif region.blobs[0].may_start:
            parent_id = region.parent.id if region.parent else 0
            region.tracklets = [Tracklet(region.box, self._time_s, region.still_s, parent_id)]
        blob = max(region.blobs, key=lambda blob: blob.area_px)
        region.tracklets = [t for t in region.tracklets if self._take_blob(t, blob)]

    def _follow_alone(self, tracklet: Tracklet, region: Region) -> None:
        time_s, box, found = self._time_s, region.box, tracklet.detection
        if tracklet.is_hidden:
            tracklet.occluded_s = time_s
        is_uncovered = tracklet.is_resting(time_s) and time_s - tracklet.occluded_s < UNCOVERING_S
        if region.still_s == 0 and not is_uncovered:
            tracklet.moved_s = time_s
        tracklet.alone_s += self._step_s
        tracklet.distinct_s = time_s
        is_part = xyxy.area(box) < PART_SHARE * xyxy.area(tracklet.expected)
        # The detector boxes those who stand well, and a blob is better for those who lie.
        is_better = found and tracklet.classes.label and xyxy.is_upright(found.box)
        if not found and sum(blob.area_px for blob in region.blobs) > PART_SHARE * xyxy.area(
            tracklet.expected
        ):
            tracklet.is_in_background = False
        if tracklet.id in self._hints.pin and time_s - tracklet.moved_s > UNCOVERING_S:
            # Failing light takes parts of it away, but it has not moved.
            box = tracklet.box
        elif (
            found and max(found.scores) >= SURE_SCORE and (is_better or is_part or not tracklet.id)
        ):
            offset = [detected - own for detected, own in zip(found.box, box, strict=True)]
            box, tracklet.offset = found.box, None if is_part else offset
        elif is_part and tracklet.is_in_background and not tracklet.is_travelling(time_s):
            box = tracklet.box
        elif tracklet.offset:
            shifted = [own + offset for own, offset in zip(box, tracklet.offset, strict=True)]
            if xyxy.iou(shifted, tracklet.expected) > xyxy.iou(box, tracklet.expected):
                box = shifted
            else:
                tracklet.offset = None
        tracklet.correct(self._beyond_border(tracklet, box), time_s)

    def _beyond_border(self, tracklet: Tracklet, box: Xyxy) -> Xyxy:
        """A side at the picture's edge is not measured, so someone who walks out goes on."""
        (left, top, right, bottom), expected = box, tracklet.expected
        if tracklet.classes.label == "person" and tracklet.is_travelling(self._time_s):
            width = expected[2] - expected[0]
            if left <= BORDER_PX:
                left = min(left, max(expected[0], right - width))
            elif right >= self._foreground.shape[1] - BORDER_PX:
                right = max(right, min(expected[2], left + width))
        return left, top, right, bottom

    def _distinct(self, region: Region) -> list[Tracklet]:
        """The region's tracks, less those that were never objects of their own."""
        time_s, pinned, members = self._time_s, self._hints.pin, region.tracklets

        def is_established(tracklet: Tracklet) -> bool:
            if tracklet.id in pinned or tracklet.classes.is_sure:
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

        senior = max(members, key=lambda t: (t.id in pinned, t.id > 0, xyxy.area(t.expected)))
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
            if may_be_there or tracklet.id in pinned or tracklet.is_resting(time_s):
                tracklet.distinct_s = time_s
        return [t for t in kept if time_s - t.distinct_s < MAX_OCCLUDED_S] or [senior]

    def _follow_shared(self, region: Region) -> None:
        time_s, members = self._time_s, region.tracklets
        *others, largest = sorted(members, key=lambda tracklet: xyxy.area(tracklet.expected))
        small_px = PART_SHARE * xyxy.area(largest.expected)
        is_dominant = all(
            not t.id or (t.is_resting(time_s) and xyxy.area(t.expected) < small_px) for t in others
        )
        all_rest = all(tracklet.is_resting(time_s) for tracklet in members)
        for tracklet, box in zip(members, arrange(members, region.box), strict=True):
            found, is_resting = tracklet.detection, tracklet.is_resting(time_s)
            tracklet.offset, tracklet.occluded_s = None, time_s
            # What moves across a resting object is the passer-by.
            has_shifted = found and xyxy.iou(found.box, tracklet.box) < FIT_IOU
            is_active = not is_resting or has_shifted or (all_rest and tracklet is largest)
            if is_active and (found.still_s if found else region.still_s) == 0:
                tracklet.moved_s = time_s
            if found and (is_active or max(found.scores) >= SURE_SCORE):
                tracklet.correct(found.box, time_s)
            elif is_dominant and tracklet is largest:
                tracklet.correct(region.box, time_s)
            elif is_resting or tracklet.is_in_background:
                tracklet.stay()
                tracklet.correct(tracklet.box, time_s)
            else:
                tracklet.correct(box, time_s, INFERRED_NOISE)

    def _follow_unmatched(self, tracklet: Tracklet) -> bool:
        """Moves on a track that has no blob, and says whether it goes on."""
        time_s, found = self._time_s, tracklet.detection
        tracklet.touching = ()
        if found and max(found.scores) >= BACKGROUND_SCORE:
            if found.still_s == 0:
                tracklet.moved_s = time_s
            tracklet.correct(found.box, time_s)
            if not tracklet.is_travelling(time_s):
                tracklet.stay()
            return tracklet.id > 0 or time_s - tracklet.born_s < MAX_COAST_S
        unseen_s = time_s - tracklet.seen_s
        if not tracklet.id:
            if tracklet.was_detected:
                tracklet.stay()
                return tracklet.misses < 2 and unseen_s < MAX_COAST_S
            if tracklet.blob and not (tracklet.blob.still_s or tracklet.has_gone(MIN_TRAVEL_PX)):
                self.feedback.transient.append(tracklet.blob)
            return False

        is_standing = self._is_held(tracklet) and not tracklet.is_travelling(tracklet.seen_s)
        is_recent = time_s - tracklet.detected_s < UNDETECTED_S
        tracklet.is_hidden = not (is_standing and tracklet.is_in_background and is_recent)
        is_dark = self._foreground.brightness < DARK_SHARE * tracklet.brightness
        if not tracklet.is_hidden or tracklet.id in self._hints.pin or (is_standing and is_dark):
            tracklet.stay()
            return True
        if tracklet.has_travelled:
            tracklet.box = tracklet.expected
        else:
            tracklet.stay()
        coast_s = min(max(tracklet.seen_s - tracklet.born_s, MIN_COAST_S), MAX_COAST_S)
        if unseen_s < (MIN_COAST_S if self._is_at_border(tracklet.box) else coast_s):
            return True
        self._lost.append(tracklet)
        return False

    def _take_blob(self, tracklet: Tracklet, blob: Blob) -> bool:
        """Weighs the blob as evidence for the track, and says whether the track goes on."""
        time_s, tracklet.blob = self._time_s, blob
        if time_s > tracklet.born_s:
            credit_s = min(self._step_s, CONFIRM_S / 2) * (1 if blob.is_mover else -1)
            tracklet.moving_s = min(max(tracklet.moving_s + credit_s, 0), 2 * TRAVEL_S)
        if blob.is_object:
            tracklet.object_s = time_s
        tracklet.has_arrived |= tracklet.has_gone(TRAVEL_PX) and tracklet.moving_s >= TRAVEL_S
        if not tracklet.id and tracklet.misses >= 2:
            tracklet.detected_s, tracklet.is_in_background = -math.inf, False
        if not tracklet.id or self._is_held(tracklet):
            return True
        is_resting = tracklet.is_resting(time_s)
        if is_resting and time_s - tracklet.settled_s > PARKED_S:
            self.feedback.released.append(tracklet.box)
            return False
        if tracklet.classes.label:
            return True
        is_waving = blob.is_dynamic and not (is_resting or tracklet.has_gone(MIN_TRAVEL_PX))
        if is_waving and tracklet.misses >= MAX_MISSES:
            self.feedback.foliage.append(tracklet.box)
            return False
        return (tracklet.has_arrived and not is_waving) or time_s - tracklet.object_s < MAX_UNLIKE_S

    def _is_proven(self, tracklet: Tracklet, region: Region | None) -> bool:
        """Whether a tentative track is an object."""
        time_s, classes, blob = self._time_s, tracklet.classes, tracklet.blob
        if classes.label:
            return True
        if not (region and blob and len(region.tracklets) == 1):
            return False
        if tracklet.has_arrived:
            return True
        if tracklet.is_resting(time_s):
            is_lasting = blob.is_object and time_s - tracklet.born_s >= STILL_CONFIRM_S
            return is_lasting and (tracklet.parent_id > 0 or blob.was_carried)
        found = tracklet.detection
        if found and found.is_foreground and max(found.scores) >= SURE_SCORE and blob.is_salient:
            return True
        has_lasted = tracklet.moving_s >= CONFIRM_S * math.sqrt(min(LARGE_PX / blob.area_px, 1))
        is_plausible = not blob.is_dynamic or tracklet.has_gone(MIN_TRAVEL_PX)
        return blob.is_salient and has_lasted and is_plausible and not blob.is_foliage

    def _confirm(self, tracklet: Tracklet) -> None:
        """Gives it the identity of a track that vanished where it appeared, or else a new one."""
        hidden = [t for t in self._tracklets if t.is_hidden and t.id not in self._hints.pin]
        if lost := match_lost(tracklet, [*self._lost, *hidden]):
            (self._tracklets if lost in hidden else self._lost).remove(lost)
            tracklet.take_identity(lost)
        else:
            tracklet.id = next(self._ids)

    def _is_held(self, tracklet: Tracklet) -> bool:
        hints = self._hints
        return tracklet.classes.label == "person" or tracklet.id in hints.hold | hints.pin

    def _is_at_border(self, box: Xyxy) -> bool:
        height, width = self._foreground.shape
        return min(box[0], box[1], width - box[2], height - box[3]) <= BORDER_PX

    def _report_region(self, region: Region) -> None:
        blob = region.blobs[0]
        ids = [tracklet.id for tracklet in region.tracklets if tracklet.id]
        for tracklet in region.tracklets:
            tracklet.touching = tuple(other for other in ids if other != tracklet.id)
        if ids:
            self.feedback.confirmed += region.blobs
        elif region.tracklets and (blob.is_salient or (blob.is_object and blob.was_carried)):
            self.feedback.likely += region.blobs
            self.feedback.has_candidates = True

    def _report(self, tracklet: Tracklet) -> None:
        time_s, feedback, box = self._time_s, self.feedback, tracklet.box
        if not tracklet.id:
            if is_travelling := tracklet.moving_s > 0 and tracklet.has_gone(MIN_TRAVEL_PX):
                feedback.trusted.append(box)
            feedback.has_candidates |= is_travelling or tracklet.was_detected
            return
        if tracklet.seen_s == time_s:
            tracklet.brightness = self._foreground.brightness
        feedback.tracked.append(box)
        is_held, has_left = self._is_held(tracklet), tracklet.has_left_origin
        if is_held or tracklet.classes.label or tracklet.has_arrived:
            feedback.trusted.append(box)
        if is_held and tracklet.is_hidden:
            feedback.hidden.append(box)
        if has_left or (time_s - tracklet.born_s > MAX_GHOST_S and not tracklet.is_in_background):
            feedback.arrived.append(box)
        if tracklet.ghost and has_left:
            feedback.released.append(tracklet.ghost)
            if not xyxy.intersection(xyxy.padded(box, xyxy.length(box) / 2), tracklet.ghost):
                tracklet.ghost = None


def _explains(tracklet: Tracklet, found: DetectedObject) -> bool:
    """Whether a spare detection may be the track's object again, or a part of it."""
    box, area = tracklet.expected, xyxy.area(found.box)
    shared, limit = (
        xyxy.intersection(box, found.box),
        MAX_NEW_OVERLAP / (1 if tracklet.detection else 2),
    )
    is_part = xyxy.length(found.box) < MAX_NEW_OVERLAP * xyxy.length(box) and shared > area / 5
    return is_part or shared > limit * min(area, xyxy.area(box))


def _recheck_s(tracklet: Tracklet, region: Region | None, time_s: float) -> float:
    """How long after the detector's last pass over a track the next one is due."""
    if not (tracklet.id or tracklet.was_detected):
        blob = region.blobs[0] if region else None
        if not (blob and (blob.is_salient or (blob.is_mover and tracklet.moving_s > 0))):
            return math.inf
    is_resting, classes = tracklet.is_resting(time_s), tracklet.classes
    limit_s = STILL_RECHECK_S if is_resting else MOVING_RECHECK_S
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


def _backed_off(passes: int, limit_s: float) -> float:
    return min(QUESTION_S * BACK_OFF ** min(max(passes, 0), 20), limit_s)


def _extrapolated(track: Track, then_s: float, now_s: float) -> Track:
    if track.moved_s < then_s:
        return track
    box, (x_speed, y_speed), step_s = track.box, track.velocity, now_s - then_s
    ahead = Box(box.left + x_speed * step_s, box.top + y_speed * step_s, box.width, box.height)
    return replace(track, box=ahead)
