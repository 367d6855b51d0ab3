"""Decides which regions belong to which tracks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import lap
import numpy as np

from appliance.motion.abreast import is_beside
from appliance.motion.edges import OUTWARD, Numbers, areas, shared_areas
from appliance.motion.trail import Trail

# The least overlap, as intersection over union, between a track and the region that it takes.
MIN_MATCH = 0.04
# When a mover parts from something still, such as its bag or its ghost, the mover keeps the track.
STILL_REGION_MATCH = 0.4
STILL_S = 0.5
# Nor does a mover that vanishes become something still that is under this share of its size.
LEAVINGS_SHARE = 0.25
# A track that found no region of its own is in another's if that covers this much of it.
SHARING_COVER = 0.4
# A spare region is a piece of a track if this much of it is in the track's box, or it is in line
# above or below; and if the gap is at most this share of their joint width or height.
PIECE_COVER = 0.5
PIECE_GAP = 0.22
STACKED_GAP = 0.12
# Height over width.
UPRIGHT = 1.5
# A newer track is still gathering its own pieces.
KNOWN_S = 1.0


@dataclass(slots=True)
class Claim:
    """A region, with its loose pieces, and the tracks that are in it."""

    edges: list[float]
    still_s: float
    """How long it has not changed."""
    region: int
    """People abreast have a claim each on one region."""
    trails: list[Trail] = field(default_factory=list)
    parent: Trail | None = None
    """For a region with no track: the track that it came out of."""


def associate(trails: Sequence[Trail], claims: list[Claim], time_s: float) -> list[Claim]:
    """Gives the claims their tracks, and joins those that are pieces of one thing."""
    if not claims:
        return []
    regions = np.array([claim.edges for claim in claims])
    region_areas = areas(regions)
    inside: Numbers = np.zeros((0, len(claims)))
    homes: list[Claim | None] = []
    if trails:
        expected = np.array([trail.expected for trail in trails])
        reach = expected + np.array([trail.slack_px(time_s) for trail in trails])[:, None] * OUTWARD
        shared = shared_areas(reach, regions)
        match = shared / (areas(reach)[:, None] + region_areas - shared)
        moving = np.array([time_s - trail.moved_s < STILL_S for trail in trails])
        parted = moving[:, None] & np.array([claim.still_s > STILL_S for claim in claims])
        if parted.any():
            match[parted] *= STILL_REGION_MATCH
            match[parted & (region_areas < LEAVINGS_SHARE * areas(expected)[:, None])] = 0
        homes = _house(match, shared_areas(expected, regions) / areas(expected)[:, None], claims)
        inside = shared / region_areas
    for trail, home in zip(trails, homes, strict=True):
        if home:
            home.trails.append(trail)

    wholes = [claim for claim in claims if claim.trails]
    for index in sorted(range(len(claims)), key=lambda index: -region_areas[index]):
        spare = claims[index]
        if spare.trails:
            continue
        if trails and inside[owner := int(inside[:, index].argmax()), index] >= PIECE_COVER:
            spare.parent, home = trails[owner], homes[owner]
            if home and _is_part(spare, home, time_s) and _join(home, spare, PIECE_GAP):
                continue
        if spare.still_s > STILL_S or not any(
            _are_stacked(whole.edges, spare.edges) and _join(whole, spare, STACKED_GAP)
            for whole in wholes
        ):
            wholes.append(spare)
    return wholes


def _are_stacked(a: Sequence[float], b: Sequence[float]) -> bool:
    """Whether one is in line with the other, as legs are with a body."""
    return min(a[2], b[2]) - max(a[0], b[0]) > 0.6 * min(a[2] - a[0], b[2] - b[0])


def _is_part(spare: Claim, home: Claim, time_s: float) -> bool:
    """It is not someone abreast, nor something set down beside a standing person or left behind."""
    if spare.region == home.region:
        return False
    is_known = home.trails[0].time_alone_s >= KNOWN_S
    if is_known and spare.still_s == 0 and is_beside(spare.edges, home.edges):
        return False
    if spare.still_s <= STILL_S or home.still_s > STILL_S:
        return True
    left, top, right, bottom = home.edges
    beside = bottom - top > UPRIGHT * (right - left) and not _are_stacked(spare.edges, home.edges)
    return not beside and not home.trails[0].is_travelling(time_s)


def _house(match: Numbers, cover: Numbers, claims: list[Claim]) -> list[Claim | None]:
    """Each track's own region, or else the one that it shares."""
    _, own, _ = lap.lapjv(1 - match, extend_cost=True, cost_limit=1 - MIN_MATCH)
    shared = np.where(cover.max(axis=1) >= SHARING_COVER, cover.argmax(axis=1), -1)
    return [claims[i] if i >= 0 else None for i in np.where(own >= 0, own, shared).tolist()]


def _join(whole: Claim, piece: Claim, most_gap: float) -> bool:
    """Adds a piece to a claim if it is near enough."""
    a, b = whole.edges, piece.edges
    joint = [min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])]
    for axis in (0, 1):
        gap = max(a[axis], b[axis]) - min(a[axis + 2], b[axis + 2])
        if gap > most_gap * (joint[axis + 2] - joint[axis]):
            return False
    whole.edges, whole.still_s = joint, min(whole.still_s, piece.still_s)
    return True
