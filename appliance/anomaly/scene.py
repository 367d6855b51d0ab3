"""Judges each sample by what is known, and then learns from it."""

import math

from appliance.anomaly.alarm import Alarm, describe
from appliance.anomaly.cues import APPEARANCE, MOVEMENT_CUES
from appliance.anomaly.gauges import Gauge, TrackGauge
from appliance.anomaly.lesson import Lesson
from appliance.anomaly.memory import Memory
from appliance.anomaly.reading import Reading
from appliance.anomaly.sample import Sample
from appliance.anomaly.standards import Standards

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


class Scene:
    def __init__(self, memory: Memory, alarms_a_day: float, all_normal: bool = False) -> None:
        """With `all_normal` it takes whatever it is shown as normal, and raises no alarm."""
        self._memory = memory
        self._alarms_a_day = alarms_a_day
        self._all_normal = all_normal
        self._lesson = Lesson()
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

    def step(self, sample: Sample) -> list[Alarm]:
        if sample.new_view:
            self._memory.forget()
            self._lesson = Lesson()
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
            self._lesson = Lesson()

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

    def _read(self, sample: Sample) -> Reading:
        reading = Reading(sample, self.standards)
        if sample.trusted:
            self._lesson.add(reading)
        return reading

    def _judge(self, gauge: Gauge, sample: Sample, reading: Reading | None) -> Alarm | None:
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
            return length_s >= LONGEST_INCIDENT_S
        return length_s >= LONGEST_STIR_S or all(gauge.calm_s == time_s for gauge in self._gauges)
