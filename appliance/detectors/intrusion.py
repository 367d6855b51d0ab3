"""Someone has entered a zone."""

from appliance.detectors.finding import Report
from appliance.detectors.presence import is_parked
from appliance.detectors.zones import Visits, subject
from appliance.observation import Observation


class IntrusionDetector:
    def __init__(self, visits: Visits, zone: str) -> None:
        self._visits, self._zone = visits, zone

    def observe(self, observation: Observation) -> Report:
        return Report(
            [
                visit.finding("intrusion", visit.entered_s, f"{subject(visit.kind)} entered")
                for visit in self._visits.subject_to_rules(self._zone)
                if not is_parked(visit.track, visit.kind, observation.time_s)
            ]
        )
