"""What the stages of the pipeline hand to one another."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from appliance.events import Kind
from appliance.frame import Frame, Image
from appliance.geometry import Box, Point


@dataclass(frozen=True, slots=True, eq=False)
class Motion:
    """The gate's output for a frame. Its images share one small size and never change."""

    is_open: bool
    regions: tuple[Box, ...]
    """The boxes of the validated foreground blobs."""
    picture: Image
    """The frame's luma, scaled down."""
    foreground: Image
    """The foreground mask: 255 in validated blobs, else 0."""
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
    split_from: int | None = None
    """The track that it came out of, as a bag does from whoever carried it."""
    is_set_down: bool = False
    """It came out of a much larger track and has never moved, so it is an object."""


@dataclass(frozen=True, slots=True, eq=False)
class Prediction:
    """The model's latest output for a track."""

    time_s: float
    """When the track was last sampled."""
    kind: Kind
    """Smoothed over the track's life, so it seldom changes."""
    kind_score: float
    actions: Mapping[str, float]
    """Probabilities by label; empty until the model has seen enough frames in a row."""
    embedding: NDArray[np.float32]
    postures: Mapping[str, float] = field(default_factory=dict)
    """Probabilities of `upright`, `low` and `down`; empty while `actions` is."""
    replayed: tuple["Prediction", ...] = ()
    """Earlier samples that were taken late, on this same frame; oldest first."""
    pooled_embedding: NDArray[np.float32] | None = None
    """The last second's mean, the input for taught actions; None while `actions` is empty."""


@dataclass(frozen=True, slots=True)
class Hints:
    """What rules ask of earlier stages. It applies to the next frame only."""

    hold: frozenset[int] = frozenset()
    """Tracks to keep however long they are still, until they are seen to have left."""
    pin: frozenset[int] = frozenset()
    """Tracks to keep in place even when they cannot be seen, as for a person down in the dark."""
    priority: frozenset[int] = frozenset()
    """Tracks that get the model before others."""
    stop_learning: bool = False
    """Something is wrong, and must not be learnt as normal."""
    new_view: bool = False
    """The camera points somewhere else now: forget the background and what was normal."""
    doubt: frozenset[int] = frozenset()
    """Tracks that are surely no person or vehicle, and so may be leaves or water."""

    def __or__(self, other: "Hints") -> "Hints":
        return Hints(
            self.hold | other.hold,
            self.pin | other.pin,
            self.priority | other.priority,
            self.stop_learning or other.stop_learning,
            self.new_view or other.new_view,
            self.doubt | other.doubt,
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

    @property
    def time_s(self) -> float:
        return self.frame.time_s

    def kind_of(self, track: Track) -> Kind | None:
        prediction = self.predictions.get(track.id)
        if prediction is None:
            return None
        return "other" if track.is_set_down else prediction.kind
