"""Judges each sample by what is known, and then learns from it."""

import math
from dataclasses import dataclass

from appliance.anomaly.alarm import Alarm, describe
from appliance.anomaly.cues import APPEARANCE, CUES, MOVEMENT_CUES, Cue, Scale
from appliance.anomaly.lesson import Lesson
from appliance.anomaly.likeness import Pardons
from appliance.anomaly.memory import Knowledge, Memory
from appliance.anomaly.reading import Reading
from appliance.anomaly.sample import Sample
from appliance.anomaly.usual import Usual, hour_surprises

# A lesson is about one passage through a cell. It is drawn out while something is building up
# or alarming, so that one happening is one lesson and cannot teach that it is normal itself.
LESSON_S = 4.0
EMPTY_LESSON_S = 60.0
LONGEST_STIR_S = 20.0
LONGEST_INCIDENT_S = 3600.0
# An alarm starts at level 1, is traced back to this level, and lasts until it falls below it.
STIR_LEVEL = 0.5
# An alarm's peak is recorded as no more than this, so that real incidents lift thresholds little.
HIGHEST_RECORDED_LEVEL = 1.2
# A track's look is judged again at least this often, or it no longer counts.
LOOK_LASTS_S = 1.0
# No single sample, however wild or late, makes more than this share of a running mean.
LARGEST_SHARE = 0.4


@dataclass
class _Gauge:
    value: float = 0.0
    calm_s: float = 0.0
    """When it was last below the stir level."""
    alarming: bool = False


class Scene:
    def __init__(self, memory: Memory, alarms_a_day: float, all_normal: bool = False) -> None:
        """With `all_normal` it takes whatever it is shown as normal, and raises no alarm."""
        self._memory = memory
        self._alarms_a_day = alarms_a_day
        self._all_normal = all_normal
        self._lesson = Lesson()
        self._gauges = {cue: _Gauge() for cue in CUES}
        self._strangeness: dict[int, tuple[float, float]] = {}
        self._tables: _Tables | None = None
        self.level = -math.inf
        """Of the last sample's most unusual cue: 0 is an ordinary peak, and 1 alarms."""

    def step(self, sample: Sample) -> list[Alarm]:
        if sample.new_view:
            self._memory.forget()
            self._lesson = Lesson()
        if not sample.step_s:
            self.finish_lesson()
            self._gauges = {cue: _Gauge(calm_s=sample.time_s) for cue in CUES}
            self._strangeness = {}
        if sample.trusted:
            self._lesson.watch(sample.step_s, sample.hour)

        alarms = self._judge(sample)
        if self._lesson_is_over():
            self.finish_lesson()
        return alarms

    def finish_lesson(self) -> None:
        if self._lesson.watched_s or self._all_normal:
            self._memory.add(self._lesson.learnt(self._memory.known, vouched=self._all_normal))
            self._lesson = Lesson()

    def _judge(self, sample: Sample) -> list[Alarm]:
        self.level = -math.inf
        reading = self._read(sample) if len(sample.places) or sample.looks else None
        alarms = []
        for cue, gauge in self._gauges.items():
            values = reading.values.get(cue) if reading else None
            if values is None and not gauge.value:
                gauge.calm_s = sample.time_s
                continue
            peak = 0.0 if values is None else max(float(values.max()), -cue.least)
            if cue is APPEARANCE:
                gauge.value = self._strangest(sample, reading)
            else:
                gauge.value += _share(sample.step_s, cue, peak > gauge.value) * (peak - gauge.value)
                gauge.value *= abs(gauge.value) > 1e-3 or values is not None
            level = self._settle(cue, gauge, sample)
            tables = self._current_tables()
            least = tables.scales[cue].value(STIR_LEVEL)
            if gauge.alarming and reading and peak >= least:
                alarms.append(describe(cue, reading, tables.usual, least, level, gauge.calm_s))
        return alarms

    def _read(self, sample: Sample) -> Reading:
        tables, reading = self._current_tables(), Reading(sample)
        if len(sample.places):
            reading.judge_movement(tables.usual, tables.hours, tables.pardons)
        if sample.looks:
            reading.judge_looks(tables.known.gallery.looks, tables.pardons)
        if sample.trusted:
            self._lesson.add(reading)
        return reading

    def _strangest(self, sample: Sample, reading: Reading | None) -> float:
        """Each track has a running mean of its own, since the model sees them by turns."""
        time_s = sample.time_s
        if reading and APPEARANCE in reading.values:
            for look, value in zip(sample.looks, reading.values[APPEARANCE].tolist(), strict=True):
                mean, _ = self._strangeness.get(look.track, (0.0, 0.0))
                self._strangeness[look.track] = mean + LARGEST_SHARE * (value - mean), time_s
        self._strangeness = {
            track: (mean, seen_s)
            for track, (mean, seen_s) in self._strangeness.items()
            if time_s - seen_s <= LOOK_LASTS_S
        }
        return max((mean for mean, _ in self._strangeness.values()), default=0.0)

    def _settle(self, cue: Cue, gauge: _Gauge, sample: Sample) -> float:
        """Compares a gauge with its threshold, and notes its peak."""
        tables, lesson = self._current_tables(), self._lesson
        scale = tables.scales[cue]
        level = scale.level(gauge.value)
        judging = cue in tables.ready and not self._all_normal
        if judging:
            self.level = max(self.level, level)
        if level < STIR_LEVEL:
            gauge.calm_s, gauge.alarming = sample.time_s, False
        elif level >= 1 and judging and sample.trusted:
            gauge.alarming = lesson.alarmed = True
        if sample.trusted and lesson.active_since_s is not None:
            value = scale.value(min(level, HIGHEST_RECORDED_LEVEL)) if judging else gauge.value
            lesson.peaks[cue] = max(lesson.peaks.get(cue, 0.0), value)
        self._stirred = self._stirred or level >= STIR_LEVEL
        return level

    def _lesson_is_over(self) -> bool:
        lesson = self._lesson
        stirred, self._stirred = self._stirred, False
        if lesson.active_since_s is None:
            return lesson.watched_s >= EMPTY_LESSON_S
        length_s = lesson.watched_s - lesson.active_since_s
        if any(gauge.alarming for gauge in self._gauges.values()):
            return length_s >= LONGEST_INCIDENT_S
        return length_s >= (LONGEST_STIR_S if stirred else LESSON_S)

    _stirred = False

    def _current_tables(self) -> "_Tables":
        if self._tables is None or self._tables.known is not self._memory.known:
            self._tables = _Tables(self._memory.known, self._alarms_a_day, self._tables)
        return self._tables


class _Tables:
    def __init__(self, known: Knowledge, alarms_a_day: float, earlier: "_Tables | None") -> None:
        self.known = known
        self.usual = Usual(known.habits)
        self.hours = hour_surprises(known.habits)
        same = earlier and earlier.known.incidents is known.incidents
        self.pardons: Pardons = (
            earlier.pardons if earlier and same else Pardons(known.incidents.values())
        )
        self.scales: dict[Cue, Scale] = {}
        self.ready: set[Cue] = set()
        for cues, experience in (
            (MOVEMENT_CUES, known.habits.experience),
            ((APPEARANCE,), known.gallery.experience),
        ):
            for cue, peaks in zip(cues, experience.peaks, strict=True):
                self.scales[cue] = Scale.of(cue, peaks, experience, alarms_a_day)
                if experience.progress == 1:
                    self.ready.add(cue)


def _share(step_s: float, cue: Cue, rising: bool) -> float:
    share = 1 - math.exp(-step_s / cue.persistence_s)
    return min(share, LARGEST_SHARE) if rising else share
