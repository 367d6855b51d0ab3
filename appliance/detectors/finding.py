"""What a detector is, and what it says of a frame."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from appliance.events import EventType
from appliance.geometry import Box
from appliance.observation import Hints, Kind, Observation


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that is going on in this frame.

    A detector repeats it on every frame for as long as it lasts. The ledger makes one event of
    all the findings that share a type and a key.
    """

    type: EventType
    key: Hashable
    label: str
    since_s: float
    """When it began, traced back."""
    score: float
    reason: str
    kind: Kind | None = None
    track: int | None = None
    box: Box | None = None
    direction: str | None = None
    role: Literal["start", "sustain", "resume", "resolve", "once"] = "start"
    """`sustain` keeps an event open but opens none, and `resume` also opens one that a break
    ended. `resolve` ends it now, and `once` is an instant."""
    confirm_s: float = 0.0
    """How long it must last before its event starts."""
    release_s: float = 0.0
    """How long it may go unreported before its event ends."""
    if_gone: Literal["resolved", "lost"] = "resolved"
    """How its event ends if it is not reported again."""


@dataclass(frozen=True, slots=True)
class Report:
    findings: Sequence[Finding] = ()
    hints: Hints | None = None


NOTHING = Report()


class Detector(Protocol):
    def observe(self, observation: Observation) -> Report:
        """Called on every analysed frame, with the gate open or shut."""
