"""Gives each accuracy figure its floor and target from `floors.yaml`, which states the rule."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from tests.accuracy.figure import Figure
from tests.accuracy.runner import run_suite

TABLE: dict[str, dict[str, Any]] = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())


def measure(suite: str, quick: bool) -> list[Figure]:
    figures = run_suite("tests.accuracy", suite, quick)
    return with_floors(figures, TABLE[suite], "quick" if quick else "full")


def with_floors(figures: list[Figure], rows: dict[str, Any], run: str) -> list[Figure]:
    """Refuses a figure that has no floor for this run, and a floor that has no figure."""
    listed = {name for name, row in rows.items() if run in row}
    if unmatched := listed ^ {figure.name for figure in figures}:
        found = "\n".join(map(str, figures))
        raise ValueError(f"floors.yaml and the {run} run differ in {sorted(unmatched)}:\n{found}")
    return [_with_floor(figure, rows[figure.name], run) for figure in figures]


def _with_floor(figure: Figure, row: dict[str, Any], run: str) -> Figure:
    shipped, tolerance = row[run]
    # Targets are for the whole footage.
    figure = replace(figure, target=row.get("target") if run == "full" else None)
    if row["better"] == "higher":
        return replace(figure, at_least=round(shipped - tolerance, 6))
    return replace(figure, at_most=round(shipped + tolerance, 6))
