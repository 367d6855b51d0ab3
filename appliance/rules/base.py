"""The rule interface, the findings that rules return, and the geometry that they share."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import cv2
import numpy as np

from appliance.events import EventType, Kind, Onset
from appliance.geometry import Box, Point, Polygon
from appliance.observation import Hints, Observation

EDGE_MARGIN = 0.02
"""Fraction of the picture. Feet cut off by its edge count as this far inside it, so that a zone
drawn up to the edge holds them."""


@dataclass(frozen=True, slots=True)
class Finding:
    """A condition that holds in this frame.

    A rule repeats it on every frame for as long as it lasts. The event life cycle makes one event
    of all the findings that share a type and a key.
    """

    type: EventType
    key: Hashable
    label: str
    since_s: float
    """When it began, which may be before it was first reported."""
    score: float
    reason: str
    kind: Kind | None = None
    track: int | None = None
    box: Box | None = None
    direction: str | None = None
    role: Literal["start", "sustain", "resume", "resolve", "once"] = "start"
    """`sustain` keeps an event open but opens none, and `resume` also opens one that a break
    ended. `resolve` ends it now, and `once` makes an event without duration."""
    confirm_s: float = 0.0
    """How long it must last before its event starts."""
    release_s: float = 0.0
    """How long it may go unreported before its event ends."""
    if_gone: Literal["resolved", "lost"] = "resolved"
    """How its event ends if it is not reported again."""
    onset: Onset | None = None


@dataclass(frozen=True, slots=True)
class RuleResult:
    findings: Sequence[Finding] = ()
    hints: Hints | None = None


NO_FINDINGS = RuleResult()


class Rule(Protocol):
    def observe(self, observation: Observation) -> RuleResult:
        """Called on every analysed frame, with the gate open or shut."""


def jitter_margin(box: Box) -> float:
    """How far the feet of a stationary box jitter, as a fraction of the picture."""
    return min(max(0.01, 0.1 * box.height), 0.04)


class Area:
    """A polygon for point-in-polygon tests, in fractions of the picture."""

    def __init__(self, polygon: Polygon) -> None:
        self._contour = np.array(polygon, np.float32)

    def signed_distance(self, point: Point) -> float:
        """The signed distance to the boundary: positive inside, negative outside."""
        x, y = (min(max(float(value), EDGE_MARGIN), 1 - EDGE_MARGIN) for value in point)
        return cv2.pointPolygonTest(self._contour, (x, y), True)

    def __contains__(self, point: Point) -> bool:
        return self.signed_distance(point) >= 0
