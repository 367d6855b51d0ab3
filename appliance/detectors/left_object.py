"""An object has been left in a zone, or a vehicle has stopped there."""

from dataclasses import replace

from appliance.detectors.finding import Report
from appliance.detectors.zones import Visit, Visits
from appliance.observation import Hints, Observation


class LeftObjectDetector:
    def __init__(self, visits: Visits, zone: str, limit_s: float) -> None:
        self._visits, self._zone, self._limit_s = visits, zone, limit_s

    def observe(self, observation: Observation) -> Report:
        candidates = [visit for visit in self._visits.of(self._zone) if self._counts(visit)]
        findings = []
        for visit in candidates:
            track = visit.track
            if observation.time_s - track.settled_s >= self._limit_s:
                what = "a vehicle has stood" if visit.kind == "vehicle" else "an object has lain"
                reason = f"{what} here for {self._limit_s:g} s or more"
                finding = visit.finding("left_object", track.settled_s, reason)
                findings.append(replace(finding, role="sustain") if track.hidden else finding)
        held = frozenset(visit.track.id for visit in candidates)
        return Report(findings, Hints(hold=held) if held else None)

    def _counts(self, visit: Visit) -> bool:
        if visit.kind == "vehicle":
            return "vehicle" in self._visits.zones[self._zone].kinds
        return visit.kind == "other"
