"""Decides which tracks the network looks at, so that its cost stays flat in a crowd.

Says how badly a track needs the network, from its box and from what was last made of it.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

from appliance.frame import Frame
from appliance.inference.crops import MAX_REPLAYED, FrameBuffer, Tick
from appliance.inference.group_roi import GroupStream
from appliance.inference.heads import Heads
from appliance.inference.model import Accelerator
from appliance.inference.stream import WARM_SAMPLES, Stream
from appliance.inference.trajectory import TRAJECTORY_S
from appliance.observation import Hints, Motion, Prediction, Track
from appliance.stream_clock import OFFLINE_S

# Sampling outlasts movement, to see how someone has come to rest.
AFTER_MOVING_S = 2.0
STILL_RECHECK_S = 15.0
# Once a track is plainly not a person, there is no action to miss.
NOT_A_PERSON = 0.1
PLAIN_RECHECK_S = 2.5
SUSPICIOUS_ACTION = 0.25
# Of the picture's height. Anyone smaller is a few dozen pixels, too few to show a blow.
FIGHT_MIN_HEIGHT = 0.2
# A fall ends in a stop. In a crowd, boxes lose height all the time as they merge and part, so a
# stop is the better sign. It is known once nothing has moved, or the box has stayed, for so long.
FROZEN_S = 0.3
SETTLED_S = 0.55
SUSPICIOUS_COLLAPSE = 0.25
COLLAPSE_S = 1.6
LATEST_STOP_S = 1.5
# In its own lengths a second. Those who fight get nowhere, and those who run are faster.
WALKING_PACES = 0.35, 1.2
WALKER_MAX_HEIGHT = 0.33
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
    seen = stream.prediction
    if track.hidden and not is_watched:
        return None
    if stream.is_stale:
        return Want(Need.URGENT if is_watched else Need.NEW, -track.box.height)
    waited_s = now_s - (seen.time_s if seen else track.born_s)
    if seen and now_s - track.moved_s > AFTER_MOVING_S:
        return Want(Need.ROUTINE, 0.0) if waited_s >= STILL_RECHECK_S else None
    if is_watched:
        return Want(Need.URGENT, -9.0, MAX_REPLAYED)
    if stream.identity.evidence >= WARM_SAMPLES and stream.identity.person_score < NOT_A_PERSON:
        return Want(Need.ROUTINE, 0.0) if waited_s >= PLAIN_RECHECK_S else None
    if seen and (alarm := _alarm(track, seen)) >= SUSPICIOUS_ACTION:
        return Want(Need.URGENT, -5 - alarm, MAX_REPLAYED)
    if want := _unseen_stop(track, stream, now_s):
        return want
    if not seen:
        return Want(Need.NEW, -track.box.height)
    is_skipped = waited_s < PLAIN_RECHECK_S and _is_ordinary(track, stream, seen, now_s, skips)
    return None if is_skipped else Want(Need.ROUTINE, -waited_s)


def may_be_fighting(stream: Stream) -> bool:
    seen = stream.prediction
    return seen is not None and seen.actions.get("fight", 0.0) >= SUSPICIOUS_ACTION


def _alarm(track: Track, seen: Prediction) -> float:
    may_fight = track.box.height >= FIGHT_MIN_HEIGHT
    return seen.actions.get("fall", 0.0) + may_fight * seen.actions.get("fight", 0.0)


def _unseen_stop(track: Track, stream: Stream, now_s: float) -> Want | None:
    seen_s = stream.prediction.time_s if stream.prediction else -math.inf
    if stream.trajectory.has_toppled(now_s):
        return Want(Need.URGENT, -3.0, MAX_REPLAYED)
    collapse, stay_s = stream.trajectory.collapse(now_s, COLLAPSE_S), now_s - track.settled_s
    is_frozen = seen_s < track.moved_s and FROZEN_S <= now_s - track.moved_s < LATEST_STOP_S
    # What never went anywhere is most likely a ghost.
    if is_frozen and track.settled_s > track.born_s + FROZEN_S:
        return Want(Need.URGENT, -2 - collapse, MAX_REPLAYED)
    has_settled = seen_s < track.settled_s and SETTLED_S <= stay_s < LATEST_STOP_S
    if has_settled and collapse >= SUSPICIOUS_COLLAPSE:
        return Want(Need.DOUBTFUL, -collapse * (0.5 if track.touching else 1), MAX_REPLAYED)
    return None


def _is_ordinary(
    track: Track, stream: Stream, seen: Prediction, now_s: float, skips: Skips
) -> bool:
    """If they fall they stop, and their last moments are replayed then."""
    if skips == "none" or seen.postures.get("upright", 0.0) < SURE_UPRIGHT:
        return False
    if skips == "upright":
        return stream.trajectory.collapse(now_s, SHED_COLLAPSE_S) < SHED_COLLAPSE
    height, (slowest, fastest) = track.box.height, WALKING_PACES
    return (
        height <= WALKER_MAX_HEIGHT
        and slowest * (height >= FIGHT_MIN_HEIGHT) <= stream.trajectory.pace(now_s) < fastest
        and seen.kind == "person"
        and stream.identity.person_score >= SURE_PERSON
    )


# Samples a second, for one camera: three tracks without a gap, or a crowd in turns. Tracks that
# may be falling or fighting have a second budget like it to themselves.
BUDGET_HZ = 15.0
# What a quiet spell saves up: enough to follow eight people who enter together for two seconds.
MAX_SAVED = 60.0
MOVING_S = 0.5
# With fewer, watching even plain walkers without a gap costs little.
BUSY_MOVERS = 3
# Which budgets a need may draw on, in order, and what it must leave in each.
_PURSES = {
    Need.URGENT: ((Need.URGENT, 0.0), (Need.ROUTINE, 0.0)),
    Need.DOUBTFUL: ((Need.URGENT, MAX_SAVED / 2),),
    Need.NEW: ((Need.ROUTINE, 0.0),),
    Need.ROUTINE: ((Need.ROUTINE, 0.0),),
}


class Scheduler:
    def __init__(self, accelerator: Accelerator, heads: Heads) -> None:
        self.heads = heads
        self.inferences = 0
        self.shed = 0
        """Samples that were wanted, but that the allowance left no room for."""
        self.is_shedding = False
        """The device is short of CPU: only what may be a fall or a fight is followed."""
        self.accelerator = accelerator
        self._start()

    def _start(self) -> None:
        self._ring = FrameBuffer()
        self._streams: dict[int, Stream] = {}
        self._group = GroupStream()
        self.group: tuple[Track, Prediction] | None = None
        self._plan: deque[tuple[Stream, Tick, bool]] = deque()
        self._saved = {Need.URGENT: MAX_SAVED, Need.ROUTINE: MAX_SAVED}
        self._planned_s: float | None = None

    def resume(self, break_s: float) -> None:
        """After a break every track is sampled again, since anything may have happened."""
        for stream in self._streams.values():
            stream.is_stale = True
        if break_s >= OFFLINE_S:
            self._restart_runs()

    def use(self, accelerator: Accelerator) -> None:
        self.accelerator = accelerator
        self._restart_runs()

    def _restart_runs(self) -> None:
        """The network's temporal state is dropped; what each track is, is kept."""
        self._ring, self._group = FrameBuffer(), GroupStream()
        self._plan.clear()
        for stream in self._streams.values():
            stream.restart()

    def update(
        self,
        frame: Frame,
        motion: Motion,
        tracks: Sequence[Track],
        hints: Hints,
        allowance: int | None = None,
    ) -> Mapping[int, Prediction]:
        """`allowance` caps this frame's passes; what is left over waits for the next frame."""
        if frame.after_break or hints.new_view:
            self._start()
        is_tick = self._ring.add(frame, motion.is_unchanged)
        self._streams = {t.id: self._streams.get(t.id) or Stream() for t in tracks}
        aspect = frame.aspect
        for track in tracks:
            self._streams[track.id].trajectory.add(frame.time_s, track.box, aspect)
        if is_tick:
            self.shed += len(self._plan)
            self._plan = self._make_plan(tracks, hints, frame.time_s, aspect)
        for _ in range(len(self._plan) if allowance is None else min(allowance, len(self._plan))):
            stream, tick, moving = self._plan.popleft()
            stream.sample(tick, self.accelerator, self.heads, moving)
            self.inferences += 1
        self.group = self._group.hand_over(frame.time_s)
        return {key: seen for key, s in self._streams.items() if (seen := s.hand_over())}

    def _huddle_want(self) -> Want | None:
        streams = [*self._streams.values(), *([self._group.stream] if self._group.track else [])]
        if any(map(may_be_fighting, streams)):
            return Want(Need.URGENT, -1.0, MAX_REPLAYED)
        return Want(Need.DOUBTFUL, 0.0, MAX_REPLAYED) if self.heads.taught else None

    def _make_plan(
        self, tracks: Sequence[Track], hints: Hints, now_s: float, aspect: float
    ) -> deque[tuple[Stream, Tick, bool]]:
        earned = 0.0 if self._planned_s is None else BUDGET_HZ * (now_s - self._planned_s)
        self._planned_s = now_s
        self._saved = {need: min(s + earned, MAX_SAVED) for need, s in self._saved.items()}
        movers = sum(now_s - track.moved_s < MOVING_S for track in tracks)
        # What was taught may be a way of walking.
        is_busy = movers >= BUSY_MOVERS and not self.heads.taught
        skips: Skips = "upright" if self.is_shedding else "walkers" if is_busy else "none"
        wanted = []
        for track in tracks:
            stream = self._streams[track.id]
            stream.trajectory.forget_before(now_s - TRAJECTORY_S)
            is_watched = track.id in hints.priority
            if want := triage(track, stream, now_s, is_watched=is_watched, skips=skips):
                wanted.append((want, track, stream))
        want = self._huddle_want()
        self._group.follow(tracks if want else (), now_s, aspect)
        if want and self._group.track:
            wanted.append((want, self._group.track, self._group.stream))
        plan: deque[tuple[Stream, Tick, bool]] = deque()
        waiting: set[Need] = set()
        for (need, _, samples), track, stream in sorted(wanted, key=lambda entry: entry[0]):
            ticks = stream.unseen(self._ring, samples)
            for purse, reserve in _PURSES[need]:
                if purse not in waiting and self._saved[purse] - reserve >= len(ticks):
                    self._saved[purse] -= len(ticks)
                    plan += (
                        (stream, tick, tick.time_s - track.moved_s < MOVING_S) for tick in ticks
                    )
                    break
                # Cheaper tracks must not keep using up what this one is waiting for.
                if purse is _PURSES[need][0][0]:
                    waiting.add(purse)
        return plan
