"""Events and counts as rows, and as CSV that a spreadsheet opens safely. Times are local."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import TextIO

from appliance.history.counts import Count, Periods
from appliance.history.record import Record

Row = Sequence[str | float | None]

EVENT_COLUMNS = (
    *("start", "utc_offset", "camera", "type", "label", "direction", "kind", "duration_s"),
    *("ended", "verdict", "test", "score", "reason", "snapshot", "clip", "id"),
)
_TIME_COLUMNS = ("start", "hour", "day")
# Where a spreadsheet would begin a formula. Some split cells at a semicolon or a tab.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@])')
# What it would turn into a number, a date, a time or a truth value.
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_VALUE = re.compile(rf"(?=.*\d)(?:[\d\s.,:/%$€£()e+-]|[ap]m|{_MONTH})+|true|false", re.IGNORECASE)


def count_columns(periods: Periods) -> tuple[str, ...]:
    times = ("hour", "utc_offset") if periods.unit == "hour" else ("day",)
    return (*times, "camera", "type", "label", "direction", "kind", "count")


def count_rows(counts: Iterable[Count], periods: Periods) -> Iterator[Row]:
    for start_s, series, total in counts:
        clock, offset = local_time(start_s, periods.timezone)
        times = (clock[:16], offset) if periods.unit == "hour" else (clock[:10],)
        yield (*times, *series[:5], total)


def event_rows(records: Iterable[Record], timezone: tzinfo) -> Iterator[Row]:
    for record in records:
        get, duration_s = record.message.get, record.duration_s
        yield (
            *local_time(record.began_s, timezone),
            *map(get, ("camera", "type", "label", "direction", "kind")),
            None if duration_s is None else round(duration_s, 1),
            "ongoing" if record.is_open else get("ended"),
            record.verdict,
            "test" if get("test") else None,
            *map(get, ("score", "reason", "snapshot", "clip", "id")),
        )


def local_time(unix_s: float, timezone: tzinfo) -> tuple[str, str]:
    """As `2027-01-31 08:00:00`, which a spreadsheet reads, and `UTC+01:00`."""
    text = datetime.fromtimestamp(unix_s, timezone).isoformat(" ", "seconds")
    return text[:19], f"UTC{text[19:]}"


def write_csv(columns: Sequence[str], rows: Iterable[Row], file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow(columns)
    unguarded = {*_TIME_COLUMNS, "id"}
    is_guarded = [column not in unguarded for column in columns]
    writer.writerows(
        [
            _as_text(cell) if guard and isinstance(cell, str) else cell
            for guard, cell in zip(is_guarded, row, strict=True)
        ]
        for row in rows
    )


@lru_cache(maxsize=1024)
def _as_text(name: str) -> str:
    """With an apostrophe before whatever a spreadsheet would compute or convert."""
    guarded = _FORMULA.sub("'", name)
    return f"'{name}" if guarded == name and _VALUE.fullmatch(name) else guarded
