"""Decides which tracks the network looks at, so that its cost stays flat in a crowd."""

from collections import deque
from collections.abc import Mapping, Sequence
from enum import IntEnum

from appliance.frame import Frame
from appliance.inference.accelerator import Accelerator
from appliance.inference.heads import Heads
from appliance.inference.ring import MOST_REPLAYED, Ring, Tick
from appliance.inference.stream import WARM_SAMPLES, Stream
from appliance.observation import Hints, Motion, Recognition, Track

# Samples a second, for one camera: three tracks without a gap, or a crowd in turns. Tracks that
# may be falling or fighting have a second budget like it to themselves.
BUDGET_HZ = 15.0
# What a quiet spell saves up: enough to follow eight people who enter together for two seconds.
MOST_SAVED = 60.0
# Sampling outlasts movement, to see how someone has come to rest.
AFTER_MOVING_S = 2.0
STILL_RECHECK_S = 15.0
# Once a track is plainly not a person, there is no action to miss.
NOT_A_PERSON = 0.1
NOT_A_PERSON_RECHECK_S = 1.5
SUSPICIOUS_COLLAPSE = 0.25
SUSPICIOUS_ACTION = 0.25
COURSE_S = 3.0


class Need(IntEnum):
    URGENT = 0
    NEW = 1
    ROUTINE = 2


class Scheduler:
    def __init__(self, accelerator: Accelerator, heads: Heads) -> None:
        self.heads = heads
        self.inferences = 0
        self.shed = 0
        """Samples that were wanted, but that the allowance left no room for."""
        self._accelerator = accelerator
        self._start()

    def _start(self) -> None:
        self._ring = Ring()
        self._streams: dict[int, Stream] = {}
        self._plan: deque[tuple[Stream, Tick, bool]] = deque()
        self._saved = {Need.URGENT: MOST_SAVED, Need.ROUTINE: MOST_SAVED}
        self._planned_s: float | None = None

    def update(
        self,
        frame: Frame,
        motion: Motion,
        tracks: Sequence[Track],
        hints: Hints,
        allowance: int | None = None,
    ) -> Mapping[int, Recognition]:
        """`allowance` caps this frame's passes; what is left over waits for the next frame."""
        if frame.after_break or hints.new_view:
            self._start()
        is_tick = self._ring.add(frame, motion.is_unchanged)
        self._streams = {t.id: self._streams.get(t.id) or Stream() for t in tracks}
        aspect = frame.aspect
        for track in tracks:
            self._streams[track.id].course.add(frame.time_s, track.box, aspect)
        if is_tick:
            self.shed += len(self._plan)
            self._plan = self._make_plan(tracks, hints, frame.time_s)
        for _ in range(len(self._plan) if allowance is None else min(allowance, len(self._plan))):
            stream, tick, moving = self._plan.popleft()
            stream.sample(tick, self._accelerator, self.heads, moving)
            self.inferences += 1
        return {key: s.recognition for key, s in self._streams.items() if s.recognition}

    def _make_plan(
        self, tracks: Sequence[Track], hints: Hints, now_s: float
    ) -> deque[tuple[Stream, Tick, bool]]:
        earned = 0.0 if self._planned_s is None else BUDGET_HZ * (now_s - self._planned_s)
        self._planned_s = now_s
        self._saved = {need: min(s + earned, MOST_SAVED) for need, s in self._saved.items()}
        wanted = []
        for track in tracks:
            stream = self._streams[track.id]
            stream.course.forget_before(now_s - COURSE_S)
            if rank := self._rank(track, stream, hints, now_s):
                wanted.append((rank, track, stream))
        plan: deque[tuple[Stream, Tick, bool]] = deque()
        waiting: set[Need] = set()
        for (need, _), track, stream in sorted(wanted, key=lambda entry: entry[0]):
            ticks = stream.unseen(
                self._ring, MOST_REPLAYED if need is Need.URGENT else WARM_SAMPLES
            )
            for purse in (Need.URGENT, Need.ROUTINE) if need is Need.URGENT else (Need.ROUTINE,):
                if purse not in waiting and self._saved[purse] >= len(ticks):
                    self._saved[purse] -= len(ticks)
                    plan += ((stream, tick, tick.time_s - track.moved_s < 0.5) for tick in ticks)
                    break
                # Cheaper tracks must not keep using up what this one is waiting for.
                if need is not Need.URGENT or purse is Need.URGENT:
                    waiting.add(purse)
        return plan

    def _rank(
        self, track: Track, stream: Stream, hints: Hints, now_s: float
    ) -> tuple[Need, float] | None:
        """Lowest first; None if it needs no sample now."""
        seen = stream.recognition
        if track.hidden and track.id not in hints.look_first:
            return None
        waited_s = now_s - (seen.time_s if seen else track.born_s)
        if seen and now_s - track.moved_s > AFTER_MOVING_S:
            return (Need.ROUTINE, 0.0) if waited_s >= STILL_RECHECK_S else None
        if track.id in hints.look_first:
            return Need.URGENT, -2.0
        if stream.kind_evidence >= WARM_SAMPLES and stream.person_score < NOT_A_PERSON:
            return (Need.ROUTINE, 0.0) if waited_s >= NOT_A_PERSON_RECHECK_S else None
        if seen and seen.actions:
            alarm = seen.actions["fall"] + seen.actions["fight"]
            if alarm >= SUSPICIOUS_ACTION:
                return Need.URGENT, -1 - alarm
        collapse = stream.course.collapse(now_s)
        if collapse >= SUSPICIOUS_COLLAPSE:
            return Need.URGENT, -collapse * (0.5 if track.touching else 1.0)
        return (Need.ROUTINE, -waited_s) if seen else (Need.NEW, -track.box.height)
