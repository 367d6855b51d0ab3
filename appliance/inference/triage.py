"""Says how badly a track needs the network, from its box and from what was last made of it."""

import math
from enum import IntEnum
from typing import Literal, NamedTuple

from appliance.inference.ring import MOST_REPLAYED
from appliance.inference.stream import WARM_SAMPLES, Stream
from appliance.observation import Recognition, Track

# Sampling outlasts movement, to see how someone has come to rest.
AFTER_MOVING_S = 2.0
STILL_RECHECK_S = 15.0
# Once a track is plainly not a person, there is no action to miss.
NOT_A_PERSON = 0.1
PLAIN_RECHECK_S = 2.5
SUSPICIOUS_ACTION = 0.25
# Of the picture's height. Anyone smaller is a few dozen pixels, too few to show a blow.
FIGHT_LEAST_HEIGHT = 0.2
# A fall ends in a stop. In a crowd, boxes lose height all the time as they merge and part, so a
# stop is the better sign. It is known once nothing has moved, or the box has stayed, for so long.
FROZEN_S = 0.3
SETTLED_S = 0.55
SUSPICIOUS_COLLAPSE = 0.25
COLLAPSE_S = 1.6
LATEST_STOP_S = 1.5
# In its own lengths a second. Those who fight get nowhere, and those who run are faster.
WALKING_PACES = 0.35, 1.2
WALKER_MOST_HEIGHT = 0.33
SURE_PERSON = 0.8
SURE_UPRIGHT = 0.7
# While load is shed, someone who loses this share of their height in this time is followed.
SHED_COLLAPSE, SHED_COLLAPSE_S = 0.15, 0.8

Skips = Literal["none", "walkers", "upright"]
"""Which ordinary movers are sampled only now and then, and replayed if they stop or topple."""


class Need(IntEnum):
    URGENT = 0
    DOUBTFUL = 1
    NEW = 2
    ROUTINE = 3


class Want(NamedTuple):
    """The lowest is served first."""

    need: Need
    rank: float
    samples: int = WARM_SAMPLES
    """How far back it is replayed, if it has missed so many."""


def triage(
    track: Track, stream: Stream, now_s: float, *, is_watched: bool, skips: Skips
) -> Want | None:
    """None if it needs no sample now."""
    seen = stream.recognition
    if track.hidden and not is_watched:
        return None
    if stream.is_stale:
        return Want(Need.URGENT if is_watched else Need.NEW, -track.box.height)
    waited_s = now_s - (seen.time_s if seen else track.born_s)
    if seen and now_s - track.moved_s > AFTER_MOVING_S:
        return Want(Need.ROUTINE, 0.0) if waited_s >= STILL_RECHECK_S else None
    if is_watched:
        return Want(Need.URGENT, -9.0, MOST_REPLAYED)
    if stream.identity.evidence >= WARM_SAMPLES and stream.identity.person_score < NOT_A_PERSON:
        return Want(Need.ROUTINE, 0.0) if waited_s >= PLAIN_RECHECK_S else None
    if seen and (alarm := _alarm(track, seen)) >= SUSPICIOUS_ACTION:
        return Want(Need.URGENT, -5 - alarm, MOST_REPLAYED)
    if want := _unseen_stop(track, stream, now_s):
        return want
    if not seen:
        return Want(Need.NEW, -track.box.height)
    is_skipped = waited_s < PLAIN_RECHECK_S and _is_ordinary(track, stream, seen, now_s, skips)
    return None if is_skipped else Want(Need.ROUTINE, -waited_s)


def may_be_fighting(stream: Stream) -> bool:
    seen = stream.recognition
    return seen is not None and seen.actions.get("fight", 0.0) >= SUSPICIOUS_ACTION


def _alarm(track: Track, seen: Recognition) -> float:
    may_fight = track.box.height >= FIGHT_LEAST_HEIGHT
    return seen.actions.get("fall", 0.0) + may_fight * seen.actions.get("fight", 0.0)


def _unseen_stop(track: Track, stream: Stream, now_s: float) -> Want | None:
    seen_s = stream.recognition.time_s if stream.recognition else -math.inf
    if stream.course.has_toppled(now_s):
        return Want(Need.URGENT, -3.0, MOST_REPLAYED)
    collapse, stay_s = stream.course.collapse(now_s, COLLAPSE_S), now_s - track.settled_s
    is_frozen = seen_s < track.moved_s and FROZEN_S <= now_s - track.moved_s < LATEST_STOP_S
    # What never went anywhere is most likely a ghost.
    if is_frozen and track.settled_s > track.born_s + FROZEN_S:
        return Want(Need.URGENT, -2 - collapse, MOST_REPLAYED)
    has_settled = seen_s < track.settled_s and SETTLED_S <= stay_s < LATEST_STOP_S
    if has_settled and collapse >= SUSPICIOUS_COLLAPSE:
        return Want(Need.DOUBTFUL, -collapse * (0.5 if track.touching else 1), MOST_REPLAYED)
    return None


def _is_ordinary(
    track: Track, stream: Stream, seen: Recognition, now_s: float, skips: Skips
) -> bool:
    """If they fall they stop, and their last moments are replayed then."""
    if skips == "none" or seen.postures.get("upright", 0.0) < SURE_UPRIGHT:
        return False
    if skips == "upright":
        return stream.course.collapse(now_s, SHED_COLLAPSE_S) < SHED_COLLAPSE
    height, (slowest, fastest) = track.box.height, WALKING_PACES
    return (
        height <= WALKER_MOST_HEIGHT
        and slowest * (height >= FIGHT_LEAST_HEIGHT) <= stream.course.pace(now_s) < fastest
        and seen.kind == "person"
        and stream.identity.person_score >= SURE_PERSON
    )
