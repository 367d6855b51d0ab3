"""Streaming inference for one track: its temporal state, and its smoothed predictions.

A run is a sequence of samples without a gap. Actions and postures are exponential moving averages
over the run, and the class is a weighted mean over the track's life.
"""

from dataclasses import replace

import numpy as np

from appliance.events import Kind
from appliance.geometry import Box
from appliance.inference.crops import FrameBuffer, Tick, compose, cut_all
from appliance.inference.heads import ACTIONS, KINDS, POSTURES, Heads, Matrix, moving_average
from appliance.inference.model import Accelerator, Embedding, State, describe
from appliance.inference.trajectory import Trajectory
from appliance.observation import Prediction

WARM_SAMPLES = 3
"""In a row, before actions are given out. Training judges actions from the same point."""
POOLED_SAMPLES = 6
"""The length of the moving average that pools embeddings."""
# The newest sample's weight in the averages of actions and postures.
_NEWEST_SHARE = 0.6

# Class smoothing. Beyond this many samples' weight, older ones fade.
_MAX_EVIDENCE = 25
# The score that each kind needs, and the extra that it needs while the track is new.
_KIND_THRESHOLDS = (0.45, 0.4, 0.7)
_EARLY_MARGIN = 0.6
_PERSON, _OTHER = KINDS.index("person"), KINDS.index("other")
# Below this a kind is withdrawn, even if no other is sure.
_MIN_SCORE = 0.3
# The first samples of a track show a piece of it, at the edge of the picture.
_ENTRY_SAMPLES = 5
# A settled kind changes only when another leads it by this much.
_HYSTERESIS = 0.15
# Someone who keeps still looks much like furniture, so such samples count for little.
_STILL_WEIGHT = 0.1
# In picture heights. Up to the first, a nearer sample outweighs a farther one. Under the second
# the network has little to go on, and people are told by being upright and wholly in view.
_FULL_WEIGHT_SIZE = 0.3
_SMALL_SIZE = 0.14
# Width over height.
_MAX_PERSON_ASPECT = 0.95
# The share of its person score that a small box keeps if it is not upright and in view.
_PERSON_DISCOUNT = 0.3
_BORDER = 0.005


class ClassSmoother:
    def __init__(self) -> None:
        self.evidence = 0.0
        """How many samples' worth it rests on."""
        self._samples = 0
        self._largest = 0.0
        self._index = _OTHER
        self._scores = [0.0] * len(KINDS)

    @property
    def kind(self) -> Kind:
        return KINDS[self._index]

    @property
    def score(self) -> float:
        return self._scores[self._index]

    @property
    def person_score(self) -> float:
        return self._scores[_PERSON]

    def add(self, kinds: list[float], box: Box, aspect: float, warmth: float, moving: bool) -> None:
        """`warmth` rises to 1 over a run's first samples, which count for less."""
        self._samples += 1
        weight = warmth * (1.0 if moving else _STILL_WEIGHT)
        weight *= min(self._samples / _ENTRY_SAMPLES, 1) ** 2
        if (size := min(max(box.longest_side(aspect), 1e-3), _FULL_WEIGHT_SIZE)) > self._largest:
            self.evidence *= (self._largest / size) ** 2
            self._largest = size
        if size < _SMALL_SIZE and not _is_upright_and_whole(box, aspect):
            kinds = kinds.copy()
            kinds[_OTHER] += (1 - _PERSON_DISCOUNT) * kinds[_PERSON]
            kinds[_PERSON] *= _PERSON_DISCOUNT
        weight *= size / self._largest
        self.evidence = min(self.evidence + weight, _MAX_EVIDENCE)
        self._scores = moving_average(self._scores, kinds, weight / self.evidence)
        self._choose()

    def _choose(self) -> None:
        best = max(self._scores)
        leader = self._scores.index(best)
        needed = _KIND_THRESHOLDS[leader] + _EARLY_MARGIN / (1 + self.evidence)
        if best >= needed and best > self.score + _HYSTERESIS:
            self._index = leader
        elif self.score < _MIN_SCORE:
            self._index = _OTHER


def _is_upright_and_whole(box: Box, aspect: float) -> bool:
    gap = min(min(box.left, 1 - box.right) * aspect, box.top, 1 - box.bottom)
    return box.width * aspect <= _MAX_PERSON_ASPECT * box.height and gap > _BORDER


class Stream:
    def __init__(self) -> None:
        self.trajectory = Trajectory()
        self._last_tick: int | None = None
        self.prediction: Prediction | None = None
        self.classes = ClassSmoother()
        self.is_stale = False
        """Its prediction is from before a break."""
        self._untaken: list[Prediction] = []
        self._state: State | None = None
        self._history: Matrix | None = None
        self._pooled: Embedding = np.zeros(0, np.float32)
        self._run_length = 0
        self._actions = [0.0] * len(ACTIONS)
        self._postures = [0.0] * len(POSTURES)

    @property
    def is_warm(self) -> bool:
        return self._run_length >= WARM_SAMPLES

    def restart(self) -> None:
        self.trajectory, self._last_tick = Trajectory(), None

    def missed_ticks(self, buffer: FrameBuffer, max_ticks: int) -> list[Tick]:
        """The latest ticks that it has missed. If it has missed more, a new run begins."""
        recent = list(buffer.ticks)[-max_ticks:]
        return [tick for tick in recent if self._last_tick is None or tick.number > self._last_tick]

    def sample(self, tick: Tick, accelerator: Accelerator, heads: Heads, moving: bool) -> None:
        if self._last_tick != tick.number - 1:
            self._state, self._history, self._run_length = None, None, 0
        self._last_tick = tick.number
        self._run_length += 1
        window = self.trajectory.window(tick.time_s)
        crop = compose(cut_all(tick.pictures, window, describe().crop_px))
        embedding, self._state = accelerator.infer(crop, self._state)
        features = self.trajectory.features(tick.time_s, window.side)
        kinds, actions, postures, self._history = heads.predict(embedding, features, self._history)

        box, aspect = self.trajectory.box(tick.time_s), tick.pictures[0].aspect
        self.classes.add(kinds, box, aspect, min(self._run_length / WARM_SAMPLES, 1), moving)
        share = _NEWEST_SHARE if self._run_length > WARM_SAMPLES else 1.0
        self._actions = moving_average(self._actions, actions, share)
        self._postures = moving_average(self._postures, postures, share)
        if self._run_length > WARM_SAMPLES:
            samples = min(self._run_length - WARM_SAMPLES + 1, POOLED_SAMPLES)
            self._pooled = self._pooled + (embedding - self._pooled) / np.float32(samples)
        else:
            self._pooled = embedding
        if self._run_length > 1 or self.prediction:
            self.prediction = self._prediction(tick.time_s, embedding, heads)
            self._untaken.append(self.prediction)
        self.is_stale &= not self.is_warm

    def take_prediction(self) -> Prediction | None:
        """The latest prediction, with any others that were made since the last call."""
        untaken, self._untaken = self._untaken, []
        return replace(untaken[-1], replayed=(*untaken[:-1],)) if untaken[1:] else self.prediction

    def _prediction(self, time_s: float, embedding: Embedding, heads: Heads) -> Prediction:
        actions: dict[str, float] = {}
        postures: dict[str, float] = {}
        if self.is_warm:
            actions = dict(zip(ACTIONS, self._actions, strict=True))
            postures = dict(zip(POSTURES, self._postures, strict=True))
            if heads.taught:
                actions |= heads.taught.predict(self._pooled)
        kind, score = self.classes.kind, self.classes.score
        pooled = self._pooled if self.is_warm else None
        return Prediction(time_s, kind, score, actions, embedding, postures, (), pooled)
