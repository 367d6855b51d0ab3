import csv
import io
from collections import Counter
from contextlib import closing
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.history import tables
from appliance.history.counts import Periods, day_span_s, tally
from appliance.history.database import Database
from appliance.history.record import Filter
from tests.support.history import crossing, store

CHANGES = [
    ("Europe/Berlin", date(2027, 3, 28), 23),
    ("Europe/Berlin", date(2027, 10, 31), 25),
    ("America/Santiago", date(2027, 9, 5), 23),
    ("America/Santiago", date(2027, 4, 3), 25),
    ("Australia/Lord_Howe", date(2027, 4, 4), 24),
    ("Australia/Lord_Howe", date(2027, 10, 3), 24),
    ("Asia/Kathmandu", date(2027, 1, 1), 24),
]


@pytest.mark.parametrize(("name", "day", "hours"), CHANGES)
def test_counts_go_by_the_local_clock_through_daylight_saving(tmp_path, name, day, hours):
    zone = ZoneInfo(name)
    since_s, until_s = day_span_s(day, zone)
    times_s = range(int(since_s) - 7200, int(until_s) + 7200, 300)
    path = store(tmp_path, [*map(crossing, times_s), crossing(since_s, test=True)])
    local = [datetime.fromtimestamp(each, zone) for each in times_s]

    def count(unit, chosen):
        periods = Periods(unit, zone)
        with closing(Database(path)) as disk:
            return tally(disk.count(chosen, periods.end_of), periods), periods

    by_day = {row[0]: row[-1] for row in tables.count_rows(*count("day", Filter()))}
    assert by_day == Counter(str(each.date()) for each in local)
    by_hour, periods = count("hour", Filter(since_s, until_s))
    wanted = Counter(
        (each.hour, each.replace(minute=0).utcoffset()) for each in local if each.date() == day
    )
    assert [each.total for each in by_hour] == list(wanted.values())
    assert [each.start_s for each in by_hour] == periods.between(since_s, until_s)
    assert len({row[:2] for row in tables.count_rows(by_hour, periods)}) == hours


def written(name):
    tables.write_csv(["label", "count"], [[name, 3]], file := io.StringIO())
    [_, (cell, count)] = csv.reader(io.StringIO(file.getvalue(), newline=""))
    assert count == "3"
    return cell


@pytest.mark.parametrize(
    "name", ["=1+1", "+x", "-x", "@x", " =x", "007", "1-2", "1e5", "TRUE", "Mar 3", "9:30", "5%"]
)
def test_name_that_a_spreadsheet_would_compute_or_convert_stays_text(name):
    assert written(name) == f"'{name}"


@pytest.mark.parametrize("name", ["gate", "2nd floor", "till-2", 'a, "b"', "Tür", "may", "e", ""])
def test_other_names_are_as_they_were_written(name):
    assert written(name) == name


@given(st.text('=+-@;\t"a, '))
def test_no_cell_begins_a_formula_even_where_semicolons_divide_cells(name):
    cell = written(name)
    assert cell.replace("'", "") == name
    assert not any(part.strip(' \t"').startswith(tuple("=+-@")) for part in cell.split(";"))
