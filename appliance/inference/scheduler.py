"""Decides which tracks the network samples, so that its cost stays flat in a crowd.

On each tick every track may make a request, from its box and its last prediction. Requests are
served in order of priority from two token buckets, in which a token is one sample.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

from appliance.frame import Frame
from appliance.geometry import Box
from appliance.inference.crops import MAX_REPLAYED_SAMPLES, FrameBuffer, Tick
from appliance.inference.group_roi import GroupStream
from appliance.inference.heads import Heads
from appliance.inference.model import Accelerator
from appliance.inference.stream import WARM_SAMPLES, Stream
from appliance.inference.trajectory import TRAJECTORY_S
from appliance.observation import MIN_CROWD, Hints, Motion, Prediction, Track
from appliance.stream_clock import OFFLINE_S
from appliance.token_bucket import TokenBucket

# Samples a second, for one camera: three tracks without a gap, or a crowd in turns. Tracks that
# may be falling or fighting have a second budget like it to themselves.
BUDGET_HZ = 15.0
# A bucket's capacity: enough to follow eight people who enter together for two seconds.
MAX_BURST = 60.0
# A track counts as moving for this long after it has.
MOVING_S = 0.5
# With fewer, sampling even ordinary walkers without a gap costs little.
BUSY_MOVERS = 3

# Sampling outlasts movement, to see how someone has come to rest.
AFTER_MOVING_S = 2.0
STILL_RECHECK_S = 15.0
# Once a track is surely not a person, there is no action to miss. Nor is there, below this
# person score, in one that the detector has not named. A vehicle is treated as if it were
# still, since the detector keeps checking its kind.
NOT_A_PERSON = 0.1
RECHECK_S = 2.5
# The probability of a fall or a fight from which a track is urgent.
SUSPICIOUS_ACTION = 0.25
# Of the picture's height. That a smaller person may be fighting does not make them urgent.
NEAR_HEIGHT = 0.2
# A fall ends in a stop. In a crowd, boxes lose height all the time as they merge and split, so a
# stop is the better sign. It is known once nothing has moved, or the box has stayed, for so long.
FROZEN_S = 0.3
SETTLED_S = 0.55
SUSPICIOUS_COLLAPSE = 0.25
COLLAPSE_S = 1.6
MAX_STOP_AGE_S = 1.5
# Of the picture. A new track this large that did not come in at the border is replayed in full.
SPLIT_MIN_AREA = 0.015
# In its own lengths a second. Those who fight get nowhere, and those who run are faster.
WALKING_SPEEDS = 0.35, 1.2
WALKER_MAX_HEIGHT = 0.33
SURE_UPRIGHT = 0.7
# While load is shed, someone who loses this share of their height in this time is followed.
SHED_COLLAPSE, SHED_COLLAPSE_S = 0.15, 0.8

Skips = Literal["none", "walkers", "upright"]
"""Which ordinary movers are sampled only now and then, and replayed if they stop or topple."""


class Priority(IntEnum):
    URGENT = 0
    DOUBTFUL = 1
    NEW = 2
    ROUTINE = 3


class Request(NamedTuple):
    """Served in ascending order."""

    priority: Priority
    rank: float
    samples: int = WARM_SAMPLES
    """How far back it is replayed, if it has missed so many."""


class _Sample(NamedTuple):
    stream: Stream
    tick: Tick
    is_moving: bool


# Which buckets a priority may draw on, in order, and the reserve that it must leave in each.
_BUCKETS = {
    Priority.URGENT: ((Priority.URGENT, 0.0), (Priority.ROUTINE, 0.0)),
    Priority.DOUBTFUL: ((Priority.URGENT, MAX_BURST / 2),),
    Priority.NEW: ((Priority.ROUTINE, 0.0),),
    Priority.ROUTINE: ((Priority.ROUTINE, 0.0),),
}


class Scheduler:
    def __init__(self, accelerator: Accelerator, heads: Heads, is_teaching: bool = False) -> None:
        """While teaching, it samples as it will once there are taught actions."""
        self.heads = heads
        self._is_teaching = is_teaching
        self.inferences = 0
        self.shed = 0
        """Samples that were planned, but that the allowance left no room for."""
        self.is_shedding = False
        """The device is short of CPU: only what may be a fall or a fight is followed."""
        self.accelerator = accelerator
        self._reset()

    def _reset(self) -> None:
        self._buffer = FrameBuffer()
        self._streams: dict[int, Stream] = {}
        self._group = GroupStream()
        self.group: tuple[Track, Prediction] | None = None
        self._plan: deque[_Sample] = deque()
        self._buckets = {
            key: TokenBucket(MAX_BURST, MAX_BURST) for key in (Priority.URGENT, Priority.ROUTINE)
        }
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
        self._buffer, self._group = FrameBuffer(), GroupStream()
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
            self._reset()
        is_tick = self._buffer.add(frame, motion.is_unchanged)
        self._streams = {t.id: self._streams.get(t.id) or Stream() for t in tracks}
        aspect = frame.aspect
        for track in tracks:
            self._streams[track.id].trajectory.add(frame.time_s, track.box, aspect)
        if is_tick:
            self.shed += len(self._plan)
            self._plan = self._grant(
                self._requests(tracks, hints, frame.time_s, aspect), frame.time_s
            )
        for _ in range(len(self._plan) if allowance is None else min(allowance, len(self._plan))):
            stream, tick, moving = self._plan.popleft()
            stream.sample(tick, self.accelerator, self.heads, moving)
            self.inferences += 1
        self.group = self._group.take_prediction(frame.time_s)
        return {key: last for key, s in self._streams.items() if (last := s.take_prediction())}

    @property
    def _has_custom_actions(self) -> bool:
        return self._is_teaching or self.heads.taught is not None

    def _group_request(self) -> Request | None:
        streams = [*self._streams.values(), *([self._group.stream] if self._group.track else [])]
        if any(map(_may_be_fighting, streams)):
            return Request(Priority.URGENT, -1.0, MAX_REPLAYED_SAMPLES)
        return (
            Request(Priority.DOUBTFUL, 0.0, MAX_REPLAYED_SAMPLES)
            if self._has_custom_actions
            else None
        )

    def _requests(
        self, tracks: Sequence[Track], hints: Hints, now_s: float, aspect: float
    ) -> list[tuple[Request, Track, Stream]]:
        movers = sum(now_s - track.moved_s < MOVING_S for track in tracks)
        # What was taught may be a way of walking.
        is_busy = movers >= BUSY_MOVERS and not self._has_custom_actions
        skips: Skips = "upright" if self.is_shedding else "walkers" if is_busy else "none"
        is_crowded = movers >= MIN_CROWD
        requests = []
        for track in tracks:
            stream = self._streams[track.id]
            stream.trajectory.forget_before(now_s - TRAJECTORY_S)
            is_prioritised = track.id in hints.priority
            if request := _track_request(
                track,
                stream,
                now_s,
                is_prioritised=is_prioritised,
                skips=skips,
                is_crowded=is_crowded,
            ):
                requests.append((request, track, stream))
        request = self._group_request()
        self._group.update(tracks if request else (), now_s, aspect)
        if request and self._group.track:
            requests.append((request, self._group.track, self._group.stream))
        return sorted(requests, key=lambda entry: entry[0])

    def _grant(self, requests: list[tuple[Request, Track, Stream]], now_s: float) -> deque[_Sample]:
        """The samples that the buckets can pay for. A request is granted whole or not at all."""
        earned = 0.0 if self._planned_s is None else BUDGET_HZ * (now_s - self._planned_s)
        self._planned_s = now_s
        for bucket in self._buckets.values():
            bucket.add(earned)
        plan: deque[_Sample] = deque()
        blocked: set[Priority] = set()
        for request, track, stream in requests:
            ticks = stream.missed_ticks(self._buffer, request.samples)
            for choice, (key, reserve) in enumerate(_BUCKETS[request.priority]):
                if key not in blocked and self._buckets[key].try_take(len(ticks), reserve):
                    # Before a track began, its window shows only the background.
                    start_s, end_s = track.born_s, track.moved_s + MOVING_S
                    plan += (_Sample(stream, t, start_s <= t.time_s < end_s) for t in ticks)
                    break
                # Cheaper requests must not keep using up the tokens that this one waits for.
                if choice == 0:
                    blocked.add(key)
        return plan


def _track_request(
    track: Track,
    stream: Stream,
    now_s: float,
    *,
    is_prioritised: bool,
    skips: Skips,
    is_crowded: bool,
) -> Request | None:
    """None if it needs no sample now."""
    last = stream.prediction
    if track.hidden and not is_prioritised:
        return None
    if stream.is_stale:
        return Request(Priority.URGENT if is_prioritised else Priority.NEW, -track.box.height)
    waited_s = now_s - (last.time_s if last else track.born_s)
    if last and now_s - track.moved_s > AFTER_MOVING_S:
        return Request(Priority.ROUTINE, 0.0) if waited_s >= STILL_RECHECK_S else None
    if is_prioritised:
        return Request(Priority.URGENT, -9.0, MAX_REPLAYED_SAMPLES)
    is_object = last and last.actions and last.person_score < NOT_A_PERSON
    if last and track.kind != "person" and (track.is_kind_sure or is_object):
        recheck_s = STILL_RECHECK_S if track.kind == "vehicle" else RECHECK_S
        return Request(Priority.ROUTINE, 0.0) if waited_s >= recheck_s else None
    if last and (alarm := _alarm(track, last)) >= SUSPICIOUS_ACTION:
        return Request(Priority.URGENT, -5 - alarm, MAX_REPLAYED_SAMPLES)
    if request := _stop_request(track, stream, now_s, is_crowded):
        return request
    if not last:
        samples = MAX_REPLAYED_SAMPLES if _may_have_split(track.box) else WARM_SAMPLES
        return Request(Priority.NEW, -track.box.height, samples)
    is_skipped = waited_s < RECHECK_S and _is_ordinary(track, stream, last, now_s, skips)
    return None if is_skipped else Request(Priority.ROUTINE, -waited_s)


def _may_have_split(box: Box) -> bool:
    """Someone who falls among others may get a track of their own only once they are down."""
    is_inside = min(box.left, box.top, 1 - box.right) > 0
    return is_inside and box.area >= SPLIT_MIN_AREA


def _may_be_fighting(stream: Stream) -> bool:
    last = stream.prediction
    return last is not None and last.actions.get("fight", 0.0) >= SUSPICIOUS_ACTION


def _alarm(track: Track, last: Prediction) -> float:
    """The probability of a fall or a fight."""
    may_fight = track.box.height >= NEAR_HEIGHT
    return last.actions.get("fall", 0.0) + may_fight * last.actions.get("fight", 0.0)


def _stop_request(track: Track, stream: Stream, now_s: float, is_crowded: bool) -> Request | None:
    """A replay, if the track has toppled, or has stopped since its last sample."""
    sampled_s = stream.prediction.time_s if stream.prediction else -math.inf
    collapse, stay_s = stream.trajectory.collapse(now_s, COLLAPSE_S), now_s - track.settled_s
    if stream.trajectory.has_toppled(now_s):
        # Half of a walker is low and wide too, but goes on. A crowd has enough to empty the budget.
        priority = Priority.DOUBTFUL if is_crowded and stay_s < SETTLED_S else Priority.URGENT
        return Request(priority, -3.0, MAX_REPLAYED_SAMPLES)
    is_frozen = sampled_s < track.moved_s and FROZEN_S <= now_s - track.moved_s < MAX_STOP_AGE_S
    # What never went anywhere is most likely a ghost blob.
    if is_frozen and track.settled_s > track.born_s + FROZEN_S:
        return Request(Priority.URGENT, -2 - collapse, MAX_REPLAYED_SAMPLES)
    has_settled = sampled_s < track.settled_s and SETTLED_S <= stay_s < MAX_STOP_AGE_S
    if has_settled and collapse >= SUSPICIOUS_COLLAPSE:
        return Request(
            Priority.DOUBTFUL, -collapse * (0.5 if track.touching else 1), MAX_REPLAYED_SAMPLES
        )
    return None


def _is_ordinary(
    track: Track, stream: Stream, last: Prediction, now_s: float, skips: Skips
) -> bool:
    """If they fall they stop, and their last moments are replayed then."""
    if skips == "none" or last.postures.get("upright", 0.0) < SURE_UPRIGHT:
        return False
    if skips == "upright":
        return stream.trajectory.collapse(now_s, SHED_COLLAPSE_S) < SHED_COLLAPSE
    height, (slowest, fastest) = track.box.height, WALKING_SPEEDS
    return (
        height <= WALKER_MAX_HEIGHT
        and slowest * (height >= NEAR_HEIGHT) <= stream.trajectory.relative_speed(now_s) < fastest
        and track.kind == "person"
    )
