"""The tracker's state for one object: its box, its movement and its class.

Boxes are in pixels of the thumbnail. A length is the longer side of the object's box.
"""

import math
from dataclasses import dataclass, field

from appliance import xyxy
from appliance.observation import Blob, DetectedObject, Foreground, Track, TrackFeedback
from appliance.tracking.classes import (
    BACKGROUND_SCORE,
    CLUTTER_BACKGROUND_SCORE,
    DYNAMIC_BACKGROUND_SCORE,
    MIN_NEW_SCORE,
    STILL_BACKGROUND_SCORE,
    VERIFIED_SCORE,
    ClassEvidence,
)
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
# In rain or snow, dozens of blobs come and go each second, and on a road two or three. They are
# counted with this time constant. Half-hidden people among so many walkers come and go as well.
STORM_HZ, STORM_S = 6.0, 2.0
MANY_WALKERS = 3
# An upright person's box is the filtered one, unless the measured one differs by this IoU.
MIN_SMOOTHED_IOU = 0.5
# Someone who comes to rest this soon after they were at the border may have gone out.
EXIT_S = 2.0
# It is looked for within a standard deviation of its predicted box, up to so many lengths.
MAX_SEARCH_LENGTHS = 0.3
# The detector does not find it, once it has missed it so many times in a row.
MAX_MISSES = 3
# The background model starts from a picture that holds whatever is found this soon after it.
FIRST_PICTURE_S = 0.35
# A burnt-in caption lies within this share of the height from the top or the bottom.
CAPTION_SHARE = 0.2
# A box this near to the picture's edge is at the border.
BORDER_PX = 2


@dataclass(slots=True)
class Step:
    """What all tracks share in one measured frame."""

    time_s: float = 0.0
    length_s: float = 0.0
    shape: Shape = ()
    brightness: float = 0.0
    started_s: float = 0.0
    """When the background model began."""
    traffic_s: float = -math.inf
    """When a vehicle last drove by."""
    transients_hz: float = 0.0
    """How many blobs have lately come and gone, each second."""
    is_stormy: bool = False
    """That is as many as rain, snow or a gale make, and there are no walkers to explain it."""
    feedback: TrackFeedback = field(default_factory=TrackFeedback)

    def advance(self, time_s: float, foreground: Foreground) -> None:
        self.length_s, self.time_s = time_s - self.time_s, time_s
        self.shape, self.brightness = foreground.shape, foreground.brightness
        fade = math.exp(-self.length_s / STORM_S)
        self.transients_hz = fade * self.transients_hz + len(self.feedback.transient) / STORM_S
        self.is_stormy = self.transients_hz >= STORM_HZ and self.feedback.walkers < MANY_WALKERS
        self.feedback = TrackFeedback()

    def is_at_border(self, box: Xyxy) -> bool:
        height, width = self.shape
        return min(box[0], box[1], width - box[2], height - box[3]) <= BORDER_PX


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
        self.search_box = box
        """That box, widened by its uncertainty."""
        self.detection: DetectedObject | None = None
        """In this frame."""
        self.blob: Blob | None = None
        """The largest that it had when it last had any."""
        self.offset: Xyxy | None = None
        """From its blob's sides to those of its last detection, as a shadow or a ghost makes."""
        self.classes = ClassEvidence()
        self.born_s = self.seen_s = self.waving_since_s = time_s
        self.distinct_s = time_s
        """When it was last told apart from the tracks that share its blob."""
        self.object_s = time_s
        """When its blob last looked like an object."""
        self.moved_s = self.settled_s = time_s - still_s
        self.inspected_s = self.detected_s = self.occluded_s = -math.inf
        self.verified_s = -math.inf
        """When it was last detected with a score that a still picture needs."""
        self.border_s, self.border_px = -math.inf, 0
        """When it last moved at the picture's border, and the most foreground that it had there."""
        self.clear_s = time_s
        """When it was last measured with no other track across it."""
        self.misses = 0
        """Passes of the detector in a row that did not find it."""
        self.alone_s = 0.0
        """For how long in all it has had a blob to itself."""
        self.moving_s = 0.0
        """For how long its blob has moved as an object does, less the time that it has not."""
        self.has_travelled = False
        self.has_left_origin = False
        self.has_arrived = False
        """It has gone a long way in one direction, as leaves and water do not."""
        self.is_in_background = False
        """The background model holds it, so it has a blob only as it stirs."""
        self.has_come_in = True
        """As far as is known. If not, its blob may hold its ghost."""
        self.ghost: Xyxy | None = None
        """Where the background model holds it, until that place has been learnt again."""
        self.is_hidden = self.is_pinned = self.is_held_by_rule = False
        self.may_return = False
        """It ended out of sight, away from the border."""
        self.brightness = 0.0
        """Of the picture, when it was last seen."""
        self.touching: tuple[int, ...] = ()
        self._shift, self._path_px = 0j, 0.0
        self._may_be_flake = False

    @property
    def is_held(self) -> bool:
        """It never becomes background, however long it is still."""
        return self.is_held_by_rule or self.classes.label == "person"

    @property
    def was_detected(self) -> bool:
        return self.detected_s > -math.inf

    @property
    def is_in_doubt(self) -> bool:
        """A person who came to rest soon after the border, and has not been verified since."""
        is_resting = self.is_resting(self.seen_s) and self.moved_s - self.border_s < EXIT_S
        return self.classes.label == "person" and is_resting and self.verified_s <= self.border_s

    def is_travelling(self, time_s: float) -> bool:
        return self.has_travelled and time_s - self.settled_s < TRAVELLING_S

    def is_resting(self, time_s: float) -> bool:
        return time_s - self.moved_s > RESTING_S

    def has_gone(self, distance_px: float) -> bool:
        """Lately, and in one direction."""
        is_far = abs(self._shift) >= max(distance_px, STRAIGHTNESS * self._path_px)
        return is_far and not self.is_precipitation

    @property
    def is_in_clutter(self) -> bool:
        """Where leaves or rain are, and has not come from elsewhere."""
        return self.blob is not None and self.blob.is_cluttered and not self.has_arrived

    @property
    def is_precipitation(self) -> bool:
        if not (self._may_be_flake and self.blob and self.blob.is_cluttered):
            return False
        velocity = self.filter.velocity
        is_falling = velocity.imag > max(abs(velocity.real), MIN_FLAKE_SPEED * self.filter.length)
        # A flake seems to slow down at the border, and where the next one takes its place.
        is_falling |= not self.id and self._shift.imag > abs(self._shift.real)
        return is_falling and xyxy.area(self.box) < MAX_FLAKE_PX

    def predict(self, step: Step) -> None:
        self._may_be_flake = step.is_stormy
        self.filter.predict(step.length_s)
        self.expected, self.detection, self.touching = self.filter.box, None, ()
        margin = min(self.filter.deviation, MAX_SEARCH_LENGTHS * self.filter.length)
        self.search_box = xyxy.padded(self.expected, 1 + margin)

    def match(self, found: DetectedObject) -> None:
        self.detection, self.expected = found, found.box
        self.search_box = xyxy.padded(found.box, 1)

    def add_detection(self, found: DetectedObject, step: Step) -> None:
        if not self.has_travelled:
            was_there = self.born_s - step.started_s < FIRST_PICTURE_S
            if not self.was_detected or xyxy.area(found.box) > xyxy.area(self.origin):
                self.origin = found.box
            if was_there or self.ghost or not (found.is_foreground or self.was_detected):
                self.ghost = xyxy.union(self.ghost or self.origin, found.box)
                self.has_come_in = False
        self.inspected_s = self.detected_s = self.distinct_s = step.time_s
        self.misses = 0
        if found.scores[0] >= VERIFIED_SCORE:
            self.verified_s = step.time_s
        self.is_in_background |= not found.is_foreground and (
            found.scores[0] >= MIN_NEW_SCORE or not self.id
        )
        self.is_in_background &= not self.has_left_origin

        # Only what has moved gives evidence of its class. Furniture gives the same score for ever.
        is_traveller = self.has_travelled and found.is_foreground
        has_moved = found.is_stirring or (found.is_foreground and found.still_s == 0)
        is_vehicle = max(found.scores) == found.scores[1]
        if (is_traveller or has_moved) and (not is_vehicle or self._may_drive(found, step)):
            baseline = BACKGROUND_SCORE if is_traveller else STILL_BACKGROUND_SCORE
            if self.is_in_clutter and not found.is_stirring:
                baseline = CLUTTER_BACKGROUND_SCORE
            if found.is_dynamic and not found.is_foreground:
                baseline = DYNAMIC_BACKGROUND_SCORE
            is_low = is_traveller and not xyxy.is_upright(found.box)
            self.classes.add(found.scores, baseline, is_low)

    def _may_drive(self, found: DetectedObject, step: Step) -> bool:
        """A bag, or the digits of a burnt-in clock, can look like a vehicle but go nowhere."""
        band_px = CAPTION_SHARE * step.shape[0]
        is_in_caption = min(found.box[3], step.shape[0] - found.box[1]) < band_px
        has_driven = self.has_left_origin or self.has_gone(MIN_PLACE_PX)
        return has_driven or (found.is_stirring and not is_in_caption)

    def add_miss(self, time_s: float) -> None:
        self.inspected_s, self.offset = time_s, None
        self.misses += 1
        self.classes.add((0.0, 0.0, 0.0), BACKGROUND_SCORE)

    def add_vote(self, person_score: float, step: Step) -> None:
        """The action model takes leaves for a person, so it has no say on what may be leaves."""
        if self.blob is None or self.is_resting(step.time_s):
            return
        # Blobs come and go in a gale for some seconds before the background is known to be dynamic.
        may_be_leaves = self.blob.is_dynamic or (self.blob.is_cluttered and step.is_stormy)
        stands_out = not may_be_leaves and (self.blob.is_salient or not self.misses)
        if stands_out or self.has_arrived:
            self.classes.vote(person_score)

    def correct(self, box: Xyxy, time_s: float, noise_factor: float = 1.0) -> None:
        step, fade = xyxy.translation(self.box, box), math.exp((self.seen_s - time_s) / PATH_S)
        self._shift, self._path_px = fade * self._shift + step, fade * self._path_px + abs(step)
        if noise_factor < math.inf:
            self.filter.correct(box, noise_factor)
        is_standing = self.classes.label == "person" and xyxy.is_upright(box)
        if is_standing and xyxy.iou(box, self.filter.box) > MIN_SMOOTHED_IOU:
            box = self.filter.box
        self.box, self.seen_s, self.is_hidden = box, time_s, False
        self.has_left_origin |= self.has_travelled and xyxy.overlap(box, self.origin) < 0.5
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
        self.has_left_origin |= lost.has_left_origin
        if lost.classes.label and not self.classes.is_sure:
            self.classes = lost.classes

    def as_track(self, time_s: float, shape: Shape) -> Track:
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
            hidden_s=time_s - (self.border_s if self.is_in_doubt else self.seen_s),
        )
