"""Counts of what moves where, how fast, which way and when."""

from dataclasses import dataclass, field

import numpy as np

from appliance.anomaly.cues import MOVEMENT_CUES
from appliance.anomaly.experience import Experience, fading
from appliance.anomaly.grid import CELLS, HEADINGS, HOURS, SPEEDS, Counts


@dataclass(frozen=True, eq=False)
class Habits:
    """A lesson counts once in a cell however long it lingers, so these count visits."""

    speeds: Counts = field(default_factory=lambda: np.zeros((CELLS, SPEEDS)))
    """Visits by their top speed."""
    headings: Counts = field(default_factory=lambda: np.zeros((CELLS, HEADINGS)))
    """Visits that went each way."""
    hours_watched_s: Counts = field(default_factory=lambda: np.zeros(HOURS))
    hours_active_s: Counts = field(default_factory=lambda: np.zeros(HOURS))
    experience: Experience = field(default_factory=lambda: Experience.none(len(MOVEMENT_CUES)))

    def then(self, later: "Habits") -> "Habits":
        kept = fading(later.experience.watched_s)
        return Habits(
            self.speeds * kept + later.speeds,
            self.headings * kept + later.headings,
            self.hours_watched_s * kept + later.hours_watched_s,
            self.hours_active_s * kept + later.hours_active_s,
            self.experience.then(later.experience),
        )
