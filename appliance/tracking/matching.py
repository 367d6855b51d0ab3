"""Data association, by linear assignment on intersection over union (IoU).

The first round matches detections, sure ones before weak ones as ByteTrack does. The second
matches blobs. A blob is not always one object, so tracks may share one, or gather several.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import lap
import numpy as np

from appliance import xyxy
from appliance.observation import Blob, DetectedObject
from appliance.tracking.tracklet import Tracklet
from appliance.xyxy import Xyxy

SURE_SCORE = 0.4
# The least IoU of a match.
MIN_SURE_IOU = 0.2
MIN_WEAK_IOU = 0.4
MIN_BLOB_IOU = 0.04
# Rain and insects jump further between frames than a tentative track may.
MIN_TENTATIVE_IOU = 0.15
# An unnamed track may be only a limb. Lying wholly inside a detection counts as this IoU.
INSIDE_IOU = 0.3
# An IoU has these weights for a detection that is not foreground, and for a tentative track.
BACKGROUND_WEIGHT = 0.5
TENTATIVE_WEIGHT = 0.8
# When a mover splits from something still, such as its bag or its ghost, the mover keeps the
# track: the still blob's IoU is scaled by this, or by 0 if it has under this share of the area.
STILL_S = 0.5
STILL_WEIGHT = 0.4
MIN_STILL_SHARE = 0.25
# A track with no blob of its own shares one that covers this much of it.
MIN_SHARED_COVER = 0.4
# A spare blob is a fragment of a track if this much of it is in the track's box, or it is in line
# above or below; and if the gap is at most this share of their joint width or height.
MIN_FRAGMENT_COVER = 0.5
MAX_FRAGMENT_GAP = 0.22
MAX_STACKED_GAP = 0.12
MIN_STACKED_OVERLAP = 0.6
# Height over width. Anything more slender is one person above another.
MAX_ASPECT = 3.5
# A lost track and its successor differ in length by at most this factor.
MAX_LOST_SCALE = 2.0


@dataclass(slots=True, eq=False)
class Region:
    """A blob with its fragments, and the tracks that are in it."""

    blobs: list[Blob]
    box: Xyxy
    still_s: float
    tracklets: list[Tracklet] = field(default_factory=list)
    parent: Tracklet | None = None
    """For a region with no track: the track that it split from."""

    def join(self, fragment: "Region", max_gap: float) -> bool:
        a, b = self.box, fragment.box
        joint = xyxy.union(a, b)
        for axis in (0, 1):
            gap = max(a[axis], b[axis]) - min(a[axis + 2], b[axis + 2])
            if gap > max_gap * (joint[axis + 2] - joint[axis]):
                return False
        self.box, self.still_s = joint, min(self.still_s, fragment.still_s)
        self.blobs += fragment.blobs
        return True


def linear_assignment(similarity: Sequence[list[float]], minimum: float) -> list[int]:
    """For each row its column, or -1."""
    best = [row.index(top) if (top := max(row, default=0)) > minimum else -1 for row in similarity]
    taken = [column for column in best if column >= 0]
    if len(set(taken)) == len(taken):
        # Each row can have its best, as is usual, and the solver is slow to set up.
        return best
    _, columns, _ = lap.lapjv(1 - np.array(similarity), extend_cost=True, cost_limit=1 - minimum)
    return cast(list[int], columns.tolist())


def match_detections(
    tracklets: Sequence[Tracklet], detections: Sequence[DetectedObject]
) -> list[DetectedObject]:
    """Gives tracklets their detections, and returns the detections that are left."""
    left = []
    for is_sure, minimum in ((True, MIN_SURE_IOU), (False, MIN_WEAK_IOU)):
        found = [each for each in detections if (max(each.scores) >= SURE_SCORE) == is_sure]
        free = [tracklet for tracklet in tracklets if found and not tracklet.detection]
        similarity = [[_similarity(t, each) for each in found] for t in free]
        columns = linear_assignment(similarity, minimum)
        for tracklet, column in zip(free, columns, strict=True):
            if column >= 0:
                tracklet.match(found[column])
        left += [each for column, each in enumerate(found) if column not in columns]
    return left


def _similarity(tracklet: Tracklet, detection: DetectedObject) -> float:
    box = tracklet.expected
    if not (shared := xyxy.intersection(tracklet.search_box, detection.box)):
        return 0.0
    # Furniture and parked cars are detected too, and must not capture what passes them.
    person, vehicle, _ = detection.scores
    is_person = tracklet.classes.label == "person"
    is_at_origin = is_person and person >= SURE_SCORE and not tracklet.has_left_origin
    is_alive = detection.is_stirring and person == max(detection.scores)
    if not (detection.is_foreground or is_alive or is_at_origin or tracklet.is_in_background):
        return 0.0
    if is_person and vehicle > max(2 * person, SURE_SCORE):
        return 0.0
    margin = box[0] - tracklet.search_box[0]
    similarity = xyxy.iou(xyxy.padded(box, margin / 2), xyxy.padded(detection.box, margin / 2))
    if tracklet.is_in_background or (
        tracklet.classes.label is None and not tracklet.is_resting(tracklet.seen_s)
    ):
        similarity = max(similarity, INSIDE_IOU * min(shared / xyxy.area(box), 1))
    similarity *= min(SURE_SCORE + max(detection.scores), 1)
    if not (detection.is_foreground or tracklet.is_in_background):
        similarity *= BACKGROUND_WEIGHT
    return similarity if tracklet.id else TENTATIVE_WEIGHT * similarity


def match_blobs(
    tracklets: Sequence[Tracklet], blobs: Sequence[Blob], time_s: float
) -> list[Region]:
    """Confirmed and detected tracks choose first, and tentative ones among what is left."""
    regions = [Region([blob], blob.box, blob.still_s) for blob in blobs]
    if not regions:
        return []
    first = [t for t in tracklets if t.id or t.detection or t.was_detected]
    if first:
        regions = _match_confirmed(first, regions, time_s)
    whole = [region for region in regions if region.tracklets]
    spare = sorted((r for r in regions if not r.tracklets), key=lambda r: -xyxy.area(r.box))
    for region in spare:
        if region.still_s > STILL_S or not any(
            _are_stacked(other.box, region.box) and other.join(region, MAX_STACKED_GAP)
            for other in whole
            if other.tracklets
        ):
            whole.append(region)
    spare = [region for region in whole if not region.tracklets]
    tentative = [t for t in tracklets if t not in first]
    if spare and tentative:
        boxes = [xyxy.padded(region.box, 1) for region in spare]
        similarity = [[xyxy.iou(t.search_box, box) for box in boxes] for t in tentative]
        for tracklet, column in zip(
            tentative, linear_assignment(similarity, MIN_TENTATIVE_IOU), strict=True
        ):
            if column >= 0:
                spare[column].tracklets.append(tracklet)
    return whole


def _match_confirmed(
    tracklets: list[Tracklet], regions: list[Region], time_s: float
) -> list[Region]:
    fits = [_fit(tracklet, regions) for tracklet in tracklets]
    columns = linear_assignment([fit.similarity for fit in fits], MIN_BLOB_IOU)
    homes: list[Region | None] = []
    for tracklet, (_, cover, _), own in zip(tracklets, fits, columns, strict=True):
        # A speck of its own is no reason to leave the blob that holds most of it.
        most = max(cover)
        is_elsewhere = most >= MIN_SHARED_COVER and (own < 0 or cover[own] < most / 3)
        column = cover.index(most) if is_elsewhere else own
        homes.append(regions[column] if column >= 0 else None)
        if column >= 0:
            regions[column].tracklets.append(tracklet)

    kept = []
    for column, region in sorted(enumerate(regions), key=lambda each: -xyxy.area(each[1].box)):
        inside = [] if region.tracklets else [fit.inside[column] for fit in fits]
        if inside and (most := max(inside)) >= MIN_FRAGMENT_COVER:
            owner = inside.index(most)
            region.parent, home = tracklets[owner], homes[owner]
            is_known = region.parent.detection or region.parent.is_in_background
            max_gap = 1.0 if is_known else MAX_FRAGMENT_GAP
            if home and not _is_left_behind(region, home, time_s) and home.join(region, max_gap):
                continue
        kept.append(region)
    return kept


class _Fit(NamedTuple):
    """Of one track to each region."""

    similarity: list[float]
    cover: list[float]
    """The share of the track that the region covers."""
    inside: list[float]
    """The share of the region that lies where the track is looked for."""


def _fit(tracklet: Tracklet, regions: Sequence[Region]) -> _Fit:
    fit = _Fit([0.0] * len(regions), [0.0] * len(regions), [0.0] * len(regions))
    search, expected = tracklet.search_box, tracklet.expected
    is_moving = tracklet.seen_s - tracklet.moved_s < STILL_S and not tracklet.detection
    for column, region in enumerate(regions):
        if not (shared := xyxy.intersection(search, region.box)):
            continue
        area = xyxy.area(region.box)
        similarity, fit.inside[column] = shared / (xyxy.area(search) + area - shared), shared / area
        if is_moving and region.still_s > STILL_S:
            # What lay still while a traveller was seen elsewhere is not that traveller.
            last = tracklet.blob.box if tracklet.blob else tracklet.box
            if tracklet.is_travelling(tracklet.seen_s) and not xyxy.intersection(last, region.box):
                continue
            similarity *= STILL_WEIGHT * (area >= MIN_STILL_SHARE * xyxy.area(expected))
        fit.similarity[column] = similarity
        fit.cover[column] = xyxy.intersection(expected, region.box) / xyxy.area(expected)
    return fit


def _are_stacked(a: Xyxy, b: Xyxy) -> bool:
    """Whether one is in line with the other, as legs are with a body."""
    left, top, right, bottom = xyxy.union(a, b)
    overlap = min(a[2], b[2]) - max(a[0], b[0])
    is_in_line = overlap > MIN_STACKED_OVERLAP * min(a[2] - a[0], b[2] - b[0])
    return is_in_line and (
        xyxy.intersection(a, b) > 0 or bottom - top < MAX_ASPECT * (right - left)
    )


def _is_left_behind(spare: Region, home: Region, time_s: float) -> bool:
    """Whether a still blob is beside someone who stands, or in the wake of a traveller."""
    if spare.still_s <= STILL_S or home.still_s > STILL_S:
        return False
    is_beside = xyxy.is_upright(home.box) and not _are_stacked(spare.box, home.box)
    return is_beside or home.tracklets[0].is_travelling(time_s)


def match_lost(new: Tracklet, lost: Sequence[Tracklet]) -> Tracklet | None:
    """The nearest lost track that is of its class and size, within a length of where it began."""

    def lengths_away(old: Tracklet) -> float:
        labels = {old.classes.label, new.classes.label} - {None}
        shorter, longer = sorted((xyxy.length(old.box), xyxy.length(new.box)))
        if len(labels) > 1 or longer > MAX_LOST_SCALE * shorter or old.seen_s > new.born_s:
            return math.inf
        return abs(xyxy.centre(old.box) - xyxy.centre(new.origin)) / longer

    # One car follows another too closely for this.
    slow = [old for old in lost if old.classes.label == "person" or old.is_resting(old.seen_s)]
    nearest = min(slow, key=lengths_away, default=None)
    return nearest if nearest and lengths_away(nearest) <= 1 else None
