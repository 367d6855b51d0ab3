"""Everything that follows from what is known, worked out once for each lesson.

Turns counts into tables of how surprising each movement would be.
"""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from appliance.anomaly.cues import (
    APPEARANCE,
    CELLS,
    COLUMNS,
    HALF_LIFE_S,
    HEADINGS,
    MOVEMENT_CUES,
    ROWS,
    SPEED_STEP,
    SPEEDS,
    Counts,
    Cue,
    Floats,
    Scale,
)
from appliance.anomaly.model import Habits, SceneStatistics, Suppressions

# How much a cell borrows from its neighbours. Things look alike in size along a row and grow
# down the picture, so speeds are shared widely sideways and little up and down.
SPEED_KERNELS = np.array([0.15, 0.4, 0.8, 1, 0.8, 0.4, 0.15]), np.array([0.35, 1, 0.35])
NEAR_KERNEL = np.array([0.5, 1, 0.5])
# A seldom visited cell takes its speeds from its row and the scene, as if from so many visits.
ROW_VISITS = 4.0
SCENE_VISITS = 2.0
# The top pace is the one that this share of visits exceeds, or fewer where many are known.
TOP_SHARE = 0.1
# Added to the top pace where nothing is known, and less as visits add up.
DOUBT_PACE = 0.5
# What was never seen counts as seen this often.
UNSEEN_VISITS = 0.3
# People stray from a path, which a few minutes will not show. A cell whose surroundings are busy
# in every lesson counts as visited this often; against days of footage that is nothing.
BESIDE_VISITS = 12.0
WIDE_KERNEL = np.full(7, 1 / 7)
# An empty scene teaches that its places are empty, at one lesson for this long.
EMPTY_LESSON_S = 300.0
# An hour is judged once it has been watched on three days.
MIN_HOUR_WATCHED_S = 2.5 * 3600
UNSEEN_ACTIVE_S = 2.0


@dataclass(frozen=True, eq=False)
class Overlay:
    """The learnt normal, for drawing. Both have a row and a column for each cell."""

    activity: Floats
    """0 to 1: how often something moves here, against the busiest cell."""
    heading: Floats
    """The usual (dx, dy), y down. Its length, 0 to 1, is how one-way the cell is."""


class Usual:
    """Surprises are natural logarithms of how many times rarer than usual something is."""

    def __init__(self, habits: Habits) -> None:
        self.top_pace, self.middle_pace = _paces(habits.speeds)
        visits = _near(habits.speeds.sum(axis=1, keepdims=True))
        experience = habits.experience
        lessons = experience.lessons + min(experience.watched_s, HALF_LIFE_S) / EMPTY_LESSON_S
        beside = _near(visits, WIDE_KERNEL, WIDE_KERNEL) / (lessons + 1)
        self.place = _surprise(visits + BESIDE_VISITS * beside, lessons, UNSEEN_VISITS)[:, 0]
        headings = _with_neighbours(_near(habits.headings))
        self.direction = _surprise(headings, visits, UNSEEN_VISITS)


def hour_surprises(habits: Habits) -> Floats:
    watched_s, active_s = habits.hours_watched_s, habits.hours_active_s
    expected_s = _with_neighbours(watched_s) * active_s.sum() / max(watched_s.sum(), 1)
    surprises = _surprise(_with_neighbours(active_s), expected_s, UNSEEN_ACTIVE_S)
    return np.where(watched_s >= MIN_HOUR_WATCHED_S, surprises, np.float32(0))


def overlay(habits: Habits) -> Overlay:
    visits = habits.speeds.sum(axis=1)
    angles = np.arange(HEADINGS) * 2 * np.pi / HEADINGS
    pull = habits.headings @ np.column_stack([np.cos(angles), np.sin(angles)])
    heading = pull / (habits.headings.sum(axis=1, keepdims=True) + 1)
    return Overlay(
        (visits / max(visits.max(), 1)).reshape(ROWS, COLUMNS).astype(np.float32),
        heading.reshape(ROWS, COLUMNS, 2).astype(np.float32),
    )


def _surprise(seen: Counts, expected: Counts | float, unseen: float) -> Floats:
    return cast(Floats, np.log(np.maximum((expected + unseen) / (seen + unseen), 1), dtype="f"))


def _near(counts: Counts, across: Counts = NEAR_KERNEL, down: Counts = NEAR_KERNEL) -> Counts:
    grid = counts.reshape(ROWS, COLUMNS, -1)
    return cast(Counts, cv2.sepFilter2D(grid, -1, across, down).reshape(CELLS, -1))


def _with_neighbours(counts: Counts) -> Counts:
    """Along the last axis, which is a circle."""
    return counts + (np.roll(counts, 1, -1) + np.roll(counts, -1, -1)) / 2


def _paces(speeds: Counts) -> tuple[Floats, Floats]:
    """The top and the median pace of each cell's visits."""
    if not speeds.any():
        return np.full(CELLS, np.inf, np.float32), np.zeros(CELLS, np.float32)
    near = _near(speeds, *SPEED_KERNELS).reshape(ROWS, COLUMNS, SPEEDS)
    rows, scene = near.mean(axis=1, keepdims=True), speeds.sum(axis=0)
    rows *= ROW_VISITS / np.maximum(rows.sum(axis=2, keepdims=True), ROW_VISITS)
    pooled = (near + rows + scene * (SCENE_VISITS / scene.sum())).reshape(CELLS, SPEEDS)
    running = pooled.cumsum(axis=1)
    visits = running[:, -1]
    top = _quantile(pooled, running, visits - np.minimum(visits * TOP_SHARE, np.sqrt(visits)))
    doubt = DOUBT_PACE / np.sqrt(near.sum(axis=2).ravel() + 1, dtype="f")
    return top + doubt, _quantile(pooled, running, visits / 2)


def _quantile(counts: Counts, running: Counts, ranks: Counts) -> Floats:
    bins = (running >= ranks[:, None]).argmax(axis=1)
    at = np.arange(CELLS), bins
    within = (running[at] - ranks) / counts[at]
    return cast(Floats, ((bins + 1 - within) * SPEED_STEP).astype(np.float32))


# Against fewer looks than this, every newcomer is unlike the rest.
MIN_SIGHTINGS = 100


class Standards:
    def __init__(
        self,
        known: SceneStatistics,
        alarms_a_day: float,
        earlier: "Standards | None",
        ongoing: frozenset[str] = frozenset(),
    ) -> None:
        """The incidents whose ids are in `ongoing` suppress nothing yet."""
        self.known, self.ongoing = known, ongoing
        self.usual = Usual(known.habits)
        self.hours = hour_surprises(known.habits)
        self.pardons: Suppressions = (
            earlier.pardons
            if earlier and earlier.known.incidents is known.incidents and earlier.ongoing == ongoing
            else Suppressions(each for name, each in known.incidents.items() if name not in ongoing)
        )
        self.scales: dict[Cue, Scale] = {}
        self.ready: set[Cue] = set()
        for cues, experience in (
            (MOVEMENT_CUES, known.habits.experience),
            ((APPEARANCE,), known.gallery.experience),
        ):
            for cue, peaks in zip(cues, experience.peaks, strict=True):
                self.scales[cue] = Scale.of(cue, peaks, experience, alarms_a_day)
            if experience.progress == known.habits.experience.progress == 1:
                self.ready.update(cues)
        if known.gallery.weights.sum() < MIN_SIGHTINGS:
            self.ready.discard(APPEARANCE)
