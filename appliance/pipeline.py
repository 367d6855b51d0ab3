"""Frames in, events out: gate, object detector, tracker, TSM-MobileNet, rules, event life cycle.

It has no thread, clock, file or socket. Time is the frames' timestamps.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

from appliance.config.camera import CameraSettings
from appliance.events import Ending, Event
from appliance.frame import Frame
from appliance.geometry import Polygon
from appliance.inference.detection import DetectorScheduler
from appliance.inference.inspection import Inspector
from appliance.inference.model import Accelerator
from appliance.inference.scheduler import Scheduler
from appliance.motion.gate import Gate
from appliance.motion.view import is_same_view
from appliance.observation import Hints, Observation, Prediction, Track
from appliance.rules.base import Finding, Rule
from appliance.rules.fall import FallRule
from appliance.rules.lifecycle import EventLifecycle
from appliance.rules.marks import Marks
from appliance.stream_clock import LONG_BREAK_S, OFFLINE_S, StreamClock
from appliance.thumbnail import thumbnail
from appliance.tracking.tracker import Tracker


@dataclass(frozen=True, slots=True)
class StepResult:
    events: Sequence[Event] = ()
    observation: Observation | None = None
    """None if the frame was not analysed. Its times are on the stream clock."""


_SKIPPED = StepResult()


class TrackingStage:
    """The stages that turn frames into tracks: the gate, the object detector and the tracker."""

    def __init__(self, ignored: Sequence[Polygon] = ()) -> None:
        self.gate = Gate(ignored)
        self.detector = DetectorScheduler()
        self._tracker = Tracker()
        self.tracks: tuple[Track, ...] = ()

    def update(
        self,
        frame: Frame,
        accelerator: Accelerator,
        hints: Hints,
        predictions: Mapping[int, Prediction],
        allowance: int | None = None,
    ) -> None:
        """Takes a frame that is due, and the hints and predictions from the one before."""
        for box in hints.restore:
            self._tracker.restore(box)
        foreground = self.gate.segment(frame, self.tracks, hints)
        if foreground is None:
            self.tracks = self._tracker.extrapolate(frame.time_s)
            return
        questions = self._tracker.predict(frame.time_s, foreground)
        detections = self.detector.detect(frame, self.gate, questions, accelerator, allowance)
        self.tracks = self._tracker.update(detections, hints, predictions)
        self.gate.learn(frame, self._tracker.feedback)


class Pipeline:
    def __init__(
        self,
        settings: CameraSettings,
        scheduler: Scheduler,
        rules: Sequence[Rule],
        timezone: tzinfo,
        on_events: Callable[[list[Event]], None] | None = None,
        marks: Marks | None = None,
    ) -> None:
        self._tracking = TrackingStage(settings.ignore)
        self._gate = self._tracking.gate
        self._inspector = Inspector()
        self.scheduler = scheduler
        self._rules = rules
        self.lifecycle = EventLifecycle(settings)
        self._timezone = timezone
        self._on_events = on_events
        self._marks = marks or Marks()
        self._clock = StreamClock()
        self._hints = Hints()
        self.observation: Observation | None = None
        """Of the last frame that was analysed."""

    @property
    def detector_passes(self) -> int:
        return self._tracking.detector.passes + self._inspector.passes

    @property
    def suspected_fall_s(self) -> float | None:
        """When a fall that is not yet confirmed was first suspected."""
        time_s = next((r.suspected_s for r in self._rules if isinstance(r, FallRule)), None)
        return None if time_s is None else self.frame_time_s(time_s)

    @property
    def due_s(self) -> float:
        """On the frames' clock. No earlier frame is analysed, unless it follows a break."""
        return self._gate.due_s + self._clock.skipped_s

    def frame_time_s(self, time_s: float) -> float:
        """From the rules' clock, which leaves breaks out, to that of the frames."""
        return self._clock.frame_time_s(time_s)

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
        hints, earlier = self._hints, self.observation.predictions if self.observation else {}

        accelerator = self.scheduler.accelerator
        self._tracking.update(timed, accelerator, hints, earlier, allowance)
        motion, tracks = self._gate.motion, self._tracking.tracks
        predictions = self.scheduler.update(timed, motion, tracks, hints, allowance)
        empty_room = self._inspector.remember_room(timed, motion, tracks, hints)
        bodies = self._inspector.inspect(timed, hints.inspect, accelerator, allowance)
        self.observation = observation = Observation(
            timed,
            motion,
            tracks,
            predictions,
            local_time,
            hints,
            self.scheduler.group,
            break_s,
            bodies,
            empty_room,
        )
        findings, self._hints = self._apply_rules(observation)
        findings = self._marks.filter(findings, observation)
        events = self.lifecycle.update(findings, timed.time_s, local_time)
        self._marks.record(events)

        if events and self._on_events:
            self._on_events(events)
        return StepResult(ended + self._clock.dated(events, frame.time_s), observation)

    def configure(
        self, settings: CameraSettings, rules: Sequence[Rule], timezone: tzinfo
    ) -> list[Event]:
        """Changes the rules and keeps the tracks. Ends the events of rules that are gone."""
        self._gate.ignore(settings.ignore)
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
        is_new_view = not (before and is_same_view(before.motion.picture, thumbnail(frame)))
        is_over = is_new_view or break_s >= LONG_BREAK_S
        ended = self.finish("offline", self._clock.last_frame_s) if is_over else []
        if break_s < OFFLINE_S:
            self._gate.resume()
        self.scheduler.resume(break_s)
        return ended, is_new_view
