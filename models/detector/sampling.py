"""Draws training crops: where to look, augmentation, and the maps that the network should give."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.frame import Image
from appliance.inference.object_detector import CROP_PX, STRIDE_PX, normalize_contrast
from appliance.observation import CLASSES
from models.detector.photos import ANIMAL, BED, PERSON, RENDERED, ROOMS, Objects, Photo, as_objects

Maps = NDArray[np.float32]

SHARES = {
    "flickr8k": 17,
    "lspet": 7,
    "people_cctv": 8,
    "street_people": 4,
    "overhead": 3,
    "yoga": 1.5,
    "wheelchair": 1,
    "scooters": 1,
    "road_vehicles": 4.5,
    "openimages_cars": 3.5,
    "cats_dogs": 8,
    "wildlife": 3,
    "deer": 4,
    ROOMS: 15,
    RENDERED: 7,
    "scenes": 9,
    "actions": 10,
}
"""How often each set is drawn from, against the others."""
# Sets in which nobody is left unlabelled, so that a false person is truly false.
_MINED = {ROOMS, "cats_dogs", "wildlife", "deer", RENDERED, "scenes"}
# A false alarm on furniture or a pet costs trust, so background in these counts for more.
_PEOPLE_FREE = {ROOMS, "cats_dogs", "wildlife", "deer"}
_PEOPLE_FREE_WEIGHT = 2.5
_HARD_SHARE = 0.14
_MIN_HARD_SCORE = 0.35
_MAX_HARD = 1500
_BACKGROUND_SHARE = 0.08
_PASTED_SHARE = 0.35
_OVERTURNED_SHARE = 0.16
# The longer side of the object that a crop is placed on.
_OBJECT_PX = (30, 125)
_MIN_OBJECT_PX = 13
# Coarser than this, a person is a smudge, and smudges would be learnt as people.
_MIN_COARSE_OBJECT_PX = 24
_MIN_VISIBLE = 0.3
_MAX_ENLARGEMENT = 5
# The standard deviation of an object's peak in the heat map, as a share of its width or height.
_PEAK_WIDTH = 0.16


@dataclass(frozen=True)
class Placement:
    """Where a crop is taken from."""

    source: str
    photo: Photo
    centre: tuple[float, float]
    zoom: float
    angle: float
    """In radians."""


class Batch(NamedTuple):
    crops: Image
    heat: Maps
    """The score that each cell should have, for each class."""
    counted: Maps
    """The weight of each score: 0 where it is neither right nor wrong."""
    distances: Maps
    """To the four sides of the cell's object, in cells."""
    box_weights: Maps
    beds: Maps
    """1 on a bed or sofa, 0 off them, and -1 where that is not known."""


class Sampler:
    def __init__(self, sets: Mapping[str, Sequence[Photo]]) -> None:
        self._sets = {name: photos for name, photos in sets.items() if photos}
        shares = np.array([SHARES[name] for name in self._sets])
        self._shares = shares / shares.sum()
        self._hard: deque[Placement] = deque(maxlen=_MAX_HARD)
        self._cutouts = _cutouts(self._sets)

    def batch(self, rng: np.random.Generator, count: int, size_px: int = CROP_PX) -> Batch:
        return self.crops(rng, self.placements(rng, count, size_px), size_px)

    def placements(self, rng: np.random.Generator, count: int, size_px: int) -> list[Placement]:
        return [self._placement(rng, size_px) for _ in range(count)]

    def crops(self, rng: np.random.Generator, placements: list[Placement], size_px: int) -> Batch:
        samples = []
        for placement in placements:
            luma, objects, beds = cut(rng, placement, size_px)
            if placement.source == ROOMS and rng.random() < _PASTED_SHARE:
                objects = np.vstack([objects, self._paste(rng, luma)])
            crop = normalize_contrast(degraded(rng, luma, objects))
            heat, counted, *boxes = targets(objects, size_px)
            if placement.source in _PEOPLE_FREE:
                counted[heat == 0] *= _PEOPLE_FREE_WEIGHT
            samples.append((crop, heat, counted, *boxes, bed_mask(beds, size_px)))
        return Batch(*map(np.stack, zip(*samples, strict=True)))

    def mine(self, placements: list[Placement], false_scores: Sequence[float]) -> None:
        """Hard negative mining: takes each crop's highest score on background."""
        for placement, score in zip(placements, false_scores, strict=True):
            if score >= _MIN_HARD_SCORE and placement.source in _MINED:
                self._hard.append(placement)

    def _placement(self, rng: np.random.Generator, size_px: int) -> Placement:
        if rng.random() < _HARD_SHARE * min(len(self._hard) / 100, 1):
            index = int(rng.integers(len(self._hard)))
            hard = self._hard[index]
            del self._hard[index]
            return replace(hard, zoom=hard.zoom * math.exp(rng.normal(0, 0.1)))
        source = list(self._sets)[rng.choice(len(self._sets), p=self._shares)]
        photos = self._sets[source]
        return place(rng, source, photos[int(rng.integers(len(photos)))], size_px)

    def _paste(self, rng: np.random.Generator, canvas: Image) -> Objects:
        """Blends in an animal, a person or a piece of a room, so that the seam means nothing."""
        kinds = (ANIMAL, ANIMAL, ANIMAL, PERSON, None)
        if not (choices := self._cutouts[index := kinds[rng.integers(len(kinds))]]):
            return as_objects([])
        cutout = choices[int(rng.integers(len(choices)))][:, :: rng.choice((-1, 1))]
        scale = rng.uniform(0.25, 0.75) * len(canvas) / max(cutout.shape)
        height, width = (max(round(side * scale), 4) for side in cutout.shape)
        top, left = rng.integers(len(canvas) - height), rng.integers(len(canvas) - width)
        area = canvas[top : top + height, left : left + width]
        small = cv2.resize(cutout, (width, height), interpolation=cv2.INTER_AREA)
        across, down = np.linspace(-1, 1, width) ** 4, np.linspace(-1, 1, height)[:, None] ** 4
        opacity = np.clip(2.2 * (1 - across - down), 0, 1)
        rim = (1 - opacity) / (1 - opacity).sum()
        matched = small + 0.7 * ((area * rim).sum() - (small * rim).sum())
        area[:] = np.clip(area + (matched - area) * opacity, 0, 255)
        x, y = 0.07 * width, 0.07 * height
        row = [left + x, top + y, left + width - x, top + height - y]
        return as_objects([] if index is None else [[*row, index, 1]])


def _cutouts(sets: Mapping[str, Sequence[Photo]]) -> dict[int | None, list[Image]]:
    """By class, the objects that are alone in their pictures; under None, pieces of rooms."""
    found: dict[int | None, list[Image]] = {index: [] for index in (None, *range(len(CLASSES)))}
    for source, photos in sets.items():
        for photo in photos:
            if source == ROOMS and not len(photo.objects):
                height, width = photo.luma.shape
                found[None].append(photo.luma[height // 3 :, width // 4 : -width // 4])
            elif len(photo.objects) == 1 and photo.objects[0, 5] and source != RENDERED:
                low, high = photo.objects[0, :2], photo.objects[0, 2:4]
                margin = 0.08 * (high - low)
                left, top, right, bottom = np.r_[low - margin, high + margin].clip(0).astype(int)
                if min((cutout := photo.luma[top:bottom, left:right]).shape) >= 24:
                    found[int(photo.objects[0, 4])].append(cutout)
    return found


def place(rng: np.random.Generator, source: str, photo: Photo, size_px: int) -> Placement:
    """On an object, of which larger ones are likelier; or anywhere."""
    height, width = photo.luma.shape
    sure = photo.objects[photo.objects[:, 5] > 0]
    if len(sure) and rng.random() > _BACKGROUND_SHARE:
        sides = (sure[:, 2:4] - sure[:, :2]).max(1).astype(float)
        chosen = rng.choice(len(sure), p=sides**1.5 / (sides**1.5).sum())
        object_px = rng.triangular(_OBJECT_PX[0], 0.5 * size_px, _OBJECT_PX[1] * size_px / CROP_PX)
        zoom = min(object_px / sides[chosen], _MAX_ENLARGEMENT)
        spare = max(size_px / zoom - sides[chosen], 0.25 * size_px / zoom)
        centre = (sure[chosen, :2] + sure[chosen, 2:4]) / 2 + rng.uniform(-0.5, 0.5, 2) * spare
    else:
        zoom = size_px / (min(height, width) * rng.uniform(0.3, 1.1))
        centre = rng.uniform((0, 0.2 * height), (width, height))
    # Mostly inside the picture, as a window is at run time.
    reach = np.minimum(size_px / zoom / 2, (width / 2, height / 2))
    if rng.random() < 0.85:
        centre = centre.clip(reach, (width, height) - reach)
    angle = rng.normal(0, 0.09)
    if rng.random() < _OVERTURNED_SHARE:
        # Someone upright, turned on their side or head, is how a camera sees someone lying.
        angle = rng.choice((-1, 1)) * rng.normal(math.pi / 2, 0.55)
    return Placement(source, photo, (centre[0], centre[1]), zoom, angle)


def cut(
    rng: np.random.Generator, placement: Placement, size_px: int
) -> tuple[Image, Objects, Objects]:
    """The crop, with its objects and its beds. Beds are not clipped to it."""
    photo = placement.photo
    luma, objects = photo.luma, np.vstack([photo.objects, photo.beds])
    cos, sin, stretch = math.cos(placement.angle), math.sin(placement.angle), rng.normal(0, 0.11)
    scales = np.exp([stretch, -stretch]) * (rng.choice((-1, 1)), 1) * placement.zoom
    linear = np.array([[cos, -sin], [sin, cos]]) * scales
    shift = size_px / 2 - linear @ placement.centre
    if placement.zoom < 0.7:
        luma = cast(Image, cv2.GaussianBlur(luma, (0, 0), 0.35 / placement.zoom))
    # OpenCV counts from the centres of pixels, and boxes from their corners.
    matrix = np.column_stack([linear, shift + linear.sum(1) / 2 - 0.5])
    grey = cv2.mean(luma[::8, ::8])
    crop = cv2.warpAffine(luma, matrix, (size_px, size_px), borderValue=grey)
    # A turned box is drawn round the ellipse inside the upright one, which fits a body better.
    centres = (objects[:, :2] + objects[:, 2:4]) / 2 @ linear.T + shift
    halves = np.sqrt(((objects[:, 2:4] - objects[:, :2]) / 2) ** 2 @ linear.T**2)
    objects[:, :4] = np.hstack([centres - halves, centres + halves])
    is_bed = objects[:, 4] == BED
    beds = objects[is_bed]
    objects[:, :4] = objects[:, :4].clip(0, size_px)
    sides = objects[:, 2:4] - objects[:, :2]
    is_visible = sides.prod(1) >= _MIN_VISIBLE * 4 * halves.prod(1)
    objects[:, 5] *= is_visible & (sides.max(1) >= _MIN_OBJECT_PX)
    return cast(Image, crop), objects[(sides.min(1) > 1) & ~is_bed], beds


@cache
def _noise() -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal((4 * CROP_PX, 4 * CROP_PX), np.float32)


def degraded(rng: np.random.Generator, luma: Image, objects: Objects) -> Image:
    """As a worse camera would see it: in the dark, under infrared, blurred, coarse, compressed."""
    chance, size_px = rng.random(7), len(luma)
    levels = np.linspace(0, 1, 256) ** math.exp(rng.normal(0, 0.35))
    if chance[0] < 0.04:
        levels = 1 - levels
    elif chance[0] < 0.16:
        # Under infrared, dark cloth and leaves are often bright, and near things burn out.
        levels = np.interp(
            levels, np.linspace(0, 1, 5), np.linspace(0, 1, 5) + rng.normal(0, 0.16, 5)
        )
    is_dark = chance[1] < 0.15
    gain = rng.uniform(0.12, 0.45) if is_dark else rng.uniform(0.6, 1.2)
    picture: Any = cv2.LUT(luma, (levels.clip(0) * 255 * gain).astype(np.float32))
    if chance[2] < 0.3:
        lighting = np.exp(rng.normal(0, 0.3, (3, 3))).astype(np.float32)
        picture *= cv2.resize(lighting, luma.shape, interpolation=cv2.INTER_CUBIC)
    if chance[3] < 0.08:
        picture = cv2.blur(picture, (int(rng.choice((3, 5))), int(rng.choice((1, 3)))))
    largest_px = (objects[:, 2:4] - objects[:, :2]).max(initial=0) or size_px / 2
    scale = max(rng.uniform(0.25, 0.9), _MIN_COARSE_OBJECT_PX / largest_px)
    coarse_px = round(size_px * min(scale, 1)) if chance[4] < 0.25 else size_px
    picture = cv2.resize(picture, (coarse_px, coarse_px), interpolation=cv2.INTER_AREA)
    if is_dark or chance[5] < 0.3:
        top, left = rng.integers(3 * CROP_PX, size=2)
        grain = _noise()[top : top + coarse_px, left : left + coarse_px]
        picture += grain * rng.uniform(0, 2.5 if is_dark else 6)
    picture = picture.clip(0, 255).astype(np.uint8)
    if chance[6] < 0.25:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75 if is_dark else 30, 90))]
        picture = cv2.imdecode(cv2.imencode(".jpg", picture, quality)[1], 0)
    return cast(Image, cv2.resize(picture, luma.shape))


def targets(objects: Objects, size_px: int) -> tuple[Maps, Maps, Maps, Maps]:
    """A crop's part of a batch. Each object is a Gaussian peak, as in TTFNet (Liu et al., 2020)."""
    cells = size_px // STRIDE_PX
    heat = np.zeros((cells, cells, len(CLASSES)), np.float32)
    counted, distances = np.ones_like(heat), np.ones((cells, cells, 4), np.float32)
    box_weights, nearest = np.zeros((2, cells, cells), np.float32)
    x = np.arange(cells) + 0.5
    y = x[:, None]
    for row in objects.tolist():
        (left, top, right, bottom), index = (edge / STRIDE_PX for edge in row[:4]), int(row[4])
        if not row[5]:
            counted[int(top) : math.ceil(bottom), int(left) : math.ceil(right), index] = 0
            continue
        across = (x - (left + right) / 2) / max(_PEAK_WIDTH * (right - left), 0.45)
        down = (y - (top + bottom) / 2) / max(_PEAK_WIDTH * (bottom - top), 0.45)
        peak = np.exp(-(across**2 + down**2) / 2)
        peak /= peak.max()
        # A flat top, so that a sure object scores near 1 though its centre is in doubt.
        heat[..., index] = np.maximum(heat[..., index], (1.5 * peak - 0.1).clip(0, 1))
        own = peak > np.maximum(nearest, 0.1)
        sides = np.stack(np.broadcast_arrays(x - left, y - top, right - x, bottom - y), -1)
        distances[own], nearest[own] = sides[own].clip(0.1), peak[own]
        box_weights[own] = peak[own] / math.sqrt(peak.sum())
    counted[nearest > 0.3] = 1
    return heat, counted, distances, box_weights


def bed_mask(beds: Objects, size_px: int) -> Maps:
    """A box's corners are often floor or wall, so only the ellipse inside it counts as bed."""
    x = np.arange(0, size_px, STRIDE_PX) + STRIDE_PX / 2
    mask = np.zeros((len(x), len(x)), np.float32)
    for left, top, right, bottom, _, is_sure in beds.tolist():
        across = abs(2 * x - left - right) / (right - left + 1)
        down = abs(2 * x[:, None] - top - bottom) / (bottom - top + 1)
        mask[(np.maximum(across, down) < 1) & (mask == 0)] = -1
        mask[(np.hypot(across, down) < 0.85) & bool(is_sure)] = 1
    return mask
