"""The five ways to be unusual, and the scale that makes them comparable."""

import math
from dataclasses import dataclass, replace

import numpy as np

from appliance.anomaly.experience import DAY_S, PEAK_BINS, Experience
from appliance.anomaly.grid import Counts

# The threshold is reckoned from the value that this many lessons exceeded, so that one or two
# real incidents in the past do not raise it.
ANCHOR_LESSONS = 3.0
# The tail is fitted from the anchor down to this many lessons, or this share of them if fewer.
TAIL_LESSONS = 30.0
TAIL_SHARE = 0.2
# A long tail that few lessons show is likely longer still. With this many, its excess is doubled.
DOUBT_LESSONS = 4.0
# However little was seen, the threshold is this many default tails above an ordinary peak.
LEAST_TAILS = 6
# Minutes of footage say little of a day. They are taken to stand for this long.
LEAST_EXPOSURE_S = 4 * 3600.0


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

        exposure_s = max(experience.exposure_s / experience.weight, LEAST_EXPOSURE_S)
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
        return cls(ordinary, max(threshold, cue.least, ordinary + LEAST_TAILS * cue.tail))

    def level(self, value: float) -> float:
        """0 for an ordinary peak and 1 at the threshold."""
        return (value - self.ordinary) / (self.threshold - self.ordinary)

    def value(self, level: float) -> float:
        return self.ordinary + level * (self.threshold - self.ordinary)
