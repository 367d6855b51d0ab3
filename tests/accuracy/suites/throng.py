"""Rendered: fifty people walk about a square, and one of them falls."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from appliance.frame import Image
from models.synthetic.figures import falls
from models.synthetic.figures.body import person
from models.synthetic.figures.painting import paint
from models.synthetic.figures.routine import Routine
from models.synthetic.figures.view import View
from models.synthetic.nuisances.clips import write_video
from tests.accuracy.actions import count, percent
from tests.accuracy.analysis import analyze
from tests.accuracy.copies import NEAR_LOSSLESS
from tests.accuracy.figure import Figure

_VIEW = View(640, 360, distance_m=30, tilt=35, span_m=14)
_RATE_HZ = 10
_FALLS_AT_S = 5.0
_LASTS_S = 9.0
_FALLERS = (14, 25, 33, 16, 22, 37, 13, 26, 35, 24)


def _pictures(seed: int) -> Iterator[Image]:
    rng, bodies = np.random.default_rng(seed), []
    for number in range(50):
        row, column = divmod(number, 10)
        way = 1 if row % 2 else -1
        x, z = (column - 4.5) * 2.3 - 2.5 * way, (row - 2) * 4.2
        routine = Routine(rng, x + rng.normal(0, 0.3), z + rng.normal(0, 0.5), 90 * way)
        speed = rng.uniform(0.6, 0.8)
        if number == _FALLERS[seed]:
            falls.fall(routine.walk(_FALLS_AT_S, speed), falls.WAYS[seed % 5])
        else:
            routine.walk(_LASTS_S, speed)
        bodies.append(person(routine))
    slabs = rng.integers(170, 205, (18, 32)).astype(np.uint8)
    paving = slabs.repeat(20, axis=0).repeat(20, axis=1)
    for number in range(round(_LASTS_S * _RATE_HZ)):
        picture = paving.copy()
        paint(picture, _VIEW, bodies, number / _RATE_HZ)
        yield picture


def measure(quick: bool) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        videos = [Path(folder, f"{seed}.mp4") for seed in range(1 if quick else len(_FALLERS))]
        for seed, video in enumerate(videos):
            write_video(video, _pictures(seed), _RATE_HZ, NEAR_LOSSLESS)
        alarms = [analysis.started("action") for analysis in analyze(videos).values()]
    found = [
        any(e["label"] == "fall" and abs(e["start_offset"] - _FALLS_AT_S) < 1.5 for e in events)
        for events in alarms
    ]
    others = sum(map(len, alarms)) - sum(found)
    return [
        Figure("falls found among 50 rendered walkers, %", percent(found), detail=count(found)),
        Figure("false falls and fights among 50 rendered walkers", others),
    ]
