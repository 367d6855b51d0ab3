"""A person in a zone has stopped moving."""

from dataclasses import replace

from appliance.detectors.finding import Report
from appliance.detectors.zones import Visits
from appliance.observation import Observation


class InactivityDetector:
    def __init__(self, visits: Visits, zone: str, limit_s: float) -> None:
        self._visits, self._zone, self._limit_s = visits, zone, limit_s

    def observe(self, observation: Observation) -> Report:
        findings = []
        for visit in self._visits.of(self._zone):
            if visit.kind != "person":
                continue
            moved_s = visit.track.moved_s
            if observation.time_s - moved_s >= self._limit_s:
                reason = f"a person has not moved for {self._limit_s:g} s or more"
                # Losing sight of someone who was not moving is no sign that they are well.
                finding = replace(visit.finding("inactivity", moved_s, reason), if_gone="lost")
            else:
                reason = "the person moved again"
                finding = replace(visit.finding("inactivity", moved_s, reason), role="resolve")
            findings.append(finding)
        return Report(findings)
