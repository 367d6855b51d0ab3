"""One camera's pipeline, put together from its settings and from what it has stored."""

import logging
from datetime import tzinfo
from pathlib import Path

from appliance.anomaly.memory import Memory
from appliance.anomaly.store import Store
from appliance.config import CameraSettings
from appliance.detectors.anomaly import AnomalyDetector
from appliance.detectors.roster import detectors_for
from appliance.detectors.zones import Visits
from appliance.errors import ApplianceError
from appliance.inference.accelerator import Accelerator
from appliance.inference.heads import Heads
from appliance.inference.model import describe
from appliance.inference.scheduler import Scheduler
from appliance.inference.taught import TAUGHT_FILE, load_heads
from appliance.pipeline import Pipeline

log = logging.getLogger(__name__)


class Assembly:
    """Only `maintain` and `save` write to the state folder."""

    def __init__(
        self,
        settings: CameraSettings,
        accelerator: Accelerator,
        timezone: tzinfo,
        state_folder: Path | None,
    ) -> None:
        self._accelerator, self._folder = accelerator, state_folder
        self._visits = Visits(settings.zones)
        detectors = list(detectors_for(settings, self._visits))
        self.anomaly: AnomalyDetector | None = None
        self._store: Store | None = None
        if "anomaly" in settings.events:
            self._store = Store(state_folder, describe().hash) if state_folder else None
            self._memory = self._store.load() if self._store else Memory()
            self.anomaly = AnomalyDetector(self._memory, settings.false_alarms_per_day)
            detectors.append(self.anomaly)
        scheduler = Scheduler(accelerator, Heads.shipped())
        on_events = self.anomaly.note if self.anomaly else None
        self.pipeline = Pipeline(settings, scheduler, detectors, timezone, on_events)
        self._taught_stamp: tuple[int, int] | None = None
        self._take_up_teaching()

    @property
    def learning_progress(self) -> float | None:
        return self.anomaly.progress if self.anomaly else None

    @property
    def anomaly_score(self) -> float | None:
        return self.anomaly.score if self.anomaly else None

    def occupancy(self) -> dict[str, dict[str, int]]:
        return self._visits.occupancy()

    def mark_normal(self, event_id: str) -> bool:
        return bool(self.anomaly and self.anomaly.mark_normal(event_id))

    def maintain(self) -> None:
        """Picks up what `learn` and `teach` wrote, and saves what is learnt when it is time."""
        self._take_up_teaching()
        if self._store:
            self._store.maintain(self._memory)

    def save(self) -> None:
        if self._store:
            self._store.save(self._memory)

    def _take_up_teaching(self) -> None:
        if self._folder is None or (stamp := _stamp(self._folder)) == self._taught_stamp:
            return
        self._taught_stamp = stamp
        try:
            self.pipeline.scheduler.heads = load_heads(self._folder, self._accelerator)
        except ApplianceError as error:
            log.error("%s; the built-in actions still work", error)


def _stamp(folder: Path) -> tuple[int, int] | None:
    try:
        status = (folder / TAUGHT_FILE).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
