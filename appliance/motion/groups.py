"""Tracks that share one region: which of them are really there, and where."""

from collections.abc import Sequence

from appliance.motion.association import Claim
from appliance.motion.trail import Trail
from appliance.observation import Hints

# A track that has been alone for less than this was a piece of the one that it now touches.
OWN_LIFE_S = 0.5
# One that came out of the other, as legs may, takes longer to be believed.
OFFSHOOT_LIFE_S = 2.0
# A region this much wider or taller than its largest track holds more than that one.
ROOM = 1.25
# How long a mover is believed to be hidden in a region with no room for it.
HIDDEN_IN_GROUP_S = 3.0
SMALL_SHARE = 0.25


def members(claim: Claim, hints: Hints, time_s: float) -> list[Trail]:
    """The claim's tracks, oldest first, less those that were never things of their own."""
    eldest, *others = sorted(claim.trails, key=lambda trail: _seniority(trail, hints))
    left, top, right, bottom = claim.edges
    roomy = any(
        side > ROOM * max(trail.size[axis] for trail in claim.trails)
        for axis, side in enumerate((right - left, bottom - top))
    )
    kept = [eldest]
    for trail in others:
        needed_s = OFFSHOOT_LIFE_S if trail.split_from == eldest.id else OWN_LIFE_S
        if trail.id in hints.pin or (
            trail.id and trail.time_alone_s >= needed_s and not trail.is_remnant
        ):
            kept.append(trail)
    for trail in kept:
        if roomy or trail.id in hints.pin or trail.is_resting(time_s):
            trail.distinct_s = time_s
    there = [trail for trail in kept if time_s - trail.distinct_s < HIDDEN_IN_GROUP_S]
    return there or [max(kept, key=lambda trail: trail.area_px)]


def _seniority(trail: Trail, hints: Hints) -> tuple[bool, float]:
    """Among the pieces in which something first showed, the largest has the best claim."""
    is_established = trail.time_alone_s >= OWN_LIFE_S and not trail.is_remnant
    return trail.id not in hints.pin, 0 if is_established else 1 / trail.area_px


def giant_of(group: Sequence[Trail], time_s: float) -> Trail | None:
    """The one whose shape is the region's, because the rest are small and lie still."""
    *rest, largest = sorted(group, key=lambda trail: trail.area_px)
    is_giant = all(t.is_resting(time_s) and t.area_px < SMALL_SHARE * largest.area_px for t in rest)
    return largest if is_giant else None


def arrange(group: Sequence[Trail], edges: Sequence[float], time_s: float) -> list[list[float]]:
    """A box for each: its usual size, inside the region, with the outermost at its edges."""
    boxes = [list(trail.expected) for trail in group]
    resting = [trail.is_resting(time_s) for trail in group]
    for axis in (0, 1):
        low, high = edges[axis], edges[axis + 2]
        sides = [min(trail.size[axis], high - low) for trail in group]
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
    return [t.edges if rests else box for t, rests, box in zip(group, resting, boxes, strict=True)]
