"""A few seconds of watching, held back until it is known whether they were normal."""

from collections.abc import Sequence

import numpy as np

from appliance.anomaly.cues import APPEARANCE, MOVEMENT_CUES, Cue
from appliance.anomaly.experience import PEAK_BINS, Experience
from appliance.anomaly.gallery import Gallery, stacked
from appliance.anomaly.grid import CELLS, HEADINGS, HOURS, SPEED_STEP, SPEEDS, Floats
from appliance.anomaly.habits import Habits
from appliance.anomaly.memory import Knowledge
from appliance.anomaly.reading import Reading

# An incident is learnt, once it is over, as this much of a visit: only what recurs gets normal.
INCIDENT_WEIGHT = 0.05
MOST_LOOKS = 8


class Lesson:
    def __init__(self) -> None:
        self.watched_s = 0.0
        self.active_since_s: float | None = None
        """On the clock of `watched_s`."""
        self.alarmed = False
        self.peaks: dict[Cue, float] = {}
        self._top_paces = np.full(CELLS, -1, np.float32)
        self._headings = np.zeros((CELLS, HEADINGS))
        self._hours_watched_s = np.zeros(HOURS)
        self._hours_active_s = np.zeros(HOURS)
        self._looks: dict[int, Floats] = {}

    def watch(self, step_s: float, hour: int | None) -> None:
        self.watched_s += step_s
        if hour is not None:
            self._hours_watched_s[hour] += step_s

    def add(self, reading: Reading) -> None:
        sample = reading.sample
        if self.active_since_s is None:
            self.active_since_s = self.watched_s
        np.maximum.at(self._top_paces, reading.cells, reading.paces)
        self._headings[reading.cells, reading.headings] = 1
        if sample.hour is not None and len(reading.cells):
            self._hours_active_s[sample.hour] += sample.step_s
        for look in sample.looks:
            if len(self._looks) < MOST_LOOKS or look.track in self._looks:
                self._looks[look.track] = look.embedding

    def learnt(self, known: Knowledge, vouched: bool) -> Knowledge:
        weight = INCIDENT_WEIGHT if self.alarmed else 1.0
        cells = np.flatnonzero(self._top_paces >= 0)
        speeds = np.zeros((CELLS, SPEEDS))
        bins = np.minimum(self._top_paces[cells] / SPEED_STEP, SPEEDS - 1).astype(np.intp)
        speeds[cells, bins] = weight
        habits = Habits(
            speeds,
            self._headings * weight,
            self._hours_watched_s,
            self._hours_active_s * (weight / max(self.watched_s / 60, 1) if self.alarmed else 1),
            self._experience(MOVEMENT_CUES, known.habits.experience, len(cells) > 0, vouched),
        )
        looks = stacked(*(look[None] for look in self._looks.values() if not self.alarmed))
        experience = self._experience(
            [APPEARANCE], known.gallery.experience, bool(self._looks), vouched
        )
        return Knowledge(habits, Gallery(looks, np.ones(len(looks)), experience))

    def _experience(
        self, cues: Sequence[Cue], before: Experience, active: bool, vouched: bool
    ) -> Experience:
        peaks = np.zeros((len(cues), PEAK_BINS))
        for row, cue in zip(peaks, cues, strict=True):
            if cue in self.peaks:
                row[cue.bin_of(self.peaks[cue])] = before.weight
        exposure_s = self.watched_s * before.weight
        return Experience(peaks, exposure_s, float(active), self.watched_s, vouched)
