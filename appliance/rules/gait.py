"""Running against walking: the action model's odds, corrected by speed and cadence.

Speed tells them apart across the picture, and cadence in any direction: the trunk rises and falls
once a step. It is followed by Lucas-Kanade optical flow, and the strongest frequency of its
vertical velocity is the cadence. Lengths are in the person's own heights.
"""

import math
from collections import deque
from collections.abc import Mapping
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

from appliance.frame import Image
from appliance.geometry import Box, distance
from appliance.inference.crops import Picture, Window
from appliance.observation import Track

# Where a brisk walk ends: 1.75 m/s, steps a second, and the trunk's vertical velocity. Each
# comes with the log odds of a run for one unit more. A lower speed says nothing, since they may
# be coming towards the camera.
RUN_SPEED, SPEED_WEIGHT = 1.0, 8.0
RUN_CADENCE_HZ, CADENCE_WEIGHT = 2.15, 12.0
RUN_BOUNCE, BOUNCE_WEIGHT = 0.22, 12.0
# The most log odds from speed, from steps, and from the model, which is too sure of itself.
MAX_EVIDENCE = 4.0
MAX_MODEL_EVIDENCE = 1.5
# The newest sample's weight in their moving average.
_NEWEST_SHARE = 0.5
# Someone upright who travels at this speed walks or runs, whatever the model says.
WALK_SPEED = 0.4
# Width over height. From above, or of part of someone, a box's height is not the body's.
MAX_UPRIGHT_SHAPE = 0.8
_BORDER = 0.01
# Speed is measured over the first time, from the second on.
SPEED_SPAN_S, MIN_SPEED_SPAN_S = 0.8, 0.35

# Cadence is measured over three or four steps, from two on.
CADENCE_SPAN_S = 1.5
MIN_SAMPLES = 7
# Slower video has too few frames to a runner's step.
MAX_FRAME_STEP_S = 0.14
_CADENCES_HZ = np.arange(1.2, 3.85, 0.1)
# The cadence counts from the first share of the variance that it explains, and in full from the
# second. Noise reaches the first.
REGULARITY = 0.4, 0.7
# The same for the amplitude of the vertical velocity, in heights a second. A runner's is larger,
# and a rider, who is as fast, has none.
MIN_WALK_BOUNCE = 0.03, 0.08
MIN_RUN_BOUNCE = 0.1, 0.25

# The patch holds the upper body, and the points lie on the head and the trunk.
_PATCH_PX = 48
_PATCH_SIDE, _PATCH_DEPTH = 0.8, 0.3
_POINTS = np.array([(x, y) for x in (21, 24, 27) for y in (13, 20, 27)], np.float32)
_FLOW_WINDOW_PX = 11, 11


class Steps(NamedTuple):
    cadence_hz: float
    bounce: float
    """The amplitude of the vertical velocity at that frequency, in heights a second."""
    regularity: float
    """The share of its variance that this explains."""


class Gait:
    """Of one track. Update it on every analysed frame in which the track moves."""

    def __init__(self) -> None:
        self._boxes: deque[tuple[float, Box]] = deque()
        self._rises: deque[tuple[float, float]] = deque()
        self._patch: tuple[Image, Window, float] | None = None
        self._aspect = 1.0
        self._log_odds = 0.0

    def update(self, track: Track, picture: Picture) -> None:
        time_s, box, self._aspect = picture.time_s, track.box, picture.aspect
        self._boxes.append((time_s, box))
        while time_s - self._boxes[0][0] > SPEED_SPAN_S:
            self._boxes.popleft()
        if self._patch and (step_s := time_s - self._patch[2]) <= MAX_FRAME_STEP_S:
            before, window, _ = self._patch
            ahead = window._replace(x=window.x + track.velocity[0] * picture.aspect * step_s)
            if (rise := _vertical_shift(before, _cut(picture, ahead))) is not None:
                self._rises.append((time_s - step_s / 2, rise / step_s))
        while self._rises and time_s - self._rises[0][0] > CADENCE_SPAN_S:
            self._rises.popleft()
        x, y = box.centre[0] * picture.aspect, box.top + _PATCH_DEPTH * box.height
        window = Window(x, y, _PATCH_SIDE * box.height)
        # Of someone who is coming into view, the patch would show a swinging limb.
        is_inside = box.left > _BORDER and box.right < 1 - _BORDER
        self._patch = (_cut(picture, window), window, time_s) if is_inside else None

    def speed(self) -> float:
        """In heights a second; 0 unless they are upright and whole."""
        if not self._boxes or self._boxes[-1][0] - self._boxes[0][0] < MIN_SPEED_SPAN_S:
            return 0.0
        (first_s, first), (last_s, last) = self._boxes[0], self._boxes[-1]
        height = max(box.height for _, box in self._boxes)
        width = median(box.width for _, box in self._boxes) * self._aspect
        if width > MAX_UPRIGHT_SHAPE * height or last.bottom > 1 - _BORDER:
            return 0.0
        return distance(first.centre, last.centre, self._aspect) / height / (last_s - first_s)

    def steps(self) -> Steps | None:
        if len(self._rises) < MIN_SAMPLES:
            return None
        times_s, rises = np.array(self._rises).T
        rises -= rises.mean()
        amplitudes = np.abs(np.exp(2j * np.pi * np.outer(_CADENCES_HZ, times_s)) @ rises)
        peak = int(amplitudes.argmax())
        bounce = float(2 * amplitudes[peak] / len(rises))
        return Steps(float(_CADENCES_HZ[peak]), bounce, bounce**2 / 2 / (float(rises.var()) + 1e-9))

    def classify(self, actions: Mapping[str, float]) -> dict[str, float]:
        """Takes a sample of the model. The likelier of `run` and `walk` gets the share of both."""
        run, walk, speed, steps = actions["run"], actions["walk"], self.speed(), self.steps()
        log_odds = _limited(math.log((run + 1e-6) / (walk + 1e-6)), MAX_MODEL_EVIDENCE)
        hurry = _limited(SPEED_WEIGHT * max(speed - RUN_SPEED, 0), MAX_EVIDENCE)
        on_foot = _ramp(speed, (WALK_SPEED / 2, WALK_SPEED))
        if steps:
            is_quick = steps.cadence_hz > RUN_CADENCE_HZ
            trust = _ramp(steps.regularity, REGULARITY)
            trust *= _ramp(steps.bounce, MIN_RUN_BOUNCE if is_quick else MIN_WALK_BOUNCE)
            evidence = CADENCE_WEIGHT * (steps.cadence_hz - RUN_CADENCE_HZ)
            evidence += BOUNCE_WEIGHT * (steps.bounce - RUN_BOUNCE)
            log_odds += trust * _limited(evidence, MAX_EVIDENCE)
            hurry *= _ramp(steps.bounce, MIN_RUN_BOUNCE)
            on_foot *= _ramp(steps.bounce, MIN_WALK_BOUNCE)
        either = max(run + walk, on_foot * (1 - actions["fall"]))
        self._log_odds += _NEWEST_SHARE * (log_odds + hurry - self._log_odds)
        return {"run": 0.0, "walk": 0.0, "run" if self._log_odds > 0 else "walk": either}


def _cut(picture: Picture, window: Window) -> Image:
    return picture.cut(window, _PATCH_PX, picture.mean_grey(window))


def _vertical_shift(before: Image, after: Image) -> float | None:
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        before, after, _POINTS, _POINTS.copy(), winSize=_FLOW_WINDOW_PX, maxLevel=1
    )
    shifts_px = (found - _POINTS)[status.ravel() > 0, 1].tolist()
    return float(median(shifts_px)) * _PATCH_SIDE / _PATCH_PX if shifts_px else None


def _limited(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def _ramp(value: float, ends: tuple[float, float]) -> float:
    """From 0 at the first end to 1 at the second."""
    low, high = ends
    return min(max((value - low) / (high - low), 0), 1)
