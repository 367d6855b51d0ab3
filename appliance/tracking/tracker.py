"""Multi-object tracking: blobs and detections in, tracks out. It sees no picture.

Each frame, `predict` says where the detector would settle a question, and `update` takes its
answers. Nothing else decides identity over time. Boxes are in pixels of the thumbnail.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from appliance import xyxy
from appliance.geometry import Box
from appliance.observation import (
    MAX_LOST_S,
    DetectedObject,
    Detections,
    Foreground,
    Hints,
    Prediction,
    Track,
    TrackFeedback,
)
from appliance.tracking import lifecycle
from appliance.tracking.classes import BACKGROUND_SCORE, MIN_NEW_SCORE, VERIFIED_SCORE
from appliance.tracking.matching import Region, match_blobs, match_detections, match_lost
from appliance.tracking.measurement import PART_SHARE, measure, measure_without_blob
from appliance.tracking.splitting import split_bodies
from appliance.tracking.tracklet import Step, Tracklet
from appliance.xyxy import Xyxy

# A spare detection is a duplicate if it shares this much of the smaller box with a track that has
# its own detection, or half as much with one that has none.
MAX_NEW_OVERLAP = 0.6
# A track may trail a ghost until it has left its first box, or has lived for this long.
MAX_GHOST_S = 6.0
# Once someone has left the place where the background model holds them, what is still there is
# learnt for this long, and so many lengths around.
GHOST_RELEASE_S = 1.5
GHOST_MARGIN = 0.25


class Tracker:
    def __init__(self) -> None:
        self._tracklets: list[Tracklet] = []
        self._lost: list[Tracklet] = []
        """No longer given out, but a new track may still take over the identity."""
        self._ghosts: list[tuple[Xyxy, float]] = []
        """Places that objects have left, and when."""
        self._regions: list[Region] = []
        self._ids = itertools.count(1)
        self._step = Step()
        self._foreground = Foreground((), (), 0.0)
        self._tracks: tuple[Track, ...] = ()

    @property
    def feedback(self) -> TrackFeedback:
        """What the last update means for the background model."""
        return self._step.feedback

    def extrapolate(self, time_s: float) -> tuple[Track, ...]:
        """The tracks at a later frame that is not measured."""
        return tuple(_extrapolated(track, self._step.time_s, time_s) for track in self._tracks)

    def restore(self, box: Box) -> None:
        """Starts a track for a person whom the background model holds, though nothing moves."""
        shape = self._foreground.shape
        tracklet = Tracklet(xyxy.from_box(box, shape), self._step.time_s, still_s=1.0)
        tracklet.id, tracklet.classes.label = next(self._ids), "person"
        tracklet.is_in_background, tracklet.ghost = True, tracklet.box
        self._tracklets.append(tracklet)

    def predict(self, time_s: float, foreground: Foreground) -> list[Xyxy]:
        """Returns where a pass of the detector is due, the most overdue first."""
        if foreground.is_new:
            self._tracklets, self._lost, self._ghosts = [], [], []
            self._step = Step(time_s, started_s=time_s)
        self._step.advance(time_s, foreground)
        self._foreground = foreground
        for tracklet in self._tracklets:
            tracklet.predict(self._step)
        self._regions = match_blobs(self._tracklets, foreground.blobs, time_s)
        homes = {tracklet: region for region in self._regions for tracklet in region.tracklets}
        due = []
        for tracklet in self._tracklets:
            region, box = homes.get(tracklet), tracklet.expected
            waited_s = min(time_s - tracklet.inspected_s, 2 * lifecycle.STILL_RECHECK_S)
            if (overdue := waited_s / lifecycle.recheck_s(self._step, tracklet, region)) >= 1:
                is_alone = region and len(region.tracklets) == 1
                if region and (is_alone or xyxy.length(region.box) < 2 * xyxy.length(box)):
                    box = xyxy.union(box, region.box)
                due.append((overdue, box))
        return [box for _, box in sorted(due, key=lambda entry: -entry[0])]

    def update(
        self, detections: Detections, hints: Hints, predictions: Mapping[int, Prediction]
    ) -> tuple[Track, ...]:
        step, regions = self._step, self._regions
        if detections.objects:
            self._start_detected(match_detections(self._tracklets, detections.objects))
        if any(tracklet.detection for tracklet in self._tracklets):
            regions = match_blobs(self._tracklets, self._foreground.blobs, step.time_s)
        for tracklet in self._tracklets:
            tracklet.is_pinned = tracklet.id in hints.pin
            tracklet.is_held_by_rule = tracklet.is_pinned or tracklet.id in hints.hold
            if tracklet.detection:
                tracklet.add_detection(tracklet.detection, step)
            elif detections.covers(tracklet.expected):
                tracklet.add_miss(step.time_s)
            if (prediction := predictions.get(tracklet.id)) and prediction.actions:
                tracklet.add_vote(prediction.person_score, step)

        regions = split_bodies(regions, self._tracklets, self._foreground.mask)
        self._follow(regions)
        homes = {tracklet: region for region in regions for tracklet in region.tracklets}
        for tracklet in [t for t in self._tracklets if not t.id]:
            if lifecycle.is_proven(step, tracklet, homes.get(tracklet)):
                self._confirm(tracklet)
        self._merge_duplicates()

        for region in regions:
            self._report_region(region)
        for tracklet in self._tracklets:
            self._report(tracklet)
        self._ghosts = [ghost for ghost in self._ghosts if step.time_s - ghost[1] < GHOST_RELEASE_S]
        step.feedback.released += [box for box, _ in self._ghosts]
        self._tracks = tuple(t.as_track(step.time_s, step.shape) for t in self._tracklets if t.id)
        return self._tracks

    def _start_detected(self, detections: Sequence[DetectedObject]) -> None:
        """A still picture is weak evidence, so a detection needs foreground or movement."""
        for found in detections:
            score, area = max(found.scores), xyxy.area(found.box)
            if score < BACKGROUND_SCORE:
                continue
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
                self._tracklets.append(
                    tracklet := Tracklet(found.box, self._step.time_s, found.still_s)
                )
                tracklet.match(found)

    def _follow(self, regions: Sequence[Region]) -> None:
        """Moves every track on, starts one in each spare region, and ends those that are over."""
        step, kept = self._step, []
        matched = {tracklet for region in regions for tracklet in region.tracklets}
        for tracklet in self._tracklets:
            if tracklet in matched:
                continue
            if measure_without_blob(step, tracklet):
                goes_on = tracklet.id or step.time_s - tracklet.born_s < lifecycle.MAX_TENTATIVE_S
            else:
                goes_on = lifecycle.coast(step, tracklet)
            kept += [tracklet] if goes_on else []
        for region in regions:
            if region.tracklets:
                measure(step, region)
            elif region.blobs[0].may_start:
                parent_id = region.parent.id if region.parent else 0
                region.tracklets = [Tracklet(region.box, step.time_s, region.still_s, parent_id)]
            region.tracklets = [t for t in region.tracklets if lifecycle.survives(step, t, region)]
            kept += region.tracklets
        ended = [tracklet for tracklet in self._tracklets if tracklet.id and tracklet not in kept]
        for tracklet in ended:
            if tracklet.is_hidden or tracklet.is_in_doubt:
                self._release_ghost(tracklet)
        self._lost = [
            tracklet
            for tracklet in (*self._lost, *ended)
            if tracklet.may_return and step.time_s - tracklet.seen_s < MAX_LOST_S
        ]
        self._tracklets = sorted(kept, key=lambda tracklet: tracklet.born_s)

    def _confirm(self, tracklet: Tracklet) -> None:
        """Gives it the identity of a track that vanished where it appeared, or else a new one."""
        hidden = [
            t
            for t in self._tracklets
            if t.is_hidden and not t.is_pinned and not self._step.is_at_border(t.box)
        ]
        if lost := match_lost(tracklet, [*self._lost, *hidden]):
            (self._tracklets if lost in hidden else self._lost).remove(lost)
            tracklet.take_identity(lost)
        else:
            tracklet.id = next(self._ids)

    def _merge_duplicates(self) -> None:
        """Someone who stirs where they sit may get one track for their head and one for a hand."""
        for whole in [t for t in self._tracklets if t.id and t.classes.label == "person"]:
            if whole.has_left_origin or not whole.id:
                continue
            for part in [t for t in self._tracklets if t.id and _is_part_of(t, whole)]:
                if not part.is_pinned:
                    self._tracklets.remove(part)
                    is_same = part.classes.label == "person" and not whole.is_pinned
                    if is_same and part.id < whole.id:
                        whole.id, whole.born_s = part.id, part.born_s
                    part.id = 0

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
        time_s, feedback, box = self._step.time_s, self.feedback, tracklet.box
        is_travelling = tracklet.moving_s > 0 and tracklet.has_gone(lifecycle.MIN_TRAVEL_PX)
        if not tracklet.id:
            if is_travelling or time_s - tracklet.verified_s < lifecycle.MOVING_RECHECK_S:
                feedback.trusted.append(box)
            feedback.has_candidates |= is_travelling or tracklet.detected_s == time_s
            return
        if tracklet.seen_s == time_s:
            tracklet.brightness = self._step.brightness
        feedback.tracked.append(box)
        feedback.walkers += tracklet.classes.label == "person" and not tracklet.is_resting(time_s)
        if tracklet.classes.label == "vehicle" and tracklet.is_travelling(time_s):
            self._step.traffic_s = time_s
        is_held, has_left = tracklet.is_held, tracklet.has_left_origin
        if is_held or tracklet.classes.label or tracklet.has_arrived or is_travelling:
            feedback.trusted.append(box)
        if is_held and tracklet.is_hidden:
            feedback.hidden.append(box)
        if (
            has_left
            or tracklet.is_pinned
            or (time_s - tracklet.born_s > MAX_GHOST_S and not tracklet.is_in_background)
        ):
            # What someone carries is in their blob, but not in their detection.
            blob = tracklet.blob if tracklet.has_come_in and tracklet.has_arrived else None
            is_current = blob is not None and blob in self._foreground.blobs
            feedback.arrived.append(xyxy.union(box, blob.box) if blob and is_current else box)
        if has_left:
            self._release_ghost(tracklet)

    def _release_ghost(self, tracklet: Tracklet) -> None:
        if box := tracklet.ghost:
            self._ghosts.append(
                (xyxy.padded(box, GHOST_MARGIN * xyxy.length(box)), self._step.time_s)
            )
            tracklet.ghost = None


def _is_part_of(part: Tracklet, whole: Tracklet) -> bool:
    share = xyxy.area(part.box) / xyxy.area(whole.box)
    if share >= 1 or part.has_arrived or xyxy.overlap(part.box, whole.box) <= MAX_NEW_OVERLAP:
        return False
    if share < PART_SHARE:
        return xyxy.intersection(part.origin, whole.origin) > 0
    return not (part.has_left_origin or (part.detection and whole.detection))


def _explains(tracklet: Tracklet, found: DetectedObject) -> bool:
    """Whether a spare detection may be the track's object again, or a part of it."""
    if tracklet.classes.label == "person" and found.scores[1] >= max(
        VERIFIED_SCORE, 2 * found.scores[0]
    ):
        # They have got into it.
        return False
    box, area = tracklet.expected, xyxy.area(found.box)
    shared = xyxy.intersection(box, found.box)
    limit = MAX_NEW_OVERLAP / (1 if tracklet.detection else 2)
    is_part = xyxy.length(found.box) < MAX_NEW_OVERLAP * xyxy.length(box) and shared > area / 5
    return is_part or shared > limit * min(area, xyxy.area(box))


def _extrapolated(track: Track, then_s: float, now_s: float) -> Track:
    if track.moved_s < then_s:
        return track
    box, (x_speed, y_speed), step_s = track.box, track.velocity, now_s - then_s
    ahead = Box(box.left + x_speed * step_s, box.top + y_speed * step_s, box.width, box.height)
    return replace(track, box=ahead)
