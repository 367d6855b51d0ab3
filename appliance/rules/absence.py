"""Absence: no person has moved in view during an expected time.

Each entry of `absence` has one period: its present or next occurrence, with how much of it was
watched and whether anyone moved. Times are Unix times, as a period outlasts breaks and restarts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from appliance.geometry import Box
from appliance.motion.view import MIN_DETAILED_SHARE, ViewSignature
from appliance.observation import Observation
from appliance.rules.base import Finding, RuleResult
from appliance.schedule import Window
from appliance.stream_clock import LONG_BREAK_S, OFFLINE_S

# With less of a period watched, nothing is claimed. A restart must not cancel the day's check.
MIN_WATCHED_SHARE = 0.9
# In a person's own lengths: about a step.
MIN_TRAVEL = 0.25
_CHECK_PICTURE_EVERY_S = 5.0


@dataclass
class Period:
    start_s: float
    end_s: float
    watched_s: float = 0.0
    has_moved: bool = False


@dataclass
class Attendance:
    """What must outlast a restart, by entry."""

    periods: dict[str, Period] = field(default_factory=dict)
    judged_s: dict[str, float] = field(default_factory=dict)
    """The end of the last period that was judged, so that a clock set back repeats none."""
    overdue: dict[str, Period] = field(default_factory=dict)
    """Periods that ran out, if nobody has moved since."""


class AbsenceRule:
    def __init__(self, attendance: Attendance | None = None) -> None:
        self.attendance = attendance or Attendance()
        self._windows: dict[str, Window] = {}
        self._movement = _PersonMovement()
        self._last_s = self._checked_s = -math.inf
        self._has_detail = False

    def configure(self, windows: Sequence[Window]) -> None:
        """An entry that stays as it was written keeps its period."""
        self._windows = {window.text: window for window in windows}
        own = self.attendance
        for by_entry in (own.periods, own.judged_s, own.overdue):
            for entry in by_entry.keys() - self._windows.keys():
                del by_entry[entry]
        self._last_s = -math.inf

    def observe(self, observation: Observation) -> RuleResult:
        has_moved, now = self._movement.update(observation), observation.local_time
        findings = []
        if now is not None:
            now_s = now.timestamp()
            is_continuous = 0 <= now_s - self._last_s < LONG_BREAK_S
            if not is_continuous:
                self._follow_clock(now)
            if is_continuous and self._can_see(observation):
                for period in self.attendance.periods.values():
                    watched_s = min(now_s, period.end_s) - max(self._last_s, period.start_s)
                    period.watched_s += max(watched_s, 0.0)
            self._last_s = now_s
            findings += self._judge(now, now_s, observation.time_s, is_online=True)
            for period in self.attendance.periods.values():
                period.has_moved |= has_moved and now_s >= period.start_s
        for entry, period in self.attendance.overdue.items():
            finding = _absence(entry, period, observation.time_s)
            findings.append(
                replace(finding, role="resolve", reason="a person has moved")
                if has_moved
                else finding
            )
        if has_moved:
            self.attendance.overdue.clear()
        return RuleResult(findings)

    def wait(self, now: datetime, time_s: float) -> list[Finding]:
        """While no frames come. A camera that is soon back may still judge a period itself."""
        self._follow_clock(now)
        return self._judge(now, now.timestamp() - OFFLINE_S, time_s, is_online=False)

    def dismiss(self, entry: str) -> None:
        self.attendance.overdue.pop(entry, None)

    def _can_see(self, observation: Observation) -> bool:
        """The tamper rule knows no cover that was there before it started, so detail is checked."""
        if observation.time_s - self._checked_s >= _CHECK_PICTURE_EVERY_S:
            self._checked_s = observation.time_s
            detail = ViewSignature(observation.motion.picture).has_detail
            self._has_detail = bool(detail.mean() >= MIN_DETAILED_SHARE)
        return self._has_detail and not observation.hints.stop_learning

    def _follow_clock(self, now: datetime) -> None:
        """Replaces the periods that another clock or time zone made, unless they have run out."""
        periods = self.attendance.periods
        for entry in self._windows:
            old, new = periods.get(entry), self._next_period(entry, now)
            if old is None or now.timestamp() < old.end_s != new.end_s:
                periods[entry] = new

    def _next_period(self, entry: str, now: datetime) -> Period:
        judged_s = self.attendance.judged_s.get(entry)
        spans = self._windows[entry].spans_after(now)
        return next(Period(*span) for span in spans if span[1] != judged_s)

    def _judge(
        self, now: datetime, until_s: float, time_s: float, is_online: bool
    ) -> list[Finding]:
        """Closes the periods that ended by `until_s`. Returns a finding for each unwatched one."""
        own, findings = self.attendance, []
        for entry, ended in own.periods.items():
            if ended.end_s > until_s:
                continue
            # After days without power, the last occurrence stands for all that were missed.
            last = Period(*self._windows[entry].span_before(now))
            period = last if last.start_s >= ended.end_s else ended
            own.judged_s[entry] = period.end_s
            own.periods[entry] = self._next_period(entry, now)
            if period.has_moved:
                continue
            length_s = period.end_s - period.start_s
            if is_online and period.watched_s >= MIN_WATCHED_SHARE * length_s:
                own.overdue[entry] = period
            else:
                findings.append(_unwatched(entry, period, time_s))
        return findings


class _PersonMovement:
    """Whether a person has travelled. Light changes the size of a box, but does not carry it.

    The kind must be sure: over hours, a pet is likely to pass for a person for a moment.
    """

    def __init__(self) -> None:
        self._anchors: dict[int, Box] = {}

    def update(self, observation: Observation) -> bool:
        anchors, has_moved = {}, False
        aspect = observation.frame.aspect
        for track in observation.tracks:
            if track.hidden or track.kind != "person":
                continue
            anchor = self._anchors.get(track.id, track.box)
            length = max(anchor.longest_side(aspect), track.box.longest_side(aspect))
            has_travelled = _translation(anchor, track.box, aspect) >= MIN_TRAVEL * length
            if has_travelled and track.is_kind_sure:
                has_moved, anchor = True, track.box
            anchors[track.id] = anchor
        self._anchors = anchors
        return has_moved


def _translation(before: Box, after: Box, aspect: float) -> float:
    """In picture heights: on each axis, how far both edges have gone the same way."""

    def common(first: float, second: float) -> float:
        return min(abs(first), abs(second)) if first * second > 0 else 0.0

    across = common(after.left - before.left, after.right - before.right) * aspect
    return math.hypot(across, common(after.top - before.top, after.bottom - before.bottom))


def _absence(entry: str, period: Period, time_s: float) -> Finding:
    length_s = period.end_s - period.start_s
    reason = f"nobody has moved here during {entry}"
    if (unwatched_s := length_s - period.watched_s) >= OFFLINE_S:
        reason = (
            f"nobody was seen to move during {entry}; "
            f"the camera could not watch for {_duration(unwatched_s)} of it"
        )
    score = period.watched_s / length_s
    # The next day's absence is a new alarm, which takes the place of this one.
    return Finding("absence", (entry, period.end_s), entry, time_s, score, reason, if_gone="lost")


def _unwatched(entry: str, period: Period, time_s: float) -> Finding:
    reason = f"it is not known whether anyone moved during {entry}: the camera was off, covered or "
    if period.watched_s < OFFLINE_S:
        reason += "in the dark"
    else:
        unwatched = _duration(period.end_s - period.start_s - period.watched_s)
        reason += f"in the dark for {unwatched} of it, and saw nobody in the rest"
    return Finding("health", ("unwatched", entry), "unwatched", time_s, 1.0, reason, role="once")


def _duration(seconds: float) -> str:
    hours, minutes = divmod(max(round(seconds / 60), 1), 60)
    return " ".join(f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count)
