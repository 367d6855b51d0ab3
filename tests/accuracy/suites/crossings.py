"""Crossings of ten lines on PETS09-S2L1, against those of its labelled tracks."""

from models.footage import SCENES
from tests.accuracy.analysis import analyze
from tests.accuracy.crossings import Crossing, Line, count_matches, true_crossings
from tests.accuracy.figure import Figure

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


def measure(quick: bool) -> list[Figure]:
    lines = {name: {"from": start, "to": end} for name, (start, end) in LINES.items()}
    events = analyze([VIDEO], {"lines": lines})[VIDEO].begun("crossing")
    reported = [Crossing(e["label"], e["direction"], e["start_offset"]) for e in events]
    true = true_crossings(VIDEO.with_suffix(".csv"), SIZE_PX, RATE_HZ, LINES)
    matches = count_matches(reported, true)
    detail = f"{matches} matched of {len(reported)} reported and {len(true)} true"
    return [
        Figure("crossing precision", matches / max(len(reported), 1), detail=detail),
        Figure("crossing recall", matches / len(true), detail=detail),
    ]
