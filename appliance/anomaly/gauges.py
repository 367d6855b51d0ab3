"""Running means of each cue's values: what is unusual must also last."""

import math

from appliance.anomaly.cues import Cue
from appliance.anomaly.reading import Reading
from appliance.anomaly.sample import Sample

# No single sample, however wild or late, makes more than this share of a rise.
LARGEST_RISE = 0.4
# A mean falls in this share of the time that it takes to rise: what has gone is not unusual.
FALL_SHARE = 0.35
# A mean this small is as good as none.
AT_REST = 0.01
# A track's look is judged again at least this often, or its mean starts afresh.
LOOK_LASTS_S = 3.0
# It counts for only this long after it was seen, since the track may have left.
LOOK_COUNTS_S = 0.3


class Gauge:
    """Follows the highest value in view, wherever it is."""

    def __init__(self, cue: Cue, value: float, time_s: float) -> None:
        self.cue = cue
        self.value = self._quick = self._slow = value
        self.calm_s = time_s
        """When nothing was last building up."""
        self.alarming = False

    @property
    def is_at_rest(self) -> bool:
        return not (self.value or self._quick or self._slow)

    def update(self, sample: Sample, reading: Reading | None) -> None:
        cue, highest = self.cue, reading.highest(self.cue) if reading else 0.0
        quick_s = cue.persistence_s if highest > self._quick else cue.persistence_s * FALL_SHARE
        self._quick = _towards(self._quick, highest, sample.step_s / quick_s)
        self._slow = _towards(
            self._slow, highest, sample.step_s / (cue.lasting_s or cue.persistence_s)
        )
        self.value = min(self._quick, self._slow)


class TrackGauge(Gauge):
    """Keeps a mean for each track, since in a crowd the model sees them by turns."""

    def __init__(self, cue: Cue, time_s: float) -> None:
        super().__init__(cue, 0.0, time_s)
        self._means: dict[int, tuple[float, float]] = {}

    def update(self, sample: Sample, reading: Reading | None) -> None:
        time_s = sample.time_s
        means = {key: kept for key, kept in self._means.items() if time_s - kept[1] <= LOOK_LASTS_S}
        if reading and (values := reading.values.get(self.cue.label)) is not None:
            for look, value in zip(sample.looks, values.tolist(), strict=True):
                mean, seen_s = means.get(look.track, (0.0, time_s - LOOK_LASTS_S))
                means[look.track] = (
                    _towards(mean, value, (time_s - seen_s) / self.cue.persistence_s),
                    time_s,
                )
        self._means = means
        fresh = (mean for mean, seen_s in means.values() if time_s - seen_s <= LOOK_COUNTS_S)
        self.value = max(fresh, default=0.0)


def _towards(mean: float, value: float, time_constants: float) -> float:
    share = 1 - math.exp(-time_constants)
    if value > mean:
        return mean + min(share, LARGEST_RISE) * (value - mean)
    mean += share * (value - mean)
    return mean if mean > AT_REST else 0.0
