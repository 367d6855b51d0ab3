"""A Kalman filter for a box: constant velocity for its centre, and a random walk for its size.

The axes are independent, so each is a filter of its own, and no matrix is needed. Noise is in
proportion to the box's longer side, as in DeepSORT.
"""

from appliance.xyxy import Xyxy, length

# Standard deviations, in lengths: of the speed at birth, of the change in speed and in size over
# one second, and of a measured side.
INITIAL_SPEED = 1.5
SPEED_NOISE = 0.3
SIZE_NOISE = 0.1
MEASUREMENT_NOISE = 0.06
MIN_SIDE_PX = 1.0
# A side that changes by more than this share in one step has gained or lost a piece.
MAX_GROWTH = 0.15


class _Axis:
    __slots__ = (
        "centre",
        "covariance",
        "size",
        "size_variance",
        "speed",
        "speed_variance",
        "variance",
    )

    def __init__(self, low: float, high: float, scale: float) -> None:
        self.centre, self.size, self.speed = (low + high) / 2, high - low, 0.0
        self.variance = (MEASUREMENT_NOISE * scale) ** 2
        self.size_variance = scale**2
        self.speed_variance, self.covariance = (INITIAL_SPEED * scale) ** 2, 0.0

    def predict(self, step_s: float, scale: float) -> None:
        noise = (SPEED_NOISE * scale) ** 2 * step_s
        self.centre += self.speed * step_s
        self.variance += step_s * (2 * self.covariance + step_s * (self.speed_variance + noise / 3))
        self.covariance += step_s * (self.speed_variance + noise / 2)
        self.speed_variance += noise
        self.size_variance += (SIZE_NOISE * scale) ** 2 * step_s

    def correct(self, low: float, high: float, noise: float) -> None:
        growth = high - low - self.size
        # A box that gains or loses a piece has its centre moved by half of that piece.
        total = self.variance + noise + (growth / 2) ** 2
        gain, speed_gain = self.variance / total, self.covariance / total
        innovation = (low + high) / 2 - self.centre
        self.centre += gain * innovation
        if abs(growth) > MAX_GROWTH * self.size:
            # Only what both sides agree on is movement.
            innovation = sorted((innovation - growth / 2, 0, innovation + growth / 2))[1]
        self.speed += speed_gain * innovation
        self.speed_variance -= speed_gain * self.covariance
        self.covariance *= 1 - gain
        self.variance *= 1 - gain
        size_gain = self.size_variance / (self.size_variance + noise)
        self.size = max(self.size + size_gain * growth, MIN_SIDE_PX)
        self.size_variance *= 1 - size_gain
        # The smoothed box still lies within the measured one, or around it.
        slack = abs(high - low - self.size) / 2 + noise**0.5
        self.centre = min(max(self.centre, (low + high) / 2 - slack), (low + high) / 2 + slack)


class KalmanFilter:
    def __init__(self, box: Xyxy) -> None:
        self._x, self._y = _Axis(box[0], box[2], length(box)), _Axis(box[1], box[3], length(box))

    @property
    def box(self) -> Xyxy:
        x, y = self._x, self._y
        half_width, half_height = x.size / 2, y.size / 2
        return (
            x.centre - half_width,
            y.centre - half_height,
            x.centre + half_width,
            y.centre + half_height,
        )

    @property
    def velocity(self) -> complex:
        """In pixels a second."""
        return complex(self._x.speed, self._y.speed)

    @property
    def length(self) -> float:
        return max(self._x.size, self._y.size)

    @property
    def deviation(self) -> float:
        """The standard deviation of the centre, in pixels."""
        return float(max(self._x.variance, self._y.variance) ** 0.5)

    def predict(self, step_s: float) -> None:
        scale = self.length
        self._x.predict(step_s, scale)
        self._y.predict(step_s, scale)

    def correct(self, box: Xyxy, noise_factor: float = 1.0) -> None:
        noise = (noise_factor * MEASUREMENT_NOISE * self.length) ** 2
        self._x.correct(box[0], box[2], noise)
        self._y.correct(box[1], box[3], noise)

    def keep_inside(self, region: Xyxy) -> None:
        """Shifts the box no further than that takes. Its speed and size stay as they are."""
        for axis, low, high in ((self._x, region[0], region[2]), (self._y, region[1], region[3])):
            half = min(axis.size, high - low) / 2
            axis.centre = min(max(axis.centre, low + half), high - half)

    def stop(self, box: Xyxy) -> None:
        """The object is known to stand in this box."""
        for axis, low, high in ((self._x, box[0], box[2]), (self._y, box[1], box[3])):
            axis.centre, axis.size, axis.speed = (low + high) / 2, high - low, 0.0
            axis.variance, axis.covariance = (MEASUREMENT_NOISE * length(box)) ** 2, 0.0
            axis.speed_variance = (SPEED_NOISE * length(box)) ** 2
