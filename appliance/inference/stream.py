"""Streaming inference for one track: its temporal state, and its smoothed predictions.

A run is a sequence of samples without a gap. Actions and postures are exponential moving averages
over the run, and the person score is a weighted mean over the track's life.
"""

from dataclasses import replace

import numpy as np

from appliance.inference.crops import FrameBuffer, Tick, compose, cut_all
from appliance.inference.heads import ACTIONS, KINDS, POSTURES, Heads, Matrix, moving_average
from appliance.inference.model import Accelerator, Embedding, State, describe
from appliance.inference.trajectory import Trajectory
from appliance.observation import Prediction

WARM_SAMPLES = 3
"""In a row, before actions are given out. Training judges actions from the same point."""
POOLED_SAMPLES = 2
"""The length of the moving average that pools embeddings. A longer one blurs a kick or a punch."""
# The newest sample's weight in the averages of actions and postures.
_NEWEST_SHARE = 0.6

# The person score is a mean of about this many samples. Someone who keeps still looks much like
# furniture, so such samples have this weight.
_MAX_EVIDENCE = 25
_STILL_WEIGHT = 0.1
_PERSON = KINDS.index("person")


class Stream:
    def __init__(self) -> None:
        self.trajectory = Trajectory()
        self._last_tick: int | None = None
        self.prediction: Prediction | None = None
        self.is_stale = False
        """Its prediction is from before a break."""
        self._untaken: list[Prediction] = []
        self._state: State | None = None
        self._history: Matrix | None = None
        self._pooled: Embedding = np.zeros(0, np.float32)
        self._run_length = 0
        self._person_score, self._evidence = 0.0, 0.0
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
        window = self.trajectory.window(tick.time_s, tick.rows)
        crop = compose(cut_all(tick.pictures, window, describe().crop_px))
        embedding, self._state = accelerator.infer(crop, self._state)
        features = self.trajectory.features(tick.time_s, window.side)
        kinds, actions, postures, self._history = heads.predict(embedding, features, self._history)

        weight = min(self._run_length / WARM_SAMPLES, 1) * (1.0 if moving else _STILL_WEIGHT)
        self._evidence = min(self._evidence + weight, _MAX_EVIDENCE)
        self._person_score += (kinds[_PERSON] - self._person_score) * weight / self._evidence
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
        pooled = self._pooled if self.is_warm else None
        return Prediction(time_s, self._person_score, actions, embedding, postures, (), pooled)
