"""Reports what is unusual for this camera, as one event however many cues it trips."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from appliance.anomaly.cues import APPEARANCE
from appliance.anomaly.features import FeatureExtractor, Features
from appliance.anomaly.model import SceneModel, SceneStatistics, Signature
from appliance.anomaly.scorer import Alarm, AnomalyScorer
from appliance.anomaly.thresholds import Overlay, overlay
from appliance.events import Event, Kind
from appliance.geometry import Box
from appliance.observation import Observation, Prediction, Track
from appliance.rules.base import NO_FINDINGS, Finding, RuleResult

# A track is what alarmed if it holds most of the alarm's box and is not a crowd around it.
MIN_SHARE_IN_TRACK = 0.5
MAX_TRACK = 6.0
GONE_S = 0.8
# An incident that is marked normal is followed to its end, so that its whole path is learnt. One
# that does not end is cut off after this long, or it would swallow every later alarm of its cue.
MAX_FOLLOW_S = 60.0
# Its box stands for its subject for this long after an alarm. Later, it could be anyone's place.
FRESH_BOX_S = 1.0


@dataclass
class _Incident:
    finding: Finding
    """Its label and reason are those of the first cue to alarm."""
    likeness: Signature = field(default_factory=Signature)
    until_s: dict[str, float] = field(default_factory=dict)
    """For each label that belongs to it, until when."""
    odd_track: int | None = None
    """The one whose look alarmed."""
    event_id: str | None = None
    alarmed_s: float = -math.inf
    followed_until_s: float = math.inf


class AnomalyRule:
    def __init__(self, memory: SceneModel, false_alarms_per_day: float) -> None:
        self._memory = memory
        self._sampler = FeatureExtractor()
        self._scene = AnomalyScorer(memory, false_alarms_per_day)
        self._incidents: list[_Incident] = []
        self._alarms = 0
        self._report = NO_FINDINGS

    @property
    def progress(self) -> float:
        """0 to 1. Nothing is reported before 1."""
        return self._memory.known.habits.experience.progress

    @property
    def score(self) -> float | None:
        """How unusual the last frame was, from 0 up; an alarm starts at 1. None until learnt."""
        return math.exp(self._scene.margin) if self.progress == 1 else None

    def overlay(self) -> Overlay:
        """Safe from any thread."""
        return overlay(self._memory.known.habits)

    def observe(self, observation: Observation) -> RuleResult:
        if sample := self._sampler.sample(observation):
            self._report = self.judge(sample, observation.tracks, observation.predictions)
        return self._report

    def judge(
        self, sample: Features, tracks: Sequence[Track], predictions: Mapping[int, Prediction]
    ) -> RuleResult:
        if sample.new_view:
            self._incidents = []
        self._scene.ongoing = frozenset(
            each.event_id for each in self._incidents if each.event_id and each.likeness.pardoned
        )
        for alarm in sorted(self._scene.step(sample), key=lambda alarm: -alarm.level):
            track = _track_at(alarm.box, tracks)
            seen = predictions.get(track.id) if track else None
            self._take(alarm, sample.time_s, track, seen.kind if seen else None)
        if not self._incidents:
            return NO_FINDINGS
        in_view = {track.id for track in tracks if not track.hidden}
        for incident in list(self._incidents):
            # A look is waited for only because the model sees tracks by turns.
            if incident.odd_track is not None and incident.odd_track not in in_view:
                label, incident.odd_track = APPEARANCE.label, None
                incident.until_s[label] = min(incident.until_s[label], sample.time_s + GONE_S)
            if sample.time_s > min(max(incident.until_s.values()), incident.followed_until_s):
                self._incidents.remove(incident)
                self._remember(incident)
        return RuleResult([each.finding for each in self._incidents if not each.likeness.pardoned])

    def note(self, events: Iterable[Event]) -> None:
        """Learns the ids that its findings were given, which feedback will name."""
        for event in events:
            for incident in self._incidents:
                finding = incident.finding
                if (event.type, event.phase, event.box) == ("anomaly", "start", finding.box):
                    incident.event_id = event.id
                    self._remember(incident)

    def mark_normal(self, event_id: str) -> bool:
        """Suppresses the rest of an event, and similar ones. False if the event is not known."""
        for incident in self._incidents:
            if incident.event_id == event_id:
                incident.likeness = replace(incident.likeness, pardoned=True)
                incident.followed_until_s = incident.alarmed_s + MAX_FOLLOW_S
                self._remember(incident)
                return True
        if likeness := self._memory.known.incidents.get(event_id):
            self._memory.add(
                SceneStatistics(incidents={event_id: replace(likeness, pardoned=True)})
            )
        return likeness is not None

    def _take(self, alarm: Alarm, time_s: float, track: Track | None, kind: Kind | None) -> None:
        box = Box.around([alarm.box, track.box]) if track else alarm.box
        incident = self._incident_of(alarm.cue.label, box, time_s)
        self._alarms += 1
        finding = Finding(
            type="anomaly",
            key=incident.finding.key if incident else self._alarms,
            label=alarm.cue.label,
            since_s=alarm.since_s,
            score=alarm.level / (1 + alarm.level),
            reason=alarm.reason,
            kind=kind,
            track=track.id if track else None,
            box=box,
        )
        if incident is None:
            self._incidents.append(incident := _Incident(finding))
        elif finding.label == incident.finding.label:
            incident.finding = finding
        else:
            incident.finding = replace(incident.finding, box=box)
        incident.alarmed_s = time_s
        incident.until_s[finding.label] = time_s + alarm.cue.release_s
        if alarm.cue is APPEARANCE:
            incident.odd_track = finding.track
        incident.likeness |= alarm.likeness

    def _incident_of(self, label: str, box: Box, time_s: float) -> _Incident | None:
        same_cue = (
            each for each in self._incidents if time_s <= each.until_s.get(label, -math.inf)
        )
        same_place = (
            each
            for each in self._incidents
            if each.finding.box
            and each.finding.box.shared_area(box)
            and (not each.likeness.pardoned or time_s - each.alarmed_s <= FRESH_BOX_S)
        )
        return next(itertools.chain(same_cue, same_place), None)

    def _remember(self, incident: _Incident) -> None:
        if incident.event_id:
            self._memory.add(SceneStatistics(incidents={incident.event_id: incident.likeness}))


def _track_at(box: Box, tracks: Iterable[Track]) -> Track | None:
    fitting = (
        track
        for track in tracks
        if track.box.shared_area(box) >= MIN_SHARE_IN_TRACK * box.area
        and track.box.area <= MAX_TRACK * box.area
    )
    return max(fitting, key=lambda track: track.box.iou(box), default=None)
