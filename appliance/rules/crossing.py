"""A track's feet have crossed a line."""

import math
from dataclasses import dataclass, field

from appliance.config.camera import LineSettings
from appliance.geometry import Point, crossing_directions
from appliance.observation import Observation, Track
from appliance.rules.base import RIM, Finding, RuleResult, jitter_margin
from appliance.rules.zones import subject

_KIND_WAIT_S = 3.0
"""A fast mover can cross before the model has said what it is."""
_RETURN_S = 3.0
_RETURN_CLEAR_S = 0.8
"""A way back so soon must last this long or go far, since a reflection makes the feet jump."""
_END_TOLERANCE = 1e-3


@dataclass
class _Passage:
    """One track's way past the line."""

    is_ahead: bool
    """The side that it was last clearly on."""
    ahead: float
    along: float
    time_s: float
    met_s: float | None = None
    """When it last passed over the line itself, and not beyond one of its ends."""
    crossed_s: float = -math.inf
    unclear_s: float = -math.inf
    """When it was last not clearly on the other side."""
    unreported: list[tuple[bool, float]] = field(default_factory=list)


class CrossingRule:
    def __init__(self, name: str, line: LineSettings) -> None:
        self._name, self._line = name, line
        self._passages: dict[int, _Passage] = {}
        # A box near the camera reaches past the picture's edge, so a line that ends there runs on.
        self._min_along = -math.inf if _leaves_picture(line.end, line.start) else -_END_TOLERANCE
        self._max_along = math.inf if _leaves_picture(line.start, line.end) else 1 + _END_TOLERANCE

    def observe(self, observation: Observation) -> RuleResult:
        findings = []
        passages = {}
        for track in observation.tracks:
            passage = self._passages.get(track.id) or self._begin(track, observation)
            passages[track.id] = passage
            if not track.hidden:
                self._advance(passage, track, observation)
            if passage.unreported:
                findings += self._report(passage, track, observation)
        self._passages = passages
        return RuleResult(findings)

    def _locate(self, point: Point, aspect: float) -> tuple[float, float]:
        """Picture heights ahead of the line, and the share of the way from its start to its end."""
        (x0, y0), (x1, y1) = self._line.start, self._line.end
        dx, dy, x, y = (x1 - x0) * aspect, y1 - y0, (point[0] - x0) * aspect, point[1] - y0
        length = math.hypot(dx, dy)
        return (x * dy - y * dx) / length, (x * dx + y * dy) / length**2

    def _begin(self, track: Track, observation: Observation) -> _Passage:
        ahead, along = self._locate(track.origin.feet, observation.frame.aspect)
        return _Passage(ahead > 0, ahead, along, track.born_s)

    def _advance(self, passage: _Passage, track: Track, observation: Observation) -> None:
        ahead, along = self._locate(track.box.feet, observation.frame.aspect)
        if (ahead > 0) != (passage.ahead > 0):
            share = passage.ahead / (passage.ahead - ahead)
            met_along = passage.along + share * (along - passage.along)
            met_s = passage.time_s + share * (observation.time_s - passage.time_s)
            passage.met_s = met_s if self._min_along <= met_along <= self._max_along else None
        passage.ahead, passage.along, passage.time_s = ahead, along, observation.time_s
        now_s = observation.time_s
        if (ahead > 0) == passage.is_ahead or abs(ahead) < jitter_margin(track.box):
            passage.unclear_s = now_s
        elif (
            now_s - passage.crossed_s > _RETURN_S
            or now_s - passage.unclear_s > _RETURN_CLEAR_S
            or abs(ahead) > track.box.height / 2
        ):
            passage.is_ahead = ahead > 0
            if passage.met_s is not None:
                passage.crossed_s = now_s
                passage.unreported.append((passage.is_ahead, passage.met_s))

    def _report(self, passage: _Passage, track: Track, observation: Observation) -> list[Finding]:
        prediction = observation.predictions.get(track.id)
        if prediction is None or prediction.kind not in self._line.kinds:
            oldest_s = observation.time_s - _KIND_WAIT_S
            passage.unreported = [entry for entry in passage.unreported if entry[1] >= oldest_s]
            return []
        findings = []
        line = self._line
        onward, back = crossing_directions(line.start, line.end, observation.frame.aspect)
        for is_ahead, met_s in passage.unreported:
            seen = onward if is_ahead else back
            direction = line.names.get(seen, seen)
            findings.append(
                Finding(
                    "crossing",
                    (self._name, track.id),
                    self._name,
                    met_s,
                    prediction.kind_score,
                    f"{subject(prediction.kind)} crossed, going {direction}",
                    prediction.kind,
                    track.id,
                    track.box,
                    direction,
                    role="once",
                )
            )
        passage.unreported = []
        return findings


def _leaves_picture(start: Point, end: Point) -> bool:
    """Whether the line would be outside the picture if it went on a little beyond `end`."""
    step = RIM / math.dist(start, end)
    return any(not 0 <= to + step * (to - at) <= 1 for at, to in zip(start, end, strict=True))
