"""The event life cycle: findings in, start and end events out.

It alone owns event ids, hysteresis, arming, exclusions and endings. An event is pending from its
first finding, starts after `confirm_s`, and ends after `release_s` without one.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import get_args

from appliance.config import CameraSettings
from appliance.config.camera import Action
from appliance.events import EXCLUDABLE_RULES, ZONE_RULES, Ending, Event, Phase, new_id
from appliance.rules.base import Area, Finding
from appliance.schedule import is_scheduled

# After a break, tracks of those who left meanwhile coast for up to 2 s, so nothing resumes sooner.
_RESUME_DELAY_S = 2.5
_ALWAYS_ARMED = {"inactivity", "absence", "tamper", "crossing", "health"}


@dataclass
class _OpenEvent:
    """An event that is pending or has started, and has not ended."""

    latest: Finding
    first_reported_s: float
    last_reported_s: float
    peak: Finding
    zones: dict[str, None]
    """Every zone visited, in order."""
    started: Event | None = None
    """None while it is pending."""
    not_before_s: float = -math.inf
    dismissed_s: float | None = None
    """When someone ended it as a false alarm. It stays pending for as long as its cause lasts."""

    def is_repeated_by(self, finding: Finding) -> bool:
        """Whether it was dismissed and has happened anew, as when someone falls a second time."""
        is_new = (self.latest.role, finding.role) == ("resume", "start")
        return is_new and self.dismissed_s is not None and finding.since_s > self.dismissed_s


class EventLifecycle:
    def __init__(self, settings: CameraSettings, new_id: Callable[[], str] = new_id) -> None:
        self._new_id = new_id
        self._open_events: dict[tuple[str, Hashable], _OpenEvent] = {}
        self._local_time: datetime | None = None
        self.armed_by_command = True
        self.configure(settings, 0.0)

    def configure(self, settings: CameraSettings, time_s: float) -> list[Event]:
        """Ends the events whose rule is no longer in the settings."""
        self._settings = settings
        self._areas = {name: Area(zone.polygon) for name, zone in settings.zones.items()}
        gone = [key for key, each in self._open_events.items() if not self._has_rule(each.latest)]
        return [event for key in gone for event in self._end(key, "disarmed", time_s)]

    @property
    def is_armed(self) -> bool:
        return self.armed_by_command and is_scheduled(self._settings.schedule, self._local_time)

    def ongoing(self) -> list[Finding]:
        """The latest finding of each event that is open, or that only a break or a stop ended."""
        return [
            each.latest
            for each in self._open_events.values()
            if each.started or (each.not_before_s > -math.inf and each.dismissed_s is None)
        ]

    def update(
        self, findings: Iterable[Finding], time_s: float, local_time: datetime | None
    ) -> list[Event]:
        """Takes one frame's findings. Returns the events that start or end with them."""
        self._local_time = local_time
        events: list[Event] = []
        for finding in findings:
            if self._is_armed_for(finding):
                events += self._add_finding(finding, time_s)
        for key, open_event in list(self._open_events.items()):
            unreported_s = time_s - open_event.last_reported_s
            if not self._is_armed_for(open_event.latest):
                events += self._end(key, "disarmed", time_s)
            elif unreported_s > open_event.latest.release_s:
                events += self._end(key, open_event.latest.if_gone, time_s)
        return events

    def report_once(self, findings: Iterable[Finding], time_s: float) -> list[Event]:
        """For findings without duration that come between frames."""
        return [self._event("once", finding, time_s, []) for finding in findings]

    def interrupt(self, ending: Ending, time_s: float) -> list[Event]:
        """Ends every open event. One that is still reported afterwards starts again."""
        events = []
        for key, open_event in list(self._open_events.items()):
            if open_event.started:
                events += self._end(key, ending, time_s)
                self._open_events[key] = replace(
                    open_event, started=None, zones={}, not_before_s=time_s + _RESUME_DELAY_S
                )
        return events

    def dismiss(self, event_id: str, time_s: float) -> list[Event]:
        """Ends an event as a false alarm. It does not start again while it is still reported."""
        for key, open_event in self._open_events.items():
            if open_event.started and open_event.started.id == event_id:
                events = self._end(key, "dismissed", time_s)
                self._open_events[key] = replace(open_event, started=None, dismissed_s=time_s)
                return events
        return []

    def _add_finding(self, finding: Finding, time_s: float) -> list[Event]:
        key = finding.type, finding.key
        zones = self._zones_of(finding)
        if finding.role == "once":
            return [self._event("once", finding, time_s, zones)]
        open_event = self._open_events.get(key)
        if not (open_event and open_event.started) and self._is_excluded(finding, zones):
            return []
        if open_event is None or open_event.is_repeated_by(finding):
            if finding.role != "start":
                return []
            open_event = self._open_events[key] = _OpenEvent(finding, time_s, time_s, finding, {})
        open_event.latest = finding if finding.box else replace(finding, box=open_event.latest.box)
        open_event.last_reported_s = time_s
        open_event.zones |= dict.fromkeys(zones)
        if finding.role == "resolve":
            return self._end(key, "resolved", time_s)
        if finding.score > open_event.peak.score:
            open_event.peak = finding
        is_confirmed = time_s - open_event.first_reported_s >= finding.confirm_s
        is_confirmed &= time_s >= open_event.not_before_s and open_event.dismissed_s is None
        if open_event.started or finding.role == "sustain" or not is_confirmed:
            return []
        open_event.started = self._event("start", finding, time_s, zones)
        return [open_event.started]

    def _end(self, key: tuple[str, Hashable], ending: Ending, time_s: float) -> list[Event]:
        open_event = self._open_events.pop(key)
        if open_event.started is None:
            return []
        latest, peak = open_event.latest, open_event.peak
        return [
            replace(
                open_event.started,
                phase="end",
                time_s=max(time_s, open_event.started.time_s),
                score=max(_clamp_score(peak.score), open_event.started.score),
                reason=latest.reason if latest.role == "resolve" else peak.reason,
                box=latest.box,
                zones=tuple(open_event.zones),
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
            score=_clamp_score(finding.score),
            reason=finding.reason,
            kind=finding.kind,
            track=finding.track,
            box=finding.box,
            zones=tuple(zones),
            direction=finding.direction,
            onset=finding.onset,
        )

    def _zones_of(self, finding: Finding) -> list[str]:
        own_zone = finding.label if finding.type in ZONE_RULES else None
        return [
            name
            for name, area in self._areas.items()
            if name == own_zone or (finding.box and finding.box.feet in area)
        ]

    def _is_excluded(self, finding: Finding, zones: list[str]) -> bool:
        if finding.type != "action" and finding.type not in EXCLUDABLE_RULES:
            return False
        name = finding.label if finding.type == "action" else finding.type
        return any(
            name in zone.exclude and is_scheduled(zone.schedule, self._local_time)
            for zone in map(self._settings.zones.__getitem__, zones)
        )

    def _has_rule(self, finding: Finding) -> bool:
        settings = self._settings
        if finding.type in ZONE_RULES:
            return bool(getattr(settings.zones.get(finding.label), finding.type, None))
        if finding.type == "absence":
            return any(finding.label == window.text for window in settings.absence)
        is_built_in = finding.type == "action" and finding.label in get_args(Action)
        is_switched_off = is_built_in and finding.label not in settings.actions
        return finding.type in settings.events and not is_switched_off

    def _is_armed_for(self, finding: Finding) -> bool:
        if finding.type in ZONE_RULES:
            own_schedule = self._settings.zones[finding.label].schedule
            if own_schedule:
                obeys_command = finding.type not in _ALWAYS_ARMED
                return is_scheduled(own_schedule, self._local_time) and (
                    self.armed_by_command or not obeys_command
                )
        is_fall = (finding.type, finding.label) == ("action", "fall")
        return is_fall or finding.type in _ALWAYS_ARMED or self.is_armed


def _clamp_score(score: float) -> float:
    return min(max(float(score), 0.0), 1.0)
