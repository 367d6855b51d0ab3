"""Weekly schedules, in local wall-clock time so that they follow daylight saving."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MINUTES_PER_DAY = 24 * 60
_MAX_CHARACTERS = 100
_WINDOW = re.compile(r"(?P<days>[a-z,\- ]*?) *(?:(\d\d?):(\d\d)-(\d\d?):(\d\d))?")
_ADVICE = 'write days, hours or both, such as "mon-fri 08:00-18:00" or "sat,sun"'


@dataclass(frozen=True)
class Window:
    """Hours that begin on certain days. They may run past midnight into the next."""

    days: frozenset[int]
    start_minute: int
    length_minutes: int
    text: str = field(default="", compare=False, repr=False)
    """As it was written."""

    @classmethod
    def parse(cls, text: str) -> "Window":
        if len(text) > _MAX_CHARACTERS:
            raise ValueError(f"an entry has at most {_MAX_CHARACTERS} characters; {_ADVICE}")
        normalised = re.sub(r"\s*[-\N{EN DASH}]\s*", "-", text.strip().lower())
        match = _WINDOW.fullmatch(normalised)
        if not normalised.strip(", ") or not match:
            raise ValueError(f'cannot read "{text}"; {_ADVICE}')
        spans = match["days"].replace(",", " ").split() or ["mon-sun"]
        days = frozenset(day for span in spans for day in _parse_days(span))
        if match[2] is None:
            return cls(days, 0, _MINUTES_PER_DAY, text)
        start, end = _parse_time(match[2], match[3]), _parse_time(match[4], match[5])
        return cls(days, start, (end - start) % _MINUTES_PER_DAY or _MINUTES_PER_DAY, text)

    def __str__(self) -> str:
        """As it could be written in a schedule."""
        start, end = self.start_minute, self.start_minute + self.length_minutes
        days = _format_days(self.days)
        if (start, end) == (0, _MINUTES_PER_DAY):
            return days
        end = end if end == _MINUTES_PER_DAY else end % _MINUTES_PER_DAY
        return f"{days} {start // 60:02}:{start % 60:02}-{end // 60:02}:{end % 60:02}"

    def covers(self, moment: datetime) -> bool:
        day_offset, elapsed_minutes = divmod(
            moment.hour * 60 + moment.minute - self.start_minute, _MINUTES_PER_DAY
        )
        return (
            elapsed_minutes < self.length_minutes
            and (moment.weekday() + day_offset) % 7 in self.days
        )

    def spans_after(self, moment: datetime) -> Iterator[tuple[float, float]]:
        """The Unix times at which each occurrence starts and ends, from the first not yet over."""
        spans = self._spans(moment, itertools.count(-1))
        return (span for span in spans if span[1] > moment.timestamp())

    def span_before(self, moment: datetime) -> tuple[float, float]:
        """That of the last occurrence that is over."""
        spans = self._spans(moment, itertools.count(0, -1))
        return next(span for span in spans if span[1] <= moment.timestamp())

    def _spans(self, moment: datetime, day_offsets: Iterable[int]) -> Iterator[tuple[float, float]]:
        """A time that daylight saving skips or repeats is read so that the span is the longer."""
        midnight = moment.replace(hour=0, minute=0, second=0, microsecond=0)
        for offset in day_offsets:
            start = midnight + timedelta(days=offset, minutes=self.start_minute)
            if start.weekday() in self.days:
                end = start + timedelta(minutes=self.length_minutes)
                yield (
                    min(start.replace(fold=fold).timestamp() for fold in (0, 1)),
                    max(end.replace(fold=fold).timestamp() for fold in (0, 1)),
                )


def is_scheduled(windows: Sequence[Window], moment: datetime | None) -> bool:
    """True with no schedule, and with no known time, so that an unset clock loses no event."""
    return not windows or moment is None or any(window.covers(moment) for window in windows)


def unarmed_windows(windows: Sequence[Window]) -> list[Window]:
    """The rest of the week, from Monday on. None of them runs past midnight."""
    if not windows:
        return []
    armed: list[list[tuple[int, int]]] = [[] for _ in _DAYS]
    for window in windows:
        start, end = window.start_minute, window.start_minute + window.length_minutes
        for day in window.days:
            armed[day].append((start, end))
            armed[(day + 1) % 7].append((0, end - _MINUTES_PER_DAY))
    gaps: dict[tuple[int, int], set[int]] = {}
    for day, spans in enumerate(armed):
        reached = 0
        for start, end in [*sorted(spans), (_MINUTES_PER_DAY, _MINUTES_PER_DAY)]:
            if start > reached:
                gaps.setdefault((reached, start - reached), set()).add(day)
            reached = max(reached, end)
    return [Window(frozenset(days), *gap) for gap, days in gaps.items()]


def _format_days(days: Iterable[int]) -> str:
    spans = []
    for _, run in itertools.groupby(enumerate(sorted(days)), lambda each: each[1] - each[0]):
        first, *rest = (_DAYS[day][:3] for _, day in run)
        spans.append(f"{first}-{rest[-1]}" if rest else first)
    return ",".join(spans)


def _parse_days(span: str) -> list[int]:
    first, dash, last = span.partition("-")
    start, end = _parse_day(first), _parse_day(last if dash else first)
    return [(start + step) % 7 for step in range((end - start) % 7 + 1)]


def _parse_day(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name) >= 3 and day.startswith(name):
            return number
    raise ValueError(f'"{name}" is not a day; {_ADVICE}')


def _parse_time(hours: str, minutes: str) -> int:
    minute = int(hours) * 60 + int(minutes)
    if int(minutes) > 59 or minute > _MINUTES_PER_DAY:
        raise ValueError(f"{hours}:{minutes} is not a time of day; use 00:00 to 24:00")
    return minute
