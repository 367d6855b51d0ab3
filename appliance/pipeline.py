"""Frames in, events out. No thread, clock, file or socket: the frames decide everything."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
        self._is_interrupted = False
        self.observation: Observation | None = None
        """Of the last frame that was analysed."""

    @property
    def suspected_fall_s(self) -> float | None:
        """When a fall that is not yet confirmed was first suspected."""
        time_s = next((d.suspected_s for d in self._rules if isinstance(d, FallRule)), None)
        return None if time_s is None else self._clock.frame_time_s(time_s)

    def step(
        self, frame: Frame, unix_s: float | None = None, allowance: int | None = None
    ) -> StepResult:
        """Takes the next frame, its wall time if known, and a cap on passes of the model."""
        frame_s, events, break_s, is_new_view = frame.time_s, [], None, False
        if self.observation and (frame.after_break or self._is_interrupted):
            is_new_view = not is_same_view(self.observation.motion.picture, shrink(frame))
            break_s = frame.time_s - self._clock.last_frame_s
            if is_new_view or break_s >= LONG_BREAK_S:
                events = self.finish("offline", self._clock.last_frame_s)
            if break_s < OFFLINE_S:
                self._gate.resume()
            self.scheduler.resume(break_s)
        self._is_interrupted = False
        time_s = self._clock.advance(frame.time_s, after_break=break_s is not None)
        if time_s != frame.time_s or is_new_view != frame.after_break:
            frame = replace(frame, time_s=time_s, after_break=is_new_view)
        if break_s is None and not self._gate.is_due(frame):
            return _SKIPPED

        earlier_tracks = self.observation.tracks if self.observation else ()
        motion = self._gate.update(frame, earlier_tracks, self._hints)
        tracks = self._tracker.update(frame, motion, self._hints)
        predictions = self.scheduler.update(frame, motion, tracks, self._hints, allowance)
        local_time = None if unix_s is None else datetime.fromtimestamp(unix_s, self._timezone)
        group = self.scheduler.group
        observation = Observation(
            frame, motion, tracks, predictions, local_time, self._hints, group, break_s
        )
        self.observation = observation

        findings: list[Finding] = []
        self._hints = Hints()
        for detector in self._rules:
            report = detector.observe(observation)
            findings += report.findings
            if report.hints:
                self._hints |= report.hints
        if found := self.lifecycle.update(findings, time_s, local_time):
            if self._on_events:
                self._on_events(found)
            events += self._dated(found, frame_s)
        return StepResult(events, observation)

    def configure(
        self, settings: CameraSettings, rules: Sequence[Rule], timezone: tzinfo
    ) -> list[Event]:
        """Changes the rules and keeps the tracks. Ends the events of rules that are gone."""
        self._ignored.configure(settings.ignore)
        self._rules, self._timezone = rules, timezone
        ended = self.lifecycle.configure(settings, self._clock.time_s)
        return self._dated(ended, self._clock.last_frame_s)

    def wait(self, time_s: float) -> list[Event]:
        """No frame has come by this time. Ends open events once the break is a long one."""
        is_long = time_s - self._clock.last_frame_s >= LONG_BREAK_S
        return self.finish("offline", time_s) if is_long else []

    def finish(self, ending: Ending, time_s: float) -> list[Event]:
        """Ends every open event. If more frames follow, what still goes on starts again."""
        self._is_interrupted = True
        return self._dated(self.lifecycle.interrupt(ending, self._clock.time_s), time_s)

    def _dated(self, events: list[Event], time_s: float) -> list[Event]:
        """From the stream clock back to the frames' own."""
        to_frame_time = self._clock.frame_time_s
        return [replace(e, start_s=to_frame_time(e.start_s), time_s=time_s) for e in events]
