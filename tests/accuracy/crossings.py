"""Crossings of lines by labelled tracks, and how well events match them."""

import csv
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from appliance.geometry import Point

Line = tuple[Point, Point]
WITHIN_S = 1.0


class Crossing(NamedTuple):
    line: str
    direction: str
    time_s: float


def true_crossings(
    labels: Path, size_px: tuple[int, int], rate_hz: float, lines: Mapping[str, Line]
) -> list[Crossing]:
    """Feet that cross and are back within a second have not crossed."""
    paths: dict[str, list[tuple[float, complex]]] = defaultdict(list)
    with labels.open() as file:
        for row in csv.DictReader(file):
            feet = complex(float(row["x"]) + float(row["w"]) / 2, float(row["y"]) + float(row["h"]))
            paths[row["id"]].append((int(row["frame"]) / rate_hz, feet))
    found = []
    for (name, ends), path in itertools.product(lines.items(), paths.values()):
        start, end = (complex(x * size_px[0], y * size_px[1]) for x, y in ends)
        own: list[Crossing] = []
        for (_, before), (time_s, after) in itertools.pairwise(path):
            if direction := _direction(start, end, before, after):
                if own and own[-1].direction != direction and time_s - own[-1].time_s < WITHIN_S:
                    own.pop()
                else:
                    own.append(Crossing(name, direction, time_s))
        found += own
    return found


def _direction(start: complex, end: complex, before: complex, after: complex) -> str | None:
    line = end - start
    first, second = (before - start) / line, (after - start) / line
    if (first.imag > 0) == (second.imag > 0):
        return None
    along = first.real + (second.real - first.real) * first.imag / (first.imag - second.imag)
    if not 0 <= along <= 1:
        return None
    way = line * (1j if second.imag > 0 else -1j)
    if abs(line.imag) > abs(line.real):
        return "right" if way.real > 0 else "left"
    return "down" if way.imag > 0 else "up"


def count_matches(reported: Iterable[Crossing], true: Iterable[Crossing]) -> int:
    """One to one, on the same line, in the same direction and within a second."""
    waiting, matches = sorted(true), 0
    for line, direction, time_s in sorted(reported):
        for other in waiting:
            if other[:2] == (line, direction) and abs(other.time_s - time_s) <= WITHIN_S:
                waiting.remove(other)
                matches += 1
                break
    return matches
