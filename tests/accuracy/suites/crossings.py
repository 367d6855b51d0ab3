"""Precision and recall of ten lines' crossings on PETS09-S2L1, against its labelled tracks.

The ground truth shares no code with the rule that it checks.
"""

import csv
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from appliance.geometry import Point
from models.footage import SCENES
from tests.accuracy.analysis import analyze
from tests.accuracy.figure import Figure

Line = tuple[Point, Point]

VIDEO = SCENES / "tracking" / "PETS09-S2L1.mp4"
SIZE_PX = 480, 360
RATE_HZ = 7
# Upright, level and slanting; whole and short. One lies behind the lamp post and its sign.
LINES: dict[str, Line] = {
    "left": ((0.25, 0), (0.25, 1)),
    "middle": ((0.45, 0), (0.45, 1)),
    "post": ((0.56, 1), (0.56, 0)),
    "right": ((0.8, 0), (0.8, 1)),
    "far": ((0, 0.45), (1, 0.45)),
    "near": ((1, 0.62), (0, 0.62)),
    "falling": ((0.1, 0.1), (0.9, 0.9)),
    "rising": ((0.3, 0.9), (0.8, 0.2)),
    "short-upright": ((0.68, 0.35), (0.7, 0.6)),
    "short-level": ((0.3, 0.52), (0.7, 0.56)),
}

WITHIN_S = 1.0


class Crossing(NamedTuple):
    line: str
    direction: str
    time_s: float


def measure(quick: bool) -> list[Figure]:
    lines = {name: {"from": start, "to": end} for name, (start, end) in LINES.items()}
    events = analyze([VIDEO], {"lines": lines})[VIDEO].started("crossing")
    reported = [Crossing(e["label"], e["direction"], e["start_offset"]) for e in events]
    true = true_crossings(VIDEO.with_suffix(".csv"), SIZE_PX, RATE_HZ, LINES)
    matches = count_matches(reported, true)
    detail = f"{matches} matched of {len(reported)} reported and {len(true)} true"
    return [
        Figure("crossing precision", matches / max(len(reported), 1), detail=detail),
        Figure("crossing recall", matches / len(true), detail=detail),
    ]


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
