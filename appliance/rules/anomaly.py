"""The anomaly rule: groups the scorer's alarms into incidents, and takes users' feedback.

An incident is one event, however many cues alarm during it.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from appliance.anomaly.cues import TRACK_CUES
from appliance.anomaly.features import FeatureExtractor, Features
from appliance.anomaly.model import SceneModel, SceneStatistics, Signature
from appliance.anomaly.scorer import Alarm, AnomalyScorer
from appliance.anomaly.thresholds import Overlay, overlay
from appliance.events import Event, Kind
from appliance.geometry import Box
from appliance.observation import Observation, Track
from appliance.rules.base import NO_FINDINGS, Finding, RuleResult

# An alarm belongs to a track whose box holds most of the alarm's, and is no crowd around it.
MIN_SHARE_IN_TRACK = 0.5
MAX_TRACK_AREA_RATIO = 6.0
# An alarm on a track's appearance or kind ends this long after the track was last seen, if that
# was this near to the picture's edge. One that is lost further in may return as another track.
GONE_S = 0.8
EDGE_MARGIN = 0.03
# An incident that is marked normal is followed to its end, so that its whole path is learnt. One
# that does not end is cut off after this long, or it would absorb every later alarm of its cue.
MAX_FOLLOW_S = 60.0
# Its box locates its subject for this long after an alarm. Later, anyone may be there.
FRESH_BOX_S = 1.0


@dataclass
class _Incident:
    finding: Finding
    """Its label and reason are those of the first cue to alarm."""
    signature: Signature = field(default_factory=Signature)
    until_s: dict[str, float] = field(default_factory=dict)
    """For each label that belongs to it, until when."""
    tracks: dict[str, Track] = field(default_factory=dict)
    """For the labels of `TRACK_CUES`, the track that last alarmed, as it was last seen."""
    event_id: str | None = None
    alarmed_s: float = -math.inf
    followed_until_s: float = math.inf


class AnomalyRule:
    def __init__(self, model: SceneModel, false_alarms_per_day: float) -> None:
        self._model = model
        self._extractor = FeatureExtractor()
        self._scorer = AnomalyScorer(model, false_alarms_per_day)
        self._incidents: list[_Incident] = []
        self._alarm_count = 0
        self._result = NO_FINDINGS

    @property
    def progress(self) -> float:
        """0 to 1. Nothing is reported before 1."""
        return self._model.known.histograms.peak_statistics.progress

    @property
    def score(self) -> float | None:
        """How unusual the last frame was, from 0 up; an alarm starts at 1. None until learnt."""
        return math.exp(self._scorer.margin) if self.progress == 1 else None

    def overlay(self) -> Overlay:
        """Safe from any thread."""
        return overlay(self._model.known.histograms)

    def observe(self, observation: Observation) -> RuleResult:
        if sample := self._extractor.sample(observation):
            self._result = self.score_sample(sample, observation.tracks)
        return self._result

    def score_sample(self, sample: Features, tracks: Sequence[Track]) -> RuleResult:
        """Scores one sample and updates the incidents."""
        if sample.new_view:
            self._incidents = []
        self._scorer.ongoing = frozenset(
            each.event_id for each in self._incidents if each.event_id and each.signature.is_normal
        )
        for alarm in sorted(self._scorer.step(sample), key=lambda alarm: -alarm.level):
            track = _track_at(alarm.box, tracks)
            self._add_alarm(alarm, sample.time_s, track, track.kind if track else None)
        if not self._incidents:
            return NO_FINDINGS
        in_view = {track.id: track for track in tracks if not track.hidden}
        gone_s = sample.time_s - sample.step_s + GONE_S
        for incident in list(self._incidents):
            # These cues have long release times only because the models see tracks by turns.
            for label, track in incident.tracks.items():
                if track.id in in_view:
                    incident.tracks[label] = in_view[track.id]
                elif _is_at_edge(track.box):
                    incident.until_s[label] = min(incident.until_s[label], gone_s)
            if sample.time_s > min(max(incident.until_s.values()), incident.followed_until_s):
                self._incidents.remove(incident)
                self._store_signature(incident)
        return RuleResult(
            [each.finding for each in self._incidents if not each.signature.is_normal]
        )

    def record_event_ids(self, events: Iterable[Event]) -> None:
        """Records the event ids that its findings were given, which feedback will name."""
        for event in events:
            for incident in self._incidents:
                finding = incident.finding
                if (event.type, event.phase, event.box) == ("anomaly", "start", finding.box):
                    incident.event_id = event.id
                    self._store_signature(incident)

    def mark_normal(self, event_id: str) -> bool:
        """Suppresses the rest of an event, and similar ones. False if the event is not known."""
        for incident in self._incidents:
            if incident.event_id == event_id:
                incident.signature = replace(incident.signature, is_normal=True)
                incident.followed_until_s = incident.alarmed_s + MAX_FOLLOW_S
                self._model.add(SceneStatistics(incidents={event_id: incident.signature}))
                return True
        if signature := self._model.known.incidents.get(event_id):
            self._model.add(
                SceneStatistics(incidents={event_id: replace(signature, is_normal=True)})
            )
        return signature is not None

    def _add_alarm(
        self, alarm: Alarm, time_s: float, track: Track | None, kind: Kind | None
    ) -> None:
        box = Box.around([alarm.box, track.box]) if track else alarm.box
        incident = self._matching_incident(alarm.cue.label, box, time_s)
        self._alarm_count += 1
        finding = Finding(
            type="anomaly",
            key=incident.finding.key if incident else self._alarm_count,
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
        if alarm.cue in TRACK_CUES:
            incident.tracks.pop(finding.label, None)
            if track:
                incident.tracks[finding.label] = track
        incident.signature |= alarm.signature

    def _matching_incident(self, label: str, box: Box, time_s: float) -> _Incident | None:
        same_cue = (
            each for each in self._incidents if time_s <= each.until_s.get(label, -math.inf)
        )
        same_place = (
            each
            for each in self._incidents
            if each.finding.box
            and each.finding.box.shared_area(box)
            and (not each.signature.is_normal or time_s - each.alarmed_s <= FRESH_BOX_S)
        )
        return next(itertools.chain(same_cue, same_place), None)

    def _store_signature(self, incident: _Incident) -> None:
        """Whether it is normal is as the model has it, where a mark may have been undone."""
        if incident.event_id:
            known = self._model.known.incidents.get(incident.event_id, incident.signature)
            signature = replace(incident.signature, is_normal=known.is_normal)
            self._model.add(SceneStatistics(incidents={incident.event_id: signature}))


def _is_at_edge(box: Box) -> bool:
    return min(box.left, box.top, 1 - box.right, 1 - box.bottom) <= EDGE_MARGIN


def _track_at(box: Box, tracks: Iterable[Track]) -> Track | None:
    fitting = (
        track
        for track in tracks
        if track.box.shared_area(box) >= MIN_SHARE_IN_TRACK * box.area
        and track.box.area <= MAX_TRACK_AREA_RATIO * box.area
    )
    return max(fitting, key=lambda track: track.box.iou(box), default=None)
