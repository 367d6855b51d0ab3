from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.schedule import Window, is_scheduled, unarmed_windows

DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
MONDAY = datetime(2027, 1, 4, tzinfo=timezone.utc)
WEEK = 7 * 1440
minutes = st.integers(0, 1439)


def clock(minute):
    return f"{minute // 60}:{minute % 60:02}"


@pytest.mark.parametrize(
    ("text", "day", "time", "covered"),
    [
        ("mon-fri 19:00-06:00", "fri", "19:00", True),
        ("mon-fri 19:00-06:00", "sat", "05:59", True),
        ("mon-fri 19:00-06:00", "sat", "06:00", False),
        ("mon-fri 19:00-06:00", "mon", "05:00", False),
        ("sun 23:00-01:00", "mon", "00:30", True),
        ("fri-mon", "sun", "12:00", True),
        ("fri-mon", "tue", "00:00", False),
        ("Saturday, Sunday", "sun", "23:59", True),
        ("8:00 - 24:00", "wed", "23:59", True),
        ("8:00 - 24:00", "wed", "00:00", False),
    ],
)
def test_window_covers(text, day, time, covered):
    hour, minute = map(int, time.split(":"))
    moment = MONDAY + timedelta(days=DAYS.index(day), hours=hour, minutes=minute)
    assert Window.parse(text).covers(moment) == covered


@given(st.sets(st.integers(0, 6), min_size=1), minutes, minutes, st.integers(0, WEEK - 1))
def test_window_is_the_minutes_from_each_start_to_the_next_end(days, start, end, minute):
    window = Window.parse(f"{','.join(DAYS[day] for day in days)} {clock(start)}-{clock(end)}")
    spans = [range(day * 1440 + start, (day + (end <= start)) * 1440 + end) for day in days]
    edges = [edge + step for span in spans for edge in (span.start, span.stop) for step in (-1, 0)]
    for tried in (minute, *edges):
        expected = any(tried % WEEK in span or tried % WEEK + WEEK in span for span in spans)
        assert window.covers(MONDAY + timedelta(minutes=tried)) == expected


@given(
    st.sampled_from(["Europe/Berlin", "America/New_York", "Australia/Lord_Howe"]),
    st.sampled_from([(3, 14), (3, 28), (4, 4), (10, 3), (10, 31), (11, 7)]),
    minutes,
    minutes,
)
def test_window_and_its_opposite_share_out_a_night_when_the_clocks_change(zone, day, start, end):
    one, other = (Window.parse(f"{clock(a)}-{clock(b)}") for a, b in ((start, end), (end, start)))
    eve_s = datetime(2027, *day, tzinfo=ZoneInfo(zone)).timestamp() - 7200
    for step in range(48):
        moment = datetime.fromtimestamp(eve_s + 600 * step, ZoneInfo(zone))
        assert one.covers(moment) + other.covers(moment) == 1 + (start == end)


def test_no_schedule_and_no_clock_both_mean_armed():
    assert is_scheduled([], MONDAY)
    assert is_scheduled([Window.parse("sun")], None)
    assert not is_scheduled([Window.parse("sun")], MONDAY)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cannot read"),
        (",", "cannot read"),
        ("mon 9-17", "cannot read"),
        ("weekdays", "is not a day"),
        ("mon-", "is not a day"),
        ("09:60-10:00", "is not a time of day"),
        ("09:00-24:01", "is not a time of day"),
        ("mon" + " " * 10**6 + "!", "at most 100 characters"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_entry_is_refused_with_its_cause(text, message):
    with pytest.raises(ValueError, match=message):
        Window.parse(text)


WINDOWS = st.builds(
    Window, st.frozensets(st.integers(0, 6), min_size=1), minutes, minutes.map(lambda m: m + 1)
)


@given(st.lists(WINDOWS, min_size=1, max_size=4))
def test_unarmed_windows_are_exactly_the_rest_of_the_week(windows):
    gaps = unarmed_windows(windows)
    edges = {m for w in windows + gaps for m in (w.start_minute, w.start_minute + w.length_minutes)}
    for minute in (day * 1440 + m - back for day in range(7) for m in edges for back in (0, 1)):
        moment = MONDAY + timedelta(minutes=minute)
        assert sum(gap.covers(moment) for gap in gaps) == (not is_scheduled(windows, moment))


@given(WINDOWS)
def test_window_reads_back_from_its_text(window):
    assert Window.parse(str(window)) == window
