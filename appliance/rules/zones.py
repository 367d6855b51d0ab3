"""Zone rules: intrusion, loitering, inactivity, left object and crowd.

`Visits` keeps which tracks have their feet in which zone, with hysteresis at the boundary.
Each rule reads the visits of one zone.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from appliance.config.camera import ZoneSettings
from appliance.events import EventType, covers, subject
from appliance.geometry import Box
from appliance.observation import MAX_LOST_S, Hints, Observation, Track
from appliance.rules.base import NO_FINDINGS, Area, Finding, RuleResult, jitter_margin
from appliance.rules.presence import is_parked

_ENTER_S = 0.25
"""A box that grows a shadow for a frame or two has not entered."""
_LEAVE_S = 0.5
_RELEASE_S = 3.0
"""An event waits this long for a track that is lost."""
_MIN_OBJECT_AREA = 0.0015
"""Share of the picture. Anything smaller may as well be a mark or a reflection."""
_OBJECT_STILL_S = 2.0
"""An object must be motionless this long, since a person misclassified as one still moves."""
_CROWD_CONFIRM_S = 1.0
"""Outlasts a person who is briefly tracked in two pieces."""
_CROWD_RELEASE_S = 5.0
"""People in a crowd hide one another, so the count dips."""
_CROWD_DIP_S = 0.5
"""A longer dip below the limit restarts the confirmation."""


@dataclass(eq=False)
class Visit:
    """One stay in one zone."""

    zone: str
    track: Track
    entered_s: float
    inside_s: float
    """When it was last in the zone, or within jitter of it."""
    is_confirmed: bool = False

    def finding(self, rule: EventType, since_s: float, reason: str) -> Finding:
        return Finding(
            rule,
            self,
            self.zone,
            since_s,
            self.track.kind_score,
            reason,
            self.track.kind,
            self.track.id,
            self.track.box,
            release_s=_RELEASE_S,
        )


class Visits:
    """The visits of every zone. It runs before the zone rules, which all read it."""

    def __init__(self, zones: Mapping[str, ZoneSettings]) -> None:
        self._visits: dict[str, dict[int, Visit]] = {}
        self._in_view: set[int] = set()
        self.configure(zones)

    def configure(self, zones: Mapping[str, ZoneSettings]) -> None:
        """A zone that keeps its name keeps its visits."""
        self.zones = zones
        self._areas = {name: Area(zone.polygon) for name, zone in zones.items()}
        self._visits = {name: self._visits.get(name, {}) for name in zones}

    def in_zone(self, zone: str) -> Iterator[Visit]:
        visits = self._visits[zone].items()
        return (visit for key, visit in visits if visit.is_confirmed and key in self._in_view)

    def of_watched_kinds(self, zone: str) -> Iterator[Visit]:
        return (
            visit
            for visit in self.in_zone(zone)
            if covers(self.zones[zone].kinds, visit.track.kind)
        )

    def occupancy(self) -> dict[str, dict[str, int]]:
        """For each zone, how many of each of its kinds are in it."""
        return {
            name: {
                kind: sum(covers([kind], visit.track.kind) for visit in self.in_zone(name))
                for kind in zone.kinds
            }
            for name, zone in self.zones.items()
        }

    def observe(self, observation: Observation) -> RuleResult:
        now_s = observation.time_s
        self._in_view = {track.id for track in observation.tracks}
        for zone, visits in self._visits.items():
            for key in visits.keys() - self._in_view:
                if not visits[key].is_confirmed or now_s - visits[key].inside_s > MAX_LOST_S:
                    del visits[key]
            for track in observation.tracks:
                self._update(zone, track, observation)
        return NO_FINDINGS

    def _update(self, zone: str, track: Track, observation: Observation) -> None:
        visits, now_s = self._visits[zone], observation.time_s
        inside_by = self._areas[zone].signed_distance(track.box.feet)
        visit = visits.get(track.id)
        if visit is None:
            if inside_by < 0 or track.hidden:
                return
            visit = visits[track.id] = self._begin(zone, track, now_s)
        visit.track = track
        if inside_by >= (-jitter_margin(track.box) if visit.is_confirmed else 0):
            visit.inside_s = now_s
            visit.is_confirmed |= not track.hidden and now_s - visit.entered_s >= _ENTER_S
        elif not visit.is_confirmed or now_s - visit.inside_s >= _LEAVE_S:
            del visits[track.id]

    def _begin(self, zone: str, track: Track, now_s: float) -> Visit:
        """A new track that was first seen inside has been there since then."""
        is_new = now_s - track.born_s <= _RELEASE_S
        began_inside = is_new and track.origin.feet in self._areas[zone]
        return Visit(zone, track, track.born_s if began_inside else now_s, now_s)


class ZoneRule(ABC):
    """The registry makes the subclass whose `type` is in `events.ZONE_RULES` and set on a zone."""

    type: ClassVar[EventType]

    def __init__(self, visits: Visits, zone: str, limit: float) -> None:
        """`limit` is the value of the zone's setting: seconds, a count, or just true."""
        self._visits, self._zone, self._limit = visits, zone, limit

    @abstractmethod
    def observe(self, observation: Observation) -> RuleResult: ...


class IntrusionRule(ZoneRule):
    """Something of the zone's kinds has entered it."""

    type = "intrusion"

    def observe(self, observation: Observation) -> RuleResult:
        return RuleResult(
            [
                visit.finding(self.type, visit.entered_s, f"{subject(visit.track.kind)} entered")
                for visit in self._visits.of_watched_kinds(self._zone)
                if not is_parked(visit.track, observation.time_s)
            ]
        )


class LoiteringRule(ZoneRule):
    """Something of the zone's kinds has stayed for `limit` seconds."""

    type = "loitering"

    def observe(self, observation: Observation) -> RuleResult:
        visits = list(self._visits.of_watched_kinds(self._zone))
        stay = f"has stayed for {self._limit:g} s or more"
        return RuleResult(
            [
                visit.finding(self.type, visit.entered_s, f"{subject(visit.track.kind)} {stay}")
                for visit in visits
                if visit.inside_s - visit.entered_s >= self._limit
            ],
            Hints(hold=frozenset(visit.track.id for visit in visits)) if visits else None,
        )


class InactivityRule(ZoneRule):
    """A person has not moved for `limit` seconds."""

    type = "inactivity"

    def observe(self, observation: Observation) -> RuleResult:
        findings = []
        for visit in self._visits.in_zone(self._zone):
            if visit.track.kind != "person":
                continue
            moved_s = visit.track.moved_s
            if observation.time_s - moved_s >= self._limit:
                reason = f"a person has not moved for {self._limit:g} s or more"
                # Losing sight of someone who was not moving is no sign that they are well.
                finding = replace(visit.finding(self.type, moved_s, reason), if_gone="lost")
            else:
                reason = "the person moved again"
                finding = replace(visit.finding(self.type, moved_s, reason), role="resolve")
            findings.append(finding)
        return RuleResult(findings)


class LeftObjectRule(ZoneRule):
    """An object has lain, or a vehicle has stood, for `limit` seconds."""

    type = "left_object"

    def observe(self, observation: Observation) -> RuleResult:
        candidates = [
            visit for visit in self._visits.in_zone(self._zone) if self._is_candidate(visit)
        ]
        findings = []
        for visit in candidates:
            track = visit.track
            if observation.time_s - track.settled_s >= self._limit:
                what = (
                    "a vehicle has stood" if visit.track.kind == "vehicle" else "an object has lain"
                )
                reason = f"{what} here for {self._limit:g} s or more"
                finding = visit.finding(self.type, track.settled_s, reason)
                is_still = observation.time_s - track.moved_s >= min(_OBJECT_STILL_S, self._limit)
                may_start = not track.hidden and (is_still or visit.track.kind == "vehicle")
                findings.append(finding if may_start else replace(finding, role="sustain"))
        held = frozenset(visit.track.id for visit in candidates)
        return RuleResult(findings, Hints(hold=held) if held else None)

    def _is_candidate(self, visit: Visit) -> bool:
        if visit.track.kind == "vehicle":
            return "vehicle" in self._visits.zones[self._zone].kinds
        return visit.track.kind == "other" and visit.track.box.area >= _MIN_OBJECT_AREA


class CrowdRule(ZoneRule):
    """At least `limit` people are in the zone."""

    type = "crowd"

    def __init__(self, visits: Visits, zone: str, limit: float) -> None:
        super().__init__(visits, zone, limit)
        self._since_s = self._crowded_s = float("-inf")

    def observe(self, observation: Observation) -> RuleResult:
        people = [
            visit for visit in self._visits.in_zone(self._zone) if visit.track.kind == "person"
        ]
        if len(people) < self._limit:
            return NO_FINDINGS
        now_s = observation.time_s
        if now_s - self._crowded_s > _CROWD_DIP_S:
            self._since_s = now_s
        self._crowded_s = now_s
        finding = Finding(
            self.type,
            self._zone,
            self._zone,
            self._since_s,
            score=len(people) / (len(people) + self._limit),
            reason=f"{len(people)} people are here" if len(people) > 1 else "a person is here",
            kind="person",
            box=Box.around(visit.track.box for visit in people),
            role="start" if now_s - self._since_s >= _CROWD_CONFIRM_S else "sustain",
            release_s=_CROWD_RELEASE_S,
        )
        return RuleResult([finding])
