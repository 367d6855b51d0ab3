"""Looks closely at someone who keeps still: how their body lies, and what it lies on.

The action model reads posture from movement, and calls whatever is still `low`. So the object
detector runs on the crop at several rotations. Its box is tallest where the body stands upright,
and the second harmonic of the box's shape over the angle gives the body's axis. Beds are read from
a picture of the room without its people, where the detector finds them far more surely.
"""

import cmath
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import cv2
import numpy as np

from appliance import xyxy
from appliance.frame import Frame, Image
from appliance.geometry import Box
from appliance.inference.crops import Picture, Window
from appliance.inference.model import Accelerator, Tensor
from appliance.inference.object_detector import (
    CROP_PX,
    decode,
    model_input,
    normalize_contrast,
    sigmoid,
    window_at,
)
from appliance.observation import CLASSES, Body, Hints, Motion, Track
from appliance.token_bucket import TokenBucket

ROTATIONS = 8
# A window's side, in lengths of the body: for the rotations, and for each look at the empty room.
CONTEXT = 1.6
BED_CONTEXTS = (1.5, 2.2)
MIN_SIDE = 0.25
# Passes a second for one camera, and what a quiet spell saves up.
BUDGET_HZ = 4.0
MAX_BURST = 60.0
# The empty room is refreshed this often, away from tracks by this share of their length.
REFRESH_S = 5.0
TRACK_MARGIN = 0.15

# The body is the surest detection this near to the crop's centre and this long, in crop sides.
_MAX_OFF_CENTRE, _MIN_LENGTH = 0.22, 0.25
_MIN_SCORE = 0.05
# A square of this size still covers the crop when it is turned.
_TURNED_PX = 182
_CROP = Window(0.5, 0.5, 1.0)
# What a body rests on is read at these points of its box, which cover the lower half.
_SUPPORT = np.array([(x, y) for x in (0.2, 0.35, 0.5, 0.65, 0.8) for y in (0.5, 0.7, 0.9)])


class Inspector:
    def __init__(self) -> None:
        self.passes = 0
        self._empty: Picture | None = None
        """The room as it last was where no track stood."""
        self._bucket = TokenBucket(MAX_BURST, MAX_BURST)
        self._time_s = 0.0

    def remember_room(
        self, frame: Frame, motion: Motion, tracks: Sequence[Track], hints: Hints
    ) -> Image:
        """Takes every analysed frame, and returns the empty room."""
        before = None if hints.new_view or frame.after_break else self._empty
        if before and frame.time_s - before.time_s < REFRESH_S:
            return before.luma
        self._empty = picture = Picture.of(frame)
        if before and before.luma.shape == picture.luma.shape:
            luma, (height, width) = picture.luma, picture.luma.shape
            boxes = [xyxy.from_box(track.box, luma.shape) for track in tracks]
            kept = xyxy.mask_of(
                [xyxy.padded(box, TRACK_MARGIN * xyxy.length(box)) for box in boxes], luma.shape, 0
            )
            if cv2.hasNonZero(motion.history):
                cv2.max(kept, cv2.resize(motion.history, (width, height)), kept)
            if cv2.hasNonZero(kept):
                luma = cast(Image, cv2.copyTo(before.luma, kept, luma.copy()))
                self._empty = Picture(luma, picture.time_s, picture.aspect)
        return self._empty.luma

    def inspect(
        self, frame: Frame, boxes: Sequence[Box], accelerator: Accelerator, allowance: int | None
    ) -> dict[Box, Body]:
        """Answers for the first box, unless the camera or the device is short of passes."""
        self._bucket.add(BUDGET_HZ * max(frame.time_s - self._time_s, 0))
        self._time_s, passes = frame.time_s, ROTATIONS + len(BED_CONTEXTS)
        if not (boxes and self._empty) or allowance == 0 or not self._bucket.try_take(passes):
            return {}
        self.passes += passes
        picture = Picture.of(frame)
        body = _measure(picture, boxes[0], accelerator)
        likeness = _correlation(picture.luma, self._empty.luma, body.box)
        bed = _bed_score(self._empty, body.box, accelerator)
        return {boxes[0]: replace(body, empty_bed_score=bed, empty_likeness=likeness)}


def _measure(picture: Picture, box: Box, accelerator: Accelerator) -> Body:
    (x, y), aspect = box.centre, picture.aspect
    window = Window(x * aspect, y, max(CONTEXT * box.longest_side(aspect), MIN_SIDE))
    wide = window._replace(side=window.side * _TURNED_PX / CROP_PX)
    square = picture.cut(wide, _TURNED_PX, picture.mean_grey(wide))
    person = animal = length = bed = 0.0
    harmonic = 0j
    for step in range(ROTATIONS):
        angle = 2 * math.pi * step / ROTATIONS
        logits, log_distances = accelerator.detect(_turned(square, angle))
        found = {
            each.label: each
            for each in reversed(decode(logits, log_distances, _CROP, 1.0, _MIN_SCORE))
            if math.dist(each.box.centre, (0.5, 0.5)) < _MAX_OFF_CENTRE
            and each.box.longest_side(1.0) > _MIN_LENGTH
        }
        animal += found["animal"].score if "animal" in found else 0.0
        if one := found.get("person"):
            person += one.score
            harmonic += cmath.rect(one.score * math.log(one.box.height / one.box.width), 2 * angle)
            length += one.score * one.box.longest_side(1.0) * window.side
        if step == 0:
            box = _in_picture(one.box, window, aspect) if one else box
            bed = _mean_under(logits, window, box, aspect)
    weight = max(person, _MIN_SCORE)
    return Body(
        box,
        person / ROTATIONS,
        animal / ROTATIONS,
        abs(math.degrees(cmath.phase(harmonic))) / 2,
        math.exp(2 * abs(harmonic) / weight),
        length / weight,
        bed,
    )


def _correlation(first: Image, second: Image, box: Box) -> float:
    place = xyxy.slices(xyxy.from_box(box, first.shape))
    if first.shape != second.shape or not first[place].size:
        return 1.0
    return float(cv2.matchTemplate(first[place], second[place], cv2.TM_CCOEFF_NORMED).item())


def _turned(square: Image, angle: float) -> Image:
    centre = (_TURNED_PX - 1) / 2
    matrix = cv2.getRotationMatrix2D((centre, centre), math.degrees(angle), 1.0)
    matrix[:, 2] = matrix[:, 2] - (_TURNED_PX - CROP_PX) / 2
    crop = cast(Image, cv2.warpAffine(square, matrix, (CROP_PX, CROP_PX)))
    return normalize_contrast(crop)[..., None]


def _in_picture(box: Box, window: Window, aspect: float) -> Box:
    x, y, side = window
    left, top = x + (box.left - 0.5) * side, y + (box.top - 0.5) * side
    return Box(left / aspect, top, box.width * side / aspect, box.height * side)


def _bed_score(empty: Picture, box: Box, accelerator: Accelerator) -> float:
    aspect, scores = empty.aspect, []
    for context in BED_CONTEXTS:
        side = min(max(context * box.longest_side(aspect), MIN_SIDE), max(aspect, 1.0))
        window = window_at(box.centre[0] * aspect, box.bottom, side, aspect)
        logits, _ = accelerator.detect(model_input(empty, window))
        scores.append(_mean_under(logits, window, box, aspect))
    return sum(scores) / len(scores)


def _mean_under(logits: Tensor, window: Window, box: Box, aspect: float) -> float:
    """The mean score of the bed channel under a body."""
    points = (_SUPPORT * (box.width, box.height) + (box.left, box.top)) * (aspect, 1)
    cells = ((points - (window.x, window.y)) / window.side + 0.5) * len(logits)
    columns, rows = cells.astype(int).clip(0, len(logits) - 1).T
    return float(sigmoid(logits[rows, columns, len(CLASSES)]).mean())
