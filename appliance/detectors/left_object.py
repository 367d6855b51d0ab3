"""An object has been left in a zone, or a vehicle has stopped there."""

from dataclasses import replace

from appliance.detectors.finding import Report
from appliance.detectors.zones import Visit, Visits
from appliance.observation import Hints, Observation

_LEAST_AREA = 0.0015
"""Of the picture. Anything smaller is as likely a scuff or a glint."""
_STILL_S = 2.0
"""Someone whom the model takes for an object gives themselves away by stirring."""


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
                is_still = observation.time_s - track.moved_s >= min(_STILL_S, self._limit_s)
                is_sure = not track.hidden and (is_still or visit.kind == "vehicle")
                findings.append(finding if is_sure else replace(finding, role="sustain"))
        held = frozenset(visit.track.id for visit in candidates)
        return Report(findings, Hints(hold=held) if held else None)

    def _counts(self, visit: Visit) -> bool:
        if visit.kind == "vehicle":
            return "vehicle" in self._visits.zones[self._zone].kinds
        return visit.kind == "other" and visit.track.box.area >= _LEAST_AREA
