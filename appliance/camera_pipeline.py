"""One camera's pipeline, built from its settings and its stored state.

The pipeline itself has no thread or file. This module adds what is learnt, taught and marked.
"""

import logging
import math
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime, tzinfo
from pathlib import Path

from appliance.anomaly.model import SceneModel
from appliance.anomaly.store import SceneStore
from appliance.anomaly.thresholds import Overlay
from appliance.config import CameraSettings
from appliance.events import Ending, Event
from appliance.frame import Frame
from appliance.inference.custom_actions import OTHER
from appliance.inference.heads import Heads
from appliance.inference.model import Accelerator, describe
from appliance.inference.scheduler import Scheduler
from appliance.observation import Observation
from appliance.pipeline import Pipeline, StepResult
from appliance.rules.absence import AbsenceRule
from appliance.rules.anomaly import AnomalyRule
from appliance.rules.base import NO_FINDINGS, Rule, RuleResult
from appliance.rules.fall_memory import Room
from appliance.rules.marks import Marks
from appliance.rules.registry import RuleRegistry
from appliance.state.camera_state import (
    AttendanceStore,
    MarkSaver,
    RoomStore,
    SceneSaver,
    TaughtActionsLoader,
)

log = logging.getLogger(__name__)

# After a fault, anomaly detection pauses this long, so that a recurring one is reported seldom.
ANOMALY_RETRY_S = 3600.0


class CameraPipeline:
    """For one thread at a time. Only `maintain` and `save` write to the state folder."""

    def __init__(
        self,
        settings: CameraSettings,
        accelerator: Accelerator,
        timezone: tzinfo,
        state_folder: Path | None,
        is_live: bool = False,
    ) -> None:
        """Taught actions apply from the first frame, even if they must be fitted to a new model.

        If it `is_live`, that fit does not delay the first frame, and a later `maintain` applies its
        result. It then also takes up falls and `absence` where the last run left off.
        """
        self._settings, self._timezone = settings, timezone
        self._problems: list[str] = []
        self._store = SceneStore(state_folder, describe().hash) if state_folder else None
        self._scene: SceneModel | None = None
        self._saver: SceneSaver | None = None
        self._guard = AnomalyGuard(
            self._new_anomaly_rule, lambda: self.is_shedding, self._problems.append
        )
        self._taught: TaughtActionsLoader | None = None
        heads = None
        if state_folder:
            self._taught = TaughtActionsLoader(state_folder, self._problems.append)
            heads = self._taught.load(accelerator, is_live)
        self._attendance = (
            AttendanceStore(state_folder, self._problems.append)
            if state_folder and is_live
            else None
        )
        self._mark_saver = MarkSaver(state_folder, self._problems.append) if state_folder else None
        self.marks = self._mark_saver.marks if self._mark_saver else Marks(describe().hash)
        self._absence = AbsenceRule(self._attendance.load() if self._attendance else None)
        rooms = RoomStore(state_folder, self._problems.append) if state_folder else None
        self.room, self._room_store = rooms.room if rooms else Room(), rooms if is_live else None
        if not is_live:
            self.room.fallen = []
        self._start(Scheduler(accelerator, heads or Heads.shipped()))

    @property
    def armed_by_command(self) -> bool:
        return self.pipeline.lifecycle.armed_by_command

    @armed_by_command.setter
    def armed_by_command(self, value: bool) -> None:
        self.pipeline.lifecycle.armed_by_command = value

    @property
    def is_armed(self) -> bool:
        """By both the command and the schedule."""
        return self.pipeline.lifecycle.is_armed

    @property
    def is_shedding(self) -> bool:
        """While set, anomaly detection pauses and only possible falls and fights are sampled."""
        return self.pipeline.scheduler.is_shedding

    @is_shedding.setter
    def is_shedding(self, value: bool) -> None:
        self.pipeline.scheduler.is_shedding = value

    @property
    def observation(self) -> Observation | None:
        """Of the last frame that was analysed."""
        return self.pipeline.observation

    @property
    def suspected_fall_s(self) -> float | None:
        """When a fall that is not yet confirmed was first suspected."""
        return self.pipeline.suspected_fall_s

    @property
    def on_floor_s(self) -> float | None:
        """Since when someone has been on the floor who is not yet reported for it."""
        pending = self._registry.floor.pending
        times_s = [pending[track] for track in pending.keys() - self._open_falls()]
        return self.pipeline.frame_time_s(min(times_s)) if times_s else None

    @property
    def is_anyone_down(self) -> bool:
        """On the floor, a bed or a sofa."""
        return self._registry.floor.is_anyone_down

    @property
    def taught_labels(self) -> tuple[str, ...]:
        """With those that are still being refitted, so that their entities are not withdrawn."""
        pending = self._taught.pending_labels if self._taught else ()
        labels = pending or self.pipeline.scheduler.heads.taught_labels
        return tuple(label for label in labels if label != OTHER)

    @property
    def inferences(self) -> int:
        return self.pipeline.scheduler.inferences

    @property
    def detector_passes(self) -> int:
        return self.pipeline.detector_passes

    @property
    def due_s(self) -> float:
        return self.pipeline.due_s

    @property
    def shed_inferences(self) -> int:
        return self.pipeline.scheduler.shed

    @property
    def anomaly(self) -> AnomalyRule | None:
        return self._guard.rule

    @property
    def learning_progress(self) -> float | None:
        return self.anomaly.progress if self.anomaly else None

    @property
    def anomaly_score(self) -> float | None:
        return self.anomaly.score if self.anomaly else None

    def step(
        self, frame: Frame, unix_s: float | None = None, allowance: int | None = None
    ) -> StepResult:
        """Takes the next frame, its wall time if known, and a cap on inferences."""
        return self.pipeline.step(frame, unix_s, allowance)

    def wait(self, time_s: float, unix_s: float | None = None) -> list[Event]:
        """No frame has come by this time. Ends open events once the break is a long one."""
        now = None if unix_s is None else datetime.fromtimestamp(unix_s, self._timezone)
        unwatched = self._absence.wait(now, time_s) if now else []
        return self.pipeline.wait(time_s) + self.pipeline.lifecycle.report_once(unwatched, time_s)

    def finish(self, ending: Ending, time_s: float) -> list[Event]:
        """Ends every open event."""
        return self.pipeline.finish(ending, time_s)

    def use(self, accelerator: Accelerator) -> None:
        self.pipeline.scheduler.use(accelerator)

    def learnt_overlay(self) -> Overlay | None:
        """Safe from any thread."""
        rule = self._guard.rule
        return rule.overlay() if rule else None

    def occupancy(self) -> dict[str, dict[str, int]]:
        return self._registry.visits.occupancy()

    def dismiss(self, event_id: str, time_s: float) -> list[Event]:
        """Ends an open event as a false alarm."""
        events = self.pipeline.dismiss(event_id, time_s)
        for event in events:
            if event.type == "absence":
                self._absence.dismiss(event.label)
        return events

    def mark_normal(self, event_id: str) -> bool:
        """Learns from a false alarm, open or ended. False if there is nothing to learn."""
        return self.marks.mark(event_id) or bool(
            self.anomaly and self.anomaly.mark_normal(event_id)
        )

    def configure(self, settings: CameraSettings, timezone: tzinfo) -> list[Event]:
        """Changes the rules under the running pipeline. Returns the events that this ends."""
        if settings.false_alarms_per_day != self._settings.false_alarms_per_day:
            self._guard.rule = None
        self._settings, self._timezone = settings, timezone
        return self.pipeline.configure(settings, self._rules(), timezone)

    def restart(self) -> None:
        """After a fault: a new pipeline, with all that was learnt and taught."""
        old, armed_by_command = self.pipeline.scheduler, self.armed_by_command
        self._start(Scheduler(old.accelerator, old.heads))
        self.armed_by_command = armed_by_command

    def maintain(self) -> None:
        """Picks up what `learn` and `teach` wrote, and saves what is learnt when it is time.

        It never blocks: it applies the background work that has finished, and starts the next.
        """
        self._remember_falls()
        scheduler = self.pipeline.scheduler
        # One that fails must not keep the others from their work.
        with ExitStack() as polls:
            for saver in (self._room_store, self._mark_saver, self._saver):
                if saver:
                    polls.callback(saver.poll)
            if self._attendance:
                polls.callback(self._attendance.poll, self._absence.attendance)
            if self._taught and (heads := self._taught.poll(scheduler.accelerator)):
                scheduler.heads = heads

    def save(self) -> None:
        """Ends the background work and writes all that was learnt. It waits for the disk."""
        if self._taught:
            self._taught.cancel()
        self._remember_falls()
        # One that fails must not keep the others from being saved.
        with ExitStack() as saves:
            if self._attendance:
                saves.callback(self._attendance.save, self._absence.attendance)
            if self._mark_saver:
                saves.callback(self._mark_saver.save)
            if self._saver:
                saves.callback(self._saver.save)
            if self._room_store:
                saves.callback(self._room_store.save)

    def take_problems(self) -> list[str]:
        """What was found damaged or lost since the last call."""
        problems = self._problems.copy()
        self._problems.clear()
        return problems + (self._store.take_problems() if self._store else [])

    def _open_falls(self) -> set[int | None]:
        return {finding.track for finding in self.pipeline.lifecycle.ongoing() if finding.onset}

    def _remember_falls(self) -> None:
        if self.observation:
            self._registry.fall_memory.remember(self._open_falls(), self.observation)

    def _start(self, scheduler: Scheduler) -> None:
        self._registry = RuleRegistry(self._absence, self.marks, self.room)
        self.marks.restart()
        self._guard.rule = None
        self.pipeline = Pipeline(
            self._settings,
            scheduler,
            self._rules(),
            self._timezone,
            self._guard.record_event_ids,
            self.marks,
        )

    def _rules(self) -> list[Rule]:
        is_wanted = "anomaly" in self._settings.events
        self._guard.rule = (self.anomaly or self._new_anomaly_rule()) if is_wanted else None
        return [*self._registry.configure(self._settings), self._guard]

    def _new_anomaly_rule(self) -> AnomalyRule:
        if self._scene is None:
            self._scene = self._store.load() if self._store else SceneModel()
            self._saver = SceneSaver(self._store, self._scene) if self._store else None
        return AnomalyRule(self._scene, self._settings.false_alarms_per_day)


class AnomalyGuard:
    """Runs the anomaly rule unless load is being shed, and keeps its faults from other rules."""

    def __init__(
        self,
        new_rule: Callable[[], AnomalyRule],
        is_shedding: Callable[[], bool],
        report_problem: Callable[[str], None],
    ) -> None:
        self.rule: AnomalyRule | None = None
        """None while anomaly detection is switched off."""
        self._new_rule = new_rule
        self._is_shedding = is_shedding
        self._report_problem = report_problem
        self._retry_s = -math.inf

    def observe(self, observation: Observation) -> RuleResult:
        if not self.rule or self._is_shedding() or observation.time_s < self._retry_s:
            return NO_FINDINGS
        try:
            return self.rule.observe(observation)
        except Exception as error:
            log.exception("a fault in anomaly detection")
            self._report_problem(
                f"anomaly detection has failed ({type(error).__name__}) and rests for an hour; "
                "if this recurs, the learnt scene may be damaged"
            )
            self._retry_s = observation.time_s + ANOMALY_RETRY_S
            self.rule = self._new_rule()
            return NO_FINDINGS

    def record_event_ids(self, events: list[Event]) -> None:
        if self.rule:
            self.rule.record_event_ids(events)
