"""The background model: a running Gaussian for each pixel, under a field of illumination gain.

Also the map of dynamic background, such as foliage, water and snow. Values are in grey levels.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import cv2
import numpy as np

from appliance import xyxy
from appliance.frame import Image
from appliance.motion.illumination import PEDESTAL, gain_field
from appliance.motion.images import (
    Mask,
    Plane,
    above,
    at_most,
    ema_rate,
    gradient,
    median,
    noise_median,
)
from appliance.motion.stabilizer import Stabilizer
from appliance.xyxy import Shape, Xyxy

# Time constants. Illumination is followed fastest, but not so fast that an arrival passes for it.
MEAN_S = 4.0
VARIANCE_S = 6.0
ILLUMINATION_S = 0.3
FAST_MEAN_S = 0.4
LONG_TERM_S = 30.0
# The long-term mean and the keypoints are refreshed this often.
REFRESH_S = 2.0
SIGMAS = 3.0
# A pixel is dynamic if its noise is this many times what the sensor explains.
DYNAMIC_RATIO = 1.5
# Variance is learnt from at most this many times the noise, so a passer-by cannot raise it far.
NOISE_CAP = 1.1
# The least difference that counts, and its share of the brightness: compression makes this much.
MIN_DIFFERENCE = 3.7
MIN_DIFFERENCE_SHARE = 0.035
# Light never changes by a pure gain, so this share of its change is tolerated as well.
GAIN_ERROR = 0.3
# Times the median difference between pixels so far apart: about three sigmas of sensor noise.
GRAIN_MEDIANS = 3.2
GRAIN_APART_PX = 3
# Shake and refocusing show as a share of the contrast at every edge at once. So many times its
# median is tolerated, and always the second share. From the third, the picture is stabilised.
EDGE_MEDIANS = 3.0
MIN_EDGE_ERROR = 0.06
MIN_SHAKE = 0.04
# Whole-picture statistics read every so many pixels; a prime, so that no column is favoured.
SAMPLE_STRIDE = 37

# A pixel flickers if it has become foreground this often in about so many seconds, and a place
# does if this share of its pixels do.
FLICKER_ONSETS = 3.5
FLICKER_S = 5.0
FLICKER_SHARE = 0.1
# No variance is learnt under a track, so its surroundings say whether its place is dynamic.
SURROUND_PX = 10
# The area of a transient blob is remembered with this time constant, this far around it, and up
# to this size.
TRANSIENT_S = 8.0
TRANSIENT_REACH_PX = 16
MAX_TRANSIENT_PX = 100.0
# A place where the detector found nothing in what moved stays dynamic for this long.
FOLIAGE_S = 120.0


@dataclass(frozen=True, eq=False)
class Comparison:
    picture: Plane
    """Stabilised, and raised by the pedestal."""
    expected: Plane
    """The background in the present light."""
    gain: Plane
    difference: Plane
    distance: Plane
    """The size of the difference."""
    floor: Plane
    """The distance that the sensor and compression can explain."""
    noise: Plane
    """The distance that the pixel's own variance can explain."""
    tolerance: Plane
    """The distance that noise, light and shake can explain."""
    changed: Mask

    @cached_property
    def dynamic(self) -> Plane:
        """Positive where the scene itself moves, as leaves and water do."""
        return cast(Plane, cv2.scaleAdd(self.floor, -DYNAMIC_RATIO, self.noise))

    @cached_property
    def unlit(self) -> Plane:
        """The picture in the background's light."""
        return cast(Plane, cv2.divide(self.picture, self.gain))


def as_plane(picture: Image) -> Plane:
    return picture.astype(np.float32) + np.float32(PEDESTAL)


class Background:
    def __init__(self, picture: Plane) -> None:
        self._mean = picture.copy()
        self._long_term = picture.copy()
        self._variance = np.zeros_like(picture)
        self._gain = np.ones_like(picture)
        self._samples = np.arange(0, picture.size - GRAIN_APART_PX, SAMPLE_STRIDE)
        self._age_s = 0.0
        self._refresh()

    def compare(self, picture: Plane, occupied: Mask | None) -> Comparison:
        free = self._samples
        if occupied is not None:
            free = free[occupied.take(free) == 0]
        expected = self._mean * self._gain
        exposure = median(picture.take(free) / expected.take(free), otherwise=1.0)
        expected *= exposure
        cv2.threshold(expected, 255 + PEDESTAL, 0, cv2.THRESH_TRUNC, expected)

        distance = cast(Plane, cv2.absdiff(picture, expected))
        mismatch = self._stabilizer.mismatch(distance, occupied)
        if (
            mismatch > MIN_SHAKE
            and (aligned := self._stabilizer.align(picture, expected)) is not None
        ):
            picture, distance = aligned, cast(Plane, cv2.absdiff(aligned, expected))
            mismatch = self._stabilizer.mismatch(distance, occupied)

        difference = picture - expected
        grain = noise_median(np.abs(difference.take(free) - difference.take(free + GRAIN_APART_PX)))
        floor = cast(Plane, expected * MIN_DIFFERENCE_SHARE + MIN_DIFFERENCE)
        if GRAIN_MEDIANS * grain > MIN_DIFFERENCE:
            np.maximum(floor, GRAIN_MEDIANS * grain, out=floor)
        noise = cast(Plane, cv2.max(floor, SIGMAS * cv2.sqrt(self._variance)))
        gain_error = cv2.scaleAdd(cv2.absdiff(expected, self._mean), GAIN_ERROR, floor)
        edge_error = self._contrast * (exposure * max(EDGE_MEDIANS * mismatch, MIN_EDGE_ERROR))
        tolerance = cast(Plane, cv2.max(noise, cv2.max(gain_error, edge_error)))
        gain, changed = self._gain * exposure, above(distance, tolerance)
        return Comparison(
            picture, expected, gain, difference, distance, floor, noise, tolerance, changed
        )

    def update_gain(self, seen: Comparison, occupied: Mask | None, step_s: float) -> None:
        found, rate = (
            gain_field(seen.picture, self._mean, occupied),
            ema_rate(step_s, ILLUMINATION_S),
        )
        self._gain = cast(Plane, cv2.addWeighted(found, rate, seen.gain, 1 - rate, 0))

    def update(self, seen: Comparison, step_s: float, frozen: Mask, frozen_variance: Mask) -> Plane:
        """A selective update: under `frozen`, the mean follows only the illumination.

        Returns the factor by which the background's own light has changed.
        """
        self._age_s += step_s
        # At first it is a plain average of all that has been seen.
        young = step_s / (self._age_s + 1.0)
        target = cv2.copyTo(seen.expected, frozen, seen.picture.copy())
        mean_rate = max(ema_rate(step_s, MEAN_S), young)
        cv2.accumulateWeighted(target, self._mean, mean_rate)
        capped = cv2.min(seen.distance, NOISE_CAP * seen.noise)
        rate = max(ema_rate(step_s, VARIANCE_S), young)
        cv2.accumulateWeighted(capped * capped, self._variance, rate, ~frozen_variance)
        if self._age_s - self._refreshed_s >= REFRESH_S:
            rate = max(ema_rate(REFRESH_S, LONG_TERM_S), REFRESH_S / self._age_s)
            cv2.accumulateWeighted(self._mean, self._long_term, rate, ~frozen_variance)
            self._refresh()
        return seen.gain * mean_rate + (1 - mean_rate)

    def distance_from_long_term(self, seen: Comparison) -> Plane:
        """From the background of some time ago, which lacks what was wrongly learnt since."""
        return cast(Plane, cv2.absdiff(seen.picture, self._long_term * seen.gain))

    def update_fast(self, seen: Comparison, where: Mask, step_s: float) -> None:
        """Learns part of the picture quickly."""
        cv2.accumulateWeighted(seen.unlit, self._mean, ema_rate(step_s, FAST_MEAN_S), where)

    def absorb(self, seen: Comparison, where: Mask) -> None:
        """Takes part of the picture for background at once."""
        cv2.copyTo(seen.unlit, where, self._mean)

    def reset(self, seen: Comparison, frozen: Mask) -> None:
        """Starts again from this picture, but for what is under `frozen`."""
        self._mean = cast(Plane, cv2.copyTo(seen.expected, frozen, seen.picture.copy()))
        self._long_term = self._mean.copy()
        self._gain = np.ones_like(self._mean)
        self._refresh()

    def _refresh(self) -> None:
        self._refreshed_s = self._age_s
        self._contrast = gradient(self._mean, 2)
        self._stabilizer = Stabilizer(self._contrast)


class DynamicBackground:
    """Where blobs come and go with no object there."""

    def __init__(self, shape: Shape) -> None:
        self._onsets = np.zeros(shape, np.float32)
        self._changed: Mask = np.zeros(shape, np.uint8)
        self.calm: Mask = ~self._changed
        """The pixels that do not flicker."""
        # Logarithms that rise with time, so that nothing need be faded on each frame.
        self._log_areas = np.full(shape, -np.inf)
        self._foliage_s = np.full(shape, -np.inf)

    def update(self, changed: Mask, objects: Mask, step_s: float) -> None:
        self._onsets *= 1 - ema_rate(step_s, FLICKER_S)
        cv2.add(self._onsets, (1.0,), self._onsets, changed & ~(self._changed | objects))
        self._changed, self.calm = changed, at_most(self._onsets, FLICKER_ONSETS)

    def add_transient(self, box: Xyxy, area_px: float, time_s: float) -> None:
        near = self._log_areas[xyxy.slices(box, TRANSIENT_REACH_PX)]
        np.maximum(near, math.log(min(area_px, MAX_TRANSIENT_PX)) + time_s / TRANSIENT_S, out=near)

    def add_foliage(self, box: Xyxy, time_s: float) -> None:
        self._foliage_s[xyxy.slices(box, 4)] = time_s
        self.add_transient(box, MAX_TRANSIENT_PX, time_s)

    def transient_area_px(self, box: Xyxy, time_s: float) -> float:
        """How large the recent transient blobs near this box were."""
        return math.exp(self._log_areas.item(_middle(box)) - time_s / TRANSIENT_S)

    def is_foliage(self, box: Xyxy, time_s: float) -> bool:
        return bool(time_s - self._foliage_s.item(_middle(box)) < FOLIAGE_S)

    def is_dynamic(self, box: Xyxy, seen: Comparison) -> bool:
        near = self.calm[xyxy.slices(box, 4)]
        return (
            cv2.countNonZero(near) < (1 - FLICKER_SHARE) * near.size
            or cv2.sumElems(seen.dynamic[xyxy.slices(box, SURROUND_PX)])[0] > 0
        )


def _middle(box: Xyxy) -> tuple[int, int]:
    return int(box[1] + box[3]) // 2, int(box[0] + box[2]) // 2
