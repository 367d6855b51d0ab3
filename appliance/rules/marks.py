"""Marks: actions that someone has called false alarms, and the filter that quietens repeats.

A movement is a track's samples, each a box and an embedding. It is compared with a mark by the
chamfer similarity: the mean, over its samples, of each one's best match among the mark's.
"""

import math
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from appliance import xyxy
from appliance.events import ROUTINE_ACTIONS, Event
from appliance.geometry import Box
from appliance.observation import Observation, Prediction, Track
from appliance.rules.base import Finding

MAX_MARKS = 100
# How many of each label's latest events can still be marked.
MAX_RECENT = 20
# Long enough to hold a fall and the wait that confirms it.
WINDOW_S = 2.6
# A mark takes in this much of an action that goes on: 20 s.
MAX_SAMPLES = 100
# With fewer, the track has not shown the movement: it began late, or was seldom sampled.
MIN_SAMPLES, MIN_FALL_SAMPLES = 2, 8
# A fall that began longer before its event started is someone lying still.
MAX_FALL_S = 6.0

# Two samples' similarity is their embeddings' cosine, plus this much of their boxes' IoU.
IOU_WEIGHT = 0.1
# Of the matched samples' mean IoU, however alike they look.
MIN_IOU = 0.35
# The place is what counts for a walk or a run. Any other action may matter, and must be closer.
MIN_ROUTINE_SIMILARITY, MIN_SIMILARITY = 0.92, 0.98
# Two real falls on one spot are about as alike as two tries at one exercise, so only a near copy
# is dropped. What tells them apart is getting up: if the marked person did so within
# MAX_BRIEF_S, a fall that is roughly like theirs waits a little longer than they took.
MIN_FALL_SIMILARITY, MIN_BRIEF_FALL_SIMILARITY = 1.035, 0.92
MAX_BRIEF_S = 20.0
WAIT_FACTOR = 1.5

Matrix = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Movement:
    """What an action event was like. Someone who lay still has a box and no samples."""

    label: str
    box: Box
    model: str
    """The hash of the model that made the embeddings."""
    boxes: Matrix = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    """Rows of left, top, right and bottom."""
    embeddings: Matrix = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """Rows of unit length."""
    down_s: float | None = None
    """Of a fall: how soon they were seen to be up again, if that was within `MAX_BRIEF_S`."""

    def similarity(self, mark: "Movement") -> float:
        ious = xyxy.ious(self.boxes.astype(np.float64), mark.boxes.astype(np.float64))
        if ious.max(axis=1).mean() < MIN_IOU:
            return 0.0
        pairs = self.embeddings @ mark.embeddings.T + IOU_WEIGHT * ious
        best = np.arange(len(pairs)), pairs.argmax(axis=1)
        return float(pairs[best].mean()) if ious[best].mean() >= MIN_IOU else 0.0


class _Sample(NamedTuple):
    box: Box
    prediction: Prediction


@dataclass
class _Episode:
    """One finding, for as long as it is reported."""

    finding: Finding
    reported_s: float
    compared_s: float = -math.inf
    """The time of the newest sample that was compared."""
    muted_until_s: float = -math.inf
    event_id: str | None = None
    samples: list[_Sample] = field(default_factory=list)
    """Of its event, once that has started."""


class Marks:
    """Stands between the rules and the event life cycle, and sees only actions."""

    def __init__(self, model: str = "") -> None:
        self.model = model
        self.marked: dict[str, Movement] = {}
        """By event id, oldest first."""
        self.recent: dict[str, Movement] = {}
        """Likewise: the events that can be marked."""
        self._samples: dict[tuple[int, bool], deque[_Sample]] = {}
        """By a track's id, and whether they are of the group that it leads."""
        self._episodes: dict[Hashable, _Episode] = {}

    @property
    def lying_places(self) -> list[Box]:
        """Where someone who lay still was marked normal. They need no model."""
        return [each.box for each in self.marked.values() if not len(each.boxes)]

    def filter(self, findings: list[Finding], observation: Observation) -> list[Finding]:
        """A finding that repeats a mark starts no event. One that has started is left open."""
        if observation.hints.new_view:
            self.marked, self.recent, self._episodes = {}, {}, {}
        if not (observation.predictions or self._samples or self._episodes or findings):
            return findings
        self._add_samples(observation)
        now_s = observation.time_s
        filtered = [self._filter(f, now_s) if f.type == "action" else f for f in findings]
        self._episodes = {
            key: episode
            for key, episode in self._episodes.items()
            if now_s - episode.reported_s <= episode.finding.release_s
        }
        return filtered

    def record(self, events: Iterable[Event]) -> None:
        """Keeps the movement of each action that has just started."""
        for event in events:
            if (event.type, event.phase) != ("action", "start"):
                continue
            for episode in self._episodes.values():
                finding = episode.finding
                is_its = (finding.label, finding.track) == (event.label, event.track)
                if is_its and episode.reported_s == event.time_s:
                    episode.event_id, episode.samples = event.id, self._window(finding)
                    self._keep(event.id, episode)

    def mark(self, event_id: str) -> bool:
        """False if the event is no recent action."""
        if movement := self.recent.get(event_id):
            self.marked[event_id] = movement
            if len(self.marked) > MAX_MARKS:
                del self.marked[next(iter(self.marked))]
        return event_id in self.marked

    def restart(self) -> None:
        """For a new pipeline, whose tracks and clock start afresh."""
        self._samples, self._episodes = {}, {}

    def _add_samples(self, observation: Observation) -> None:
        predictions, earlier = observation.predictions, self._samples
        sampled: list[tuple[Track, Prediction, bool]] = [
            (track, predictions[track.id], False)
            for track in observation.tracks
            if track.id in predictions
        ]
        sampled += [(*observation.group, True)] if observation.group else []
        self._samples = {}
        for track, prediction, is_group in sampled:
            key = track.id, is_group
            samples = self._samples[key] = earlier.get(key) or deque()
            for each in (*prediction.replayed, prediction):
                if not samples or each.time_s > samples[-1].prediction.time_s:
                    samples.append(_Sample(track.box, each))
            while samples[0].prediction.time_s < prediction.time_s - WINDOW_S:
                samples.popleft()

    def _window(self, finding: Finding) -> list[_Sample]:
        """The latest samples of its track, oldest first."""
        keys = [key for key in self._samples if key[0] == finding.track]
        samples = (sample for key in keys for sample in self._samples[key])
        return sorted(samples, key=lambda sample: sample.prediction.time_s)

    def _filter(self, finding: Finding, now_s: float) -> Finding:
        episode, is_fall = self._episodes.get(finding.key), finding.label == "fall"
        if episode is None or (is_fall and finding.since_s != episode.finding.since_s):
            episode = self._episodes[finding.key] = _Episode(finding, now_s)
        episode.finding, episode.reported_s = finding, now_s
        if episode.event_id:
            if not is_fall:
                self._extend(episode.event_id, episode)
            elif finding.role == "resolve":
                self._add_getting_up(episode.event_id, now_s - finding.since_s)
            return finding
        if finding.role == "resume" and -math.inf < episode.muted_until_s <= now_s:
            return replace(finding, role="start")
        if finding.role != "start" or not self.marked or not _is_movement(finding, now_s):
            return finding
        # A fall is judged once, while it is in the window. Other actions may stray from a mark.
        window = self._window(finding)
        is_judged = is_fall and episode.compared_s > -math.inf
        if window and window[-1].prediction.time_s > episode.compared_s and not is_judged:
            episode.compared_s = window[-1].prediction.time_s
            episode.muted_until_s = self._muted_until_s(finding, window)
        return replace(finding, role="sustain") if now_s < episode.muted_until_s else finding

    def _muted_until_s(self, finding: Finding, window: Sequence[_Sample]) -> float:
        until_s, movement = -math.inf, self._movement(finding, window)
        for mark in self.marked.values():
            if movement and (mark.label, mark.model) == (finding.label, self.model):
                similarity = movement.similarity(mark) if len(mark.boxes) else 0.0
                until_s = max(until_s, finding.since_s + _quiet_s(mark, similarity))
        return until_s

    def _extend(self, event_id: str, episode: _Episode) -> None:
        """An event that is marked early is learnt to its end."""
        if len(episode.samples) < MAX_SAMPLES:
            last_s = episode.samples[-1].prediction.time_s if episode.samples else -math.inf
            if new := [s for s in self._window(episode.finding) if s.prediction.time_s > last_s]:
                episode.samples = (episode.samples + new)[:MAX_SAMPLES]
                self._keep(event_id, episode)

    def _keep(self, event_id: str, episode: _Episode) -> None:
        finding = episode.finding
        if finding.box and not _is_movement(finding, episode.reported_s):
            movement: Movement | None = Movement(finding.label, finding.box, self.model)
        else:
            movement = self._movement(finding, episode.samples)
        if movement:
            self._store(event_id, movement)

    def _add_getting_up(self, event_id: str, down_s: float) -> None:
        if (movement := self.recent.get(event_id)) and down_s <= MAX_BRIEF_S:
            self._store(event_id, replace(movement, down_s=down_s))

    def _store(self, event_id: str, movement: Movement) -> None:
        self.recent[event_id] = movement
        if event_id in self.marked:
            self.marked[event_id] = movement
        alike = [key for key, each in self.recent.items() if each.label == movement.label]
        for key in alike[:-MAX_RECENT]:
            del self.recent[key]

    def _movement(self, finding: Finding, samples: Sequence[_Sample]) -> Movement | None:
        if len(samples) < (MIN_FALL_SAMPLES if finding.label == "fall" else MIN_SAMPLES):
            return None
        boxes = [sample.box for sample in samples]
        embeddings = np.array([sample.prediction.embedding for sample in samples], np.float32)
        return Movement(
            finding.label,
            Box.around(boxes),
            self.model,
            np.array([(box.left, box.top, box.right, box.bottom) for box in boxes], np.float32),
            embeddings / (np.linalg.norm(embeddings, axis=1, keepdims=True) + 1e-6),
        )


def _quiet_s(mark: Movement, similarity: float) -> float:
    """How long from its beginning a movement that is this like a mark starts no event."""
    if mark.down_s is not None:
        return WAIT_FACTOR * mark.down_s if similarity >= MIN_BRIEF_FALL_SIMILARITY else -math.inf
    needed = MIN_ROUTINE_SIMILARITY if mark.label in ROUTINE_ACTIONS else MIN_SIMILARITY
    needed = MIN_FALL_SIMILARITY if mark.label == "fall" else needed
    return math.inf if similarity >= needed else -math.inf


def _is_movement(finding: Finding, now_s: float) -> bool:
    is_sudden = finding.onset in (None, "sudden") and now_s - finding.since_s <= MAX_FALL_S
    return finding.label != "fall" or is_sudden
