"""Judges each sample by what is known, and then learns from it.

A few seconds of watching, held back until it is known whether they were normal.

Says where an unusual reading is, and what is unusual about it.

Running means of each cue's values: what is unusual must also last.

One sample, measured against what is usual.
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
    MOVEMENT_CUES,
    PEAK_BINS,
    ROWS,
    SPEED_STEP,
    SPEEDS,
    Cue,
    Experience,
    Floats,
    Mask,
    cells_of,
    headings_of,
    paces_of,
)
from appliance.anomaly.features import Features
from appliance.anomaly.model import (
    Gallery,
    Habits,
    SceneModel,
    SceneStatistics,
    Signature,
    marks_at,
    stacked,
)
from appliance.anomaly.thresholds import Standards
from appliance.geometry import Box

# The speed cue counts from this far below a cell's top pace.
EASY_PACE = 0.5
# Something this far below the median pace is shuffling, and has no heading to speak of.
SHUFFLING_PACE = 0.7


class Reading:
    def __init__(self, sample: Features, standards: Standards) -> None:
        self.sample = sample
        self.cells = cells_of(sample.places)
        self.headings = headings_of(sample.velocities)
        self.paces = paces_of(sample.velocities)
        self.above_median: Floats = self.paces - standards.usual.middle_pace[self.cells]
        self.values: dict[str, Floats] = {}
        """For each label that has anything to judge, 0 or more for each point or each look."""
        if len(self.cells):
            self._judge_movement(standards)
        if sample.looks:
            self._judge_looks(standards.known.gallery.looks, standards.pardons.looks)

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

    def _judge_movement(self, standards: Standards) -> None:
        cells, hour, usual = self.cells, self.sample.hour, standards.usual
        travelling = self.above_median > -SHUFFLING_PACE
        self.values["speed"] = np.maximum(self.paces - usual.top_pace[cells] + EASY_PACE, 0)
        self.values["direction"] = usual.direction[cells, self.headings] * travelling
        self.values["place"] = usual.place[cells]
        if hour is not None and standards.hours[hour]:
            self.values["hour"] = np.full(len(cells), standards.hours[hour])
        for label, values in self.values.items():
            if (limits := standards.pardons.limits.get(label)) is not None:
                values *= values > limits[cells, hour if label == "hour" else self.headings]

    def _judge_looks(self, *familiar: Floats) -> None:
        """The distance to the nearest familiar look."""
        looks = np.stack([look.embedding for look in self.sample.looks])
        if likest := [(each @ looks.T).max(axis=0) for each in familiar if len(each)]:
            self.values["appearance"] = np.sqrt(np.maximum(2 - 2 * np.max(likest, axis=0), 0))


# No single sample, however wild or late, makes more than this share of a rise.
MAX_RISE = 0.4
# A mean falls in this share of the time that it takes to rise: what has gone is not unusual.
FALL_SHARE = 0.35
# A mean this small is as good as none.
AT_REST = 0.01
# A track's look is judged again at least this often, or its mean starts afresh.
LOOK_LASTS_S = 3.0
# It counts for only this long after it was seen, since the track may have left.
LOOK_COUNTS_S = 0.3


class Gauge:
    """Follows the highest value in view, wherever it is."""

    def __init__(self, cue: Cue, value: float, time_s: float) -> None:
        self.cue = cue
        self.value = self._quick = self._slow = value
        self.calm_s = time_s
        """When nothing was last building up."""
        self.alarming = False

    @property
    def is_at_rest(self) -> bool:
        return not (self.value or self._quick or self._slow)

    def update(self, sample: Features, reading: Reading | None) -> None:
        cue, highest = self.cue, reading.highest(self.cue) if reading else 0.0
        quick_s = cue.persistence_s if highest > self._quick else cue.persistence_s * FALL_SHARE
        self._quick = _towards(self._quick, highest, sample.step_s / quick_s)
        self._slow = _towards(
            self._slow, highest, sample.step_s / (cue.lasting_s or cue.persistence_s)
        )
        self.value = min(self._quick, self._slow)


class TrackGauge(Gauge):
    """Keeps a mean for each track, since in a crowd the model sees them by turns."""

    def __init__(self, cue: Cue, time_s: float) -> None:
        super().__init__(cue, 0.0, time_s)
        self._means: dict[int, tuple[float, float]] = {}

    def update(self, sample: Features, reading: Reading | None) -> None:
        time_s = sample.time_s
        means = {key: kept for key, kept in self._means.items() if time_s - kept[1] <= LOOK_LASTS_S}
        if reading and (values := reading.values.get(self.cue.label)) is not None:
            for look, value in zip(sample.looks, values.tolist(), strict=True):
                mean, seen_s = means.get(look.track, (0.0, time_s - LOOK_LASTS_S))
                means[look.track] = (
                    _towards(mean, value, (time_s - seen_s) / self.cue.persistence_s),
                    time_s,
                )
        self._means = means
        fresh = (mean for mean, seen_s in means.values() if time_s - seen_s <= LOOK_COUNTS_S)
        self.value = max(fresh, default=0.0)


def _towards(mean: float, value: float, time_constants: float) -> float:
    share = 1 - math.exp(-time_constants)
    if value > mean:
        return mean + min(share, MAX_RISE) * (value - mean)
    mean += share * (value - mean)
    return mean if mean > AT_REST else 0.0


# This many separate unusual things at once are a crowd, and share one box.
CROWD = 3
# Points lie inside a body's outline.
BOX_MARGIN = 0.015

_WAYS = ("right", "down-right", "down", "down-left", "left", "up-left", "up", "up-right")


@dataclass(frozen=True, eq=False)
class Alarm:
    cue: Cue
    level: float
    since_s: float
    box: Box
    reason: str
    likeness: Signature


def describe(cue: Cue, reading: Reading, least: float, level: float, since_s: float) -> Alarm:
    """`least` is the value from which a point belongs to what is unusual."""
    values = reading.values[cue.label]
    peak = int(values.argmax())
    if cue.label == "appearance":
        look = reading.sample.looks[peak]
        reason = "looks unlike anything that usually moves here"
        return Alarm(cue, level, since_s, look.box, reason, Signature(looks=look.embedding[None]))

    unusual = values >= least
    chosen, is_crowd = _group(reading, unusual, peak)
    places = reading.sample.places[chosen]
    (left, top), (right, bottom) = places.min(axis=0) - BOX_MARGIN, places.max(axis=0) + BOX_MARGIN
    box = Box(float(left), float(top), float(right - left), float(bottom - top))
    reason = _reason(cue, reading, peak)
    if is_crowd and cue.label != "hour":
        reason = f"several things are {reason}"
    return Alarm(cue, level, since_s, box, reason, _likeness(cue.label, reading, unusual))


def _group(reading: Reading, unusual: Mask, peak: int) -> tuple[Mask, bool]:
    """The unusual points that adjoin the peak, or all of them in a crowd."""
    grid = np.zeros(CELLS, np.uint8)
    grid[reading.cells[unusual]] = 1
    labels_with_background, labels = cv2.connectedComponents(grid.reshape(ROWS, COLUMNS))
    if labels_with_background > CROWD:
        return unusual, True
    groups = labels.ravel()[reading.cells]
    return unusual & (groups == groups[peak]), False


def _reason(cue: Cue, reading: Reading, peak: int) -> str:
    if cue.label == "speed":
        times = math.exp(reading.above_median[peak])
        return f"moving {times:.1f} times faster than is usual here"
    times = float(f"{math.exp(reading.values[cue.label][peak]):.2g}")
    if cue.label == "direction":
        way = _WAYS[reading.headings[peak]]
        return f"heading {way}, as only about 1 in {times:,.0f} movements here does"
    if cue.label == "place":
        return f"moving in a place that sees only about 1 in {times:,.0f} of the movements in view"
    hour = reading.sample.hour
    return f"moving in the hour from {hour:02}:00, usually {times:,.0f} times quieter than average"


def _likeness(label: str, reading: Reading, unusual: Mask) -> Signature:
    bins = reading.sample.hour or 0 if label == "hour" else reading.headings[unusual]
    excess = float(reading.values[label].max()) if label == "speed" else 0.0
    return Signature(marks_at(label, reading.cells[unusual], bins), excess)


# An incident is learnt, once it is over, as this much of a visit: only what recurs gets normal.
INCIDENT_WEIGHT = 0.05
MAX_LOOKS = 8


class UpdateWindow:
    def __init__(self) -> None:
        self.watched_s = 0.0
        self.active_since_s: float | None = None
        """On the clock of `watched_s`."""
        self.alarmed = False
        self.peaks: dict[Cue, float] = {}
        self._top_paces = np.full(CELLS, -1, np.float32)
        self._headings = np.zeros((CELLS, HEADINGS))
        self._hours_watched_s = np.zeros(HOURS)
        self._hours_active_s = np.zeros(HOURS)
        self._looks: dict[int, Floats] = {}

    def watch(self, step_s: float, hour: int | None) -> None:
        self.watched_s += step_s
        if hour is not None:
            self._hours_watched_s[hour] += step_s

    def add(self, reading: Reading) -> None:
        sample = reading.sample
        if self.active_since_s is None:
            self.active_since_s = self.watched_s
        np.maximum.at(self._top_paces, reading.cells, reading.paces)
        self._headings[reading.cells, reading.headings] = 1
        if sample.hour is not None and len(reading.cells):
            self._hours_active_s[sample.hour] += sample.step_s
        for look in sample.looks:
            if len(self._looks) < MAX_LOOKS or look.track in self._looks:
                self._looks[look.track] = look.embedding

    def learnt(self, known: SceneStatistics, vouched: bool) -> SceneStatistics:
        weight = INCIDENT_WEIGHT if self.alarmed else 1.0
        cells = np.flatnonzero(self._top_paces >= 0)
        speeds = np.zeros((CELLS, SPEEDS))
        bins = np.minimum(self._top_paces[cells] / SPEED_STEP, SPEEDS - 1).astype(np.intp)
        speeds[cells, bins] = weight
        habits = Habits(
            speeds,
            self._headings * weight,
            self._hours_watched_s,
            self._hours_active_s * (weight / max(self.watched_s / 60, 1) if self.alarmed else 1),
            self._experience(MOVEMENT_CUES, known.habits.experience, len(cells) > 0, vouched),
        )
        looks = stacked(*(look[None] for look in self._looks.values() if not self.alarmed))
        experience = self._experience(
            [APPEARANCE], known.gallery.experience, bool(self._looks), vouched
        )
        return SceneStatistics(habits, Gallery(looks, np.ones(len(looks)), experience))

    def _experience(
        self, cues: Sequence[Cue], before: Experience, active: bool, vouched: bool
    ) -> Experience:
        peaks = np.zeros((len(cues), PEAK_BINS))
        for row, cue in zip(peaks, cues, strict=True):
            if cue in self.peaks:
                row[cue.bin_of(self.peaks[cue])] = before.weight
        exposure_s = self.watched_s * before.weight
        return Experience(peaks, exposure_s, float(active), self.watched_s, vouched)


# A lesson is about one passage through a cell. It is drawn out while something is building up
# or alarming, so that one happening is one lesson and cannot teach that it is normal itself.
LESSON_S = 4.0
EMPTY_LESSON_S = 60.0
MAX_STIR_S = 20.0
MAX_INCIDENT_S = 3600.0
# An alarm starts at level 1, is traced back to this level, and lasts until it falls below it.
STIR_LEVEL = 0.5
# An alarm's peak is recorded as no more than this, so that real incidents lift thresholds little.
HIGHEST_RECORDED_LEVEL = 1.2


class AnomalyScorer:
    def __init__(self, memory: SceneModel, alarms_a_day: float, all_normal: bool = False) -> None:
        """With `all_normal` it takes whatever it is shown as normal, and raises no alarm."""
        self._memory = memory
        self._alarms_a_day = alarms_a_day
        self._all_normal = all_normal
        self._lesson = UpdateWindow()
        self._gauges: list[Gauge] = []
        self._standards: Standards | None = None
        self.margin = -math.inf
        """How far the last sample's most unusual cue was above its threshold."""
        self.ongoing = frozenset[str]()
        """Ids of incidents that were marked normal but are still followed, so must still alarm."""

    @property
    def standards(self) -> Standards:
        known, last = self._memory.known, self._standards
        if last is None or last.known is not known or last.ongoing != self.ongoing:
            last = self._standards = Standards(known, self._alarms_a_day, last, self.ongoing)
        return last

    def step(self, sample: Features) -> list[Alarm]:
        if sample.new_view:
            self._memory.forget()
            self._lesson = UpdateWindow()
        if not sample.step_s or not self._gauges:
            self._begin_stream(sample.time_s)
        if sample.trusted:
            self._lesson.watch(sample.step_s, sample.hour)

        self.margin = -math.inf
        reading = self._read(sample) if len(sample.places) or sample.looks else None
        alarms = [alarm for gauge in self._gauges if (alarm := self._judge(gauge, sample, reading))]
        if self._lesson_is_over(sample.time_s):
            self.finish_lesson()
        return alarms

    def finish_lesson(self) -> None:
        if self._lesson.watched_s or self._all_normal:
            self._memory.add(self._lesson.learnt(self._memory.known, vouched=self._all_normal))
            self._lesson = UpdateWindow()

    def _begin_stream(self, time_s: float) -> None:
        """Whatever is in view was moving before, so speed starts at an ordinary value."""
        self.finish_lesson()
        scales = self.standards.scales
        self._gauges = [
            *(
                Gauge(cue, scales[cue].ordinary if cue.label == "speed" else 0.0, time_s)
                for cue in MOVEMENT_CUES
            ),
            TrackGauge(APPEARANCE, time_s),
        ]

    def _read(self, sample: Features) -> Reading:
        reading = Reading(sample, self.standards)
        if sample.trusted:
            self._lesson.add(reading)
        return reading

    def _judge(self, gauge: Gauge, sample: Features, reading: Reading | None) -> Alarm | None:
        cue, lesson = gauge.cue, self._lesson
        values = reading.values.get(cue.label) if reading else None
        if values is not None or not gauge.is_at_rest:
            gauge.update(sample, reading)
        if not gauge.value:
            gauge.calm_s, gauge.alarming = sample.time_s, False
            return None

        standards = self.standards
        scale = standards.scales[cue]
        level = scale.level(gauge.value)
        if level < STIR_LEVEL:
            gauge.calm_s, gauge.alarming = sample.time_s, False
        recorded = gauge.value
        if cue in standards.ready and not self._all_normal:
            self.margin = max(self.margin, (level - 1) * cue.steepness)
            recorded = min(recorded, scale.value(HIGHEST_RECORDED_LEVEL))
            if level >= 1 and sample.trusted:
                gauge.alarming = lesson.alarmed = True
        if values is not None and sample.trusted:
            lesson.peaks[cue] = max(lesson.peaks.get(cue, 0.0), recorded)

        least = scale.value(STIR_LEVEL)
        if gauge.alarming and reading and values is not None and values.max() >= least:
            return describe(cue, reading, least, level, gauge.calm_s)
        return None

    def _lesson_is_over(self, time_s: float) -> bool:
        lesson = self._lesson
        if lesson.active_since_s is None:
            return lesson.watched_s >= EMPTY_LESSON_S
        length_s = lesson.watched_s - lesson.active_since_s
        if length_s < LESSON_S:
            return False
        if any(gauge.alarming for gauge in self._gauges):
            return length_s >= MAX_INCIDENT_S
        return length_s >= MAX_STIR_S or all(gauge.calm_s == time_s for gauge in self._gauges)
