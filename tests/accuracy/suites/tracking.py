"""Identities over time, by TrackEval's HOTA and IDF1; and small walkers in a very wide picture.

A track counts, in all of its frames, if it is ever a person.
"""

import contextlib
import csv
import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from appliance.frame import Image
from appliance.geometry import Box
from models.footage import SCENES
from models.synthetic.figures.body import person
from models.synthetic.figures.painting import paint
from models.synthetic.figures.routine import Routine
from models.synthetic.figures.view import View
from models.synthetic.nuisances.clips import empty_scene
from tests.accuracy.analysis import Analysis, analyze_each
from tests.accuracy.copies import RATE_HZ, rendered, under_noise
from tests.accuracy.figure import Figure, percent_right

Tracks = Sequence[Mapping[int, Box]]
"""For each frame, the boxes by identity."""

SEQUENCES = ("TUD-Stadtmitte", "PETS09-S2L1")
SIZE_PX = 480, 360

GROUNDS = ("cdnet2014/PETS2006", "tracking/PETS09-S2L1", "aboda/video4")
# The picture is so many walkers high.
SCALES = (4, 6, 8, 11, 14)
WIDTHS_PX = {"4:3": 384, "32:9": 1024}
HEIGHT_PX = 288
WALK_FROM_S, WALK_S = 2.0, 4.0


def measure(quick: bool) -> list[Figure]:
    videos = {name: SCENES / f"tracking/{name}.mp4" for name in SEQUENCES[: 1 if quick else None]}
    figures = []
    for name, analysis in analyze_each(videos, trace=True).items():
        found = _people(analysis)
        hota, identity = score(_labelled(videos[name].with_suffix(".csv"), len(found)), found)
        parts = f"detection {hota['DetA'].mean():.3f}, association {hota['AssA'].mean():.3f}"
        counts = f"precision {identity['IDP']:.3f}, recall {identity['IDR']:.3f}"
        tracks = len({track for frame in found for track in frame})
        figures += [
            Figure(f"{name} HOTA", float(hota["HOTA"].mean()), detail=parts),
            Figure(f"{name} IDF1", float(identity["IDF1"]), detail=f"{counts}; {tracks} tracks"),
        ]
    return figures + _wide(quick)


def score(true: Tracks, found: Tracks) -> tuple[dict[str, Any], dict[str, Any]]:
    """TrackEval's HOTA and identity metrics."""
    # It prints a note on each data set whose reader lacks a library.
    with contextlib.redirect_stdout(io.StringIO()):
        from trackeval.metrics import HOTA, Identity

    data: dict[str, Any] = {"num_timesteps": len(true)}
    for side, frames in (("gt", true), ("tracker", found)):
        ids = sorted({track for frame in frames for track in frame})
        data[f"{side}_ids"] = [np.searchsorted(ids, list(frame)) for frame in frames]
        data[f"num_{side}_ids"], data[f"num_{side}_dets"] = len(ids), sum(map(len, frames))
    data["similarity_scores"] = [
        np.reshape([a.iou(b) for a in own.values() for b in other.values()], (len(own), len(other)))
        for own, other in zip(true, found, strict=True)
    ]
    return HOTA().eval_sequence(data), Identity({"PRINT_CONFIG": False}).eval_sequence(data)


def _people(analysis: Analysis) -> Tracks:
    frames = [line["tracks"] for line in analysis.trace]
    people = {track["id"] for tracks in frames for track in tracks if track["kind"] == "person"}
    return [{t["id"]: Box(*t["box"]) for t in tracks if t["id"] in people} for tracks in frames]


def _labelled(labels: Path, frames: int) -> Tracks:
    boxes: dict[int, dict[int, Box]] = defaultdict(dict)
    with labels.open() as file:
        for row in csv.DictReader(file):
            xywh = (float(row[key]) / px for key, px in zip("xywh", SIZE_PX * 2, strict=True))
            boxes[int(row["frame"])][int(row["id"])] = Box(*xywh)
    return [boxes[frame] for frame in range(frames)]


def _wide(quick: bool) -> list[Figure]:
    cases = [(ground, scale) for ground in GROUNDS for scale in SCALES][:: 6 if quick else 1]
    results = analyze_each(
        {
            (shape, case): rendered("walker", _walker, *case, width_px)
            for shape, width_px in WIDTHS_PX.items()
            for case in cases
        }
    )
    return [
        percent_right(
            f"rendered walkers found at {shape}",
            {
                f"1/{scale} high on {Path(ground).name}": bool(
                    results[shape, (ground, scale)].started("presence", "person")
                )
                for ground, scale in cases
            },
        )
        for shape in WIDTHS_PX
    ]


def _walker(ground: str, scale: int, width_px: int) -> Iterator[Image]:
    """The same 4:3 picture, between black bars where it is wider."""
    size = WIDTHS_PX["4:3"], HEIGHT_PX
    scene = cv2.resize(empty_scene(SCENES / f"{ground}.mp4"), size).astype(np.uint8)
    view = View(*size, distance_m=3.5 * scale, span_m=1.75 * scale, spot=(0, 0.25 * scale + 0.9, 0))
    rng = np.random.default_rng([GROUNDS.index(ground), scale])
    body = person(Routine(rng, -2.4, 0, 90).walk(WALK_S))

    def pictures() -> Iterator[Image]:
        yield from [scene] * round(WALK_FROM_S * RATE_HZ)
        for number in range(round(WALK_S * RATE_HZ)):
            paint(picture := scene.copy(), view, [body], number / RATE_HZ)
            yield picture

    bar_px = (width_px - size[0]) // 2
    for picture in under_noise(pictures()):
        yield np.pad(picture, ((0, 0), (bar_px, bar_px)), constant_values=16)
