"""People who stay on the floor, however they got there. The fall rule makes the events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from appliance.events import Onset
from appliance.observation import Observation, Track


@dataclass(frozen=True, slots=True)
class Lying:
    """Someone who has been on the floor for long enough to have fallen."""

    track: Track
    since_s: float
    score: float
    onset: Onset
    reason: str


class FloorWatch(Protocol):
    def update(self, observation: Observation) -> Sequence[Lying]: ...

    def forget(self, track: int) -> None:
        """Its fall is over."""
