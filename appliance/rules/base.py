"""Whether a point is in a polygon, and by how much.

What a detector is, and what it says of a frame.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import cv2
import numpy as np

from appliance.events import EventType, Kind
from appliance.geometry import Box, Point, Polygon
from appliance.observation import Hints, Observation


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
class RuleResult:
    findings: Sequence[Finding] = ()
    hints: Hints | None = None


NO_FINDINGS = RuleResult()


class Rule(Protocol):
    def observe(self, observation: Observation) -> RuleResult:
        """Called on every analysed frame, with the gate open or shut."""


RIM = 0.02
"""Feet cut off by the picture's edge count as this far in, where a zone drawn up to it is."""


def jitter_margin(box: Box) -> float:
    """How far a track's feet wander while it stays put: more, the larger it is."""
    return min(max(0.01, 0.1 * box.height), 0.04)


class Area:
    def __init__(self, polygon: Polygon) -> None:
        self._contour = np.array(polygon, np.float32)

    def depth(self, point: Point) -> float:
        """The distance to the boundary: positive inside, negative outside."""
        x, y = (min(max(float(coordinate), RIM), 1 - RIM) for coordinate in point)
        return cv2.pointPolygonTest(self._contour, (x, y), True)

    def __contains__(self, point: Point) -> bool:
        return self.depth(point) >= 0
