"""The tracker's state for one object: its box, its movement and its class.

Boxes are in pixels of the thumbnail. A length is the longer side of the object's box.
"""

import math

from appliance import xyxy
from appliance.observation import Blob, DetectedObject, Track
from appliance.tracking.classes import ClassEvidence
from appliance.tracking.kalman import KalmanFilter
from appliance.xyxy import Shape, Xyxy

# An object has left its place when it is this many lengths, or pixels, from where it settled.
PLACE_LENGTHS = 0.25
MIN_PLACE_PX = 2.0
# It is travelling for so long after that, and resting once nothing of it has moved for so long.
TRAVELLING_S = 0.7
RESTING_S = 0.5
# The time constant of its recent path, and the share of that path which a straight one gains.
PATH_S = 1.5
STRAIGHTNESS = 0.8
# A blob under this area that goes down the picture at so many lengths a second is rain or snow.
MAX_FLAKE_PX = 600
MIN_FLAKE_SPEED = 0.6
# An upright person's box is the filtered one, unless the measured one differs by this IoU.
MIN_SMOOTHED_IOU = 0.5
# It is looked for within a standard deviation of its predicted box, up to so many lengths.
MAX_SEARCH_LENGTHS = 0.3


class Tracklet:
    def __init__(self, box: Xyxy, time_s: float, still_s: float, parent_id: int = 0) -> None:
        self.id = 0
        """0 while it is tentative."""
        self.parent_id = parent_id
        """Of the track that it split from, or 0."""
        self.filter = KalmanFilter(box)
        self.box = self.origin = self._place = box
        self.expected = box
        """In this frame: its detection's box, or else the predicted one."""
        self.detection: DetectedObject | None = None
        """In this frame."""
        self.blob: Blob | None = None
        """The largest that it had when it last had any."""
        self.offset: Xyxy | None = None
        """From its blob's sides to those of its last detection, as a shadow or a ghost makes."""
        self.classes = ClassEvidence()
        self.born_s = self.seen_s = time_s
        self.distinct_s = time_s
        """When it was last told apart from the tracks that share its blob."""
        self.object_s = time_s
        """When its blob last looked like an object."""
        self.moved_s = self.settled_s = time_s - still_s
        self.inspected_s = self.detected_s = self.occluded_s = -math.inf
        self.misses = 0
        """Passes of the detector in a row that did not find it."""
        self.alone_s = 0.0
        """For how long in all it has had a blob to itself."""
        self.moving_s = 0.0
        """For how long its blob has moved as an object does, less the time that it has not."""
        self.has_travelled = False
        self.has_arrived = False
        """It has gone a long way in one direction, as leaves and water do not."""
        self.is_in_background = False
        """The background model holds it, so it has a blob only as it stirs."""
        self.ghost: Xyxy | None = None
        """Where the background model holds it, until that place has been learnt again."""
        self.is_hidden = False
        self.brightness = 0.0
        """Of the picture, when it was last seen."""
        self.touching: tuple[int, ...] = ()
        self._shift, self._path_px = 0j, 0.0

    @property
    def search_box(self) -> Xyxy:
        margin = min(self.filter.deviation, MAX_SEARCH_LENGTHS * self.filter.length)
        return xyxy.padded(self.expected, 1 if self.detection else 1 + margin)

    @property
    def was_detected(self) -> bool:
        return self.detected_s > -math.inf

    @property
    def has_left_origin(self) -> bool:
        smaller = min(xyxy.area(self.origin), xyxy.area(self.box))
        return xyxy.intersection(self.box, self.origin) < smaller / 2

    def is_travelling(self, time_s: float) -> bool:
        return self.has_travelled and time_s - self.settled_s < TRAVELLING_S

    def is_resting(self, time_s: float) -> bool:
        return time_s - self.moved_s > RESTING_S

    def has_gone(self, distance_px: float) -> bool:
        """Lately, and in one direction."""
        is_far = abs(self._shift) >= max(distance_px, STRAIGHTNESS * self._path_px)
        return is_far and not self.is_precipitation

    @property
    def is_precipitation(self) -> bool:
        velocity = self.filter.velocity
        is_falling = velocity.imag > max(abs(velocity.real), MIN_FLAKE_SPEED * self.filter.length)
        is_dynamic = self.blob is not None and self.blob.is_dynamic
        return is_falling and is_dynamic and xyxy.area(self.box) < MAX_FLAKE_PX

    def predict(self, step_s: float) -> None:
        self.filter.predict(step_s)
        self.expected, self.detection = self.filter.box, None

    def correct(self, box: Xyxy, time_s: float, noise_factor: float = 1.0) -> None:
        step, fade = xyxy.translation(self.box, box), math.exp((self.seen_s - time_s) / PATH_S)
        self._shift, self._path_px = fade * self._shift + step, fade * self._path_px + abs(step)
        self.filter.correct(box, noise_factor)
        is_standing = self.classes.label == "person" and xyxy.is_upright(box)
        if is_standing and xyxy.iou(box, self.filter.box) > MIN_SMOOTHED_IOU:
            box = self.filter.box
        self.box, self.seen_s, self.is_hidden = box, time_s, False
        radius_px = max(PLACE_LENGTHS * self.filter.length, MIN_PLACE_PX)
        if abs(xyxy.centre(box) - xyxy.centre(self._place)) > radius_px:
            self._place = box
            # A box that changes with no movement has only lost a ghost or a shadow.
            if time_s - self.moved_s < TRAVELLING_S:
                self.settled_s = time_s
                self.has_travelled |= abs(xyxy.translation(self.origin, box)) > radius_px

    def stay(self) -> None:
        self.filter.stop(self.box)

    def take_identity(self, lost: "Tracklet") -> None:
        self.id, self.born_s, self.origin = lost.id, lost.born_s, lost.origin
        self.alone_s += lost.alone_s
        self.has_travelled |= lost.has_travelled
        if lost.classes.label and not self.classes.is_sure:
            self.classes = lost.classes

    def as_track(self, shape: Shape) -> Track:
        (height, width), velocity = shape, self.filter.velocity
        return Track(
            self.id,
            xyxy.to_box(self.box, shape),
            (velocity.real / width, velocity.imag / height),
            self.born_s,
            self.moved_s,
            self.settled_s,
            xyxy.to_box(self.origin, shape),
            self.is_hidden,
            self.touching,
            self.classes.label or "other",
            self.classes.score,
            self.classes.is_sure,
            self.detected_s,
            detected_kind=self.classes.latest,
        )
