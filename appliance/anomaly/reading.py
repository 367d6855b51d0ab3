"""One sample, measured against what is usual."""

import numpy as np

from appliance.anomaly.cues import APPEARANCE, DIRECTION, HOUR, PLACE, SPEED, Cue
from appliance.anomaly.grid import Floats, cells_of, headings_of, paces_of
from appliance.anomaly.likeness import Pardons
from appliance.anomaly.sample import Sample
from appliance.anomaly.usual import Usual

# Something this far below the median pace is shuffling, and has no heading to speak of.
SHUFFLING_PACE = 0.7


class Reading:
    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.cells = cells_of(sample.places)
        self.headings = headings_of(sample.velocities)
        self.paces = paces_of(sample.velocities)
        self.values: dict[Cue, Floats] = {}
        """For each cue that has anything to judge, a value for each point or each look."""

    def judge_movement(self, usual: Usual, hours: Floats, pardons: Pardons) -> None:
        cells, hour = self.cells, self.sample.hour
        travelling = self.paces > usual.middle_pace[cells] - SHUFFLING_PACE
        self.values[SPEED] = self.paces - usual.top_pace[cells]
        self.values[DIRECTION] = usual.direction[cells, self.headings] * travelling
        self.values[PLACE] = usual.place[cells]
        if hour is not None and hours[hour]:
            self.values[HOUR] = np.full(len(cells), hours[hour])
        for cue, values in self.values.items():
            if (limits := pardons.limits.get(cue.label)) is not None:
                limit = limits[cells, hour if cue is HOUR else self.headings]
                np.minimum(values, 0, out=values, where=values <= limit)

    def judge_looks(self, known: Floats, pardons: Pardons) -> None:
        looks = np.stack([look.embedding for look in self.sample.looks])
        likest = [(each @ looks.T).max(axis=0) for each in (known, pardons.looks) if len(each)]
        if likest:
            self.values[APPEARANCE] = np.sqrt(np.maximum(2 - 2 * np.max(likest, axis=0), 0))
