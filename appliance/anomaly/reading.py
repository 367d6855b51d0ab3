"""One sample, measured against what is usual."""

import numpy as np

from appliance.anomaly.cues import Cue
from appliance.anomaly.grid import CELLS, Floats, cells_of, headings_of, paces_of
from appliance.anomaly.sample import Sample
from appliance.anomaly.standards import Standards

# The speed cue counts from this far below a cell's top pace.
EASY_PACE = 0.5
# Something this far below the median pace is shuffling, and has no heading to speak of.
SHUFFLING_PACE = 0.7


class Reading:
    def __init__(self, sample: Sample, standards: Standards) -> None:
        self.sample = sample
        self.cells = cells_of(sample.places)
        self.headings = headings_of(sample.velocities)
        self.paces = paces_of(sample.velocities)
        self.above_median: Floats = self.paces - standards.usual.middle_pace[self.cells]
        self.values: dict[str, Floats] = {}
        """For each label that has anything to judge, 0 or more for each point or each look."""
        if len(self.cells):
            self._judge_movement(standards)
        if sample.looks:
            self._judge_looks(standards.known.gallery.looks, standards.pardons.looks)

    def highest(self, cue: Cue) -> float:
        values = self.values.get(cue.label)
        if values is None:
            return 0.0
        if cue.cells == 1:
            return float(values.max())
        tops = np.zeros(CELLS, np.float32)
        np.maximum.at(tops, self.cells, values)
        tops.sort()
        return float(tops[-cue.cells :].sum()) / cue.cells

    def _judge_movement(self, standards: Standards) -> None:
        cells, hour, usual = self.cells, self.sample.hour, standards.usual
        travelling = self.above_median > -SHUFFLING_PACE
        self.values["speed"] = np.maximum(self.paces - usual.top_pace[cells] + EASY_PACE, 0)
        self.values["direction"] = usual.direction[cells, self.headings] * travelling
        self.values["place"] = usual.place[cells]
        if hour is not None and standards.hours[hour]:
            self.values["hour"] = np.full(len(cells), standards.hours[hour])
        for label, values in self.values.items():
            if (limits := standards.pardons.limits.get(label)) is not None:
                values *= values > limits[cells, hour if label == "hour" else self.headings]

    def _judge_looks(self, *familiar: Floats) -> None:
        """The distance to the nearest familiar look."""
        looks = np.stack([look.embedding for look in self.sample.looks])
        if likest := [(each @ looks.T).max(axis=0) for each in familiar if len(each)]:
            self.values["appearance"] = np.sqrt(np.maximum(2 - 2 * np.max(likest, axis=0), 0))
