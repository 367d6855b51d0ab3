"""The last moments of video, from which a track's samples can be taken late."""

import math
from collections import deque
from dataclasses import dataclass

from appliance.frame import Frame
from appliance.inference.crops import LAGS_S, Picture, lagged

SAMPLE_HZ = 5.0
"""Divides the usual frame rates, and the slowest cameras deliver it."""
MOST_REPLAYED = 10
"""Samples; they span a fall and the moment that it takes to see that someone has stopped."""


@dataclass(frozen=True, slots=True, eq=False)
class Tick:
    """A moment on the sampling grid."""

    number: int
    pictures: list[Picture]
    """What its crops are made of, newest first."""

    @property
    def time_s(self) -> float:
        return self.pictures[0].time_s


class Ring:
    def __init__(self) -> None:
        self.ticks: deque[Tick] = deque(maxlen=MOST_REPLAYED)
        self._recent: list[Picture] = []
        self._slot = -math.inf

    def add(self, frame: Frame, is_unchanged: bool = False) -> bool:
        """Whether the frame starts a tick."""
        if is_unchanged and self._recent:
            picture = Picture(self._recent[-1].luma, frame.time_s, self._recent[-1].aspect)
        else:
            picture = Picture.of(frame)
        self._recent.append(picture)
        slot = math.floor(picture.time_s * SAMPLE_HZ + 0.05)
        if slot == self._slot:
            return False
        self._slot = slot
        chosen = lagged([p.time_s for p in self._recent], len(self._recent) - 1, LAGS_S)
        number = self.ticks[-1].number + 1 if self.ticks else 0
        self.ticks.append(Tick(number, [self._recent[index] for index in chosen]))
        del self._recent[: chosen[-1]]
        return True
