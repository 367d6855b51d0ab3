"""Decides which tracks the network looks at, so that its cost stays flat in a crowd."""

from collections import deque
from collections.abc import Mapping, Sequence

from appliance.frame import Frame
from appliance.inference.accelerator import Accelerator
from appliance.inference.course import COURSE_S
from appliance.inference.heads import Heads
from appliance.inference.huddle_stream import HuddleStream
from appliance.inference.ring import MOST_REPLAYED, Ring, Tick
from appliance.inference.stream import Stream
from appliance.inference.triage import Need, Skips, Want, may_be_fighting, triage
from appliance.observation import Hints, Motion, Recognition, Track
from appliance.stream_clock import OFFLINE_S

# Samples a second, for one camera: three tracks without a gap, or a crowd in turns. Tracks that
# may be falling or fighting have a second budget like it to themselves.
BUDGET_HZ = 15.0
# What a quiet spell saves up: enough to follow eight people who enter together for two seconds.
MOST_SAVED = 60.0
MOVING_S = 0.5
# With fewer, watching even plain walkers without a gap costs little.
BUSY_MOVERS = 3
# Which budgets a need may draw on, in order, and what it must leave in each.
_PURSES = {
    Need.URGENT: ((Need.URGENT, 0.0), (Need.ROUTINE, 0.0)),
    Need.DOUBTFUL: ((Need.URGENT, MOST_SAVED / 2),),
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
        self._ring = Ring()
        self._streams: dict[int, Stream] = {}
        self._huddle = HuddleStream()
        self.huddle: tuple[Track, Recognition] | None = None
        self._plan: deque[tuple[Stream, Tick, bool]] = deque()
        self._saved = {Need.URGENT: MOST_SAVED, Need.ROUTINE: MOST_SAVED}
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
        self._ring, self._huddle = Ring(), HuddleStream()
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
            self._plan = self._make_plan(tracks, hints, frame.time_s, aspect)
        for _ in range(len(self._plan) if allowance is None else min(allowance, len(self._plan))):
            stream, tick, moving = self._plan.popleft()
            stream.sample(tick, self.accelerator, self.heads, moving)
            self.inferences += 1
        self.huddle = self._huddle.hand_over(frame.time_s)
        return {key: seen for key, s in self._streams.items() if (seen := s.hand_over())}

    def _huddle_want(self) -> Want | None:
        streams = [*self._streams.values(), *([self._huddle.stream] if self._huddle.track else [])]
        if any(map(may_be_fighting, streams)):
            return Want(Need.URGENT, -1.0, MOST_REPLAYED)
        return Want(Need.DOUBTFUL, 0.0, MOST_REPLAYED) if self.heads.taught else None

    def _make_plan(
        self, tracks: Sequence[Track], hints: Hints, now_s: float, aspect: float
    ) -> deque[tuple[Stream, Tick, bool]]:
        earned = 0.0 if self._planned_s is None else BUDGET_HZ * (now_s - self._planned_s)
        self._planned_s = now_s
        self._saved = {need: min(s + earned, MOST_SAVED) for need, s in self._saved.items()}
        movers = sum(now_s - track.moved_s < MOVING_S for track in tracks)
        # What was taught may be a way of walking.
        is_busy = movers >= BUSY_MOVERS and not self.heads.taught
        skips: Skips = "upright" if self.is_shedding else "walkers" if is_busy else "none"
        wanted = []
        for track in tracks:
            stream = self._streams[track.id]
            stream.course.forget_before(now_s - COURSE_S)
            is_watched = track.id in hints.look_first
            if want := triage(track, stream, now_s, is_watched=is_watched, skips=skips):
                wanted.append((want, track, stream))
        want = self._huddle_want()
        self._huddle.follow(tracks if want else (), now_s, aspect)
        if want and self._huddle.track:
            wanted.append((want, self._huddle.track, self._huddle.stream))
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
