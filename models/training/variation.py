"""Makes one run of crops look as if another camera had filmed it."""

import math
from functools import cache
from typing import Any, cast

import cv2
import numpy as np

from appliance.frame import Image
from appliance.geometry import Box
from appliance.inference.crops import Window
from appliance.inference.trajectory import Trajectory
from models.training.store import Clip
from models.training.tubes import Tube

# Overturned footage is played this slowly: the limbs stir, as those of someone lying do.
_OVERTURNED_HASTE = 0.25
# Keeps the corners of a slightly tilted crop filled.
_TURN_ZOOM = 1.06


@cache
def _noise(size_px: int) -> Image:
    rng = np.random.default_rng(0)
    fine = rng.standard_normal((64, size_px, size_px))
    coarse = [cv2.resize(plane[::2, ::2], (size_px, size_px)) * 1.3 for plane in fine]
    return np.clip(128 + 32 * np.stack([fine, np.stack(coarse)]), 0, 255).astype(np.uint8)


def _turned_share(clip: Clip) -> float:
    """All of Le2i is turned alike, so that a tilted room does not mean a fall."""
    return 0.5 if clip.source == "le2i" else 0.3 if clip.label == "fall_floor" else 0.0


class Variation:
    """One run's changes of viewpoint, pace and picture quality."""

    def __init__(
        self, rng: np.random.Generator, tube: Tube, stranger: Image, is_overturned: bool
    ) -> None:
        """`stranger` is a crop from elsewhere, to show through this run or to hide part of it."""
        self.rng, chance, clip, size_px = rng, rng.random(13), tube.clip, len(stranger)
        # Few roads were filmed, and a vehicle is one from any angle and at any speed.
        freedom = 3 if clip.label == "vehicle" else 1
        self.pace = rng.uniform(0.85, 1.18) ** freedom
        self.is_slow_video = chance[0] < 0.18
        self.is_overturned = is_overturned
        """Someone upright, turned on their side or head, is how a ceiling sees someone lying."""
        self.haste = _OVERTURNED_HASTE if is_overturned else 1.0
        """How many times faster it is played. Hurried walkers stand in for joggers."""
        self.stalls_s = math.inf
        """From this time on the picture stays the same."""
        self.zoom = float(np.exp(rng.normal(0, 0.16 * freedom**0.5)))
        self.shift = rng.normal(0, 0.06, 2)
        self.wobble = rng.uniform(0, 0.035)
        self.hides_trajectory = chance[1] < 0.25 or is_overturned
        # Films show falls only from the side, but one that is turned could be seen from above.
        self._is_turned = is_turned = is_overturned or chance[10] < _turned_share(clip)
        tilt = 12 if clip.source == "surveillance_fights" else 7 * freedom
        angle = rng.uniform(65, 295) if is_turned else rng.normal(0, tilt)
        turn = cv2.getRotationMatrix2D(((size_px - 1) / 2,) * 2, angle, _TURN_ZOOM)
        stretch = float(np.exp(rng.normal(0, 0.08 * freedom**0.5))) * (1 if chance[2] < 0.5 else -1)
        turn[0] = turn[0] * stretch + (0, 0, (1 - stretch) * (size_px - 1) / 2)
        self._turn = turn
        self._coarse_px = int(size_px * rng.uniform(0.25, 0.8)) if chance[3] < 0.25 else 0
        levels = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.35))
        levels = 1 - levels if chance[4] < 0.15 else levels
        is_dark = tube.is_dark or chance[5] < 0.1
        gain = rng.uniform(0.15, 0.5) if is_dark else 1.0
        self._tones = (8 + levels * 247 * gain).astype(np.uint8)
        self._noise = rng.uniform(0, 3 if is_dark else 5) if is_dark or chance[6] < 0.25 else 0.0
        self._stranger = stranger
        self._show_through = rng.uniform(0.1, 0.35) if chance[11] < 0.2 else 0.0
        self._hidden = np.zeros((size_px, size_px), np.uint8)
        if chance[12] < 0.12:
            left, top, width, height = (rng.uniform(0.15, (0.8, 0.8, 0.4, 0.4)) * size_px).astype(
                int
            )
            self._hidden[top : top + height, left : left + width] = 1
        self._grain = _noise(size_px)[int(chance[7] < 0.5)]
        self._shake_px = rng.uniform(0.1, 0.6) * freedom if chance[8] < 0.15 * freedom else 0
        # The picture's edges, or they would mean "film", where the subject is always a person.
        self._outside = np.zeros((size_px, size_px), bool)
        for side in range(4) if chance[9] < 0.15 * freedom else ():
            np.rot90(self._outside, side)[: max(int(rng.uniform(-0.15, 0.28) * size_px), 0)] = True

    def window(self, window: Window) -> Window:
        x, y = (self.shift + self.rng.normal(0, self.wobble, 2)) * window.side
        return Window(window.x + x, window.y + y, window.side * self.zoom * _TURN_ZOOM)

    def trajectory(self, trajectory: Trajectory, aspect: float) -> Trajectory:
        """As the turned picture shows it. Each body is taken to be the ellipse in its box."""
        if not self._is_turned:
            return trajectory
        turned, turn = Trajectory(), self._turn[:, :2] / _TURN_ZOOM
        for time_s in trajectory.times_s:
            box, scale = trajectory.box(time_s), np.array([aspect, 1])
            size = np.sqrt(turn**2 @ (scale * (box.width, box.height)) ** 2) / scale
            corner = turn @ (scale * box.centre) / scale - size / 2
            turned.add(time_s, Box(*corner.tolist(), *size.tolist()), aspect)
        return turned

    def _turned(self, cut: Image, index: int) -> Image:
        turn = self._turn
        if self._shake_px:
            turn = turn + np.sin([[0, 0, index * 2.4], [0, 0, index * 1.7]]) * self._shake_px
        return cast(Image, cv2.warpAffine(cut, turn, cut.shape, borderMode=cv2.BORDER_REPLICATE))

    def cuts(self, cuts: list[Image], indices: list[int]) -> list[Image]:
        size, varied, grey = cuts[0].shape, [], self._tones[int(cv2.mean(cuts[0])[0])]
        for cut, index in zip(cuts, indices, strict=True):
            changed: Any = self._turned(cut, index)
            if share := self._show_through:
                changed = cv2.addWeighted(changed, 1 - share, self._stranger, share, 0)
            changed = cv2.LUT(cv2.copyTo(self._stranger, self._hidden, changed), self._tones)
            if self._coarse_px:
                small = cv2.resize(changed, (self._coarse_px,) * 2, interpolation=cv2.INTER_AREA)
                changed = cv2.resize(small, size)
            if self._noise:
                weight, grain = self._noise / 32, self._grain[index % len(self._grain)]
                changed = cv2.addWeighted(changed, 1, grain, weight, -128 * weight)
            changed[self._outside] = grey
            varied.append(cast(Image, changed))
        return varied
