"""Scores each sample against the scene model, raises alarms, and then updates the model.

A sample gets raw scores for each cue, which moving averages filter over time. A filtered score
above its threshold is an alarm. Samples are collected in an update window of a few seconds, which
is merged into the model once it is known whether it was normal.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from appliance.anomaly.cues import (
    APPEARANCE,
    CELLS,
    COLUMNS,
    HEADINGS,
    HOURS,
    KIND,
    KINDS,
    MOVEMENT_CUES,
    PEAK_BINS,
    ROWS,
    SPEED_STEP,
    SPEEDS,
    TRACK_CUES,
    Cue,
    Floats,
    Mask,
    cells_of,
    headings_of,
    log_speeds_of,
)
from appliance.anomaly.features import Features, TrackEmbedding, TrackKind
from appliance.anomaly.model import (
    Gallery,
    KindHistograms,
    MotionHistograms,
    PeakStatistics,
    SceneModel,
    SceneStatistics,
    Signature,
    marks_at,
    stack_embeddings,
)
from appliance.anomaly.thresholds import Thresholds
from appliance.geometry import Box

# In log speed. The speed cue counts from this far below a cell's top speed.
SPEED_OFFSET = 0.5
# In log speed. Something this far below the median is too slow to have a heading.
HEADING_SPEED_MARGIN = 0.7

# No single sample, however wild or late, makes more than this share of a filter's rise.
MAX_RISE = 0.4
# An average falls in this share of the time that it takes to rise: what has gone is not unusual.
FALL_SHARE = 0.35
# A smaller average is set to zero.
MIN_SCORE = 0.01
# A track's average starts afresh unless it gets a score at least this often.
TRACK_TIMEOUT_S = 3.0

# This many separate unusual things at once are a crowd, and share one box.
CROWD = 3
# As a fraction of the picture, since flow points lie inside a body's outline.
BOX_MARGIN = 0.015
_HEADING_NAMES = ("right", "down-right", "down", "down-left", "left", "up-left", "up", "up-right")
_ONE, _MANY = ("a person", "a vehicle", "an animal"), ("people", "vehicles", "animals")
# A reason names the kinds that make up at least this share of a place's visitors.
MIN_USUAL_SHARE = 0.1

# A window lasts about one passage through a cell. It is extended while a score is raised or
# alarming, so that one incident is one window and is not learnt as normal while it lasts.
WINDOW_S = 4.0
EMPTY_WINDOW_S = 60.0
MAX_RAISED_WINDOW_S = 20.0
MAX_ALARM_WINDOW_S = 3600.0
MAX_WINDOW_EMBEDDINGS = 8
# An incident is learnt, once it is over, as this much of a visit: only what recurs gets normal.
INCIDENT_WEIGHT = 0.05
# Hysteresis: an alarm starts at level 1, is dated from this level, and ends below it.
RAISED_LEVEL = 0.5
# An alarm's peak is recorded as no more than this, so that real incidents lift thresholds little.
MAX_RECORDED_LEVEL = 1.2


class RawScores:
    """One sample's scores before filtering."""

    def __init__(self, sample: Features, thresholds: Thresholds) -> None:
        self.sample = sample
        self.cells = cells_of(sample.places)
        self.headings = headings_of(sample.velocities)
        self.log_speeds = log_speeds_of(sample.velocities)
        self.above_median: Floats = (
            self.log_speeds - thresholds.likelihoods.median_log_speed[self.cells]
        )
        self.values: dict[str, Floats] = {}
        """For each label with anything to score: 0 or more for each flow point or track."""
        if len(self.cells):
            self._score_movement(thresholds)
        if sample.embeddings:
            self._score_appearance(
                thresholds.known.gallery.embeddings, thresholds.suppressions.embeddings
            )
        if sample.kinds:
            self._score_kinds(thresholds)

    def tracks(self, cue: Cue) -> Sequence[TrackEmbedding | TrackKind]:
        """What the values of one of `TRACK_CUES` belong to."""
        return self.sample.kinds if cue is KIND else self.sample.embeddings

    def highest(self, cue: Cue) -> float:
        values = self.values.get(cue.label)
        if values is None:
            return 0.0
        if cue.cells == 1:
            return float(values.max())
        tops = np.zeros(CELLS, np.float32)
        np.maximum.at(tops, self.cells, values)
        tops.sort()
        return float(tops[-cue.cells :].sum()) / cue.cells

    def _score_movement(self, thresholds: Thresholds) -> None:
        cells, hour, likelihoods = self.cells, self.sample.hour, thresholds.likelihoods
        travelling = self.above_median > -HEADING_SPEED_MARGIN
        self.values["speed"] = np.maximum(
            self.log_speeds - likelihoods.top_log_speed[cells] + SPEED_OFFSET, 0
        )
        self.values["direction"] = likelihoods.direction[cells, self.headings] * travelling
        self.values["place"] = likelihoods.place[cells]
        if hour is not None and thresholds.hours[hour]:
            self.values["hour"] = np.full(len(cells), thresholds.hours[hour])
        for label, values in self.values.items():
            if (limits := thresholds.suppressions.limits.get(label)) is not None:
                values *= values > limits[cells, hour if label == "hour" else self.headings]

    def _score_kinds(self, thresholds: Thresholds) -> None:
        feet = np.array([tracked.box.feet for tracked in self.sample.kinds], np.float32)
        self.kind_cells = cells = cells_of(np.maximum(feet, 0))
        self.kind_rarities = thresholds.kinds[cells]
        kinds = [tracked.kind for tracked in self.sample.kinds]
        self.values["kind"] = values = thresholds.kinds[cells, kinds]
        if (limits := thresholds.suppressions.limits.get("kind")) is not None:
            values *= values > limits[cells, kinds]

    def _score_appearance(self, *galleries: Floats) -> None:
        """The Euclidean distance to the nearest neighbour among the known embeddings."""
        embeddings = np.stack([tracked.embedding for tracked in self.sample.embeddings])
        if similarities := [(each @ embeddings.T).max(axis=0) for each in galleries if len(each)]:
            self.values["appearance"] = np.sqrt(np.maximum(2 - 2 * np.max(similarities, axis=0), 0))


class ScoreFilter:
    """Exponential moving averages of a cue's highest score in view: an anomaly must last."""

    def __init__(self, cue: Cue, value: float, time_s: float) -> None:
        self.cue = cue
        self.value = self._fast = self._slow = value
        self.low_s = time_s
        """When it was last below `RAISED_LEVEL`."""
        self.is_alarming = False

    @property
    def is_zero(self) -> bool:
        return not (self.value or self._fast or self._slow)

    def update(self, sample: Features, scores: RawScores | None) -> None:
        cue, highest = self.cue, scores.highest(self.cue) if scores else 0.0
        fast_s = cue.persistence_s if highest > self._fast else cue.persistence_s * FALL_SHARE
        self._fast = _moving_average(self._fast, highest, sample.step_s / fast_s)
        self._slow = _moving_average(
            self._slow, highest, sample.step_s / (cue.lasting_s or cue.persistence_s)
        )
        self.value = min(self._fast, self._slow)


class TrackScoreFilter(ScoreFilter):
    """Keeps an average for each track, since in a crowd the model sees them by turns."""

    def __init__(self, cue: Cue, time_s: float) -> None:
        super().__init__(cue, 0.0, time_s)
        self._means: dict[int, tuple[float, float]] = {}

    def update(self, sample: Features, scores: RawScores | None) -> None:
        time_s = sample.time_s
        means = {
            key: kept for key, kept in self._means.items() if time_s - kept[1] <= TRACK_TIMEOUT_S
        }
        if scores and (values := scores.values.get(self.cue.label)) is not None:
            for tracked, value in zip(scores.tracks(self.cue), values.tolist(), strict=True):
                mean, seen_s = means.get(tracked.track, (0.0, time_s - TRACK_TIMEOUT_S))
                means[tracked.track] = (
                    _moving_average(mean, value, (time_s - seen_s) / self.cue.persistence_s),
                    time_s,
                )
        self._means = means
        fresh = (mean for mean, seen_s in means.values() if time_s - seen_s <= self.cue.fresh_s)
        self.value = max(fresh, default=0.0)


def _moving_average(mean: float, value: float, time_constants: float) -> float:
    share = 1 - math.exp(-time_constants)
    if value > mean:
        return mean + min(share, MAX_RISE) * (value - mean)
    mean += share * (value - mean)
    return mean if mean > MIN_SCORE else 0.0


@dataclass(frozen=True, eq=False)
class Alarm:
    """One cue is above its threshold in this sample."""

    cue: Cue
    level: float
    since_s: float
    box: Box
    reason: str
    signature: Signature


def _alarm(cue: Cue, scores: RawScores, min_value: float, level: float, since_s: float) -> Alarm:
    """Locates and explains an alarm. Points that score `min_value` or more belong to it."""
    values = scores.values[cue.label]
    peak = int(values.argmax())
    if cue.label == "appearance":
        tracked = scores.sample.embeddings[peak]
        reason = "looks unlike anything that usually moves here"
        return Alarm(
            cue, level, since_s, tracked.box, reason, Signature(embeddings=tracked.embedding[None])
        )

    if cue is KIND:
        named = scores.sample.kinds[peak]
        shares = np.exp(-scores.kind_rarities[peak])
        shares[named.kind] = 0
        usual = " and ".join(_MANY[kind] for kind in np.flatnonzero(shares >= MIN_USUAL_SHARE))
        reason = f"{_ONE[named.kind]} where only {usual} usually go"
        signature = Signature(marks_at("kind", scores.kind_cells[[peak]], named.kind))
        return Alarm(cue, level, since_s, named.box, reason, signature)

    unusual = values >= min_value
    chosen, is_crowd = _component(scores, unusual, peak)
    places = scores.sample.places[chosen]
    (left, top), (right, bottom) = places.min(axis=0) - BOX_MARGIN, places.max(axis=0) + BOX_MARGIN
    box = Box(float(left), float(top), float(right - left), float(bottom - top))
    reason = _reason(cue, scores, peak)
    if is_crowd and cue.label != "hour":
        reason = f"several things are {reason}"
    return Alarm(cue, level, since_s, box, reason, _signature(cue.label, scores, unusual))


def _component(scores: RawScores, unusual: Mask, peak: int) -> tuple[Mask, bool]:
    """The connected component of unusual points at the peak, or all of them in a crowd."""
    grid = np.zeros(CELLS, np.uint8)
    grid[scores.cells[unusual]] = 1
    labels_with_background, labels = cv2.connectedComponents(grid.reshape(ROWS, COLUMNS))
    if labels_with_background > CROWD:
        return unusual, True
    groups = labels.ravel()[scores.cells]
    return unusual & (groups == groups[peak]), False


def _reason(cue: Cue, scores: RawScores, peak: int) -> str:
    if cue.label == "speed":
        times = math.exp(scores.above_median[peak])
        return f"moving {times:.1f} times faster than is usual here"
    times = float(f"{math.exp(scores.values[cue.label][peak]):.2g}")
    if cue.label == "direction":
        heading = _HEADING_NAMES[scores.headings[peak]]
        return f"heading {heading}, as only about 1 in {times:,.0f} movements here does"
    if cue.label == "place":
        return f"moving in a place that sees only about 1 in {times:,.0f} of the movements in view"
    hour = scores.sample.hour
    return f"moving in the hour from {hour:02}:00, usually {times:,.0f} times quieter than average"


def _signature(label: str, scores: RawScores, unusual: Mask) -> Signature:
    bins = scores.sample.hour or 0 if label == "hour" else scores.headings[unusual]
    excess = float(scores.values[label].max()) if label == "speed" else 0.0
    return Signature(marks_at(label, scores.cells[unusual], bins), excess)


class UpdateWindow:
    """A few seconds of samples, held back until it is known whether they were normal."""

    def __init__(self) -> None:
        self.watched_s = 0.0
        self.active_since_s: float | None = None
        """On the clock of `watched_s`."""
        self.has_alarmed = False
        self.peaks: dict[Cue, float] = {}
        self._top_log_speeds = np.full(CELLS, -1, np.float32)
        self._headings = np.zeros((CELLS, HEADINGS))
        self._hours_watched_s = np.zeros(HOURS)
        self._hours_active_s = np.zeros(HOURS)
        self._embeddings: dict[int, Floats] = {}
        self._kinds = np.zeros((CELLS, len(KINDS)))

    def add_time(self, step_s: float, hour: int | None) -> None:
        self.watched_s += step_s
        if hour is not None:
            self._hours_watched_s[hour] += step_s

    def add(self, scores: RawScores) -> None:
        sample = scores.sample
        if self.active_since_s is None:
            self.active_since_s = self.watched_s
        np.maximum.at(self._top_log_speeds, scores.cells, scores.log_speeds)
        self._headings[scores.cells, scores.headings] = 1
        if sample.hour is not None and len(scores.cells):
            self._hours_active_s[sample.hour] += sample.step_s
        if sample.kinds:
            self._kinds[scores.kind_cells, [tracked.kind for tracked in sample.kinds]] = 1
        for tracked in sample.embeddings:
            if len(self._embeddings) < MAX_WINDOW_EMBEDDINGS or tracked.track in self._embeddings:
                self._embeddings[tracked.track] = tracked.embedding

    def statistics(self, known: SceneStatistics, is_ready: bool) -> SceneStatistics:
        weight = INCIDENT_WEIGHT if self.has_alarmed else 1.0
        cells = np.flatnonzero(self._top_log_speeds >= 0)
        speeds = np.zeros((CELLS, SPEEDS))
        bins = np.minimum(self._top_log_speeds[cells] / SPEED_STEP, SPEEDS - 1).astype(np.intp)
        speeds[cells, bins] = weight
        hour_weight = weight / max(self.watched_s / 60, 1) if self.has_alarmed else 1
        motion = MotionHistograms(
            speeds,
            self._headings * weight,
            self._hours_watched_s,
            self._hours_active_s * hour_weight,
            self._peaks(MOVEMENT_CUES, known.histograms.peak_statistics, len(cells) > 0, is_ready),
        )
        rows = (row[None] for row in self._embeddings.values() if not self.has_alarmed)
        embeddings = stack_embeddings(*rows)
        peaks = self._peaks(
            [APPEARANCE], known.gallery.peak_statistics, bool(self._embeddings), is_ready
        )
        gallery = Gallery(embeddings, np.ones(len(embeddings)), peaks)
        peaks = self._peaks([KIND], known.kinds.peak_statistics, bool(self._kinds.any()), is_ready)
        return SceneStatistics(motion, gallery, kinds=KindHistograms(self._kinds * weight, peaks))

    def _peaks(
        self, cues: Sequence[Cue], before: PeakStatistics, is_active: bool, is_ready: bool
    ) -> PeakStatistics:
        peaks = np.zeros((len(cues), PEAK_BINS))
        for row, cue in zip(peaks, cues, strict=True):
            if cue in self.peaks:
                row[cue.bin_of(self.peaks[cue])] = before.weight
        exposure_s = self.watched_s * before.weight
        return PeakStatistics(peaks, exposure_s, float(is_active), self.watched_s, is_ready)


class AnomalyScorer:
    def __init__(
        self, model: SceneModel, false_alarms_per_day: float, all_normal: bool = False
    ) -> None:
        """With `all_normal` it takes whatever it is shown as normal, and raises no alarm."""
        self._model = model
        self._false_alarms_per_day = false_alarms_per_day
        self._all_normal = all_normal
        self._window = UpdateWindow()
        self._filters: list[ScoreFilter] = []
        self._thresholds: Thresholds | None = None
        self.margin = -math.inf
        """How far the last sample's most unusual cue was above its threshold."""
        self.ongoing = frozenset[str]()
        """Ids of incidents that were marked normal but are still followed, so must still alarm."""

    @property
    def thresholds(self) -> Thresholds:
        known, last = self._model.known, self._thresholds
        if last is None or last.known is not known or last.ongoing != self.ongoing:
            last = self._thresholds = Thresholds(
                known, self._false_alarms_per_day, last, self.ongoing
            )
        return last

    def step(self, sample: Features) -> list[Alarm]:
        if sample.new_view:
            self._model.reset()
            self._window = UpdateWindow()
        if not sample.step_s or not self._filters:
            self._begin_stream(sample.time_s)
        if sample.is_trusted:
            self._window.add_time(sample.step_s, sample.hour)

        self.margin = -math.inf
        has_movers = len(sample.places) or sample.embeddings or sample.kinds
        scores = self._score(sample) if has_movers else None
        alarms = [
            alarm
            for filtered in self._filters
            if (alarm := self._update_filter(filtered, sample, scores))
        ]
        if self._is_window_over(sample.time_s):
            self.finish_window()
        return alarms

    def finish_window(self) -> None:
        if self._window.watched_s or self._all_normal:
            self._model.add(self._window.statistics(self._model.known, is_ready=self._all_normal))
            self._window = UpdateWindow()

    def _begin_stream(self, time_s: float) -> None:
        """Whatever is in view was moving before, so speed starts at an ordinary value."""
        self.finish_window()
        scales = self.thresholds.scales
        self._filters = [
            *(
                ScoreFilter(cue, scales[cue].ordinary if cue.label == "speed" else 0.0, time_s)
                for cue in MOVEMENT_CUES
            ),
            *(TrackScoreFilter(cue, time_s) for cue in TRACK_CUES),
        ]

    def _score(self, sample: Features) -> RawScores:
        scores = RawScores(sample, self.thresholds)
        if sample.is_trusted:
            self._window.add(scores)
        return scores

    def _update_filter(
        self, filtered: ScoreFilter, sample: Features, scores: RawScores | None
    ) -> Alarm | None:
        cue, window = filtered.cue, self._window
        values = scores.values.get(cue.label) if scores else None
        if values is not None or not filtered.is_zero:
            filtered.update(sample, scores)
        if not filtered.value:
            filtered.low_s, filtered.is_alarming = sample.time_s, False
            return None

        thresholds = self.thresholds
        scale = thresholds.scales[cue]
        level = scale.level(filtered.value)
        if level < RAISED_LEVEL:
            filtered.low_s, filtered.is_alarming = sample.time_s, False
        recorded = filtered.value
        if cue in thresholds.ready and not self._all_normal:
            self.margin = max(self.margin, (level - 1) * cue.steepness)
            recorded = min(recorded, scale.value(MAX_RECORDED_LEVEL))
            if level >= 1 and sample.is_trusted:
                filtered.is_alarming = window.has_alarmed = True
        if values is not None and sample.is_trusted:
            window.peaks[cue] = max(window.peaks.get(cue, 0.0), recorded)

        min_value = scale.value(RAISED_LEVEL)
        if filtered.is_alarming and scores and values is not None and values.max() >= min_value:
            return _alarm(cue, scores, min_value, level, filtered.low_s)
        return None

    def _is_window_over(self, time_s: float) -> bool:
        window = self._window
        if window.active_since_s is None:
            return window.watched_s >= EMPTY_WINDOW_S
        length_s = window.watched_s - window.active_since_s
        if length_s < WINDOW_S:
            return False
        if any(filtered.is_alarming for filtered in self._filters):
            return length_s >= MAX_ALARM_WINDOW_S
        are_all_low = all(filtered.low_s == time_s for filtered in self._filters)
        return length_s >= MAX_RAISED_WINDOW_S or are_all_low
