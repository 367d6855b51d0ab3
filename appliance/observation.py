"""What the stages of the pipeline hand to one another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from appliance.events import Kind
from appliance.frame import Frame, Image
from appliance.geometry import Box, Point
from appliance.xyxy import Shape, Xyxy, area, intersection, length

ObjectClass = Literal["person", "vehicle", "animal"]
CLASSES: tuple[ObjectClass, ...] = ("person", "vehicle", "animal")

MAX_LOST_S = 5.0
"""A track that has vanished may come back under its id within this time, and never later."""

# A window of the detector shows an object well if it holds this much of its box, and the box
# spans this much of the window.
_MIN_INSIDE, _MIN_SPAN = 0.9, 0.22
# So many on the move at once are a crowd, which a home seldom holds.
MIN_CROWD = 10


@dataclass(frozen=True, slots=True, eq=False)
class Blob:
    """A connected piece of foreground, in pixels of the thumbnail."""

    index: int
    box: Xyxy
    area_px: int
    still_s: float
    """Since it last changed: 0 if it did in this frame, and 1 at most."""
    may_start: bool = True
    """It is large enough to start a track, and outside the ignored area."""
    is_object: bool = True
    """It is sharp and compact and hides the background, unlike light, rain or an insect."""
    is_mover: bool = True
    """Also, its outline moves."""
    is_salient: bool = True
    """Also, it stands out from the noise of its place."""
    is_dynamic: bool = False
    """It lies over dynamic background, such as leaves or water."""
    is_cluttered: bool = False
    """That, or blobs have lately come and gone near it, as in rain."""
    is_foliage: bool = False
    """The detector has lately found nothing in what moved here."""
    was_carried: bool = False
    """It was part of an object that arrived here, so it is no ghost."""


@dataclass(frozen=True, slots=True, eq=False)
class Foreground:
    """What the gate hands to the tracker."""

    blobs: Sequence[Blob]
    shape: Shape
    """Of the thumbnail."""
    brightness: float
    """The mean grey level."""
    is_new: bool = False
    """The background model has started afresh."""
    mask: Image | None = None
    """The pixels of the blobs, if there are any."""


@dataclass(frozen=True, slots=True, eq=False)
class DetectedObject:
    box: Xyxy
    scores: tuple[float, ...]
    """For each of `CLASSES`."""
    is_foreground: bool = True
    """Much of its box differs from the background."""
    still_s: float = 0.0
    is_stirring: bool = True
    """It has lately changed, and its surroundings have not."""
    may_start: bool = True
    """It is outside the ignored area."""
    is_dynamic: bool = False
    """The background itself moves there."""


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    """What the detector hands to the tracker."""

    objects: list[DetectedObject] = field(default_factory=list)
    windows: list[Xyxy] = field(default_factory=list)
    """Where it ran. Elsewhere, no detection means nothing."""

    def covers(self, box: Xyxy) -> bool:
        return any(
            intersection(box, window) >= _MIN_INSIDE * area(box)
            and length(box) >= _MIN_SPAN * length(window)
            for window in self.windows
        )


@dataclass(slots=True, eq=False)
class TrackFeedback:
    """What the tracker hands back to the gate, for the update of the background model."""

    confirmed: list[Blob] = field(default_factory=list)
    """The blobs of confirmed tracks."""
    likely: list[Blob] = field(default_factory=list)
    """The salient blobs of tentative tracks."""
    transient: list[Blob] = field(default_factory=list)
    """The last blobs of tentative tracks that vanished."""
    has_candidates: bool = False
    """The next frame may confirm a tentative track."""
    walkers: int = 0
    """How many tracks are named as people and are on the move."""
    tracked: list[Xyxy] = field(default_factory=list)
    """The boxes of all confirmed tracks."""
    trusted: list[Xyxy] = field(default_factory=list)
    """Of objects that are named, held or travelling. Their changes are not noise."""
    arrived: list[Xyxy] = field(default_factory=list)
    """Of objects that came from elsewhere, and so are no ghosts."""
    hidden: list[Xyxy] = field(default_factory=list)
    """Of objects that are kept although they cannot be seen."""
    released: list[Xyxy] = field(default_factory=list)
    """Where what is still becomes background: a parked object, or the place that one has left."""
    foliage: list[Xyxy] = field(default_factory=list)
    """Of tracks that stirred in one place, and in which the detector found nothing."""


@dataclass(frozen=True, slots=True, eq=False)
class Motion:
    """The gate's output for a frame. Its images share one small size and never change."""

    is_open: bool
    picture: Image
    """The frame's luma, scaled down."""
    foreground: Image
    """The foreground mask: 255 in the blobs of tracks, else 0."""
    history: Image
    """The motion history image: 255 where a pixel has just changed, fading to 0."""
    is_unchanged: bool = False
    """Nothing differs from the last analysed frame, so later stages may keep what they have."""

    def changed_share(self, box: Box) -> float:
        """The share of the whole picture that has just changed inside a box."""
        height, width = self.history.shape
        rows = slice(max(int(box.top * height), 0), int(box.bottom * height) + 1)
        columns = slice(max(int(box.left * width), 0), int(box.right * width) + 1)
        return np.count_nonzero(self.history[rows, columns] == 255) / self.history.size


@dataclass(frozen=True, slots=True)
class Track:
    """One object, followed from frame to frame whether it moves or stands."""

    id: int
    box: Box
    velocity: Point
    """Fractions of the picture per second."""
    born_s: float
    """When it was first seen, which is before it was confirmed and given out."""
    moved_s: float
    """When any part of it last moved."""
    settled_s: float
    """Since when it has stayed in its place; the present while it travels."""
    origin: Box
    """Where it was first seen."""
    hidden: bool = False
    """It is not seen in this frame, and `box` is where it is believed to be."""
    touching: tuple[int, ...] = ()
    """Other tracks that share its region."""
    kind: Kind = "other"
    """`other` until it is named. It may change, but a sure `person` stays one."""
    kind_score: float = 0.0
    is_kind_sure: bool = False
    detected_s: float = -math.inf
    """When the object detector last found it. From then on `box` holds its whole body."""
    detected_kind: ObjectClass | None = None
    """What the detector last took it for, which `kind` follows only slowly."""
    hidden_s: float = 0.0
    """Since it was last surely seen."""

    @property
    def may_be_person(self) -> bool:
        """It is not surely an animal or a vehicle."""
        return self.kind == "person" or not self.is_kind_sure


@dataclass(frozen=True, slots=True, eq=False)
class Prediction:
    """The model's latest output for a track."""

    time_s: float
    """When the track was last sampled."""
    person_score: float
    """Its probability of being a person, smoothed over the track's life. See `Track.kind`."""
    actions: Mapping[str, float]
    """Probabilities by label; empty until the model has seen enough frames in a row."""
    embedding: NDArray[np.float32]
    postures: Mapping[str, float] = field(default_factory=dict)
    """Probabilities of `upright`, `low` and `down`; empty while `actions` is."""
    replayed: tuple["Prediction", ...] = ()
    """Earlier samples that were taken late, on this same frame; oldest first."""
    pooled_embedding: NDArray[np.float32] | None = None
    """Of the last few samples, the input for taught actions; None while `actions` is empty."""


@dataclass(frozen=True, slots=True)
class Body:
    """What the object detector makes of someone who keeps still. Scores are from 0 to 1."""

    box: Box
    person_score: float
    animal_score: float
    tilt_deg: float
    """Of its long axis, from the picture's vertical: 0 to 90."""
    elongation: float
    """Its length over its breadth. Near 1 it is curled up, and the tilt means little."""
    length: float
    """In picture heights."""
    bed_score: float
    """That a bed or a sofa is under it."""
    empty_bed_score: float = 0.0
    """The same, from when no track was there."""
    empty_likeness: float = 1.0
    """The correlation of its box with the same place then."""


@dataclass(frozen=True, slots=True)
class Hints:
    """What rules ask of earlier stages. It applies to the next frame only."""

    hold: frozenset[int] = frozenset()
    """Tracks to keep however long they are still, until they are seen to have left. People are."""
    pin: frozenset[int] = frozenset()
    """Tracks to keep in place even when they cannot be seen, as for a person down in the dark."""
    priority: frozenset[int] = frozenset()
    """Tracks that get the model before others."""
    stop_learning: bool = False
    """Something is wrong, and must not be learnt as normal."""
    new_view: bool = False
    """The camera points somewhere else now: forget the background and what was normal."""
    inspect: tuple[Box, ...] = ()
    """Where a `Body` is wanted, the most urgent first."""
    restore: tuple[Box, ...] = ()
    """Where to start the track of a person who has lain still since before a restart."""

    def __or__(self, other: "Hints") -> "Hints":
        return Hints(
            self.hold | other.hold,
            self.pin | other.pin,
            self.priority | other.priority,
            self.stop_learning or other.stop_learning,
            self.new_view or other.new_view,
            self.inspect + other.inspect,
            self.restore + other.restore,
        )


@dataclass(frozen=True, slots=True, eq=False)
class Observation:
    """Everything that rules may know of one analysed frame."""

    frame: Frame
    motion: Motion
    tracks: tuple[Track, ...]
    predictions: Mapping[int, Prediction]
    """By track id; a track that the model has not seen yet has none."""
    local_time: datetime | None
    """The wall clock in the device's time zone, where it is known."""
    hints: Hints = field(default_factory=Hints)
    """What all the rules asked for on the frame before."""
    group: tuple[Track, Prediction] | None = None
    """The group ROI, as a track: its largest member, `touching` the rest."""
    break_s: float | None = None
    """How long the stream was broken just before this frame. `time_s` leaves breaks out."""
    bodies: Mapping[Box, Body] = field(default_factory=dict)
    """For those of `hints.inspect` that there were passes for."""
    empty_room: Image | None = None
    """The luma as it last was where no track stood."""

    @property
    def time_s(self) -> float:
        return self.frame.time_s
