"""One track's samples through the network, and what they add up to."""

from dataclasses import replace

import numpy as np

from appliance.inference.accelerator import Accelerator, Embedding, State
from appliance.inference.course import Course
from appliance.inference.crops import compose, cut_all
from appliance.inference.heads import ACTIONS, POSTURES, Heads, Matrix, blend
from appliance.inference.identity import Identity
from appliance.inference.model import describe
from appliance.inference.ring import Ring, Tick
from appliance.observation import Recognition

WARM_SAMPLES = 3
"""In a row, before actions are given out. Training judges actions from the same point."""

_NEWEST_SHARE = 0.6
SUMMARY_SAMPLES = 6


class Stream:
    def __init__(self) -> None:
        self.course = Course()
        self._last_tick: int | None = None
        self.recognition: Recognition | None = None
        self.summary: Embedding = np.zeros(0, np.float32)
        """The embeddings of the last second or so, averaged; taught actions are read from it."""
        self.identity = Identity()
        self.is_stale = False
        """Its recognition is from before a break."""
        self._fresh: list[Recognition] = []
        self._state: State | None = None
        self._notes: Matrix | None = None
        self._run = 0
        self._actions = [0.0] * len(ACTIONS)
        self._postures = [0.0] * len(POSTURES)

    @property
    def is_warm(self) -> bool:
        return self._run >= WARM_SAMPLES

    def restart(self) -> None:
        self.course, self._last_tick = Course(), None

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

        box, aspect = self.course.box(tick.time_s), tick.pictures[0].aspect
        self.identity.add(kinds, box, aspect, min(self._run / WARM_SAMPLES, 1), moving)
        share = _NEWEST_SHARE if self._run > WARM_SAMPLES else 1.0
        self._actions = blend(self._actions, actions, share)
        self._postures = blend(self._postures, postures, share)
        if self._run > WARM_SAMPLES:
            samples = min(self._run - WARM_SAMPLES + 1, SUMMARY_SAMPLES)
            self.summary = self.summary + (embedding - self.summary) / np.float32(samples)
        else:
            self.summary = embedding
        if self._run > 1 or self.recognition:
            self.recognition = self._recognition(tick.time_s, embedding, heads)
            self._fresh.append(self.recognition)
        self.is_stale &= not self.is_warm

    def hand_over(self) -> Recognition | None:
        """The latest recognition, with any others that were made since the last call."""
        fresh, self._fresh = self._fresh, []
        return replace(fresh[-1], replayed=(*fresh[:-1],)) if fresh[1:] else self.recognition

    def _recognition(self, time_s: float, embedding: Embedding, heads: Heads) -> Recognition:
        actions: dict[str, float] = {}
        postures: dict[str, float] = {}
        if self.is_warm:
            actions = dict(zip(ACTIONS, self._actions, strict=True))
            postures = dict(zip(POSTURES, self._postures, strict=True))
            if heads.taught:
                actions |= heads.taught.read(self.summary)
        kind, score = self.identity.kind, self.identity.score
        return Recognition(time_s, kind, score, actions, embedding, postures)
