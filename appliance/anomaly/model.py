"""Everything a camera knows, and the part of it that is not on disk yet.

What an incident was like, kept so that a user can say later that it was normal.

A bounded set of embeddings that stands for everything the camera usually sees.

Counts of what moves where, how fast, which way and when.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np

from appliance.anomaly.cues import (
    CELLS,
    COLUMNS,
    HEADINGS,
    HOURS,
    MOVEMENT_CUES,
    ROWS,
    SPEEDS,
    Counts,
    Experience,
    Floats,
    Indices,
    fading,
)


@dataclass(frozen=True, eq=False)
class Habits:
    """A lesson counts once in a cell however long it lingers, so these count visits."""

    speeds: Counts = field(default_factory=lambda: np.zeros((CELLS, SPEEDS)))
    """Visits by their top speed."""
    headings: Counts = field(default_factory=lambda: np.zeros((CELLS, HEADINGS)))
    """Visits that went each way."""
    hours_watched_s: Counts = field(default_factory=lambda: np.zeros(HOURS))
    hours_active_s: Counts = field(default_factory=lambda: np.zeros(HOURS))
    experience: Experience = field(default_factory=lambda: Experience.none(len(MOVEMENT_CUES)))

    def then(self, later: "Habits") -> "Habits":
        kept = fading(later.experience.watched_s)
        return Habits(
            self.speeds * kept + later.speeds,
            self.headings * kept + later.headings,
            self.hours_watched_s * kept + later.hours_watched_s,
            self.hours_active_s * kept + later.hours_active_s,
            self.experience.then(later.experience),
        )


# It is condensed from the first size to the second, so that the cost of doing so is rare.
MAX_LOOKS = 512
CONDENSED_LOOKS = 416
# A look seen once is forgotten after two half-lives.
MIN_WEIGHT = 0.25


def no_looks() -> Floats:
    return np.zeros((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class Gallery:
    looks: Floats = field(default_factory=no_looks)
    """Rows of unit length."""
    weights: Counts = field(default_factory=lambda: np.zeros(0))
    """How many sightings each stands for."""
    experience: Experience = field(default_factory=lambda: Experience.none(cues=1))

    def then(self, later: "Gallery") -> "Gallery":
        looks = stacked(self.looks, later.looks)
        weights = np.append(self.weights * fading(later.experience.watched_s), later.weights)
        if weights.min(initial=1) < MIN_WEIGHT:
            looks, weights = looks[weights >= MIN_WEIGHT], weights[weights >= MIN_WEIGHT]
        if len(looks) > MAX_LOOKS:
            while len(looks) > CONDENSED_LOOKS:
                looks, weights = _condensed(looks, weights)
        return Gallery(looks, weights, self.experience.then(later.experience))


def stacked(*sets: Floats) -> Floats:
    filled = [looks for looks in sets if len(looks)] or [no_looks()]
    return filled[0] if len(filled) == 1 else np.concatenate(filled)


def _condensed(looks: Floats, weights: Counts) -> tuple[Floats, Counts]:
    """Joins the likest pairs, so that a day of near copies cannot push out the night's looks."""
    likeness = looks @ looks.T
    np.fill_diagonal(likeness, -np.inf)
    partners = likeness.argmax(axis=1)
    looks, weights = looks.copy(), weights.copy()
    kept = np.ones(len(looks), bool)
    for index in np.argsort(-likeness.max(axis=1))[: len(looks) - CONDENSED_LOOKS]:
        partner = partners[index]
        if kept[partner]:
            joined = looks[partner] * weights[partner] + looks[index] * weights[index]
            looks[partner] = joined / (np.linalg.norm(joined) + 1e-6)
            weights[partner] += weights[index]
            kept[index] = False
    return looks[kept], weights[kept]


# The next cyclist may be a fifth faster than the one that was marked normal.
PACE_MARGIN = 0.18
# Of one incident, each this unlike the others. A thing looks different as it turns.
MAX_SIGNATURE_EMBEDDINGS = 8
ALIKE = 0.93

BINS = {"speed": HEADINGS, "direction": HEADINGS, "place": HEADINGS, "hour": HOURS}
"""What each label's cells are split by."""
_SPREAD = {"speed": 1, "direction": 1, "place": HEADINGS // 2, "hour": 0}
"""How many bins to either side are alike."""


@dataclass(frozen=True, eq=False)
class Signature:
    marks: Mapping[str, int] = field(default_factory=dict)
    """For each label that alarmed, a set of bits: one for each bin of each cell where it did."""
    excess: float = 0.0
    """The highest value of its speed cue."""
    looks: Floats = field(default_factory=no_looks)
    pardoned: bool = False

    def __or__(self, other: "Signature") -> "Signature":
        marks = {label: self.marks.get(label, 0) | bits for label, bits in other.marks.items()}
        looks = self.looks
        for look in other.looks:
            if not len(looks) or (
                len(looks) < MAX_SIGNATURE_EMBEDDINGS and (looks @ look).max() < ALIKE
            ):
                looks = stacked(looks, look[None])
        excess = max(self.excess, other.excess)
        return Signature({**self.marks, **marks}, excess, looks, self.pardoned)


def marks_at(label: str, cells: Indices, bins: Indices | int) -> dict[str, int]:
    return {label: sum(1 << bit for bit in set((cells * BINS[label] + bins).tolist()))}


class Suppressions:
    """For each label, the values that no longer count, by cell and bin."""

    def __init__(self, likenesses: Iterable[Signature]) -> None:
        pardoned = [likeness for likeness in likenesses if likeness.pardoned]
        self.looks = stacked(*(each.looks for each in pardoned))
        self.limits: dict[str, Floats] = {}
        for each in pardoned:
            for label, bits in each.marks.items():
                limit = each.excess + PACE_MARGIN if label == "speed" else np.inf
                limits = np.where(_around(label, bits), limit, 0).astype(np.float32)
                self.limits[label] = np.maximum(limits, self.limits.get(label, limits))


def _around(label: str, bits: int) -> np.ndarray:
    """The marked cells and bins, with their neighbours."""
    packed = np.frombuffer(bits.to_bytes(CELLS * BINS[label] // 8, "little"), np.uint8)
    marked = np.unpackbits(packed, bitorder="little").reshape(ROWS, COLUMNS, -1)
    near = cv2.dilate(marked, np.ones((3, 3), np.uint8)).reshape(CELLS, -1)
    shifts = range(-_SPREAD[label], _SPREAD[label] + 1)
    return np.asarray(np.any([np.roll(near, shift, axis=1) for shift in shifts], axis=0))


MAX_INCIDENTS = 200
"""Of those that were marked normal, and as many again of the others."""


@dataclass(frozen=True, eq=False)
class SceneStatistics:
    """It adds up, so a lesson, an hour's learning and a whole life are all the same type."""

    habits: Habits = field(default_factory=Habits)
    gallery: Gallery = field(default_factory=Gallery)
    incidents: Mapping[str, Signature] = field(default_factory=dict)
    """By event id, oldest first."""

    def then(self, later: "SceneStatistics") -> "SceneStatistics":
        incidents = self.incidents
        if later.incidents:
            incidents = _latest({**incidents, **later.incidents})
        habits, gallery = self.habits.then(later.habits), self.gallery.then(later.gallery)
        return SceneStatistics(habits, gallery, incidents)


class SceneModel:
    def __init__(self, known: SceneStatistics | None = None) -> None:
        self.known = known or SceneStatistics()
        self.unsaved: SceneStatistics | None = None
        self.starts_afresh = False
        """What is on disk is of another view, so `unsaved` replaces it."""

    def add(self, news: SceneStatistics) -> None:
        self.known = self.known.then(news)
        self.unsaved = self.unsaved.then(news) if self.unsaved else news

    def forget(self) -> None:
        self.known = self.unsaved = SceneStatistics()
        self.starts_afresh = True

    def on_top_of(self, stored: SceneStatistics) -> SceneStatistics:
        if self.starts_afresh:
            return self.known
        return stored.then(self.unsaved) if self.unsaved else stored

    def saved_as(self, stored: SceneStatistics) -> None:
        self.known, self.unsaved, self.starts_afresh = stored, None, False


def _latest(incidents: Mapping[str, Signature]) -> dict[str, Signature]:
    pardoned = [name for name, each in incidents.items() if each.pardoned]
    others = [name for name, each in incidents.items() if not each.pardoned]
    return {name: incidents[name] for name in pardoned[-MAX_INCIDENTS:] + others[-MAX_INCIDENTS:]}
