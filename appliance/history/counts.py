"""Counts of events by local hour and day."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Literal, NamedTuple

from appliance.history.record import Series

Unit = Literal["hour", "day"]


def day_span_s(day: date, timezone: tzinfo) -> tuple[float, float]:
    """In Unix seconds. It has 23 or 25 hours when daylight saving begins or ends."""
    first, second = (datetime.combine(d, time(), timezone) for d in (day, day + timedelta(days=1)))
    return first.timestamp(), second.timestamp()


@dataclass(frozen=True)
class Periods:
    """Hours or days by the local clock. An hour that the clock repeats is two periods."""

    unit: Unit
    timezone: tzinfo

    def start_of(self, unix_s: float) -> float:
        local = datetime.fromtimestamp(unix_s // 1, self.timezone)
        if self.unit == "day":
            return day_span_s(local.date(), self.timezone)[0]
        return local.replace(minute=0, second=0).timestamp()

    def end_of(self, unix_s: float) -> float:
        local = datetime.fromtimestamp(unix_s // 1, self.timezone)
        if self.unit == "day":
            return day_span_s(local.date(), self.timezone)[1]
        return unix_s // 1 + 3600 - 60 * local.minute - local.second

    def between(self, since_s: float, until_s: float) -> list[float]:
        """The start of each."""
        starts_s = []
        while since_s < until_s:
            starts_s.append(self.start_of(since_s))
            since_s = self.end_of(since_s)
        # Where the clock goes back by half an hour, one hour lasts for 90 minutes.
        return list(dict.fromkeys(starts_s))


class Count(NamedTuple):
    start_s: float
    """Of its period, in Unix seconds."""
    series: Series
    total: int


def tally(parts: Iterable[tuple[Series, float, int]], periods: Periods) -> list[Count]:
    """Adds up numbers of events, each with a time in its period. Oldest first."""
    totals: Counter[tuple[float, Series]] = Counter()
    for series, unix_s, number in parts:
        totals[periods.start_of(unix_s), series] += number
    return [Count(*key, total) for key, total in sorted(totals.items())]
