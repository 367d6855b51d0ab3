"""One track's samples through the network, and what they add up to.

Settles what kind of thing a track is, from all the samples of its life.
"""

from dataclasses import replace

import numpy as np

from appliance.events import Kind
from appliance.inference.crops import FrameBuffer, Tick, compose, cut_all
from appliance.inference.heads import ACTIONS, KINDS, POSTURES, Heads, Matrix, blend
from appliance.inference.model import Accelerator, Embedding, State, describe
from appliance.inference.trajectory import Trajectory
from appliance.observation import Prediction

_MAX_SAMPLES = 25
# A track is "other" until it is this surely something else, and surer while it is new.
_SURE_KINDS = (0.45, 0.4, 0.7)
_EARLY_DOUBT = 0.6
_PERSON, _UNSURE = KINDS.index("person"), KINDS.index("other")
# Below this a kind is withdrawn, even if no other is sure.
_MIN_KIND = 0.3
# The first samples of a track show a piece of it, at the edge of the picture.
_ARRIVING_SAMPLES = 5
# A settled kind changes only when another leads it by this much.
_MARGIN = 0.15
# Someone who keeps still looks much like furniture, so such samples count for little.
_STILL_WEIGHT = 0.1
# In picture heights. Up to the first, a nearer look outweighs a farther one. Under the second
# the network has little to go on, and people are told by being upright and wholly in view.
_PLAIN_SIZE = 0.3
_SMALL_SIZE = 0.14
_WIDEST_PERSON = 0.95
_UNLIKELY = 0.3
_BORDER = 0.005


class ClassSmoother:
    def __init__(self) -> None:
        self.evidence = 0.0
        """How many samples' worth it rests on."""
        self._samples = 0
        self._largest = 0.0
        self._index = _UNSURE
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

    def add(
        self, kinds: list[float], box: tuple[float, ...], aspect: float, warmth: float, moving: bool
    ) -> None:
        """`box` is as a course keeps it."""
        self._samples += 1
        weight = warmth * (1.0 if moving else _STILL_WEIGHT)
        weight *= min(self._samples / _ARRIVING_SAMPLES, 1) ** 2
        if (size := min(max(box[2:]), _PLAIN_SIZE)) > self._largest:
            self.evidence *= (self._largest / size) ** 2
            self._largest = size
        if size < _SMALL_SIZE and not _is_upright_and_whole(box, aspect):
            kinds = kinds.copy()
            kinds[_UNSURE] += (1 - _UNLIKELY) * kinds[_PERSON]
            kinds[_PERSON] *= _UNLIKELY
        weight *= size / self._largest
        self.evidence = min(self.evidence + weight, _MAX_SAMPLES)
        self._scores = blend(self._scores, kinds, weight / self.evidence)
        self._choose()

    def _choose(self) -> None:
        best = max(self._scores)
        leader = self._scores.index(best)
        needed = _SURE_KINDS[leader] + _EARLY_DOUBT / (1 + self.evidence)
        if best >= needed and best > self.score + _MARGIN:
            self._index = leader
        elif self.score < _MIN_KIND:
            self._index = _UNSURE


def _is_upright_and_whole(box: tuple[float, ...], aspect: float) -> bool:
    x, y, width, height = box
    gap = min(min(x, aspect - x) - width / 2, min(y, 1 - y) - height / 2)
    return width <= _WIDEST_PERSON * height and gap > _BORDER


WARM_SAMPLES = 3
"""In a row, before actions are given out. Training judges actions from the same point."""

_NEWEST_SHARE = 0.6
SUMMARY_SAMPLES = 6


class Stream:
    def __init__(self) -> None:
        self.trajectory = Trajectory()
        self._last_tick: int | None = None
        self.prediction: Prediction | None = None
        self.summary: Embedding = np.zeros(0, np.float32)
        """The embeddings of the last second or so, averaged; taught actions are read from it."""
        self.identity = ClassSmoother()
        self.is_stale = False
        """Its recognition is from before a break."""
        self._fresh: list[Prediction] = []
        self._state: State | None = None
        self._notes: Matrix | None = None
        self._run = 0
        self._actions = [0.0] * len(ACTIONS)
        self._postures = [0.0] * len(POSTURES)

    @property
    def is_warm(self) -> bool:
        return self._run >= WARM_SAMPLES

    def restart(self) -> None:
        self.trajectory, self._last_tick = Trajectory(), None

    def unseen(self, ring: FrameBuffer, most: int) -> list[Tick]:
        """The latest ticks that it has missed. If it has missed more, a fresh run begins."""
        recent = list(ring.ticks)[-most:]
        return [tick for tick in recent if self._last_tick is None or tick.number > self._last_tick]

    def sample(self, tick: Tick, accelerator: Accelerator, heads: Heads, moving: bool) -> None:
        if self._last_tick != tick.number - 1:
            self._state, self._notes, self._run = None, None, 0
        self._last_tick = tick.number
        self._run += 1
        window = self.trajectory.window(tick.time_s)
        crop = compose(cut_all(tick.pictures, window, describe().crop_px))
        embedding, self._state = accelerator.infer(crop, self._state)
        features = self.trajectory.features(tick.time_s, window.side)
        kinds, actions, postures, self._notes = heads.read(embedding, features, self._notes)

        box, aspect = self.trajectory.box(tick.time_s), tick.pictures[0].aspect
        self.identity.add(kinds, box, aspect, min(self._run / WARM_SAMPLES, 1), moving)
        share = _NEWEST_SHARE if self._run > WARM_SAMPLES else 1.0
        self._actions = blend(self._actions, actions, share)
        self._postures = blend(self._postures, postures, share)
        if self._run > WARM_SAMPLES:
            samples = min(self._run - WARM_SAMPLES + 1, SUMMARY_SAMPLES)
            self.summary = self.summary + (embedding - self.summary) / np.float32(samples)
        else:
            self.summary = embedding
        if self._run > 1 or self.prediction:
            self.prediction = self._prediction(tick.time_s, embedding, heads)
            self._fresh.append(self.prediction)
        self.is_stale &= not self.is_warm

    def hand_over(self) -> Prediction | None:
        """The latest recognition, with any others that were made since the last call."""
        fresh, self._fresh = self._fresh, []
        return replace(fresh[-1], replayed=(*fresh[:-1],)) if fresh[1:] else self.prediction

    def _prediction(self, time_s: float, embedding: Embedding, heads: Heads) -> Prediction:
        actions: dict[str, float] = {}
        postures: dict[str, float] = {}
        if self.is_warm:
            actions = dict(zip(ACTIONS, self._actions, strict=True))
            postures = dict(zip(POSTURES, self._postures, strict=True))
            if heads.taught:
                actions |= heads.taught.read(self.summary)
        kind, score = self.identity.kind, self.identity.score
        return Prediction(time_s, kind, score, actions, embedding, postures)
