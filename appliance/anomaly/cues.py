"""The five ways to be unusual, and the scale that makes them comparable.

How much has been watched, and how high the scores of that ordinary time rose.

The bins that movement is counted in. They are part of the stored format.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Counts = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

ROWS, COLUMNS = 12, 16
CELLS = ROWS * COLUMNS
HEADINGS = 8
HOURS = 24
# Speeds are in picture heights a second, and each bin is a tenth faster than the last.
SPEEDS = 64
SLOWEST = 0.01
SPEED_STEP = 0.1

_CORNER = np.array([COLUMNS, ROWS], np.float32)


def cells_of(places: Floats) -> Indices:
    columns, rows = np.minimum(places * _CORNER, _CORNER - 1).astype(np.intp).T
    cells: Indices = rows * COLUMNS + columns
    return cells


def headings_of(velocities: Floats) -> Indices:
    """0 is to the right, and they count clockwise on the picture."""
    turns = np.arctan2(velocities[:, 1], velocities[:, 0]) * (HEADINGS / (2 * np.pi))
    headings: Indices = np.rint(turns).astype(np.intp) % HEADINGS
    return headings


def paces_of(velocities: Floats) -> Floats:
    """A pace is the logarithm of a speed over the slowest, so a difference is a ratio."""
    paces: Floats = np.log(np.maximum(np.hypot(*velocities.T) / SLOWEST, 1))
    return paces


DAY_S = 86_400.0
# Old habits lose half their weight in this much watched time.
HALF_LIFE_S = 21 * DAY_S
# A running camera must see day and night, and this many lessons unless a week brings fewer.
READY_LESSONS = 200
TIMEOUT_S = 7 * DAY_S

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
        seen = max(self.lessons / READY_LESSONS, self.watched_s / TIMEOUT_S)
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


# The threshold is reckoned from the value that this many lessons exceeded, so that one or two
# real incidents in the past do not raise it.
ANCHOR_LESSONS = 3.0
# The tail is fitted from the anchor down to this many lessons, or this share of them if fewer.
TAIL_LESSONS = 30.0
TAIL_SHARE = 0.2
# A long tail that few lessons show is likely longer still. With this many, its excess is doubled.
DOUBT_LESSONS = 4.0
# However little was seen, the threshold is this many default tails above an ordinary peak.
MIN_TAILS = 6
# Minutes of footage say little of a day. They are taken to stand for this long.
MIN_EXPOSURE_S = 4 * 3600.0


@dataclass(frozen=True, eq=False)
class Cue:
    label: str
    persistence_s: float
    """The time constant of the running mean that is judged."""
    release_s: float
    """How long a lull may be within one event."""
    least: float
    """The lowest threshold, however regular the scene."""
    tail: float
    """The rise that makes an ordinary peak e times rarer, where too few were seen to count."""
    ceiling: float
    """The top of the stored histogram of peaks."""
    share: float
    """Of the false alarms that are allowed."""
    lasting_s: float | None = None
    """The time constant of a second, slower mean, which must be high as well."""
    cells: int = 1
    """It judges the mean of this many cells, the most unusual."""
    steepness: float = 1.2
    """How fast a frame's score falls away below the threshold. Speed's falls slowly, since any
    hurry says a little, while a place that is only somewhat rare says nothing."""

    def bin_of(self, value: float) -> int:
        return min(max(int(value / self.ceiling * PEAK_BINS), 0), PEAK_BINS - 1)


SPEED = Cue("speed", 0.4, 1.0, least=0.8, tail=0.05, ceiling=4.0, share=0.15, steepness=0.4)
DIRECTION = Cue("direction", 1.0, 2.0, least=3.0, tail=0.25, ceiling=16.0, share=0.1)
PLACE = Cue("place", 1.5, 5.0, least=3.5, tail=0.25, ceiling=16.0, share=0.15)
HOUR = Cue("hour", 2.0, 60.0, least=3.0, tail=0.25, ceiling=16.0, share=0.1)
APPEARANCE = Cue("appearance", 0.4, 3.0, least=0.4, tail=0.04, ceiling=2.0, share=0.1)
# In a room, ordinary life is full of brief dashes and of steps into odd corners, which lift
# those thresholds. Keeping it up for seconds is rare, and so has a threshold of its own.
LASTING_SPEED = replace(SPEED, lasting_s=4.0, least=0.45, tail=0.03, share=0.15)
LASTING_PLACE = replace(PLACE, lasting_s=10.0, least=3.0, share=0.15)
# One person may hurry. When a crowd scatters, nobody need be much faster than that, but all are.
CROWD_SPEED = replace(SPEED, cells=16, least=0.38, tail=0.03, ceiling=2.0, share=0.1, steepness=0.8)

MOVEMENT_CUES = (SPEED, LASTING_SPEED, CROWD_SPEED, DIRECTION, PLACE, LASTING_PLACE, HOUR)
"""In the order of their stored peaks."""


@dataclass(frozen=True)
class Scale:
    ordinary: float
    """The median peak of a lesson."""
    threshold: float

    @classmethod
    def of(cls, cue: Cue, peaks: Counts, experience: Experience, alarms_a_day: float) -> "Scale":
        """From the peaks that this camera has seen, for a rate of false alarms."""
        above = peaks[::-1].cumsum() / experience.weight

        def exceeded_by(lessons: float) -> float:
            return cue.ceiling * (1 - int(np.searchsorted(above, lessons, "right")) / PEAK_BINS)

        exposure_s = max(experience.exposure_s / experience.weight, MIN_EXPOSURE_S)
        allowed = alarms_a_day * cue.share * exposure_s / DAY_S
        anchor = max(allowed, ANCHOR_LESSONS)
        ordinary = exceeded_by(above[-1] / 2)
        # The tail is taken as exponential, with the slope that it has just below the anchor.
        lower = min(TAIL_LESSONS, above[-1] * TAIL_SHARE)
        span = math.log(max(lower / anchor, 1))
        rise = exceeded_by(anchor) - exceeded_by(lower) if span else 0.0
        tail = (rise + cue.tail) / (span + 1)
        tail += max(tail - cue.tail, 0) * DOUBT_LESSONS / max(lower, ANCHOR_LESSONS)
        threshold = exceeded_by(anchor) + tail * math.log(anchor / allowed)
        return cls(ordinary, max(threshold, cue.least, ordinary + MIN_TAILS * cue.tail))

    def level(self, value: float) -> float:
        """0 for an ordinary peak and 1 at the threshold."""
        return (value - self.ordinary) / (self.threshold - self.ordinary)

    def value(self, level: float) -> float:
        return self.ordinary + level * (self.threshold - self.ordinary)
