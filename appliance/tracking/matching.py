"""Data association, by linear assignment on intersection over union (IoU).

The first round matches detections, sure ones before weak ones as ByteTrack does. The second
matches blobs. A blob is not always one object, so tracks may share one, or gather several.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

import lap
import numpy as np

from appliance import xyxy
from appliance.observation import Blob, DetectedObject
from appliance.tracking.tracklet import Tracklet
from appliance.xyxy import Floats, Xyxy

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


def linear_assignment(similarity: Floats, minimum: float) -> list[int]:
    """For each row its column, or -1."""
    if not similarity.size:
        return [-1] * len(similarity)
    rows, columns = (each.tolist() for each in (similarity > minimum).nonzero())
    if len(set(rows)) == len(set(columns)) == len(rows):
        # Nothing competes, as is usual, and the solver is slow to set up.
        pairs = dict(zip(rows, columns, strict=True))
        return [pairs.get(row, -1) for row in range(len(similarity))]
    _, best, _ = lap.lapjv(1 - similarity, extend_cost=True, cost_limit=1 - minimum)
    return cast(list[int], best.tolist())


def match_detections(
    tracklets: Sequence[Tracklet], detections: Sequence[DetectedObject]
) -> list[DetectedObject]:
    """Gives tracklets their detections, and returns the detections that are left."""
    left = []
    for is_sure, minimum in ((True, MIN_SURE_IOU), (False, MIN_WEAK_IOU)):
        found = [each for each in detections if (max(each.scores) >= SURE_SCORE) == is_sure]
        free = [tracklet for tracklet in tracklets if not tracklet.detection]
        similarity = np.array([[_similarity(t, each) for each in found] for t in free])
        columns = linear_assignment(similarity, minimum)
        for tracklet, column in zip(free, columns, strict=True):
            if column >= 0:
                tracklet.detection, tracklet.expected = found[column], found[column].box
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
        similarity = xyxy.ious(
            xyxy.stack(t.search_box for t in tentative),
            xyxy.stack(xyxy.padded(r.box, 1) for r in spare),
        )
        for tracklet, column in zip(
            tentative, linear_assignment(similarity, MIN_TENTATIVE_IOU), strict=True
        ):
            if column >= 0:
                spare[column].tracklets.append(tracklet)
    return whole


def _match_confirmed(
    tracklets: list[Tracklet], regions: list[Region], time_s: float
) -> list[Region]:
    boxes = xyxy.stack(region.box for region in regions)
    expected, search = (
        xyxy.stack(t.expected for t in tracklets),
        xyxy.stack(t.search_box for t in tracklets),
    )
    areas, expected_areas = xyxy.areas(boxes), xyxy.areas(expected)[:, None]
    shared = xyxy.intersections(search, boxes)
    similarity = shared / (xyxy.areas(search)[:, None] + areas - shared)
    cover = xyxy.intersections(expected, boxes) / expected_areas
    if (is_still := np.array([region.still_s > STILL_S for region in regions])).any():
        is_moving = np.array(
            [t.seen_s - t.moved_s < STILL_S and not t.detection for t in tracklets]
        )
        is_split = is_moving[:, None] & is_still
        similarity[is_split] *= STILL_WEIGHT
        similarity[is_split & (areas < MIN_STILL_SHARE * expected_areas)] = 0
        # What lay still while a traveller was seen elsewhere is not that traveller.
        last = xyxy.stack(t.blob.box if t.blob else t.box for t in tracklets)
        has_travelled = np.array([t.is_travelling(t.seen_s) for t in tracklets])[:, None]
        is_other = is_split & has_travelled & (xyxy.intersections(last, boxes) == 0)
        similarity[is_other] = cover[is_other] = 0
    most_covering, most_cover = cover.argmax(axis=1).tolist(), cover.max(axis=1).tolist()
    homes: list[Region | None] = []
    for row, column in enumerate(linear_assignment(similarity, MIN_BLOB_IOU)):
        # A speck of its own is no reason to leave the blob that holds most of it.
        if most_cover[row] >= MIN_SHARED_COVER and (
            column < 0 or cover[row, column] < most_cover[row] / 3
        ):
            column = most_covering[row]
        homes.append(regions[column] if column >= 0 else None)
        if column >= 0:
            regions[column].tracklets.append(tracklets[row])

    inside = shared / areas
    owners, most_inside = inside.argmax(axis=0).tolist(), inside.max(axis=0).tolist()
    kept = []
    for column in np.argsort(-areas).tolist():
        region = regions[column]
        if not region.tracklets and most_inside[column] >= MIN_FRAGMENT_COVER:
            region.parent, home = tracklets[owners[column]], homes[owners[column]]
            max_gap = (
                1.0
                if region.parent.detection or region.parent.is_in_background
                else MAX_FRAGMENT_GAP
            )
            if home and not _is_left_behind(region, home, time_s) and home.join(region, max_gap):
                continue
        kept.append(region)
    return kept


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
