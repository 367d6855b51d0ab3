"""One camera's pipeline, put together from its settings and from what it has stored."""

import logging
import math
from datetime import tzinfo
from pathlib import Path

from appliance.anomaly.model import SceneModel
from appliance.anomaly.store import SceneStore
from appliance.config import CameraSettings
from appliance.errors import ApplianceError
from appliance.events import Event
from appliance.inference.custom_actions import TAUGHT_FILE, load_heads
from appliance.inference.heads import Heads
from appliance.inference.model import Accelerator, describe
from appliance.inference.scheduler import Scheduler
from appliance.observation import Observation
from appliance.pipeline import Pipeline
from appliance.rules.anomaly import AnomalyRule
from appliance.rules.base import NO_FINDINGS, Rule, RuleResult
from appliance.rules.registry import RuleRegistry

log = logging.getLogger(__name__)

# After a fault, anomaly detection rests this long, so that one which recurs floods nobody.
ANOMALY_RETRY_S = 3600.0


class CameraPipeline:
    """Only `maintain` and `save` write to the state folder."""

    def __init__(
        self,
        settings: CameraSettings,
        accelerator: Accelerator,
        timezone: tzinfo,
        state_folder: Path | None,
    ) -> None:
        self._settings, self._timezone, self._folder = settings, timezone, state_folder
        self._store = SceneStore(state_folder, describe().hash) if state_folder else None
        self._memory: SceneModel | None = None
        self.anomaly: AnomalyRule | None = None
        self._problems: list[str] = []
        self._anomaly_retry_s = -math.inf
        self._taught_stamp: tuple[int, int] | None = None
        self._start(Scheduler(accelerator, Heads.shipped()))
        self._take_up_teaching()

    @property
    def learning_progress(self) -> float | None:
        return self.anomaly.progress if self.anomaly else None

    @property
    def anomaly_score(self) -> float | None:
        return self.anomaly.score if self.anomaly else None

    def occupancy(self) -> dict[str, dict[str, int]]:
        return self._registry.visits.occupancy()

    def mark_normal(self, event_id: str) -> bool:
        return bool(self.anomaly and self.anomaly.mark_normal(event_id))

    def configure(self, settings: CameraSettings, timezone: tzinfo) -> list[Event]:
        """Changes the rules under the running pipeline. Returns the events that this ends."""
        if settings.false_alarms_per_day != self._settings.false_alarms_per_day:
            self.anomaly = None
        self._settings, self._timezone = settings, timezone
        return self.pipeline.configure(settings, self._rules(), timezone)

    def restart(self) -> None:
        """After a fault: a new pipeline, with all that was learnt and taught."""
        old = self.pipeline.scheduler
        self._start(Scheduler(old.accelerator, old.heads))

    def maintain(self) -> None:
        """Picks up what `learn` and `teach` wrote, and saves what is learnt when it is time."""
        self._take_up_teaching()
        if self._store and self._memory:
            self._store.maintain(self._memory)

    def save(self) -> None:
        if self._store and self._memory:
            self._store.save(self._memory)

    def take_problems(self) -> list[str]:
        """What was found damaged or lost since the last call."""
        problems, self._problems = self._problems, []
        return problems + (self._store.take_problems() if self._store else [])

    def observe(self, observation: Observation) -> RuleResult:
        """Anomaly detection, which is shed first under load, and whose faults stop nothing else."""
        is_shed = self.pipeline.scheduler.is_shedding
        if not self.anomaly or is_shed or observation.time_s < self._anomaly_retry_s:
            return NO_FINDINGS
        try:
            return self.anomaly.observe(observation)
        except Exception as error:
            log.exception("a fault in anomaly detection")
            self._problems.append(
                f"anomaly detection has failed ({type(error).__name__}) and rests for an hour; "
                "if this recurs, the learnt scene may be damaged"
            )
            self._anomaly_retry_s = observation.time_s + ANOMALY_RETRY_S
            self.anomaly = self._new_anomaly_detector()
            return NO_FINDINGS

    def _start(self, scheduler: Scheduler) -> None:
        self._registry = RuleRegistry()
        self.anomaly = None
        self.pipeline = Pipeline(
            self._settings, scheduler, self._rules(), self._timezone, self._note_events
        )

    def _rules(self) -> list[Rule]:
        is_wanted = "anomaly" in self._settings.events
        self.anomaly = (self.anomaly or self._new_anomaly_detector()) if is_wanted else None
        return [*self._registry.configure(self._settings), self]

    def _new_anomaly_detector(self) -> AnomalyRule:
        self._memory = self._memory or (self._store.load() if self._store else SceneModel())
        return AnomalyRule(self._memory, self._settings.false_alarms_per_day)

    def _note_events(self, events: list[Event]) -> None:
        if self.anomaly:
            self.anomaly.note(events)

    def _take_up_teaching(self) -> None:
        if self._folder is None or (stamp := _stamp(self._folder)) == self._taught_stamp:
            return
        self._taught_stamp, scheduler = stamp, self.pipeline.scheduler
        if not self._folder.is_dir():
            self._problems.append(f"{self._folder} is gone, and the taught actions with it")
        try:
            scheduler.heads = load_heads(self._folder, scheduler.accelerator)
        except ApplianceError as error:
            self._problems.append(f"{error}; the built-in actions still work")
            log.error("%s", self._problems[-1])


def _stamp(folder: Path) -> tuple[int, int] | None:
    try:
        status = (folder / TAUGHT_FILE).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
