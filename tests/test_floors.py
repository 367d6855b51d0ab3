"""The quick accuracy figures hold their floors, and the floors are able to fail."""

import pytest

from tests.accuracy.figure import Figure
from tests.accuracy.floors import TABLE, measure, with_floors
from tests.accuracy.runner import suites_in

ROWS = {
    "found": {"better": "higher", "target": 90, "full": [60, 3.4]},
    "alarms": {"better": "lower", "target": 1, "full": [4, 1]},
}


def judged(found, alarms):
    return with_floors([Figure("found", found), Figure("alarms", alarms)], ROWS, "full")


@pytest.mark.parametrize("suite", suites_in("tests.accuracy"))
def test_accuracy_holds_its_floor(suite, footage):
    assert [str(figure) for figure in measure(suite, quick=True) if not figure.holds] == []


def test_missed_target_is_printed_and_does_not_fail():
    assert [str(figure) for figure in judged(57, 5)] == [
        "ok   found: 57 (at least 56.6; target 90 MISSED)",
        "ok   alarms: 5 (at most 5; target 1 MISSED)",
    ]
    assert all(figure.meets_target for figure in judged(90, 1))


@pytest.mark.parametrize("values", [(56, 6), (float("nan"), float("nan"))])
def test_figure_beyond_its_tolerance_fails(values):
    assert [figure.holds for figure in judged(*values)] == [False, False]


@pytest.mark.parametrize("names", [["found"], ["found", "alarms", "new"]])
def test_figures_and_floors_must_correspond(names):
    with pytest.raises(ValueError, match=r"floors\.yaml"):
        with_floors([Figure(name, 1) for name in names], ROWS, "full")


def test_every_floor_can_fail():
    assert sorted(TABLE) == suites_in("tests.accuracy")
    for rows in TABLE.values():
        for name, row in rows.items():
            assert row["better"] in ("higher", "lower"), name
            for shipped, tolerance in (row[run] for run in ("quick", "full") if run in row):
                assert row["better"] == "lower" or shipped > tolerance, name
