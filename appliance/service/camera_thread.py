"""One camera's thread: frames go into its pipeline, and events and status go to the publisher."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path
from typing import Any, Protocol

from appliance import clock
from appliance.accelerators.backend import Backend
from appliance.anomaly.thresholds import Overlay
from appliance.backoff import Backoff
from appliance.camera_pipeline import CameraPipeline
from appliance.capture.camera import Camera, Outage
from appliance.config import CameraSettings
from appliance.errors import ApplianceError
from appliance.events import Ending, Event
from appliance.evidence.recorder import EvidenceRecorder
from appliance.evidence.store import EvidenceStore
from appliance.frame import Frame
from appliance.observation import Observation
from appliance.publish.publisher import AddEvent, EndOpenEvents, Request
from appliance.service import health
from appliance.service.health import STALLED_S, CameraMonitor, CameraView
from appliance.service.live_view import LiveView, live_view
from appliance.service.load import Budget

log = logging.getLogger(__name__)

# How soon what `learn` and `teach` wrote is picked up.
MAINTAIN_EVERY_S = 2.0
# A crowd's count changes with every frame, and each change sends the whole state.
OCCUPANCY_EVERY_S = 0.5
# After a pipeline has run this long, its next fault starts the back-off afresh.
MIN_STABLE_S = 60.0


class Post(Protocol):
    def __call__(self, *requests: Request) -> None:
        """As `Publisher.post`."""


@dataclass(frozen=True)
class SharedParts:
    """All that a camera uses of the service."""

    state_dir: Path
    accelerator: Backend
    post: Post
    evidence: EvidenceStore


class CameraThread:
    def __init__(
        self,
        name: str,
        settings: CameraSettings,
        timezone: tzinfo,
        armed_by_command: bool,
        shared: SharedParts,
        budget: Budget,
        pipeline: CameraPipeline | None = None,
    ) -> None:
        """`pipeline` is that of an earlier thread, whose tracks and background it takes over."""
        self.name, self._settings, self._timezone = name, settings, timezone
        self.armed_by_command = armed_by_command
        self._save_error: str | None = None
        self._post, self._budget, self._accelerator = shared.post, budget, budget.accelerator
        self._folder = shared.state_dir / name
        self._monitor = CameraMonitor(name, shared.post, armed_by_command)
        self._camera = Camera(settings)
        self._recorder = EvidenceRecorder(name, settings, self._camera.packets, shared.evidence)
        self._pipeline = pipeline
        self._has_started = threading.Event()
        self._observation: Observation | None = None
        self._is_configured = False
        self._lock = threading.Lock()
        """Keeps `dismiss`, on the verdicts' thread, out of a pipeline that is in use."""
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"camera {name}", daemon=True)
        self._maintained_s = self._counted_s = self._time_s = -math.inf

    def start(self) -> None:
        self._budget.add_camera(self.name)
        self._thread.start()

    def request_stop(self) -> None:
        self._stop.set()

    def join(self, deadline_s: float) -> CameraPipeline | None:
        """Returns its pipeline, unless a stuck thread still has it."""
        self._thread.join(max(deadline_s - time.monotonic(), 0))
        if self._thread.is_alive():
            log.error("%s: its thread is stuck, and is left behind", self.name)
        self._budget.remove_camera(self.name)
        return None if self._thread.is_alive() else self._pipeline

    def configure(self, settings: CameraSettings, timezone: tzinfo) -> None:
        """Takes settings with the same source. They apply from the next frame."""
        self._settings, self._timezone = settings, timezone
        self._camera.configure(settings)
        self._is_configured = False

    def view(self) -> CameraView:
        pipeline = self._pipeline
        return replace(
            self._monitor.view(self._thread.is_alive()),
            save_error=self._save_error,
            learning_progress=pipeline.learning_progress if pipeline else None,
            dropped_frames=self._camera.dropped_frames,
            inferences=pipeline.inferences if pipeline else 0,
            detector_passes=pipeline.detector_passes if pipeline else 0,
            shed_inferences=pipeline.shed_inferences if pipeline else 0,
        )

    def live_view(self, shown_stamp: str) -> LiveView | None:
        observation = self._observation
        return live_view(observation, self._settings.privacy, shown_stamp) if observation else None

    def learnt_overlay(self) -> Overlay | None:
        return self._pipeline.learnt_overlay() if self._pipeline else None

    def dismiss(self, event_id: str) -> bool:
        """Ends a false alarm. Whether the camera has learnt from it."""
        # A button that was pressed while the device was away is read as the cameras start.
        self._has_started.wait(0 if self._pipeline else STALLED_S)
        if self._pipeline is None or not self._lock.acquire(timeout=STALLED_S):
            raise ApplianceError(f"{self.name} is starting or stuck; give the verdict again")
        try:
            self._publish(self._pipeline.dismiss(event_id, time.monotonic()), None)
            return self._pipeline.mark_normal(event_id)
        finally:
            self._lock.release()

    def post_with_snapshot(self, event: Event, fields: Mapping[str, Any]) -> None:
        """Of the last frame, for an event that the pipeline did not make."""
        observation = self._observation
        frame = observation.frame if observation and self._monitor.status.is_online else None
        (request,) = self._record([event], frame, with_clip=False)
        self._post(replace(request, fields={**request.fields, **fields}))

    def _run(self) -> None:
        """A fault in one camera's pipeline ends its events and restarts it; others carry on."""
        retry, monitor = Backoff(1.0, STALLED_S / 2), self._monitor
        while not self._stop.wait(retry.wait_s):
            monitor.progress_s = began_s = time.monotonic()
            try:
                self._process_frames()
                break
            except ApplianceError as error:
                monitor.go_offline(str(error))
            except Exception as error:
                monitor.go_offline(f"a fault in its pipeline ({type(error).__name__})", error)
            self._post(EndOpenEvents(self.name, "offline"))
            self._recorder.cut_clips()
            if self._pipeline:
                with self._lock:
                    self._pipeline.restart()
            if retry.fail_after(time.monotonic() - began_s, MIN_STABLE_S):
                self._post(health.gap(self.name, str(monitor.last_error)))
        if self._pipeline:
            self._store(self._pipeline.save)
        self._recorder.close()

    def _process_frames(self) -> None:
        pipeline = self._pipeline or CameraPipeline(
            self._settings,
            self._accelerator,
            self._timezone,
            self._folder,
            is_live=True,
        )
        pipeline.use(self._accelerator)
        self._pipeline = pipeline
        self._has_started.set()
        with closing(self._camera.read(self._stop)) as items:
            for item in items:
                self._monitor.progress_s = now_s = time.monotonic()
                self._time_s = item.time_s
                pipeline.armed_by_command = self.armed_by_command
                if not self._is_configured:
                    self._apply_settings(pipeline)
                if isinstance(item, Frame):
                    self._on_frame(pipeline, item, now_s)
                else:
                    self._on_outage(pipeline, item)
                if now_s - self._maintained_s >= MAINTAIN_EVERY_S:
                    self._maintained_s = now_s
                    self._maintain(pipeline)
        self._finish(pipeline, "shutdown")

    def _on_frame(self, pipeline: CameraPipeline, frame: Frame, now_s: float) -> None:
        allowance = self._budget.allowance(self.name, now_s)
        inferences, passes = pipeline.inferences, pipeline.detector_passes
        is_dozing = self._settings.doze and not self._camera.busy
        self._monitor.update_load(frame.time_s, now_s, is_dozing)
        pipeline.is_shedding = self._monitor.is_behind
        with self._lock:
            result = pipeline.step(frame, clock.unix_s(frame.time_s), allowance)
        if any(spent := (pipeline.inferences - inferences, pipeline.detector_passes - passes)):
            self._budget.spend(self.name, *spent)
        latest = pipeline.observation
        has_motion = bool(latest and latest.motion.is_open)
        self._camera.busy = has_motion or bool(latest and latest.tracks)
        self._camera.due_s = pipeline.due_s
        self._monitor.count_frame(now_s, is_gated=not has_motion)
        if result.observation:
            self._observation = result.observation
            self._update_status(pipeline, has_motion, frame.time_s)
        if self._recorder.clips:
            self._recorder.clips.add(frame)
        self._publish(result.events, frame)
        if any(event.onset for event in result.events):
            # A fall is stored at once, in case the power fails.
            self._maintained_s = -math.inf
        if result.observation:
            self._recorder.follow(result.observation, frame.time_s, result.events)

    def _on_outage(self, pipeline: CameraPipeline, outage: Outage) -> None:
        if outage.is_final:
            self._finish(pipeline, "eof")
        else:
            with self._lock:
                events = pipeline.wait(outage.time_s, clock.unix_s(outage.time_s))
            self._publish(events, None)
        self._monitor.go_offline(outage.reason)
        self._monitor.set_status(is_armed=pipeline.is_armed)
        self._recorder.cut_clips()

    def _apply_settings(self, pipeline: CameraPipeline) -> None:
        self._is_configured = True
        self._recorder.configure(self._settings)
        with self._lock:
            events = pipeline.configure(self._settings, self._timezone)
        self._publish(events, None)
        self._counted_s = -math.inf

    def _maintain(self, pipeline: CameraPipeline) -> None:
        self._store(pipeline.maintain)
        for problem in pipeline.take_problems():
            self._post(health.once("state", self.name, problem))
        if (taught := pipeline.taught_labels) != self._monitor.status.taught:
            self._monitor.set_status(taught=taught)

    def _update_status(self, pipeline: CameraPipeline, has_motion: bool, time_s: float) -> None:
        monitor, is_armed = self._monitor, pipeline.is_armed
        if not (status := monitor.status).is_online:
            taught = pipeline.taught_labels
            monitor.go_online(has_motion=has_motion, is_armed=is_armed, taught=taught)
        elif has_motion != status.has_motion or is_armed != status.is_armed:
            monitor.set_status(has_motion=has_motion, is_armed=is_armed)
        if time_s - self._counted_s >= OCCUPANCY_EVERY_S:
            self._counted_s = time_s
            if (occupancy := pipeline.occupancy()) != status.occupancy:
                monitor.set_status(occupancy=occupancy)

    def _finish(self, pipeline: CameraPipeline, ending: Ending) -> None:
        with self._lock:
            events = pipeline.finish(ending, self._time_s)
        self._publish(events, None)

    def _publish(self, events: Sequence[Event], frame: Frame | None) -> None:
        if events:
            self._post(*self._record(events, frame, with_clip=True))

    def _record(
        self, events: Sequence[Event], frame: Frame | None, with_clip: bool
    ) -> list[AddEvent]:
        recorded = self._recorder.record(events, frame, with_clip)
        return [
            AddEvent(self.name, e, recorded[e.id].fields, recorded[e.id].pending_snapshot)
            for e in events
        ]

    def _store(self, action: Callable[[], object]) -> None:
        """A disk error must not stop detection."""
        try:
            with self._lock:
                action()
        except (OSError, ApplianceError) as error:
            if str(error) != self._save_error:
                log.error("%s: %s", self.name, error)
            self._save_error = str(error)
        else:
            self._save_error = None
