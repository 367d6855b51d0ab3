"""Scores a detector through the run-time code, on windows such as a tracker would ask for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from appliance.frame import Image
from appliance.geometry import Box
from appliance.inference.crops import Picture, Window
from appliance.inference.object_detector import (
    CROP_PX,
    Detection,
    decode,
    model_input,
    window_around,
)
from appliance.observation import CLASSES
from models.detector.photos import BED, PERSON, ROOMS, Photo
from models.detector.sampling import Maps, bed_mask

Model = Callable[[Image], tuple[Maps, Maps]]

THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7)
_MIN_IOU = 0.5
# A detection names a region if it overlaps this much. Blobs and boxes differ more than boxes do.
_MIN_NAMING_IOU = 0.3
_MIN_OBJECT_PX = 24
_MAX_OBJECTS_A_PHOTO = 2
# The whole of an empty room, and six parts of it.
_ROOM_REGIONS = [
    Box(0, 0, 1, 1),
    *(Box(left, top, 0.2, 0.35) for left in (0.15, 0.4, 0.65) for top in (0.2, 0.55)),
]


@dataclass
class Scores:
    named: list[list[list[float]]] = field(default_factory=lambda: [[] for _ in CLASSES])
    """By true class, for each object: the best score of each class on it."""
    lying: list[list[float]] = field(default_factory=list)
    """The same for the people whose boxes are wider than they are high."""
    ranked: list[list[tuple[float, bool]]] = field(default_factory=lambda: [[] for _ in CLASSES])
    """By class, for each detection: its score, and whether it found its window's object."""

    def average_precision(self, index: int) -> float:
        hits = np.array([is_hit for _, is_hit in sorted(self.ranked[index], key=lambda d: -d[0])])
        precisions = hits.cumsum() / np.arange(1, len(hits) + 1)
        envelope = np.maximum.accumulate(precisions[::-1])[::-1]
        return float((envelope * hits).sum() / len(self.named[index]))


def _run(model: Model, photo: Photo, region: Box) -> tuple[Maps, Maps, Window, float]:
    """The arguments of `decode`."""
    height, width = photo.luma.shape
    picture = Picture(photo.luma, 0.0, width / height)
    window = window_around(region, picture.aspect)
    return *model(model_input(picture, window)), window, picture.aspect


def detect(model: Model, photo: Photo, region: Box) -> list[Detection]:
    return decode(*_run(model, photo, region))


def _boxes(photo: Photo) -> list[Box]:
    xyxy = (photo.objects[:, :4] / (photo.luma.shape[::-1] * 2)).clip(0, 1).tolist()
    return [Box(left, top, right - left, bottom - top) for left, top, right, bottom in xyxy]


def score_objects(model: Model, photos: Sequence[Photo], scores: Scores) -> None:
    """One window for each object, misplaced a little as a blob is.

    Detections of the picture's other objects, sure or not, count neither way.
    """
    rng = np.random.default_rng(0)
    for photo in photos:
        boxes, classes = _boxes(photo), photo.objects[:, 4].astype(int)
        sides = photo.objects[:, 2:4] - photo.objects[:, :2]
        asked = np.flatnonzero(photo.objects[:, 5] * (sides.max(1) >= _MIN_OBJECT_PX))
        for number in rng.permutation(asked)[:_MAX_OBJECTS_A_PHOTO]:
            box, (x, y, wider, taller) = boxes[number], rng.normal(0, 0.12, 4)
            corner = box.left + x * box.width, box.top + y * box.height
            found = detect(
                model, photo, Box(*corner, box.width * np.exp(wider), box.height * np.exp(taller))
            )
            on_it = [one for one in found if one.box.iou(box) >= _MIN_NAMING_IOU]
            scores.named[classes[number]].append(best := [_best(on_it, name) for name in CLASSES])
            if classes[number] == PERSON and sides[number, 0] > sides[number, 1]:
                scores.lying.append(best)
            is_found = False
            for one in found:
                index = CLASSES.index(one.label)
                others = (boxes[n] for n in np.flatnonzero(classes == index) if n != number)
                if index == classes[number] and not is_found and one.box.iou(box) >= _MIN_IOU:
                    scores.ranked[index].append((one.score, is_found := True))
                elif all(one.box.shared_area(other) < one.box.area / 2 for other in others):
                    scores.ranked[index].append((one.score, False))


def _best(detections: Sequence[Detection], name: str) -> float:
    return max((one.score for one in detections if one.label == name), default=0.0)


def score_rooms(model: Model, rooms: Sequence[Photo]) -> Maps:
    """The best score of each class, of shape (rooms, windows, classes)."""
    found = [[detect(model, room, region) for region in _ROOM_REGIONS] for room in rooms]
    best = [[[_best(window, name) for name in CLASSES] for window in room] for room in found]
    return np.array(best, np.float32)


def score_beds(model: Model, regions: Sequence[tuple[Photo, Box]]) -> tuple[Maps, Maps]:
    """The bed channel's scores in the cells that are on a bed or sofa, and in those off one."""
    scores, masks = [], []
    for photo, region in regions:
        logits, _, window, _ = _run(model, photo, region)
        beds, centre = photo.beds.copy(), (window.x, window.y) * 2
        beds[:, :4] = ((beds[:, :4] / len(photo.luma) - centre) / window.side + 0.5) * CROP_PX
        scores.append((1 + np.tanh(logits[..., BED] / 2)) / 2)
        masks.append(bed_mask(beds, CROP_PX))
    score, mask = np.array(scores, np.float32), np.array(masks)
    return score[mask == 1], score[mask == 0]


def _bed_report(model: Model, sets: Mapping[str, Sequence[Photo]]) -> Iterator[str]:
    people = [
        (photo, _boxes(photo)[number])
        for photos in sets.values()
        for photo in photos
        for number in np.flatnonzero(photo.objects[:, 5] * (photo.objects[:, 4] == PERSON))[:1]
    ]
    rooms = [(room, region) for room in sets[ROOMS] for region in _ROOM_REGIONS]
    for group, regions in (("in rooms", rooms), ("around people", people)):
        if regions:
            yield f"beds and sofas, {len(regions)} windows {group}"
            for where, scores in zip(("on", "off"), score_beds(model, regions), strict=True):
                if len(scores):
                    yield _row(f"  {len(scores)} cells {where} one, called bed", scores)


def _row(title: str, scores: Maps) -> str:
    return f"{title:<44}" + "".join(f"{(scores >= least).mean():7.3f}" for least in THRESHOLDS)


def _naming(objects: list[list[float]]) -> Iterator[str]:
    """An object is called by the class that scores best on it."""
    scores = np.array(objects, np.float32)
    for index, name in enumerate(CLASSES):
        yield _row(f"  called {name}", scores[:, index] * (scores.argmax(1) == index))


def report(model: Model, sets: Mapping[str, Sequence[Photo]]) -> Iterator[str]:
    """A table of shares, with a column for each threshold."""
    yield f"{'score at least':<44}" + "".join(f"{least:7.1f}" for least in THRESHOLDS)
    groups: dict[str, Scores] = {}
    for source, photos in sets.items():
        if source != ROOMS:
            group = "video" if source in ("scenes", "actions") else "stills"
            score_objects(model, photos, groups.setdefault(group, Scores()))
    for group, scores in groups.items():
        for index, name in enumerate(CLASSES):
            if named := scores.named[index]:
                precision = scores.average_precision(index)
                yield f"{group}, {len(named)} of class {name}: AP50 {precision:.3f}"
                yield from _naming(named)
        if scores.lying:
            yield f"{group}, {len(scores.lying)} people wider than high"
            yield from _naming(scores.lying)
    rooms = score_rooms(model, [room for room in sets[ROOMS] if not len(room.objects)])
    yield f"{len(rooms)} empty rooms, {len(_ROOM_REGIONS)} windows each"
    for index, name in enumerate(CLASSES):
        yield _row(f"  windows with a false {name}", rooms[..., index])
    yield _row("  rooms with a false person in any window", rooms[..., PERSON].max(1))
    yield from _bed_report(model, sets)
