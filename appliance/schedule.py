"""Weekly hours, read off the local wall clock so that they follow daylight saving."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MINUTES_A_DAY = 24 * 60
_MOST_CHARACTERS = 100
_WINDOW = re.compile(r"(?P<days>[a-z,\- ]*?) *(?:(\d\d?):(\d\d)-(\d\d?):(\d\d))?")
_ADVICE = 'write days, hours or both, such as "mon-fri 19:00-06:00" or "sat,sun"'


@dataclass(frozen=True)
class Window:
    """Hours that begin on certain days. They may run past midnight into the next."""

    days: frozenset[int]
    start_minute: int
    length_minutes: int

    @classmethod
    def parse(cls, text: str) -> "Window":
        if len(text) > _MOST_CHARACTERS:
            raise ValueError(f"an entry has at most {_MOST_CHARACTERS} characters; {_ADVICE}")
        tidy = re.sub(r"\s*[-\N{EN DASH}]\s*", "-", text.strip().lower())
        match = _WINDOW.fullmatch(tidy)
        if not tidy.strip(", ") or not match:
            raise ValueError(f'cannot read "{text}"; {_ADVICE}')
        spans = match["days"].replace(",", " ").split() or ["mon-sun"]
        days = frozenset(day for span in spans for day in _days_in(span))
        if match[2] is None:
            return cls(days, 0, _MINUTES_A_DAY)
        start, end = _minute(match[2], match[3]), _minute(match[4], match[5])
        return cls(days, start, (end - start) % _MINUTES_A_DAY or _MINUTES_A_DAY)

    def covers(self, moment: datetime) -> bool:
        days_on, minutes_in = divmod(
            moment.hour * 60 + moment.minute - self.start_minute, _MINUTES_A_DAY
        )
        return minutes_in < self.length_minutes and (moment.weekday() + days_on) % 7 in self.days


def is_scheduled(windows: Sequence[Window], moment: datetime | None) -> bool:
    """No schedule, or no clock to read it by, means always: better an event than none."""
    return not windows or moment is None or any(window.covers(moment) for window in windows)


def _days_in(span: str) -> list[int]:
    first, dash, last = span.partition("-")
    start, end = _day(first), _day(last if dash else first)
    return [(start + step) % 7 for step in range((end - start) % 7 + 1)]


def _day(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name) >= 3 and day.startswith(name):
            return number
    raise ValueError(f'"{name}" is not a day; {_ADVICE}')


def _minute(hours: str, minutes: str) -> int:
    minute = int(hours) * 60 + int(minutes)
    if int(minutes) > 59 or minute > _MINUTES_A_DAY:
        raise ValueError(f"{hours}:{minutes} is not a time of day; use 00:00 to 24:00")
    return minute
