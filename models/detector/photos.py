"""Labelled pictures: the sets of stills, how they are split, and rendered figures."""

import csv
import io
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.frame import Image
from appliance.geometry import Box
from appliance.observation import CLASSES
from models.splits import Split
from models.synthetic import backdrops
from models.synthetic.figures.body import Body, person
from models.synthetic.figures.painting import Light, paint
from models.synthetic.figures.view import View
from models.synthetic.objects import clutter, draw, furniture, pet, vacuum, vehicle
from models.synthetic.people import loosen
from models.synthetic.scenarios import SCENARIOS

Objects = NDArray[np.float32]
"""A row for each: left, top, right and bottom in pixels, the class's index, and 1 if it is sure.

An unsure object is neither asked for nor counted against the detector.
"""
PERSON, VEHICLE, ANIMAL, BED = range(len(CLASSES) + 1)
MIN_SURE_SCORE = 0.88
"""Of a model-labelled box."""
ROOMS, RENDERED = "houses", "rendered"

# Neighbouring files are often of one house or one shoot, so runs of them stay together.
_RUN_FILES = 20
_RENDERED_PX = (224, 168)
_POSES_A_SCENE = 3
_MIN_SURE_BED_SCORE = 0.75


@dataclass(frozen=True, eq=False)
class Photo:
    luma: Image
    objects: Objects
    beds: Objects = field(default_factory=lambda: as_objects([]))
    """Beds and sofas, of class `BED`. A chair is an unsure one."""


def as_objects(rows: Sequence[Sequence[float]]) -> Objects:
    return np.array(rows, np.float32).reshape(-1, 6)


def split_of(name: str, number: int) -> Split:
    """A fifth of the empty rooms are for testing, and a tenth for validation."""
    run = number // _RUN_FILES
    if name == ROOMS:
        return "test" if run % 5 == 4 else "validation" if run % 10 == 2 else "train"
    return "validation" if name == "coco" or run % 16 == 7 else "train"


def stills(archive: Path, split: Split) -> list[Photo]:
    with zipfile.ZipFile(archive) as files:
        rows = defaultdict(list)
        for row in csv.DictReader(io.StringIO(files.read("boxes.csv").decode())):
            rows[row["file"]].append(row)
        names = sorted(name for name in files.namelist() if name.endswith(".webp"))
        return [
            Photo(
                cast(Image, cv2.imdecode(np.frombuffer(files.read(name), np.uint8), 0)),
                _objects(rows[name], archive.stem == ROOMS),
                as_objects([bed for row in rows[name] for bed in _labelled_bed(row)]),
            )
            for number, name in enumerate(names)
            if split_of(archive.stem, number) == split
        ]


def bed_rows(name: str, xyxy: Sequence[float], score: float = 1) -> list[list[float]]:
    """A row for `Photo.beds`, or none if the thing is no seat."""
    is_sure = name != "chair" and score >= _MIN_SURE_BED_SCORE
    return [[*xyxy, BED, is_sure]] if name in ("bed", "sofa", "couch", "chair") else []


def _labelled_bed(row: dict[str, str]) -> list[list[float]]:
    x, y, width, height = (float(row[key]) for key in "xywh")
    return bed_rows(row["class"], (x, y, x + width, y + height), float(row["score"] or 1))


def _objects(rows: list[dict[str, str]], is_empty_room: bool) -> Objects:
    boxes = [Box(*(float(row[key]) for key in "xywh")) for row in rows]
    wheelchairs = [
        box for box, row in zip(boxes, rows, strict=True) if row["class"] == "wheelchair"
    ]
    found = []
    for box, row in zip(boxes, rows, strict=True):
        name, is_sure = row["class"], row["by"] != "model" or float(row["score"]) >= MIN_SURE_SCORE
        if name == "vehicle" and any(box.shared_area(w) > box.area / 2 for w in wheelchairs):
            continue
        if is_empty_room and name != "vehicle":
            # The teacher's doubts here are furniture, and its certainties portraits and toys.
            if not is_sure:
                continue
            is_sure = False
        if name in CLASSES and box.area:
            found.append([box.left, box.top, box.right, box.bottom, CLASSES.index(name), is_sure])
    return as_objects(found)


def rendered(seed: int, scenes: int, rooms: Sequence[Photo]) -> Iterator[Photo]:
    """People in every posture and from every height, with pets, vehicles and clutter.

    The others are there so that a drawn look does not mean a person.
    """
    grounds = [room.luma for room in rooms if not len(room.objects) + len(room.beds)]
    for number in range(scenes):
        rng = np.random.default_rng([seed, number])
        stage = (_people, _things, _vehicle)[rng.choice(3, p=(0.66, 0.22, 0.12))]
        yield from stage(rng, backdrops.compose(rng, grounds, _RENDERED_PX))


def _view(rng: np.random.Generator, focus: Sequence[float], span_m: float) -> View:
    spot = focus[0], 0.6, focus[1]
    distance_m = max(span_m * rng.uniform(0.8, 2), 2.4)
    return View(*_RENDERED_PX, distance_m, rng.uniform(0, 90), span_m, spot, rng.normal(0, 4))


def _xyxy(box: Box) -> list[float]:
    width, height = _RENDERED_PX
    return [box.left * width, box.top * height, box.right * width, box.bottom * height]


def _photo(
    luma: Image,
    boxes: Sequence[Box | None],
    index: int,
    pieces: Sequence[tuple[str, Box | None]] = (),
) -> Photo:
    rows = [[*_xyxy(box), index, 1] for box in boxes if box and box.area]
    beds = [row for name, box in pieces if box and box.area for row in bed_rows(name, _xyxy(box))]
    return Photo(luma, as_objects(rows), as_objects(beds))


def _poses(
    rng: np.random.Generator, ground: Image, view: View, bodies: list[Body], seconds: float
) -> Iterator[tuple[Image, list[Box | None]]]:
    for part in range(_POSES_A_SCENE):
        x, z = rng.normal(0, 0.45, 2)
        light = Light((x, z), max(rng.uniform(-0.1, 0.45), 0), 0.6 * rng.random() ** 2)
        canvas, time_s = ground.copy(), seconds * (part + rng.random()) / _POSES_A_SCENE
        yield canvas, paint(canvas, view, bodies, time_s, light)


def _people(rng: np.random.Generator, ground: Image) -> Iterator[Photo]:
    shares = np.array(list(SCENARIOS.values()))
    plot = list(SCENARIOS)[rng.choice(len(SCENARIOS), p=shares / shares.sum())](rng)
    view = _view(rng, plot.focus.tolist(), rng.uniform(2.4, 5))
    pieces = [(name, draw(ground, view, furniture(rng, name), at)) for name, at in plot.furniture]
    for routine in plot.routines:
        loosen(routine)
    bodies = [person(routine, routine.between(0.86, 1.08)) for routine in plot.routines]
    seconds = max(routine.duration_s for routine in plot.routines)
    for canvas, boxes in _poses(rng, ground, view, bodies, seconds):
        yield _photo(canvas, boxes, PERSON, pieces)


def _things(rng: np.random.Generator, ground: Image) -> Iterator[Photo]:
    seconds, view = 3.0, _view(rng, (0, 0), rng.uniform(1.7, 3.5))
    pieces = []
    for name in rng.choice(("chair", "sofa", "bed", "desk", "cupboard"), 2).tolist():
        place = rng.uniform((-2, 0.5, 0), (2, 2, 360))
        pieces.append((name, draw(ground, view, furniture(rng, name), place)))
    make = (pet, vacuum, clutter)[rng.choice(3, p=(0.6, 0.1, 0.3))]
    for canvas, boxes in _poses(rng, ground, view, [make(rng, seconds)], seconds):
        yield _photo(canvas, boxes if make is pet else [], ANIMAL, pieces)


def _vehicle(rng: np.random.Generator, ground: Image) -> Iterator[Photo]:
    for _ in range(_POSES_A_SCENE):
        canvas, view = ground.copy(), _view(rng, (0, 0), rng.uniform(6, 14))
        box = draw(canvas, view, vehicle(rng), rng.uniform(0, (1, 1, 360)))
        yield _photo(canvas, [box], VEHICLE)
