"""Decides which regions belong to which tracks."""

from dataclasses import dataclass, field

import lap
import numpy as np

from appliance.motion.edges import OUTWARD, Edges, Numbers, areas, shared_areas

LEAST_MATCH = 0.05
# A track that found no region of its own is in another's if that covers this much of it.
SHARING_COVER = 0.4
# A spare region is a piece of a track if this much of it is in the track's box...
PIECE_COVER = 0.5
# ...and it is no further from the rest than this share of their joint width or height.
PIECE_GAP = 0.22


@dataclass(slots=True)
class Claim:
    """A region, with its loose pieces, and the tracks that are in it."""

    edges: list[float]
    tracks: list[int] = field(default_factory=list)
    parent: int | None = None
    """For a region with no track: the track that it came out of."""


def associate(predicted: Edges, slack_px: Numbers, regions: Edges) -> list[Claim]:
    claims = [Claim(edges) for edges in regions.tolist()]
    if not len(predicted) or not claims:
        return claims
    reach = predicted + slack_px[:, None] * OUTWARD
    shared = shared_areas(reach, regions)
    region_areas = areas(regions)
    match = shared / (areas(reach)[:, None] + region_areas - shared)
    _, region_of, track_of = lap.lapjv(1 - match, extend_cost=True, cost_limit=1 - LEAST_MATCH)

    cover = shared_areas(predicted, regions) / areas(predicted)[:, None]
    for track, region in enumerate(region_of.tolist()):
        if region < 0 and cover[track].max() >= SHARING_COVER:
            region = region_of[track] = int(cover[track].argmax())
        if region >= 0:
            claims[region].tracks.append(track)

    pieces = set()
    for region in sorted(np.flatnonzero(track_of < 0), key=lambda index: -region_areas[index]):
        track = int(shared[:, region].argmax())
        inside = shared[track, region] / region_areas[region]
        if claims[region].tracks or inside < PIECE_COVER:
            continue
        if region_of[track] >= 0 and join(claims[region_of[track]], claims[region]):
            pieces.add(region)
        else:
            claims[region].parent = track
    return [claim for index, claim in enumerate(claims) if index not in pieces]


def join(whole: Claim, piece: Claim) -> bool:
    """Adds a piece to a claim if it is near enough."""
    a, b = whole.edges, piece.edges
    joint = [min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])]
    for axis in (0, 1):
        gap = max(a[axis], b[axis]) - min(a[axis + 2], b[axis + 2])
        if gap > PIECE_GAP * (joint[axis + 2] - joint[axis]):
            return False
    whole.edges = joint
    return True
