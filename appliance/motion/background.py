"""What the empty scene looks like, and how much each of its pixels wavers."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from appliance.frame import Image
from appliance.motion.lighting import gain_field, relight
from appliance.motion.picture import Plane, share

MEAN_S = 4.0
NOISE_S = 6.0
SIGMAS = 3.0
# The least difference that counts, in grey levels: compression alone makes this much.
FLOOR = 4.0
FLOOR_PER_LEVEL = 0.035
# Light never changes by a pure gain, so this share of its change is forgiven as well.
LIGHT_DOUBT = 0.3
# Times the median difference of the whole picture: about three sigmas of sensor noise.
GRAIN_MEDIANS = 4.5
# Shake and refocusing show as a share of the contrast at every edge at once.
EDGE_MEDIANS = 3.0
LEAST_EDGE_DOUBT = 0.06
EDGE_SAMPLES = 400
CONTRAST_REFRESH_S = 1.0
SQUARE_5 = np.ones((5, 5), np.uint8)


@dataclass(frozen=True, slots=True, eq=False)
class Comparison:
    picture: Plane
    expected: Plane
    """The background in the present light."""
    gain: Plane
    difference: Plane
    distance: Plane
    """The size of the difference."""
    tolerance: Plane
    """The distance that noise, light and shake can explain."""
    changed: Image
    """255 where they cannot."""


class Background:
    def __init__(self, picture: Plane) -> None:
        self._mean = picture.copy()
        self._variance = np.zeros_like(picture)
        self._age_s = 0.0
        self._survey()

    def compare(self, picture: Plane, occupied: Image | None) -> Comparison:
        gain = gain_field(picture, self._mean, occupied)
        expected = np.minimum(relight(self._mean, gain), 255)
        difference = picture - expected
        distance = np.abs(difference)

        grain = _free_median(distance, self._everywhere, occupied)
        at_edges = _free_median(distance, self._edges, occupied, self._edge_contrast)
        tolerance = np.maximum(self._floor, GRAIN_MEDIANS * grain)
        tolerance += LIGHT_DOUBT * cv2.absdiff(expected, self._mean)
        np.maximum(tolerance, SIGMAS * np.sqrt(self._variance), out=tolerance)
        edge_doubt = max(EDGE_MEDIANS * at_edges, LEAST_EDGE_DOUBT)
        np.maximum(tolerance, edge_doubt * self._contrast, out=tolerance)
        changed = cast(Image, cv2.compare(distance, tolerance, cv2.CMP_GT))
        return Comparison(picture, expected, gain, difference, distance, tolerance, changed)

    def learn(
        self, seen: Comparison, step_s: float, kept: Image | None, noisy: Image | None
    ) -> None:
        """Under `kept` only the light is learnt. Noise is learnt under `noisy`, or everywhere."""
        self._age_s += step_s
        target = seen.picture
        if kept is not None:
            target = target.copy()
            cv2.copyTo(seen.expected, kept, target)
        young = step_s / (self._age_s + 1.0)
        cv2.accumulateWeighted(target, self._mean, max(share(step_s, MEAN_S), young))
        # Capped, so that one passer-by does not deafen a pixel.
        capped = np.minimum(seen.distance, 1.5 * seen.tolerance)
        rate = max(share(step_s, NOISE_S), young)
        cv2.accumulateWeighted(capped * capped, self._variance, rate, noisy)
        if self._age_s - self._surveyed_s >= CONTRAST_REFRESH_S:
            self._survey()

    def absorb(self, picture: Plane, gain: Plane, where: Image) -> None:
        """Takes part of the picture for background at once."""
        cv2.copyTo(relight(picture, 1 / gain), where, self._mean)

    def rebase(self, seen: Comparison, kept: Image | None) -> None:
        """Starts again from this picture, but for what is under `kept`."""
        self._mean = seen.picture.copy()
        if kept is not None:
            cv2.copyTo(seen.expected, kept, self._mean)
        self._survey()

    def _survey(self) -> None:
        self._surveyed_s = self._age_s
        self._floor = FLOOR + FLOOR_PER_LEVEL * self._mean
        self._contrast = cv2.morphologyEx(self._mean, cv2.MORPH_GRADIENT, SQUARE_5)
        self._everywhere = np.arange(0, self._mean.size, 37)
        some = self._contrast.ravel()[::7]
        self._edges = 7 * np.argpartition(some, -EDGE_SAMPLES)[-EDGE_SAMPLES:]
        self._edge_contrast = self._contrast.take(self._edges) + 10


def _free_median(
    plane: Plane, places: np.ndarray, occupied: Image | None, scale: np.ndarray | None = None
) -> float:
    values = plane.take(places)
    if scale is not None:
        values /= scale
    if occupied is not None:
        values = values[occupied.take(places) == 0]
    if not values.size:
        return 0.0
    values.partition(values.size // 2)
    return float(values[values.size // 2])
