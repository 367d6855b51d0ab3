"""One camera's thread: frames go into its pipeline, and what comes out goes to the courier."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Any

from appliance import clock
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
from appliance.inference.model import Accelerator
from appliance.observation import Observation
from appliance.publish.publisher import Publisher, PublisherThread
from appliance.service import test_event
from appliance.service.health import STALLED_S, CameraMonitor, HealthEvents, WatchedAccelerator
from appliance.service.load import MIN_FALL_HZ, Budget, LoadMonitor
from appliance.stream_clock import OFFLINE_S

log = logging.getLogger(__name__)

# How soon what `learn` and `teach` wrote is picked up.
MAINTAIN_EVERY_S = 2.0
# A crowd's count changes with every frame, and each change sends the whole state.
COUNT_EVERY_S = 0.5
# A pipeline that has run this long is sound, so the back-off after its next fault starts afresh.
SOUND_S = 60.0


@dataclass(frozen=True)
class SharedParts:
    """What all the cameras of a device use."""

    state_dir: Path
    accelerator: Accelerator
    budget: Budget
    courier: PublisherThread
    evidence: EvidenceStore
    health: HealthEvents


class CameraWorker:
    def __init__(
        self,
        name: str,
        settings: CameraSettings,
        timezone: tzinfo,
        shared: SharedParts,
        is_armed: bool,
        assembly: CameraPipeline | None = None,
    ) -> None:
        """`assembly` is that of an earlier worker, whose tracks and background it takes over."""
        self.name, self.settings, self._timezone = name, settings, timezone
        self.armed_by_command = is_armed
        self.save_error: str | None = None
        self.observation: Observation | None = None
        """Of the last frame that was analysed. It never changes, so any thread may read it."""
        self._shared = shared
        self._condition = CameraMonitor(name, shared.courier, is_armed)
        self._camera = Camera(settings)
        self._recorder = EvidenceRecorder(name, settings, self._camera.packets, shared.evidence)
        self._assembly = assembly
        self._is_configured = False
        self._load = LoadMonitor()
        self._picture_s = time.monotonic()
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"camera {name}", daemon=True)
        self._maintained_s = self._counted_s = self._time_s = float("-inf")

    @property
    def is_online(self) -> bool:
        return self._condition.status.is_online

    @property
    def is_armed(self) -> bool:
        return self._condition.status.is_armed

    @property
    def last_error(self) -> str | None:
        return self._condition.last_error

    @property
    def learning_progress(self) -> float | None:
        return self._assembly.learning_progress if self._assembly else None

    def learnt_overlay(self) -> Overlay | None:
        detector = self._assembly.anomaly if self._assembly else None
        return detector.overlay() if detector else None

    @property
    def _actions(self) -> Sequence[str]:
        return self.settings.actions if "action" in self.settings.events else ()

    def start(self) -> None:
        self._shared.budget.join(self.name)
        self._thread.start()

    def ask_to_stop(self) -> None:
        self._stop.set()

    def configure(self, settings: CameraSettings, timezone: tzinfo) -> None:
        """Takes settings with the same source. They apply from the next frame."""
        self.settings, self._timezone = settings, timezone
        self._camera.configure(settings)
        self._is_configured = False

    def join(self, deadline_s: float) -> CameraPipeline | None:
        """Returns its pipeline, unless a stuck thread still has it."""
        self._thread.join(max(deadline_s - time.monotonic(), 0))
        if self._thread.is_alive():
            log.error("%s: its thread is stuck, and is left behind", self.name)
        self._end_open_events("shutdown")
        self._shared.budget.leave(self.name)
        return None if self._thread.is_alive() else self._assembly

    def mark_normal(self, event_id: str) -> bool:
        """False if the event is not known. Raises if the camera cannot be asked."""
        if self._assembly is None or not self._lock.acquire(timeout=STALLED_S):
            raise ApplianceError(f"{self.name} is starting or stuck; give the feedback again")
        try:
            is_known = self._assembly.mark_normal(event_id)
        finally:
            self._lock.release()
        if is_known:
            log.info("%s: event %.40r is normal from now on", self.name, event_id)
        else:
            log.warning("%s: ignored feedback: %.40r is no recent anomaly", self.name, event_id)
        return is_known

    def send_test_event(self, label: str) -> None:
        """Returns when the broker has the whole test event, and raises if it does not take it."""
        observation = self.observation
        event = test_event.first_message(label, self.settings, self._condition.status.taught or ())
        frame = observation.frame if observation and self.is_online else None
        keep_snapshot = self._recorder.record([event], frame, with_clip=False)
        test_event.play(self._shared.courier, self.name, event, keep_snapshot)

    def is_making_progress(self) -> bool:
        return not self._thread.is_alive() or self._condition.is_making_progress()

    def check_health(self, now_s: float) -> None:
        offline = slow = None
        if now_s - self._picture_s >= OFFLINE_S:
            offline = f"no picture for {OFFLINE_S:.0f} s: {self.last_error or 'cause unknown'}"
        elif self._load.is_slow and "fall" in self._actions:
            cause = "the device is short of CPU" if self._load.is_behind else "the camera is slow"
            slow = f"{cause}: falls may be missed at under {MIN_FALL_HZ} frames a second"
        self._shared.health.report("offline", self.name, offline)
        self._shared.health.report("slow", self.name, slow)

    def stats(self) -> dict[str, Any]:
        assembly, progress = self._assembly, self.learning_progress
        return {
            "online": self.is_online,
            "armed": self.is_armed,
            **self._condition.rates(),
            "dropped_frames": self._camera.dropped_frames,
            "inferences": assembly.pipeline.scheduler.inferences if assembly else 0,
            "shed_inferences": assembly.pipeline.scheduler.shed if assembly else 0,
            "shedding": self._load.is_behind,
            "learning": None if progress is None else round(progress, 3),
            "last_error": self.last_error,
        }

    def _run(self) -> None:
        """A fault in one camera's pipeline ends its events and starts it anew; others carry on."""
        retry, condition = Backoff(1.0, STALLED_S / 2), self._condition
        is_first = True
        while not self._stop.wait(retry.wait_s):
            condition.progress_s = began_s = time.monotonic()
            try:
                self._watch()
                break
            except ApplianceError as error:
                condition.go_offline(str(error))
            except Exception as error:
                condition.go_offline(f"a fault in its pipeline ({type(error).__name__})", error)
            self._end_open_events("offline")
            self._recorder.cut_clips()
            if self._assembly:
                with self._lock:
                    self._assembly.restart()
            if is_first or time.monotonic() - began_s >= SOUND_S:
                is_first = False
                retry.reset()
                problem = f"{self.last_error}; whoever was in view is no longer followed"
                self._shared.health.report_once("gap", self.name, problem)
            retry.fail()
        if self._assembly:
            self._store(self._assembly.save)
        self._recorder.close()

    def _watch(self) -> None:
        shared, condition = self._shared, self._condition
        accelerator = WatchedAccelerator(shared.accelerator, condition)
        folder = shared.state_dir / self.name
        assembly = self._assembly or CameraPipeline(
            self.settings, accelerator, self._timezone, folder
        )
        assembly.pipeline.scheduler.use(accelerator)
        self._assembly = assembly
        with closing(self._camera.read(self._stop)) as items:
            for item in items:
                condition.progress_s = now_s = time.monotonic()
                self._time_s = item.time_s
                assembly.pipeline.lifecycle.armed_by_command = self.armed_by_command
                if not self._is_configured:
                    self._configure(assembly)
                if isinstance(item, Frame):
                    self._on_frame(assembly, item, now_s)
                else:
                    self._on_outage(assembly, item)
                if now_s - self._maintained_s >= MAINTAIN_EVERY_S:
                    self._maintained_s = now_s
                    self._maintain(assembly)
        self._finish(assembly, "shutdown")

    def _configure(self, assembly: CameraPipeline) -> None:
        self._is_configured = True
        self._recorder.configure(self.settings)
        with self._lock:
            events = assembly.configure(self.settings, self._timezone)
        self._publish(events, None)
        self._counted_s = float("-inf")

    def _maintain(self, assembly: CameraPipeline) -> None:
        self._store(assembly.maintain)
        for problem in assembly.take_problems():
            self._shared.health.report_once("state", self.name, problem)
        if (taught := _taught_labels(assembly)) != self._condition.status.taught:
            self._condition.announce(taught=taught)

    def _on_frame(self, assembly: CameraPipeline, frame: Frame, now_s: float) -> None:
        pipeline, budget = assembly.pipeline, self._shared.budget
        unix_s = time.time() - (now_s - frame.time_s)
        allowance, passes = budget.allowance(self.name, now_s), pipeline.scheduler.inferences
        is_dozing = self.settings.doze and not self._camera.busy
        self._load.update(frame.time_s, now_s, is_dozing)
        pipeline.scheduler.is_shedding = self._load.is_behind
        with self._lock:
            result = pipeline.step(frame, unix_s if clock.is_set(unix_s) else None, allowance)
        self._picture_s = now_s
        if passes := pipeline.scheduler.inferences - passes:
            budget.spend(self.name, passes)
        observation = pipeline.observation
        is_open = bool(observation and observation.motion.is_open)
        self._camera.busy = is_open or bool(observation and observation.tracks)
        self._condition.count_frame(is_gated=not is_open)
        if result.observation:
            self.observation = observation
            self._update_status(assembly, is_open, frame.time_s)
        if self._recorder.clips:
            self._recorder.clips.add(frame)
        self._publish(result.events, frame)

    def _update_status(self, assembly: CameraPipeline, has_motion: bool, time_s: float) -> None:
        condition, is_armed = self._condition, assembly.pipeline.lifecycle.is_armed
        if not (status := condition.status).is_online:
            taught = _taught_labels(assembly)
            condition.go_online(has_motion=has_motion, is_armed=is_armed, taught=taught)
        elif has_motion != status.has_motion or is_armed != status.is_armed:
            condition.announce(has_motion=has_motion, is_armed=is_armed)
        if time_s - self._counted_s >= COUNT_EVERY_S:
            self._counted_s = time_s
            if (occupancy := assembly.occupancy()) != status.occupancy:
                condition.announce(occupancy=occupancy)

    def _on_outage(self, assembly: CameraPipeline, outage: Outage) -> None:
        if outage.is_final:
            self._finish(assembly, "eof")
        else:
            with self._lock:
                events = assembly.pipeline.wait(outage.time_s)
            self._publish(events, None)
        self._condition.go_offline(outage.reason)
        self._condition.announce(is_armed=assembly.pipeline.lifecycle.is_armed)
        self._recorder.cut_clips()

    def _finish(self, assembly: CameraPipeline, ending: Ending) -> None:
        with self._lock:
            events = assembly.pipeline.finish(ending, self._time_s)
        self._publish(events, None)

    def _end_open_events(self, ending: Ending) -> None:
        self._shared.courier.post(lambda p: p.event_log.end_open_events(self.name, ending))

    def _publish(self, events: Sequence[Event], frame: Frame | None) -> None:
        if not events:
            return
        keep_evidence = self._recorder.record(events, frame)

        def add(publisher: Publisher) -> None:
            names = keep_evidence()
            for event in events:
                publisher.event_log.add(self.name, event, names.get(event.id, {}))

        self._shared.courier.post(add)

    def _store(self, action: Callable[[], object]) -> None:
        """A disk that refuses must not stop detection."""
        try:
            with self._lock:
                action()
        except (OSError, ApplianceError) as error:
            if str(error) != self.save_error:
                log.error("%s: %s", self.name, error)
            self.save_error = str(error)
        else:
            self.save_error = None


def _taught_labels(assembly: CameraPipeline) -> tuple[str, ...]:
    labels = assembly.pipeline.scheduler.heads.taught_labels
    return tuple(label for label in labels if label != "other")
