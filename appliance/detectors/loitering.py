"""Someone has stayed in a zone too long."""

from appliance.detectors.finding import Report
from appliance.detectors.zones import Visits, subject
from appliance.observation import Hints, Observation


class LoiteringDetector:
    def __init__(self, visits: Visits, zone: str, limit_s: float) -> None:
        self._visits, self._zone, self._limit_s = visits, zone, limit_s

    def observe(self, observation: Observation) -> Report:
        visits = list(self._visits.subject_to_rules(self._zone))
        stay = f"has stayed for {self._limit_s:g} s or more"
        return Report(
            [
                visit.finding("loitering", visit.entered_s, f"{subject(visit.kind)} {stay}")
                for visit in visits
                if visit.inside_s - visit.entered_s >= self._limit_s
            ],
            Hints(hold=frozenset(visit.track.id for visit in visits)) if visits else None,
        )
