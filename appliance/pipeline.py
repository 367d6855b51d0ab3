"""Frames in, events out. No thread, clock, file or socket: the frames decide everything."""

from collections.abc import Callable, Sequence
from datetime import datetime, tzinfo

from appliance.config.camera import CameraSettings
from appliance.detectors.fall import FallDetector
from appliance.detectors.finding import Detector, Finding
from appliance.detectors.ledger import Ledger
from appliance.events import Ending, Event
from appliance.frame import Frame
from appliance.inference.scheduler import Scheduler
from appliance.motion.gate import Gate
from appliance.motion.tracker import Tracker
from appliance.observation import Hints, Observation


class Pipeline:
    def __init__(
        self,
        settings: CameraSettings,
        scheduler: Scheduler,
        detectors: Sequence[Detector],
        timezone: tzinfo,
        on_events: Callable[[list[Event]], None] | None = None,
    ) -> None:
        self._gate = Gate(ignore=settings.ignore)
        self._tracker = Tracker(ignore=settings.ignore)
        self.scheduler = scheduler
        self._detectors = detectors
        self.ledger = Ledger(settings)
        self._timezone = timezone
        self._on_events = on_events
        self._hints = Hints()
        self.observation: Observation | None = None
        """Of the last frame that was analysed."""

    @property
    def suspected_fall_s(self) -> float | None:
        """When a fall that is not yet confirmed was first suspected."""
        return next((d.suspected_s for d in self._detectors if isinstance(d, FallDetector)), None)

    def step(
        self, frame: Frame, unix_s: float | None = None, allowance: int | None = None
    ) -> list[Event]:
        """Takes the next frame, its wall time if known, and a cap on passes of the model."""
        if not self._gate.is_due(frame):
            return []
        earlier_tracks = self.observation.tracks if self.observation else ()
        motion = self._gate.update(frame, earlier_tracks, self._hints)
        tracks = self._tracker.update(frame, motion, self._hints)
        recognitions = self.scheduler.update(frame, motion, tracks, self._hints, allowance)
        local_time = None if unix_s is None else datetime.fromtimestamp(unix_s, self._timezone)
        self.observation = Observation(
            frame, motion, tracks, recognitions, local_time, self._hints, self.scheduler.huddle
        )

        findings: list[Finding] = []
        self._hints = Hints()
        for detector in self._detectors:
            report = detector.observe(self.observation)
            findings += report.findings
            if report.hints:
                self._hints |= report.hints
        events = self.ledger.update(findings, frame.time_s, local_time)
        if events and self._on_events:
            self._on_events(events)
        return events

    def finish(self, ending: Ending, time_s: float) -> list[Event]:
        """Ends every open event. More frames may follow, as when a camera comes back."""
        return self.ledger.end_all(ending, time_s)
