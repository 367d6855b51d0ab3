"""Likelihoods and thresholds, derived from the scene model once for each update window.

Smoothed motion histograms give each cell's usual speeds and the negative log-likelihood of each
place, direction, hour and kind. Each cue's threshold comes from an exponential tail fitted to its
past peaks (peaks over threshold), at the rate of false alarms that the user allows.
"""

import math
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from appliance.anomaly.cues import (
    APPEARANCE,
    CELLS,
    COLUMNS,
    DAY_S,
    HEADINGS,
    KIND,
    MOVEMENT_CUES,
    PEAK_BINS,
    ROWS,
    SPEED_STEP,
    SPEEDS,
    Counts,
    Cue,
    Floats,
)
from appliance.anomaly.model import (
    HALF_LIFE_S,
    KindHistograms,
    MotionHistograms,
    PeakStatistics,
    SceneStatistics,
    Suppressions,
)

# How much a cell borrows from its neighbours. Things look alike in size along a row and grow
# down the picture, so speeds are shared widely sideways and little up and down.
SPEED_KERNELS = np.array([0.15, 0.4, 0.8, 1, 0.8, 0.4, 0.15]), np.array([0.35, 1, 0.35])
NEAR_KERNEL = np.array([0.5, 1, 0.5])
# A seldom visited cell takes its speeds from its row and the scene, as if from so many visits.
ROW_VISITS = 4.0
SCENE_VISITS = 2.0
# The top speed is the one that this share of visits exceeds, or fewer where many are known.
TOP_SHARE = 0.1
# Added to the top log speed where nothing is known, and less as visits add up.
SPEED_UNCERTAINTY = 0.5
# What was never seen counts as seen this often.
PRIOR_VISITS = 0.3
# People stray from a path, which a few minutes will not show. A cell whose surroundings are busy
# in every window counts as visited this often; against days of footage that is nothing.
NEIGHBOURHOOD_VISITS = 12.0
WIDE_KERNEL = np.full(7, 1 / 7)
# An empty scene shows that its places are empty, and counts as one window for this long.
EMPTY_S_PER_WINDOW = 300.0
# An hour is scored once it has been watched on three days.
MIN_HOUR_WATCHED_S = 2.5 * 3600
PRIOR_ACTIVE_S = 2.0
# With fewer sightings in the gallery, every newcomer is unlike the rest.
MIN_SIGHTINGS = 100

# The threshold is extrapolated from the value that this many windows exceeded, so that one or two
# real incidents in the past do not raise it.
ANCHOR_WINDOWS = 3.0
# The tail is fitted from the anchor down to this many windows, or this share of them if fewer.
TAIL_WINDOWS = 30.0
TAIL_SHARE = 0.2
# A long tail that few windows show is likely longer still. With this many, its excess is doubled.
UNCERTAIN_TAIL_WINDOWS = 4.0
# However little was seen, the threshold is this many default tails above an ordinary peak.
MIN_TAILS = 6
# Minutes of footage say little of a day. They are taken to stand for this long.
MIN_EXPOSURE_S = 4 * 3600.0


class Likelihoods:
    """By cell: log speeds, and negative log-likelihood ratios (ln of how many times rarer)."""

    def __init__(self, histograms: MotionHistograms) -> None:
        self.top_log_speed, self.median_log_speed = _speed_quantiles(histograms.speeds)
        visits = _smooth(histograms.speeds.sum(axis=1, keepdims=True))
        peak_statistics = histograms.peak_statistics
        windows = (
            peak_statistics.windows
            + min(peak_statistics.watched_s, HALF_LIFE_S) / EMPTY_S_PER_WINDOW
        )
        neighbourhood = _smooth(visits, WIDE_KERNEL, WIDE_KERNEL) / (windows + 1)
        self.place = _log_rarity(
            visits + NEIGHBOURHOOD_VISITS * neighbourhood, windows, PRIOR_VISITS
        )[:, 0]
        headings = _smooth_circular(_smooth(histograms.headings))
        self.direction = _log_rarity(headings, visits, PRIOR_VISITS)


def hour_rarities(histograms: MotionHistograms) -> Floats:
    """For each hour, ln of how many times quieter it is than average."""
    watched_s, active_s = histograms.hours_watched_s, histograms.hours_active_s
    expected_s = _smooth_circular(watched_s) * active_s.sum() / max(watched_s.sum(), 1)
    rarities = _log_rarity(_smooth_circular(active_s), expected_s, PRIOR_ACTIVE_S)
    return np.where(watched_s >= MIN_HOUR_WATCHED_S, rarities, np.float32(0))


def kind_rarities(kinds: KindHistograms) -> Floats:
    """For each cell and kind, ln of how many named visitors come near for one of that kind."""
    visits = _smooth(_smooth(kinds.visits))
    return _log_rarity(visits, visits.sum(axis=1, keepdims=True), PRIOR_VISITS)


def _log_rarity(seen: Counts, expected: Counts | float, prior: float) -> Floats:
    return cast(Floats, np.log(np.maximum((expected + prior) / (seen + prior), 1), dtype="f"))


def _smooth(counts: Counts, across: Counts = NEAR_KERNEL, down: Counts = NEAR_KERNEL) -> Counts:
    grid = counts.reshape(ROWS, COLUMNS, -1)
    return cast(Counts, cv2.sepFilter2D(grid, -1, across, down).reshape(CELLS, -1))


def _smooth_circular(counts: Counts) -> Counts:
    """Along the last axis, which is a circle."""
    return counts + (np.roll(counts, 1, -1) + np.roll(counts, -1, -1)) / 2


def _speed_quantiles(speeds: Counts) -> tuple[Floats, Floats]:
    """The top and the median log speed of each cell's visits."""
    if not speeds.any():
        return np.full(CELLS, np.inf, np.float32), np.zeros(CELLS, np.float32)
    smoothed = _smooth(speeds, *SPEED_KERNELS).reshape(ROWS, COLUMNS, SPEEDS)
    rows, scene = smoothed.mean(axis=1, keepdims=True), speeds.sum(axis=0)
    rows *= ROW_VISITS / np.maximum(rows.sum(axis=2, keepdims=True), ROW_VISITS)
    pooled = (smoothed + rows + scene * (SCENE_VISITS / scene.sum())).reshape(CELLS, SPEEDS)
    cumulative = pooled.cumsum(axis=1)
    visits = cumulative[:, -1]
    top = _quantile(pooled, cumulative, visits - np.minimum(visits * TOP_SHARE, np.sqrt(visits)))
    uncertainty = SPEED_UNCERTAINTY / np.sqrt(smoothed.sum(axis=2).ravel() + 1, dtype="f")
    return top + uncertainty, _quantile(pooled, cumulative, visits / 2)


def _quantile(counts: Counts, cumulative: Counts, ranks: Counts) -> Floats:
    bins = (cumulative >= ranks[:, None]).argmax(axis=1)
    at = np.arange(CELLS), bins
    within = (cumulative[at] - ranks) / counts[at]
    return cast(Floats, ((bins + 1 - within) * SPEED_STEP).astype(np.float32))


@dataclass(frozen=True)
class Scale:
    """Maps the values of one cue to levels, which can be compared between cues."""

    ordinary: float
    """The median peak of a window."""
    threshold: float

    @classmethod
    def of(
        cls, cue: Cue, peaks: Counts, peak_statistics: PeakStatistics, false_alarms_per_day: float
    ) -> "Scale":
        """From the peaks that this camera has seen, for a rate of false alarms."""
        above = peaks[::-1].cumsum() / peak_statistics.weight

        def exceeded_by(windows: float) -> float:
            return cue.ceiling * (1 - int(np.searchsorted(above, windows, "right")) / PEAK_BINS)

        exposure_s = max(peak_statistics.exposure_s / peak_statistics.weight, MIN_EXPOSURE_S)
        allowed = false_alarms_per_day * cue.alarm_share * exposure_s / DAY_S
        anchor = max(allowed, ANCHOR_WINDOWS)
        ordinary = exceeded_by(above[-1] / 2)
        # The tail is taken as exponential, with the slope that it has just below the anchor.
        lower = min(TAIL_WINDOWS, above[-1] * TAIL_SHARE)
        span = math.log(max(lower / anchor, 1))
        rise = exceeded_by(anchor) - exceeded_by(lower) if span else 0.0
        tail = (rise + cue.tail) / (span + 1)
        tail += max(tail - cue.tail, 0) * UNCERTAIN_TAIL_WINDOWS / max(lower, ANCHOR_WINDOWS)
        threshold = exceeded_by(anchor) + tail * math.log(anchor / allowed)
        return cls(ordinary, max(threshold, cue.min_threshold, ordinary + MIN_TAILS * cue.tail))

    def level(self, value: float) -> float:
        """0 for an ordinary peak and 1 at the threshold."""
        return (value - self.ordinary) / (self.threshold - self.ordinary)

    def value(self, level: float) -> float:
        return self.ordinary + level * (self.threshold - self.ordinary)


class Thresholds:
    """All that the scorer needs of one state of the scene model."""

    def __init__(
        self,
        known: SceneStatistics,
        false_alarms_per_day: float,
        earlier: "Thresholds | None",
        ongoing: frozenset[str] = frozenset(),
    ) -> None:
        """The incidents whose ids are in `ongoing` suppress nothing yet."""
        self.known, self.ongoing = known, ongoing
        self.likelihoods = Likelihoods(known.histograms)
        self.hours = hour_rarities(known.histograms)
        self.kinds = kind_rarities(known.kinds)
        self.suppressions: Suppressions = (
            earlier.suppressions
            if earlier and earlier.known.incidents is known.incidents and earlier.ongoing == ongoing
            else Suppressions(each for name, each in known.incidents.items() if name not in ongoing)
        )
        self.scales: dict[Cue, Scale] = {}
        self.ready: set[Cue] = set()
        for cues, peak_statistics in (
            (MOVEMENT_CUES, known.histograms.peak_statistics),
            ((APPEARANCE,), known.gallery.peak_statistics),
            ((KIND,), known.kinds.peak_statistics),
        ):
            for cue, peaks in zip(cues, peak_statistics.peaks, strict=True):
                self.scales[cue] = Scale.of(cue, peaks, peak_statistics, false_alarms_per_day)
            if peak_statistics.progress == known.histograms.peak_statistics.progress == 1:
                self.ready.update(cues)
        if known.gallery.weights.sum() < MIN_SIGHTINGS:
            self.ready.discard(APPEARANCE)
        # A few minutes given to `learn` must not stand for the kinds of a scene known for weeks.
        watched_s = min(known.histograms.peak_statistics.watched_s, DAY_S)
        if known.kinds.peak_statistics.watched_s < watched_s:
            self.ready.discard(KIND)


@dataclass(frozen=True, eq=False)
class Overlay:
    """The learnt normal, for drawing. Both have a row and a column for each cell."""

    activity: Floats
    """0 to 1: how often something moves here, against the busiest cell."""
    heading: Floats
    """The usual (dx, dy), y down. Its length, 0 to 1, is how one-way the cell is."""


def overlay(histograms: MotionHistograms) -> Overlay:
    visits = histograms.speeds.sum(axis=1)
    angles = np.arange(HEADINGS) * 2 * np.pi / HEADINGS
    resultant = histograms.headings @ np.column_stack([np.cos(angles), np.sin(angles)])
    heading = resultant / (histograms.headings.sum(axis=1, keepdims=True) + 1)
    return Overlay(
        (visits / max(visits.max(), 1)).reshape(ROWS, COLUMNS).astype(np.float32),
        heading.reshape(ROWS, COLUMNS, 2).astype(np.float32),
    )
