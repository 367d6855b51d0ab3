"""Too many people are in a zone."""

from appliance.detectors.finding import NOTHING, Finding, Report
from appliance.detectors.zones import Visits
from appliance.geometry import Box
from appliance.observation import Observation

_CONFIRM_S = 1.0
"""Outlasts a person who is briefly tracked in two pieces."""
_RELEASE_S = 5.0
"""People in a crowd hide one another, so the count dips."""
_DIP_S = 0.5


class CrowdDetector:
    def __init__(self, visits: Visits, zone: str, limit: int) -> None:
        self._visits, self._zone, self._limit = visits, zone, limit
        self._since_s = self._crowded_s = float("-inf")

    def observe(self, observation: Observation) -> Report:
        people = [visit for visit in self._visits.of(self._zone) if visit.kind == "person"]
        if len(people) < self._limit:
            return NOTHING
        now_s = observation.time_s
        if now_s - self._crowded_s > _DIP_S:
            self._since_s = now_s
        self._crowded_s = now_s
        finding = Finding(
            "crowd",
            self._zone,
            self._zone,
            self._since_s,
            score=len(people) / (len(people) + self._limit),
            reason=f"{len(people)} people are here" if len(people) > 1 else "a person is here",
            kind="person",
            box=Box.around(visit.track.box for visit in people),
            role="start" if now_s - self._since_s >= _CONFIRM_S else "sustain",
            release_s=_RELEASE_S,
        )
        return Report([finding])
