"""The scene model: everything that a camera has learnt to be normal.

It has histograms of motion and of kinds on a grid, a gallery of embeddings, histograms of each
cue's peak scores, and the signatures of past anomalies, which suppress similar ones once a user
marks them normal. All are updated a few seconds at a time, with exponential forgetting.
"""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np

from appliance.anomaly.cues import (
    CELLS,
    COLUMNS,
    DAY_S,
    HEADINGS,
    HOURS,
    KINDS,
    MOVEMENT_CUES,
    PEAK_BINS,
    ROWS,
    SPEEDS,
    Counts,
    Floats,
    Indices,
)
from appliance.geometry import Box

# Old counts lose half their weight in this much watched time.
HALF_LIFE_S = 21 * DAY_S
# A running camera must see day and night, and this many active windows unless a week brings fewer.
READY_WINDOWS = 200
READY_TIMEOUT_S = 7 * DAY_S

# The gallery is condensed from the first size to the second, so that this cost is paid seldom.
MAX_EMBEDDINGS = 512
CONDENSED_EMBEDDINGS = 416
# An embedding that was seen once is forgotten after two half-lives.
MIN_WEIGHT = 0.25

# Of the incidents that were marked normal, and as many again of the others.
MAX_INCIDENTS = 200
# In log speed. The next cyclist may be a fifth faster than the one that was marked normal.
SPEED_MARGIN = 0.18
# An object looks different as it turns, so a signature keeps several embeddings, whose cosine
# similarity is below the limit.
MAX_SIGNATURE_EMBEDDINGS = 8
MAX_SIGNATURE_SIMILARITY = 0.93
# How many bins each label's cells are split into, and how many to either side count as similar.
BINS = {
    "speed": HEADINGS,
    "direction": HEADINGS,
    "place": HEADINGS,
    "hour": HOURS,
    "kind": len(KINDS),
}
_SPREAD = {"speed": 1, "direction": 1, "place": HEADINGS // 2, "hour": 0, "kind": 0}


def decay(watched_s: float) -> float:
    """The forgetting factor over this much watched time."""
    return float(0.5 ** (watched_s / HALF_LIFE_S))


@dataclass(frozen=True, eq=False)
class PeakStatistics:
    """How much has been watched, and how high the cues rose in that time."""

    peaks: Counts = field(default_factory=lambda: np.zeros((0, PEAK_BINS)))
    """For each cue, a histogram of its highest value in each window, taken before the update.
    A window weighs as much as was then known, since a new model scores everything high."""
    exposure_s: float = 0.0
    """Watched time, weighted like `peaks`."""
    windows: float = 0.0
    """Update windows with something in them. Like the fields above, it decays."""
    watched_s: float = 0.0
    """Does not decay."""
    is_ready: bool = False
    """It is enough for alarms: the camera has watched long enough, or was given footage."""

    @classmethod
    def none(cls, cues: int) -> "PeakStatistics":
        return cls(np.zeros((cues, PEAK_BINS)))

    @property
    def weight(self) -> float:
        """Of the next window."""
        return self.windows + 1

    @property
    def progress(self) -> float:
        seen = max(self.windows / READY_WINDOWS, self.watched_s / READY_TIMEOUT_S)
        return 1.0 if self.is_ready else min(self.watched_s / DAY_S, seen, 1.0)

    def merge(self, later: "PeakStatistics") -> "PeakStatistics":
        kept = decay(later.watched_s)
        return PeakStatistics(
            self.peaks * kept + later.peaks,
            self.exposure_s * kept + later.exposure_s,
            self.windows * kept + later.windows,
            self.watched_s + later.watched_s,
            self.progress == 1 or later.is_ready,
        )


@dataclass(frozen=True, eq=False)
class MotionHistograms:
    """Counts of visits: a window counts once in a cell, however long something stays there."""

    speeds: Counts = field(default_factory=lambda: np.zeros((CELLS, SPEEDS)))
    """Visits by their top speed."""
    headings: Counts = field(default_factory=lambda: np.zeros((CELLS, HEADINGS)))
    """Visits that went each way."""
    hours_watched_s: Counts = field(default_factory=lambda: np.zeros(HOURS))
    hours_active_s: Counts = field(default_factory=lambda: np.zeros(HOURS))
    peak_statistics: PeakStatistics = field(
        default_factory=lambda: PeakStatistics.none(len(MOVEMENT_CUES))
    )

    def merge(self, later: "MotionHistograms") -> "MotionHistograms":
        kept = decay(later.peak_statistics.watched_s)
        return MotionHistograms(
            self.speeds * kept + later.speeds,
            self.headings * kept + later.headings,
            self.hours_watched_s * kept + later.hours_watched_s,
            self.hours_active_s * kept + later.hours_active_s,
            self.peak_statistics.merge(later.peak_statistics),
        )


@dataclass(frozen=True, eq=False)
class KindHistograms:
    """It has its own watched time, since a scene may have been learnt without the detector."""

    visits: Counts = field(default_factory=lambda: np.zeros((CELLS, len(KINDS))))
    """By the cell in which they stood, and by kind."""
    peak_statistics: PeakStatistics = field(default_factory=lambda: PeakStatistics.none(cues=1))

    def merge(self, later: "KindHistograms") -> "KindHistograms":
        visits = self.visits * decay(later.peak_statistics.watched_s) + later.visits
        return KindHistograms(visits, self.peak_statistics.merge(later.peak_statistics))


def no_embeddings() -> Floats:
    return np.zeros((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class Gallery:
    """A bounded set of embeddings that stands for everything that the camera usually sees."""

    embeddings: Floats = field(default_factory=no_embeddings)
    """Rows of unit length."""
    weights: Counts = field(default_factory=lambda: np.zeros(0))
    """How many sightings each stands for."""
    peak_statistics: PeakStatistics = field(default_factory=lambda: PeakStatistics.none(cues=1))

    def merge(self, later: "Gallery") -> "Gallery":
        embeddings = stack_embeddings(self.embeddings, later.embeddings)
        weights = np.append(self.weights * decay(later.peak_statistics.watched_s), later.weights)
        if weights.min(initial=1) < MIN_WEIGHT:
            embeddings, weights = embeddings[weights >= MIN_WEIGHT], weights[weights >= MIN_WEIGHT]
        if len(embeddings) > MAX_EMBEDDINGS:
            while len(embeddings) > CONDENSED_EMBEDDINGS:
                embeddings, weights = _condense(embeddings, weights)
        return Gallery(embeddings, weights, self.peak_statistics.merge(later.peak_statistics))


def stack_embeddings(*tables: Floats) -> Floats:
    filled = [embeddings for embeddings in tables if len(embeddings)] or [no_embeddings()]
    return filled[0] if len(filled) == 1 else np.concatenate(filled)


def _condense(embeddings: Floats, weights: Counts) -> tuple[Floats, Counts]:
    """Merges nearest neighbours, so that a day's near copies cannot push out the night's rows."""
    similarity = embeddings @ embeddings.T
    np.fill_diagonal(similarity, -np.inf)
    neighbours = similarity.argmax(axis=1)
    embeddings, weights = embeddings.copy(), weights.copy()
    kept = np.ones(len(embeddings), bool)
    for index in np.argsort(-similarity.max(axis=1))[: len(embeddings) - CONDENSED_EMBEDDINGS]:
        neighbour = neighbours[index]
        if kept[neighbour]:
            joined = embeddings[neighbour] * weights[neighbour] + embeddings[index] * weights[index]
            embeddings[neighbour] = joined / (np.linalg.norm(joined) + 1e-6)
            weights[neighbour] += weights[index]
            kept[index] = False
    return embeddings[kept], weights[kept]


@dataclass(frozen=True, eq=False)
class Signature:
    """What an incident was like, kept so that a user can mark it normal later."""

    marks: Mapping[str, int] = field(default_factory=dict)
    """For each label that alarmed, a set of bits: one for each bin of each cell where it did."""
    excess: float = 0.0
    """The highest value of its speed cue."""
    embeddings: Floats = field(default_factory=no_embeddings)
    is_normal: bool = False

    def __or__(self, other: "Signature") -> "Signature":
        marks = {label: self.marks.get(label, 0) | bits for label, bits in other.marks.items()}
        embeddings = self.embeddings
        for embedding in other.embeddings:
            if not len(embeddings) or (
                len(embeddings) < MAX_SIGNATURE_EMBEDDINGS
                and (embeddings @ embedding).max() < MAX_SIGNATURE_SIMILARITY
            ):
                embeddings = stack_embeddings(embeddings, embedding[None])
        excess = max(self.excess, other.excess)
        return Signature({**self.marks, **marks}, excess, embeddings, self.is_normal)

    def box(self) -> Box | None:
        """Around its cells. None if only its appearance alarmed."""
        cells = (
            np.argwhere(_unpack(label, bits).any(axis=2)) for label, bits in self.marks.items()
        )
        boxes = [
            Box(column / COLUMNS, row / ROWS, 1 / COLUMNS, 1 / ROWS)
            for of_label in cells
            for row, column in of_label.tolist()
        ]
        return Box.around(boxes) if boxes else None


def marks_at(label: str, cells: Indices, bins: Indices | int) -> dict[str, int]:
    return {label: sum(1 << bit for bit in set((cells * BINS[label] + bins).tolist()))}


class Suppressions:
    """What was marked normal: embeddings, and for each label a limit by cell and bin."""

    def __init__(self, signatures: Iterable[Signature]) -> None:
        normal = [signature for signature in signatures if signature.is_normal]
        self.embeddings = stack_embeddings(*(each.embeddings for each in normal))
        self.limits: dict[str, Floats] = {}
        for each in normal:
            for label, bits in each.marks.items():
                limit = each.excess + SPEED_MARGIN if label == "speed" else np.inf
                limits = np.where(_dilate(label, bits), limit, 0).astype(np.float32)
                self.limits[label] = np.maximum(limits, self.limits.get(label, limits))


def _unpack(label: str, bits: int) -> np.ndarray:
    """By row, column and bin."""
    packed = np.frombuffer(bits.to_bytes(CELLS * BINS[label] // 8, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little").reshape(ROWS, COLUMNS, -1)


def _dilate(label: str, bits: int) -> np.ndarray:
    """The marked cells and bins, dilated to their neighbours."""
    near = cv2.dilate(_unpack(label, bits), np.ones((3, 3), np.uint8)).reshape(CELLS, -1)
    shifts = range(-_SPREAD[label], _SPREAD[label] + 1)
    return np.asarray(np.any([np.roll(near, shift, axis=1) for shift in shifts], axis=0))


@dataclass(frozen=True, eq=False)
class SceneStatistics:
    """Statistics can be merged, so one window, one hour and the whole model share this type."""

    histograms: MotionHistograms = field(default_factory=MotionHistograms)
    gallery: Gallery = field(default_factory=Gallery)
    incidents: Mapping[str, Signature] = field(default_factory=dict)
    """By event id, oldest first."""
    kinds: KindHistograms = field(default_factory=KindHistograms)

    def merge(self, later: "SceneStatistics") -> "SceneStatistics":
        incidents = self.incidents
        if later.incidents:
            incidents = _latest({**incidents, **later.incidents})
        histograms, gallery = (
            self.histograms.merge(later.histograms),
            self.gallery.merge(later.gallery),
        )
        return SceneStatistics(histograms, gallery, incidents, self.kinds.merge(later.kinds))


class SceneModel:
    """The statistics of one camera, and the part of them that is not on disk yet."""

    def __init__(self, known: SceneStatistics | None = None) -> None:
        self.known = known or SceneStatistics()
        self.unsaved: SceneStatistics | None = None
        self.is_reset = False
        """What is on disk is of another view, so `unsaved` replaces it."""
        self._detached: SceneStatistics | None = None
        """What `known` was at the last `detach`."""

    def add(self, update: SceneStatistics) -> None:
        self.known = self.known.merge(update)
        self.unsaved = self.unsaved.merge(update) if self.unsaved else update

    def reset(self) -> None:
        self.known = self.unsaved = SceneStatistics()
        self.is_reset = True

    def merged_into(self, stored: SceneStatistics) -> SceneStatistics:
        """`stored` with what is unsaved merged into it."""
        if self.is_reset:
            return self.known
        return stored.merge(self.unsaved) if self.unsaved else stored

    def detach(self) -> "SceneModel":
        """A copy that takes over what is unsaved, for another thread to save."""
        detached = copy.copy(self)
        self.unsaved, self.is_reset, self._detached = None, False, self.known
        return detached

    def reattach(self, detached: "SceneModel") -> None:
        """Takes the copy back, saved or not, and keeps all that was learnt meanwhile."""
        if self.is_reset:
            return
        if detached.known is not self._detached:
            self.known = self.merged_into(detached.known)
        if detached.unsaved:
            self.unsaved = self.merged_into(detached.unsaved)
        self.is_reset = detached.is_reset

    def mark_saved(self, stored: SceneStatistics) -> None:
        self.known, self.unsaved, self.is_reset = stored, None, False


def _latest(incidents: Mapping[str, Signature]) -> dict[str, Signature]:
    normal = [name for name, each in incidents.items() if each.is_normal]
    others = [name for name, each in incidents.items() if not each.is_normal]
    return {name: incidents[name] for name in normal[-MAX_INCIDENTS:] + others[-MAX_INCIDENTS:]}
