"""Makes events of findings. The one owner of ids, hysteresis, arming and endings."""

import os
import time
import uuid
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from appliance.config import CameraSettings
from appliance.detectors.finding import Finding
from appliance.detectors.places import Area
from appliance.events import Ending, Event, Phase
from appliance.schedule import is_scheduled

_ZONE_RULES = {"intrusion", "loitering", "inactivity", "left_object", "crowd"}
_ALWAYS_ARMED = {"inactivity", "tamper", "crossing"}


def _uuid7() -> str:
    """Random, and sortable by the time it was made."""
    bits = time.time_ns() // 1_000_000 << 80 | int.from_bytes(os.urandom(10), "big")
    return str(uuid.UUID(int=bits & ~(0xF << 76 | 3 << 62) | 7 << 76 | 2 << 62))


@dataclass
class _Happening:
    latest: Finding
    first_reported_s: float
    last_reported_s: float
    peak: Finding
    zones: dict[str, None]
    """Every zone visited, in order."""
    started: Event | None = None


class Ledger:
    def __init__(self, settings: CameraSettings, new_id: Callable[[], str] = _uuid7) -> None:
        self._settings = settings
        self._areas = {name: Area(zone.polygon) for name, zone in settings.zones.items()}
        self._new_id = new_id
        self._happenings: dict[tuple[str, Hashable], _Happening] = {}
        self._local_time: datetime | None = None
        self.armed_by_command = True

    @property
    def is_armed(self) -> bool:
        return self.armed_by_command and is_scheduled(self._settings.schedule, self._local_time)

    def update(
        self, findings: Iterable[Finding], time_s: float, local_time: datetime | None
    ) -> list[Event]:
        self._local_time = local_time
        events: list[Event] = []
        for finding in findings:
            if self._is_armed_for(finding):
                events += self._note(finding, time_s)
        for key, happening in list(self._happenings.items()):
            unreported_s = time_s - happening.last_reported_s
            if not self._is_armed_for(happening.latest):
                events += self._end(key, "disarmed", time_s)
            elif unreported_s > happening.latest.release_s:
                events += self._end(key, happening.latest.if_gone, time_s)
        return events

    def end_all(self, ending: Ending, time_s: float) -> list[Event]:
        return [event for key in list(self._happenings) for event in self._end(key, ending, time_s)]

    def _note(self, finding: Finding, time_s: float) -> list[Event]:
        key = finding.type, finding.key
        zones = self._zones_of(finding)
        if finding.role == "once":
            return [self._event("once", finding, time_s, zones)]
        happening = self._happenings.get(key)
        if not (happening and happening.started) and self._is_excluded(finding, zones):
            return []
        if happening is None:
            if finding.role != "start":
                return []
            happening = self._happenings[key] = _Happening(finding, time_s, time_s, finding, {})
        happening.latest = finding if finding.box else replace(finding, box=happening.latest.box)
        happening.last_reported_s = time_s
        happening.zones |= dict.fromkeys(zones)
        if finding.role == "resolve":
            return self._end(key, "resolved", time_s)
        if finding.score > happening.peak.score:
            happening.peak = finding
        is_confirmed = time_s - happening.first_reported_s >= finding.confirm_s
        if happening.started or finding.role != "start" or not is_confirmed:
            return []
        happening.started = self._event("start", finding, time_s, zones)
        return [happening.started]

    def _end(self, key: tuple[str, Hashable], ending: Ending, time_s: float) -> list[Event]:
        happening = self._happenings.pop(key)
        if happening.started is None:
            return []
        latest, peak = happening.latest, happening.peak
        return [
            replace(
                happening.started,
                phase="end",
                time_s=max(time_s, happening.started.time_s),
                score=max(_unit(peak.score), happening.started.score),
                reason=latest.reason if latest.role == "resolve" else peak.reason,
                box=latest.box,
                zones=tuple(happening.zones),
                ended=ending,
            )
        ]

    def _event(self, phase: Phase, finding: Finding, time_s: float, zones: list[str]) -> Event:
        return Event(
            id=self._new_id(),
            phase=phase,
            type=finding.type,
            label=finding.label,
            start_s=min(finding.since_s, time_s),
            time_s=time_s,
            score=_unit(finding.score),
            reason=finding.reason,
            kind=finding.kind,
            track=finding.track,
            box=finding.box,
            zones=tuple(zones),
            direction=finding.direction,
        )

    def _zones_of(self, finding: Finding) -> list[str]:
        own_zone = finding.label if finding.type in _ZONE_RULES else None
        return [
            name
            for name, area in self._areas.items()
            if name == own_zone or (finding.box and finding.box.feet in area)
        ]

    def _is_excluded(self, finding: Finding, zones: list[str]) -> bool:
        return finding.type == "action" and any(
            finding.label in zone.exclude and is_scheduled(zone.schedule, self._local_time)
            for zone in map(self._settings.zones.__getitem__, zones)
        )

    def _is_armed_for(self, finding: Finding) -> bool:
        if finding.type in _ZONE_RULES:
            own_schedule = self._settings.zones[finding.label].schedule
            if own_schedule:
                obeys_command = finding.type not in _ALWAYS_ARMED
                return is_scheduled(own_schedule, self._local_time) and (
                    self.armed_by_command or not obeys_command
                )
        is_fall = (finding.type, finding.label) == ("action", "fall")
        return is_fall or finding.type in _ALWAYS_ARMED or self.is_armed


def _unit(score: float) -> float:
    return min(max(float(score), 0.0), 1.0)
