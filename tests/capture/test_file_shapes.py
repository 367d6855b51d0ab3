"""Awkward but valid files go through the whole of `analyze`, and not only through the reader."""

import itertools

import cv2
import pytest

from tests.accuracy.analysis import analyze
from tests.support.videos import scene, write_video

SIZES = [(160, 120), (120, 200), (2, 2), (2000, 8), (8, 2000), (320, 180)]
STEPS = [None] * 10 + list(range(25))


def test_no_shape_and_no_change_of_shape_stops_the_pipeline(tmp_path):
    parts = [
        write_video(tmp_path / f"{index}.ts", (cv2.resize(scene(step), size) for step in STEPS))
        for index, size in enumerate(SIZES)
    ]
    joined = tmp_path / "joined.ts"
    joined.write_bytes(b"".join(part.read_bytes() for part in parts))
    options = ["--report", tmp_path / "report.html"]
    trace = analyze([joined], trace=True, options=options)[joined].trace
    assert len(trace) == len(SIZES) * len(STEPS)
    steps_s = [b["offset"] - a["offset"] for a, b in itertools.pairwise(trace)]
    assert steps_s == pytest.approx([1 / 15] * len(steps_s), abs=0.002)
    ends = {size: trace[(index + 1) * len(STEPS) - 1] for index, size in enumerate(SIZES)}
    for size in [(160, 120), (120, 200), (320, 180)]:
        [track] = ends[size]["tracks"]
        assert track["box"] == pytest.approx([0.3, 0.07, 0.125, 0.27], abs=0.06)
