"""How much has been watched, and how high the scores of that ordinary time rose."""

from dataclasses import dataclass, field

import numpy as np

from appliance.anomaly.grid import Counts

DAY_S = 86_400.0
# Old habits lose half their weight in this much watched time.
HALF_LIFE_S = 21 * DAY_S
# A running camera must see day and night, and this many lessons unless a week brings fewer.
READY_LESSONS = 200
PATIENCE_S = 7 * DAY_S

PEAK_BINS = 400


def fading(watched_s: float) -> float:
    return float(0.5 ** (watched_s / HALF_LIFE_S))


@dataclass(frozen=True, eq=False)
class Experience:
    peaks: Counts = field(default_factory=lambda: np.zeros((0, PEAK_BINS)))
    """For each cue, a histogram of its highest value in each lesson, taken before it was learnt.
    A lesson weighs as much as was then known, since a novice is surprised by everything."""
    exposure_s: float = 0.0
    """Watched time, weighted like `peaks`."""
    lessons: float = 0.0
    """Lessons with something in them. Like those above, it fades."""
    watched_s: float = 0.0
    """Does not fade."""
    vouched: bool = False
    """It is enough to judge by: the camera has watched long enough, or was given footage."""

    @classmethod
    def none(cls, cues: int) -> "Experience":
        return cls(np.zeros((cues, PEAK_BINS)))

    @property
    def weight(self) -> float:
        """Of the next lesson."""
        return self.lessons + 1

    @property
    def progress(self) -> float:
        seen = max(self.lessons / READY_LESSONS, self.watched_s / PATIENCE_S)
        return 1.0 if self.vouched else min(self.watched_s / DAY_S, seen, 1.0)

    def then(self, later: "Experience") -> "Experience":
        kept = fading(later.watched_s)
        return Experience(
            self.peaks * kept + later.peaks,
            self.exposure_s * kept + later.exposure_s,
            self.lessons * kept + later.lessons,
            self.watched_s + later.watched_s,
            self.progress == 1 or later.vouched,
        )
