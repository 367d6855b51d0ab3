"""`appliance events`: lists or counts what the history holds, by reading its file."""

import json
import math
import re
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from datetime import date, datetime, timedelta, tzinfo
from pathlib import Path
from typing import get_args

from appliance.clock import parse_iso
from appliance.config import Settings, load
from appliance.config.fields import suggestion
from appliance.errors import ApplianceError, UsageError
from appliance.events import EventType
from appliance.fleet.display import printable
from appliance.history import tables
from appliance.history.counts import Periods, Unit, day_span_s, tally
from appliance.history.database import FILE_ERRORS, Database, describe_error, history_path
from appliance.history.record import Filter, Record, Series

_AGO = re.compile(r"(\d{1,6}(?:\.\d+)?) ?([mhd])")
_UNITS_S = {"m": 60, "h": 3600, "d": 86400}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_TITLE_WIDTH = 28


def events(
    config: Path,
    since: str | None,
    until: str | None,
    cameras: tuple[str, ...],
    labels: tuple[str, ...],
    count: Unit | None,
    as_csv: bool,
    as_json: bool,
) -> None:
    if as_csv and as_json:
        raise UsageError("give --csv or --json, not both")
    settings = load(config, for_recordings=True)
    zone, path = settings.timezone, history_path(settings.state_dir)
    since_s = _span_s("--since", since, zone)[0] if since else -math.inf
    until_s = _span_s("--until", until, zone)[1] if until else math.inf
    if since_s >= until_s:
        raise UsageError("--since is not before --until")
    chosen = Filter(since_s, until_s, cameras, labels)
    form = "csv" if as_csv else "json" if as_json else "text"
    with closing(_open(path)) as disk:
        try:
            _check_names(chosen, disk.series(), settings)
            if count:
                _print_counts(disk, chosen, Periods(count, zone), form)
            else:
                _print_events(disk, chosen, zone, form)
        except FILE_ERRORS as error:
            if isinstance(error, OSError):
                raise
            raise ApplianceError(f"{path} {describe_error(error)}") from None
    if disk.damaged_rows:
        raise ApplianceError(f"{path} is damaged; events left out: {disk.damaged_rows}")


def _open(path: Path) -> Database:
    try:
        path.open("rb").close()
        return Database(path)
    except FileNotFoundError:
        raise ApplianceError(
            f"there is no {path} yet; the service makes it when it starts"
        ) from None
    except PermissionError:
        raise ApplianceError(f"only the service's user may read {path}; use sudo") from None
    except FILE_ERRORS as error:
        raise ApplianceError(f"{path} {describe_error(error)}") from None


def _span_s(option: str, text: str, zone: tzinfo) -> tuple[float, float]:
    """The beginning and the end of a day, or one moment twice."""
    if ago := _AGO.fullmatch(text):
        moment_s = time.time() - float(ago[1]) * _UNITS_S[ago[2]]
        return moment_s, moment_s
    if text in _DAYS_AGO:
        return day_span_s(datetime.now(zone).date() - timedelta(days=_DAYS_AGO[text]), zone)
    try:
        if len(text) <= len("2027-01-31"):
            return day_span_s(date.fromisoformat(text), zone)
        moment = parse_iso(text)
        moment_s = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            f'{option}: "{text}" is not like 2027-01-31, "2027-01-31 08:00", yesterday, 12h or 7d'
        ) from None
    return moment_s, moment_s


def _check_names(chosen: Filter, stored: Sequence[Series], settings: Settings) -> None:
    """A misspelt name must not pass for a quiet night."""
    cameras = {*settings.cameras, *(series.camera for series in stored)}
    for name in set(chosen.cameras) - cameras:
        raise UsageError(f'there is no camera "{name}"; {suggestion(name, sorted(cameras - {""}))}')
    labels = {series.label for series in stored}
    for name in sorted(set(chosen.labels) - labels - set(get_args(EventType))):
        known = ", ".join(map(printable, sorted(labels))) or "none"
        print(f'no stored event has the label "{name}"; those stored: {known}', file=sys.stderr)


def _print_events(disk: Database, chosen: Filter, zone: tzinfo, form: str) -> None:
    records = disk.oldest_first(chosen)
    if form == "csv":
        tables.write_csv(tables.EVENT_COLUMNS, tables.event_rows(records, zone), sys.stdout)
    elif form == "json":
        _print_lines(json.dumps(record.as_json()) for record in records)
    else:
        width = max((len(s.camera or "-") for s in disk.series()), default=0)
        _print_lines(_line(record, zone, width) for record in records)


def _line(record: Record, zone: tzinfo, camera_width: int) -> str:
    get, duration_s = record.message.get, record.duration_s
    notes = (
        "ongoing" if record.is_open else None if duration_s is None else f"{duration_s:.0f} s",
        None if get("ended") == "resolved" else get("ended"),
        "test" if get("test") else None,
        record.verdict and f"verdict: {record.verdict}",
    )
    note = ", ".join(filter(None, notes))
    cells = (
        tables.local_time(record.began_s, zone)[0],
        (get("camera") or "-").ljust(camera_width),
        printable(record.title).ljust(_TITLE_WIDTH),
        printable(record.message["reason"]) + (f" ({note})" if note else ""),
    )
    return "  ".join(cells)


def _print_counts(disk: Database, chosen: Filter, periods: Periods, form: str) -> None:
    columns = tables.count_columns(periods)
    rows = list(tables.count_rows(tally(disk.count(chosen, periods.end_of), periods), periods))
    if form == "csv":
        tables.write_csv(columns, rows, sys.stdout)
    elif form == "json":
        _print_lines(json.dumps(dict(zip(columns, row, strict=True))) for row in rows)
    else:
        cells = [[printable(str(cell)) or "-" for cell in row] for row in (columns, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        _print_lines("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells if rows)


def _print_lines(lines: Iterable[str]) -> None:
    is_empty = True
    for line in lines:
        is_empty = False
        sys.stdout.write(f"{line}\n")
    if is_empty:
        print("no events", file=sys.stderr)
