"""What the empty scene looks like, and how much each of its pixels wavers."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import cv2
import numpy as np

from appliance.frame import Image
from appliance.motion.landmarks import Landmarks
from appliance.motion.lighting import PEDESTAL, gain_field
from appliance.motion.picture import Mask, Plane, above, median, noise_median, share, steepness

# Time constants. The light is followed fastest, but not so fast that an arrival passes for it.
MEAN_S = 4.0
NOISE_S = 6.0
LIGHT_S = 0.3
FADE_S = 0.4
SURVEY_S = 2.0
EARLIER_S = 30.0
SIGMAS = 3.0
# A pixel wavers if its noise is this many times what the sensor explains.
WAVERING = 1.5
# A pixel's noise is learnt from at most this many times itself, so a passer-by cannot deafen it.
NOISE_CAP = 1.1
# The least difference that counts, in grey levels: compression alone makes this much.
FLOOR = 3.7
FLOOR_PER_LEVEL = 0.035
# Light never changes by a pure gain, so this share of its change is forgiven as well.
LIGHT_DOUBT = 0.3
# Times the median difference between near pixels: about three sigmas of sensor noise.
GRAIN_MEDIANS = 3.2
GRAIN_APART_PX = 3
# Shake and refocusing show as a share of the contrast at every edge at once.
EDGE_MEDIANS = 3.0
MIN_EDGE_DOUBT = 0.06
SHAKEN = 0.04
# Whole-picture statistics read every so many pixels; a prime, so that no column is favoured.
SAMPLE_STRIDE = 37


@dataclass(frozen=True, eq=False)
class Comparison:
    picture: Plane
    """Held steady, and raised by the pedestal."""
    expected: Plane
    """The background in the present light."""
    gain: Plane
    difference: Plane
    distance: Plane
    """The size of the difference."""
    floor: Plane
    """The distance that the sensor and compression can explain."""
    noise: Plane
    """The distance that the pixel's wavering can explain."""
    tolerance: Plane
    """The distance that noise, light and shake can explain."""
    changed: Mask

    @cached_property
    def wavering(self) -> Plane:
        """Positive where the scene itself is unsteady, as leaves and water are."""
        return cast(Plane, cv2.scaleAdd(self.floor, -WAVERING, self.noise))

    @cached_property
    def unlit(self) -> Plane:
        """The picture in the background's light."""
        return cast(Plane, cv2.divide(self.picture, self.gain))


def as_plane(picture: Image) -> Plane:
    return picture.astype(np.float32) + np.float32(PEDESTAL)


class Background:
    def __init__(self, picture: Plane) -> None:
        self._mean = picture.copy()
        self._earlier = picture.copy()
        self._variance = np.zeros_like(picture)
        self._gain = np.ones_like(picture)
        self._samples = np.arange(0, picture.size - GRAIN_APART_PX, SAMPLE_STRIDE)
        self._age_s = 0.0
        self._survey()

    def compare(self, picture: Plane, occupied: Mask | None) -> Comparison:
        free = self._samples
        if occupied is not None:
            free = free[occupied.take(free) == 0]
        expected = self._mean * self._gain
        exposure = median(picture.take(free) / expected.take(free), otherwise=1.0)
        expected *= exposure
        cv2.threshold(expected, 255 + PEDESTAL, 0, cv2.THRESH_TRUNC, expected)

        distance = cast(Plane, cv2.absdiff(picture, expected))
        mismatch = self._landmarks.mismatch(distance, occupied)
        if (
            mismatch > SHAKEN
            and (steadied := self._landmarks.steady(picture, expected)) is not None
        ):
            picture, distance = steadied, cast(Plane, cv2.absdiff(steadied, expected))
            mismatch = self._landmarks.mismatch(distance, occupied)

        difference = picture - expected
        grain = noise_median(np.abs(difference.take(free) - difference.take(free + GRAIN_APART_PX)))
        floor = np.maximum(expected * FLOOR_PER_LEVEL + FLOOR, GRAIN_MEDIANS * grain)
        noise = cast(Plane, cv2.max(floor, SIGMAS * cv2.sqrt(self._variance)))
        light_doubt = cv2.scaleAdd(cv2.absdiff(expected, self._mean), LIGHT_DOUBT, floor)
        edge_doubt = self._contrast * (exposure * max(EDGE_MEDIANS * mismatch, MIN_EDGE_DOUBT))
        tolerance = cast(Plane, cv2.max(noise, cv2.max(light_doubt, edge_doubt)))
        gain, changed = self._gain * exposure, above(distance, tolerance)
        return Comparison(
            picture, expected, gain, difference, distance, floor, noise, tolerance, changed
        )

    def follow_light(self, seen: Comparison, occupied: Mask | None, step_s: float) -> None:
        found, rate = gain_field(seen.picture, self._mean, occupied), share(step_s, LIGHT_S)
        self._gain = cast(Plane, cv2.addWeighted(found, rate, seen.gain, 1 - rate, 0))

    def learn(self, seen: Comparison, step_s: float, kept: Mask, quiet: Mask) -> Plane:
        """Under `kept` only the light is learnt, and under `quiet` no noise is.

        Returns the factor by which the background's own light has changed.
        """
        self._age_s += step_s
        # At first it is a plain average of all that has been seen.
        young = step_s / (self._age_s + 1.0)
        target = cv2.copyTo(seen.expected, kept, seen.picture.copy())
        mean_rate = max(share(step_s, MEAN_S), young)
        cv2.accumulateWeighted(target, self._mean, mean_rate)
        capped = cv2.min(seen.distance, NOISE_CAP * seen.noise)
        rate = max(share(step_s, NOISE_S), young)
        cv2.accumulateWeighted(capped * capped, self._variance, rate, ~quiet)
        if self._age_s - self._surveyed_s >= SURVEY_S:
            rate = max(share(SURVEY_S, EARLIER_S), SURVEY_S / self._age_s)
            cv2.accumulateWeighted(self._mean, self._earlier, rate, ~quiet)
            self._survey()
        return seen.gain * mean_rate + (1 - mean_rate)

    def distance_from_earlier(self, seen: Comparison) -> Plane:
        """From the background of some time ago, which lacks what was wrongly learnt since."""
        return cast(Plane, cv2.absdiff(seen.picture, self._earlier * seen.gain))

    def fade(self, seen: Comparison, where: Mask, step_s: float) -> None:
        """Learns part of the picture quickly."""
        cv2.accumulateWeighted(seen.unlit, self._mean, share(step_s, FADE_S), where)

    def absorb(self, seen: Comparison, where: Mask) -> None:
        """Takes part of the picture for background at once."""
        cv2.copyTo(seen.unlit, where, self._mean)

    def rebase(self, seen: Comparison, kept: Mask) -> None:
        """Starts again from this picture, but for what is under `kept`."""
        self._mean = cast(Plane, cv2.copyTo(seen.expected, kept, seen.picture.copy()))
        self._earlier = self._mean.copy()
        self._gain = np.ones_like(self._mean)
        self._survey()

    def _survey(self) -> None:
        self._surveyed_s = self._age_s
        self._contrast = steepness(self._mean, 2)
        self._landmarks = Landmarks(self._contrast)
