"""One track's samples through the network, and what they add up to."""

from collections.abc import Sequence

import numpy as np

from appliance.inference.accelerator import Accelerator, Embedding, State
from appliance.inference.course import Course
from appliance.inference.crops import compose, cut_all
from appliance.inference.heads import ACTIONS, KINDS, POSTURES, Heads, Matrix
from appliance.inference.model import describe
from appliance.inference.ring import Ring, Tick
from appliance.observation import Recognition

WARM_SAMPLES = 3
"""In a row, before actions are given out. Training judges actions from the same point."""

_NEWEST_SHARE = 0.6
SUMMARY_SAMPLES = 6
_KIND_SAMPLES = 25
# A track is "other" until it is this surely something else, and surer while it is new.
_SURE_KINDS = (0.45, 0.4, 0.7)
_EARLY_DOUBT = 0.6
_UNSURE = KINDS.index("other")
# Below this a kind is withdrawn, even if no other is sure.
_LEAST_KIND = 0.3
# The first samples of a track show a piece of it, at the edge of the picture.
_ARRIVING_SAMPLES = 5
# A settled kind changes only when another leads it by this much.
_KIND_MARGIN = 0.15
# Someone who keeps still looks much like furniture, so such samples count for little.
_STILL_WEIGHT = 0.1


def _blend(old: Sequence[float], new: Sequence[float], share: float) -> list[float]:
    return [before + share * (now - before) for before, now in zip(old, new, strict=True)]


class Stream:
    def __init__(self) -> None:
        self.course = Course()
        self._last_tick: int | None = None
        self.recognition: Recognition | None = None
        self.summary: Embedding = np.zeros(0, np.float32)
        """The embeddings of the last second or so, averaged; taught actions are read from it."""
        self.kind_evidence = 0.0
        """How many samples' worth the kind rests on."""
        self._state: State | None = None
        self._notes: Matrix | None = None
        self._run = self._samples = 0
        self._kind = _UNSURE
        self._kinds = [0.0] * len(KINDS)
        self._actions = [0.0] * len(ACTIONS)
        self._postures = [0.0] * len(POSTURES)

    @property
    def is_warm(self) -> bool:
        return self._run >= WARM_SAMPLES

    @property
    def person_score(self) -> float:
        return self._kinds[0]

    def unseen(self, ring: Ring, most: int) -> list[Tick]:
        """The latest ticks that it has missed. If it has missed more, a fresh run begins."""
        recent = list(ring.ticks)[-most:]
        return [tick for tick in recent if self._last_tick is None or tick.number > self._last_tick]

    def sample(self, tick: Tick, accelerator: Accelerator, heads: Heads, moving: bool) -> None:
        if self._last_tick != tick.number - 1:
            self._state, self._notes, self._run = None, None, 0
        self._last_tick = tick.number
        self._run += 1
        window = self.course.window(tick.time_s)
        crop = compose(cut_all(tick.pictures, window, describe().crop_px))
        embedding, self._state = accelerator.infer(crop, self._state)
        features = self.course.features(tick.time_s, window.side)
        kinds, actions, postures, self._notes = heads.read(embedding, features, self._notes)

        self._settle_kind(kinds, (1.0 if moving else _STILL_WEIGHT) * min(self._run / 3, 1))
        share = _NEWEST_SHARE if self._run > WARM_SAMPLES else 1.0
        self._actions = _blend(self._actions, actions, share)
        self._postures = _blend(self._postures, postures, share)
        if self._run > WARM_SAMPLES:
            samples = min(self._run - WARM_SAMPLES + 1, SUMMARY_SAMPLES)
            self.summary = self.summary + (embedding - self.summary) / np.float32(samples)
        else:
            self.summary = embedding
        if self._run > 1 or self.recognition:
            self.recognition = self._recognition(tick.time_s, embedding, heads)

    def _settle_kind(self, kinds: list[float], weight: float) -> None:
        self._samples += 1
        weight *= min(self._samples / _ARRIVING_SAMPLES, 1) ** 2
        self.kind_evidence = min(self.kind_evidence + weight, _KIND_SAMPLES)
        self._kinds = _blend(self._kinds, kinds, weight / self.kind_evidence)
        best = max(self._kinds)
        leader = self._kinds.index(best)
        needed = _SURE_KINDS[leader] + _EARLY_DOUBT / (1 + self.kind_evidence)
        if best >= needed and best > self._kinds[self._kind] + _KIND_MARGIN:
            self._kind = leader
        elif self._kinds[self._kind] < _LEAST_KIND:
            self._kind = _UNSURE

    def _recognition(self, time_s: float, embedding: Embedding, heads: Heads) -> Recognition:
        actions: dict[str, float] = {}
        postures: dict[str, float] = {}
        if self.is_warm:
            actions = dict(zip(ACTIONS, self._actions, strict=True))
            postures = dict(zip(POSTURES, self._postures, strict=True))
            if heads.taught:
                actions |= heads.taught.read(self.summary)
        kind, score = KINDS[self._kind], self._kinds[self._kind]
        return Recognition(time_s, kind, score, actions, embedding, postures)
