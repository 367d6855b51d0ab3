"""Makes events of findings. The one owner of ids, hysteresis, arming and endings."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import get_args

from appliance.config import CameraSettings
from appliance.config.camera import Action
from appliance.events import Ending, Event, Phase, new_id
from appliance.rules.base import Area, Finding
from appliance.schedule import is_scheduled

_ZONE_RULES = {"intrusion", "loitering", "inactivity", "left_object", "crowd"}
_EXCLUDED_BY_TYPE = {"intrusion", "loitering", "inactivity", "left_object"}
# After a break, tracks of those who left meanwhile coast for up to 2 s.
_RESUME_S = 2.5
_ALWAYS_ARMED = {"inactivity", "tamper", "crossing", "health"}


@dataclass
class _Happening:
    latest: Finding
    first_reported_s: float
    last_reported_s: float
    peak: Finding
    zones: dict[str, None]
    """Every zone visited, in order."""
    started: Event | None = None
    not_before_s: float = -math.inf


class EventLifecycle:
    def __init__(self, settings: CameraSettings, new_id: Callable[[], str] = new_id) -> None:
        self._new_id = new_id
        self._happenings: dict[tuple[str, Hashable], _Happening] = {}
        self._local_time: datetime | None = None
        self.armed_by_command = True
        self.configure(settings, 0.0)

    def configure(self, settings: CameraSettings, time_s: float) -> list[Event]:
        """Ends the events whose rule is no longer in the settings."""
        self._settings = settings
        self._areas = {name: Area(zone.polygon) for name, zone in settings.zones.items()}
        gone = [key for key, each in self._happenings.items() if not self._has_rule(each.latest)]
        return [event for key in gone for event in self._end(key, "disarmed", time_s)]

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

    def interrupt(self, ending: Ending, time_s: float) -> list[Event]:
        """Ends every open event. One that is still reported afterwards starts again."""
        events = []
        for key, happening in list(self._happenings.items()):
            if happening.started:
                events += self._end(key, ending, time_s)
                self._happenings[key] = replace(
                    happening, started=None, zones={}, not_before_s=time_s + _RESUME_S
                )
        return events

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
        is_confirmed &= time_s >= happening.not_before_s
        if happening.started or finding.role == "sustain" or not is_confirmed:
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
        if finding.type != "action" and finding.type not in _EXCLUDED_BY_TYPE:
            return False
        name = finding.label if finding.type == "action" else finding.type
        return any(
            name in zone.exclude and is_scheduled(zone.schedule, self._local_time)
            for zone in map(self._settings.zones.__getitem__, zones)
        )

    def _has_rule(self, finding: Finding) -> bool:
        settings = self._settings
        if finding.type in _ZONE_RULES:
            return bool(getattr(settings.zones.get(finding.label), finding.type, None))
        is_built_in = finding.type == "action" and finding.label in get_args(Action)
        is_switched_off = is_built_in and finding.label not in settings.actions
        return finding.type in settings.events and not is_switched_off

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
