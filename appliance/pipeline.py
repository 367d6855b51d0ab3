"""Frames in, events out: gate, tracker, TSM-MobileNet, rules, event life cycle.

It has no thread, clock, file or socket. Time is the frames' timestamps.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

from appliance.config.camera import CameraSettings
from appliance.events import Ending, Event
from appliance.frame import Frame
from appliance.inference.scheduler import Scheduler
from appliance.motion.gate import Gate
from appliance.motion.ignored import IgnoredArea
from appliance.motion.picture import shrink
from appliance.motion.tracker import Tracker
from appliance.motion.view import is_same_view
from appliance.observation import Hints, Observation
from appliance.rules.base import Finding, Rule
from appliance.rules.fall import FallRule
from appliance.rules.lifecycle import EventLifecycle
from appliance.stream_clock import LONG_BREAK_S, OFFLINE_S, StreamClock


@dataclass(frozen=True, slots=True)
class StepResult:
    events: Sequence[Event] = ()
    observation: Observation | None = None
    """None if the frame was not analysed. Its times are on the stream clock."""


_SKIPPED = StepResult()


class Pipeline:
    def __init__(
        self,
        settings: CameraSettings,
        scheduler: Scheduler,
        rules: Sequence[Rule],
        timezone: tzinfo,
        on_events: Callable[[list[Event]], None] | None = None,
    ) -> None:
        self._ignored = IgnoredArea(settings.ignore)
        self._gate = Gate(self._ignored)
        self._tracker = Tracker(self._ignored)
        self.scheduler = scheduler
        self._rules = rules
        self.lifecycle = EventLifecycle(settings)
        self._timezone = timezone
        self._on_events = on_events
        self._clock = StreamClock()
        self._hints = Hints()
        self.observation: Observation | None = None
        """Of the last frame that was analysed."""

    @property
    def suspected_fall_s(self) -> float | None:
        """When a fall that is not yet confirmed was first suspected."""
        time_s = next((r.suspected_s for r in self._rules if isinstance(r, FallRule)), None)
        return None if time_s is None else self._clock.frame_time_s(time_s)

    def step(
        self, frame: Frame, unix_s: float | None = None, allowance: int | None = None
    ) -> StepResult:
        """Takes the next frame, its wall time if known, and a cap on passes of the model."""
        break_s = self._clock.break_before(frame)
        ended, is_new_view = ([], False) if break_s is None else self._resume(frame, break_s)
        timed = self._clock.retime(frame, is_new_view)
        if break_s is None and not self._gate.is_due(timed):
            return _SKIPPED
        local_time = None if unix_s is None else datetime.fromtimestamp(unix_s, self._timezone)
        hints, earlier_tracks = self._hints, self.observation.tracks if self.observation else ()

        motion = self._gate.update(timed, earlier_tracks, hints)
        tracks = self._tracker.update(timed, motion, hints)
        predictions = self.scheduler.update(timed, motion, tracks, hints, allowance)
        self.observation = observation = Observation(
            timed, motion, tracks, predictions, local_time, hints, self.scheduler.group, break_s
        )
        findings, self._hints = self._apply_rules(observation)
        events = self.lifecycle.update(findings, timed.time_s, local_time)

        if events and self._on_events:
            self._on_events(events)
        return StepResult(ended + self._clock.dated(events, frame.time_s), observation)

    def configure(
        self, settings: CameraSettings, rules: Sequence[Rule], timezone: tzinfo
    ) -> list[Event]:
        """Changes the rules and keeps the tracks. Ends the events of rules that are gone."""
        self._ignored.configure(settings.ignore)
        self._rules, self._timezone = rules, timezone
        ended = self.lifecycle.configure(settings, self._clock.time_s)
        return self._clock.dated(ended, self._clock.last_frame_s)

    def wait(self, time_s: float) -> list[Event]:
        """No frame has come by this time. Ends open events once the break is a long one."""
        is_long = time_s - self._clock.last_frame_s >= LONG_BREAK_S
        return self.finish("offline", time_s) if is_long else []

    def finish(self, ending: Ending, time_s: float) -> list[Event]:
        """Ends every open event. If more frames follow, what still goes on starts again."""
        self._clock.pause()
        return self._clock.dated(self.lifecycle.interrupt(ending, self._clock.time_s), time_s)

    def dismiss(self, event_id: str, time_s: float) -> list[Event]:
        return self._clock.dated(self.lifecycle.dismiss(event_id, self._clock.time_s), time_s)

    def _apply_rules(self, observation: Observation) -> tuple[list[Finding], Hints]:
        findings: list[Finding] = []
        hints = Hints()
        for rule in self._rules:
            result = rule.observe(observation)
            findings += result.findings
            if result.hints:
                hints |= result.hints
        return findings, hints

    def _resume(self, frame: Frame, break_s: float) -> tuple[list[Event], bool]:
        """Returns the events that a break ends, and whether the view changed during it."""
        before = self.observation
        is_new_view = not (before and is_same_view(before.motion.picture, shrink(frame)))
        is_over = is_new_view or break_s >= LONG_BREAK_S
        ended = self.finish("offline", self._clock.last_frame_s) if is_over else []
        if break_s < OFFLINE_S:
            self._gate.resume()
        self.scheduler.resume(break_s)
        return ended, is_new_view
