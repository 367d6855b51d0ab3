"""How the model's answers, sample after sample, add up to an action."""

from collections.abc import Hashable
from dataclasses import dataclass

from appliance.detectors.finding import Finding
from appliance.inference.ring import SAMPLE_HZ
from appliance.observation import Kind, Track

# A sample speaks for one step of the grid, or for a few if it ends a burst.
SAMPLE_S = 1 / SAMPLE_HZ
_MOST_SAMPLE_S = 0.4
# The network needs about this long to notice an action.
_LAG_S = 0.4
# In a crowd, tracks are sampled in turns; the last answer stands meanwhile.
STALE_S = 4.0


@dataclass(frozen=True)
class Rule:
    """Evidence is the time spent above the `even` probability, weighted by how far above."""

    even: float
    needed_s: float
    release_s: float
    doing: str


@dataclass
class Belief:
    rule: Rule
    since_s: float = 0.0
    evidence_s: float = 0.0
    peak: float = 0.0
    is_sure: bool = False

    def weigh(
        self, track: Track, probability: float, time_s: float, waited_s: float, can_do: bool = True
    ) -> None:
        if self.evidence_s <= 0:
            self.since_s = max(time_s - _LAG_S, track.born_s)
        needed_s = self.rule.needed_s
        gained_s = (probability * can_do - self.rule.even) * min(waited_s, _MOST_SAMPLE_S)
        self.evidence_s = min(max(self.evidence_s + gained_s, 0), 1.5 * needed_s)
        self.is_sure = self.evidence_s >= needed_s or (self.is_sure and self.evidence_s > 0)
        self.peak = max(self.peak, probability)

    def finding(
        self, label: str, whose: Hashable, kind: Kind, track: Track, now_s: float
    ) -> Finding:
        return Finding(
            "action",
            (label, whose),
            label,
            self.since_s,
            self.peak,
            f"has been {self.rule.doing} for {now_s - self.since_s:.1f} s",
            kind,
            track.id,
            track.box,
            release_s=self.rule.release_s,
        )
