"""Runs the object detector where there is a question, within a budget of passes.

The tracker asks about its tracks. Whatever else stirs may be someone who sits still, and is
inspected with an exponential back-off for each place, so a clock or a bush soon costs little.
Boxes are in pixels of the thumbnail.
"""

import itertools
from collections.abc import Sequence

import cv2
import numpy as np

from appliance import xyxy
from appliance.frame import Frame
from appliance.geometry import Box
from appliance.inference.crops import Picture, Window
from appliance.inference.model import Accelerator
from appliance.inference.object_detector import (
    Detection,
    decode,
    model_input,
    window_around,
    window_at,
)
from appliance.motion.gate import Gate
from appliance.motion.images import Mask
from appliance.observation import CLASSES, DetectedObject, Detections
from appliance.token_bucket import TokenBucket
from appliance.xyxy import Shape, Xyxy

# Passes a second for one camera, what a quiet spell saves up, and the most on one frame.
BUDGET_HZ = 12.0
MAX_BURST = 30.0
MAX_PASSES = 4
MIN_SCORE = 0.15
# Detections that overlap by this IoU are one object, with a score for each class.
SAME_IOU = 0.5
# A box this near to the side of its window, as a share of it, shows only part of an object.
TRUNCATED_SHARE = 0.02
# A detection is foreground if this share of its box is.
MIN_FOREGROUND = 0.2
# It is on dynamic background from this share. Someone who stirs makes a little of it themselves.
MIN_DYNAMIC = 0.5

# Motion is summed in blocks of this size, and so many of the strongest are candidates.
STIR_BLOCK_PX = 4
STIR_CANDIDATES = 8
# A stirring limb does not tell its owner's size, so these windows are tried in turn, in picture
# heights.
STIR_SIDES = (0.7, 1.0, 0.4)
# The wait for a cell and its neighbours grows with each pass there, until they have been still
# for the longest wait.
STIR_CELL_PX = 16
MIN_STIR_WAIT_S = 0.25
STIR_BACK_OFF = 1.5
MAX_STIR_WAIT_S = 60.0
# Stirs leave this many passes in the budget for tracks.
STIR_RESERVE = 10.0


class DetectorScheduler:
    def __init__(self) -> None:
        self.passes = 0
        self._bucket = TokenBucket(MAX_BURST, MAX_BURST)
        self._time_s = 0.0
        self._stirs: dict[tuple[int, int], tuple[int, float]] = {}
        """For each cell: the passes that it has had, and when the next is allowed."""

    def detect(
        self,
        frame: Frame,
        gate: Gate,
        questions: Sequence[Xyxy],
        accelerator: Accelerator,
        allowance: int | None = None,
    ) -> Detections:
        """With an allowance of 0 the device is short of time, and no pass is made."""
        self._bucket.add(BUDGET_HZ * max(frame.time_s - self._time_s, 0))
        self._time_s, shape, aspect = frame.time_s, gate.segmenter.foreground.shape, frame.aspect
        limit = 0 if allowance == 0 else MAX_PASSES
        windows: list[Window] = []
        result = Detections()

        def add(window: Window) -> None:
            self._bucket.take(1)
            windows.append(window)
            result.windows.append(_to_xyxy(window, aspect, shape))

        for box in questions:
            if len(windows) < limit and self._bucket.tokens >= 1 and not result.covers(box):
                add(window_around(xyxy.to_box(box, shape), aspect))
        is_free = len(windows) < limit and self._bucket.tokens > STIR_RESERVE
        if is_free and (window := self._stir_window(gate.segmenter.untracked_motion(), aspect)):
            add(window)
        if not windows:
            return result
        self.passes += len(windows)
        picture, found = Picture.of(frame), []
        for window in windows:
            maps = accelerator.detect(model_input(picture, window))
            detections = decode(*maps, window, aspect, MIN_SCORE)
            found += [each for each in detections if not _is_truncated(each.box, window, aspect)]
        result.objects.extend(_describe(box, scores, gate) for box, scores in _merge(found, shape))
        return result

    def _stir_window(self, moving: Mask | None, aspect: float) -> Window | None:
        if moving is None:
            return None
        now_s, (height, width) = self._time_s, moving.shape
        columns, rows = width // STIR_BLOCK_PX, height // STIR_BLOCK_PX
        blocks = cv2.resize(moving, (columns, rows), interpolation=cv2.INTER_AREA).ravel()
        for index in np.argsort(255 - blocks, kind="stable")[:STIR_CANDIDATES].tolist():
            x, y = (index % columns + 0.5) / columns, (index // columns + 0.5) / rows
            column, row = int(x * width // STIR_CELL_PX), int(y * height // STIR_CELL_PX)
            passes, due_s = self._stirs.get((column, row), (0, now_s))
            if now_s < due_s or not blocks[index]:
                continue
            if now_s - due_s > MAX_STIR_WAIT_S:
                passes = 0
            wait_s = min(MIN_STIR_WAIT_S * STIR_BACK_OFF ** min(passes, 20), MAX_STIR_WAIT_S)
            for near in itertools.product((-1, 0, 1), repeat=2):
                self._stirs[column + near[0], row + near[1]] = passes + 1, now_s + wait_s
            return window_at(x * aspect, y, STIR_SIDES[passes % len(STIR_SIDES)], aspect)
        return None


def _to_xyxy(window: Window, aspect: float, shape: Shape) -> Xyxy:
    x, y, side = window
    return xyxy.from_box(Box((x - side / 2) / aspect, y - side / 2, side / aspect, side), shape)


def _is_truncated(box: Box, window: Window, aspect: float) -> bool:
    """Whether it reaches a side of the window that is not also the picture's border."""
    reach = window.side * (0.5 - TRUNCATED_SHARE)
    border = TRUNCATED_SHARE * window.side + 1e-6
    return any(
        (low < centre - reach and centre - reach > border)
        or (high > centre + reach and centre + reach < end - border)
        for low, high, centre, end in (
            (box.left * aspect, box.right * aspect, window.x, aspect),
            (box.top, box.bottom, window.y, 1.0),
        )
    )


def _merge(found: list[Detection], shape: Shape) -> list[tuple[Xyxy, list[float]]]:
    """Non-maximum suppression across windows and classes."""
    objects: list[tuple[Xyxy, list[float]]] = []
    for detection in sorted(found, key=lambda detection: -detection.score):
        box, index = xyxy.from_box(detection.box, shape), CLASSES.index(detection.label)
        scores = next((s for other, s in objects if xyxy.iou(box, other) > SAME_IOU), None)
        if scores is None:
            objects.append((box, scores := [0.0] * len(CLASSES)))
        scores[index] = max(scores[index], detection.score)
    return objects


def _describe(box: Xyxy, scores: list[float], gate: Gate) -> DetectedObject:
    segmenter = gate.segmenter
    return DetectedObject(
        box,
        tuple(scores),
        segmenter.foreground_share(box) >= MIN_FOREGROUND,
        segmenter.still_s(box),
        segmenter.is_stirring(box),
        not gate.is_ignored(box),
        segmenter.dynamic_share(box) >= MIN_DYNAMIC,
    )
