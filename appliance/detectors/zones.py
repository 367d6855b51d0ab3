"""Who is in which zone, steadied against jitter at its edge and against broken tracks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from appliance.config.camera import ZoneSettings
from appliance.detectors.finding import NOTHING, Finding, Report
from appliance.detectors.places import Area, jitter_margin
from appliance.events import EventType
from appliance.geometry import distance
from appliance.observation import Kind, Observation, Track

_ENTER_S = 0.25
"""A box that grows a shadow for a frame or two has not entered."""
_LEAVE_S = 0.5
HANDOVER_S = 3.0
"""A track that begins this soon after another vanished, and beside it, is the same visitor."""


@dataclass(eq=False)
class Visit:
    zone: str
    track: Track
    entered_s: float
    inside_s: float
    """When it was last in the zone, or within jitter of it."""
    kind: Kind | None = None
    score: float = 0.0
    is_confirmed: bool = False

    def finding(self, rule: EventType, since_s: float, reason: str) -> Finding:
        return Finding(
            rule,
            self,
            self.zone,
            since_s,
            self.score,
            reason,
            self.kind,
            self.track.id,
            self.track.box,
            release_s=HANDOVER_S,
        )


class Visits:
    """Observes before the zone rules, which all read it."""

    def __init__(self, zones: Mapping[str, ZoneSettings]) -> None:
        self._visits: dict[str, dict[int, Visit]] = {}
        self._vanished: list[Visit] = []
        self.configure(zones)

    def configure(self, zones: Mapping[str, ZoneSettings]) -> None:
        """A zone that keeps its name keeps its visits."""
        self.zones = zones
        self._areas = {name: Area(zone.polygon) for name, zone in zones.items()}
        self._visits = {name: self._visits.get(name, {}) for name in zones}

    def of(self, zone: str) -> Iterator[Visit]:
        return (visit for visit in self._visits[zone].values() if visit.is_confirmed)

    def subject_to_rules(self, zone: str) -> Iterator[Visit]:
        return (visit for visit in self.of(zone) if visit.kind in self.zones[zone].kinds)

    def occupancy(self) -> dict[str, dict[str, int]]:
        """For each zone, how many of each of its kinds are in it."""
        return {
            name: {kind: sum(visit.kind == kind for visit in self.of(name)) for kind in zone.kinds}
            for name, zone in self.zones.items()
        }

    def observe(self, observation: Observation) -> Report:
        now_s = observation.time_s
        self._vanished = [v for v in self._vanished if now_s - v.inside_s <= HANDOVER_S]
        alive = {track.id for track in observation.tracks}
        for zone, visits in self._visits.items():
            gone = [visits.pop(track_id) for track_id in visits.keys() - alive]
            self._vanished += [visit for visit in gone if visit.is_confirmed]
            for track in observation.tracks:
                self._follow(zone, track, observation)
        return NOTHING

    def _follow(self, zone: str, track: Track, observation: Observation) -> None:
        visits, now_s = self._visits[zone], observation.time_s
        depth = self._areas[zone].depth(track.box.feet)
        visit = visits.get(track.id)
        if visit is None:
            if depth < 0 or track.hidden:
                return
            visit = visits[track.id] = self._begin(zone, track, now_s, observation.frame.aspect)
        visit.track = track
        if recognition := observation.recognitions.get(track.id):
            visit.kind, visit.score = observation.kind_of(track), recognition.kind_score
        if depth >= (-jitter_margin(track.box) if visit.is_confirmed else 0):
            visit.inside_s = now_s
            visit.is_confirmed |= not track.hidden and now_s - visit.entered_s >= _ENTER_S
        elif not visit.is_confirmed or now_s - visit.inside_s >= _LEAVE_S:
            del visits[track.id]

    def _begin(self, zone: str, track: Track, now_s: float, aspect: float) -> Visit:
        if now_s - track.born_s > HANDOVER_S:
            return Visit(zone, track, now_s, now_s)
        for visit in self._vanished:
            if visit.zone == zone and _begins_at(track, visit, aspect):
                self._vanished.remove(visit)
                return visit
        for track_id, visit in self._visits[zone].items():
            if visit.is_confirmed and visit.track.hidden and _begins_at(track, visit, aspect):
                return self._visits[zone].pop(track_id)
        began_inside = track.origin.feet in self._areas[zone]
        return Visit(zone, track, track.born_s if began_inside else now_s, now_s)


def _begins_at(track: Track, visit: Visit, aspect: float) -> bool:
    last = visit.track.box
    return distance(last.centre, track.origin.centre, aspect) <= last.longest_side(aspect)


def subject(kind: Kind | None) -> str:
    return f"a {kind}" if kind in ("person", "vehicle") else "something"
