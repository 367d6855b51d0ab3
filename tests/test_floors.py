import pytest

from tests.accuracy.running import measure, suites_in


@pytest.mark.parametrize("suite", suites_in("tests.accuracy"))
def test_accuracy_holds_its_floor(suite, footage):
    figures = measure("tests.accuracy", suite, quick=True)
    assert any(figure.at_least is not None or figure.at_most is not None for figure in figures)
    assert [str(figure) for figure in figures if not figure.holds] == []
