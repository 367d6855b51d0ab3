"""Line crossing: a track's feet pass from one side of a line segment to the other.

A side counts only beyond a margin of jitter (hysteresis). Distances are in picture heights.
"""

import math
from dataclasses import dataclass, field

from appliance.config.camera import LineSettings
from appliance.events import covers, subject
from appliance.geometry import Point, crossing_directions
from appliance.observation import MAX_LOST_S, Observation, Track
from appliance.rules.base import EDGE_MARGIN, Finding, RuleResult, jitter_margin

_KIND_WAIT_S = 3.0
"""A fast track can cross before the detector has named it."""
_RETURN_S = 3.0
_MIN_RETURN_STAY_S = 0.8
"""A return within `_RETURN_S` must last this long or go far: a reflection makes the feet jump."""
_END_TOLERANCE = 1e-3


@dataclass
class _TrackState:
    """One track's position relative to the line, as `CrossingRule._locate` gives it."""

    is_ahead: bool
    """The side that it was last clearly on."""
    ahead: float
    along: float
    time_s: float
    intersected_s: float | None = None
    """When it last passed over the line itself, and not beyond one of its ends."""
    crossed_s: float = -math.inf
    unclear_s: float = -math.inf
    """When it was last not clearly on the other side."""
    unreported: list[tuple[bool, float]] = field(default_factory=list)
    """The new side and the time of each crossing that waits for the track's kind."""


class CrossingRule:
    def __init__(self, name: str, line: LineSettings) -> None:
        self._name, self._line = name, line
        self._states: dict[int, _TrackState] = {}
        # A box near the camera reaches past the picture's edge, so a line that ends there extends.
        self._min_along = -math.inf if _leaves_picture(line.end, line.start) else -_END_TOLERANCE
        self._max_along = math.inf if _leaves_picture(line.start, line.end) else 1 + _END_TOLERANCE

    def observe(self, observation: Observation) -> RuleResult:
        findings = []
        now_s = observation.time_s
        states = {k: s for k, s in self._states.items() if now_s - s.time_s <= 2 * MAX_LOST_S}
        for track in observation.tracks:
            state = self._states.get(track.id) or self._initial_state(track, observation)
            states[track.id] = state
            if not track.hidden:
                self._update(state, track, observation)
            if state.unreported:
                findings += self._take_findings(state, track, observation)
        self._states = states
        return RuleResult(findings)

    def _locate(self, point: Point, aspect: float) -> tuple[float, float]:
        """Picture heights ahead of the line, and the share of the way from its start to its end."""
        (x0, y0), (x1, y1) = self._line.start, self._line.end
        dx, dy, x, y = (x1 - x0) * aspect, y1 - y0, (point[0] - x0) * aspect, point[1] - y0
        length = math.hypot(dx, dy)
        return (x * dy - y * dx) / length, (x * dx + y * dy) / length**2

    def _initial_state(self, track: Track, observation: Observation) -> _TrackState:
        ahead, along = self._locate(track.origin.feet, observation.frame.aspect)
        return _TrackState(ahead > 0, ahead, along, track.born_s)

    def _update(self, state: _TrackState, track: Track, observation: Observation) -> None:
        ahead, along = self._locate(track.box.feet, observation.frame.aspect)
        if (ahead > 0) != (state.ahead > 0):
            share = state.ahead / (state.ahead - ahead)
            hit_along = state.along + share * (along - state.along)
            intersected_s = state.time_s + share * (observation.time_s - state.time_s)
            is_on_segment = self._min_along <= hit_along <= self._max_along
            state.intersected_s = intersected_s if is_on_segment else None
        state.ahead, state.along, state.time_s = ahead, along, observation.time_s
        now_s = observation.time_s
        if (ahead > 0) == state.is_ahead or abs(ahead) < jitter_margin(track.box):
            state.unclear_s = now_s
        elif (
            now_s - state.crossed_s > _RETURN_S
            or now_s - state.unclear_s > _MIN_RETURN_STAY_S
            or abs(ahead) > track.box.height / 2
        ):
            state.is_ahead = ahead > 0
            if state.intersected_s is not None:
                state.crossed_s = now_s
                state.unreported.append((state.is_ahead, state.intersected_s))

    def _take_findings(
        self, state: _TrackState, track: Track, observation: Observation
    ) -> list[Finding]:
        if not covers(self._line.kinds, track.kind):
            oldest_s = observation.time_s - _KIND_WAIT_S
            state.unreported = [entry for entry in state.unreported if entry[1] >= oldest_s]
            return []
        findings = []
        line = self._line
        onward, back = crossing_directions(line.start, line.end, observation.frame.aspect)
        for is_ahead, intersected_s in state.unreported:
            default_name = onward if is_ahead else back
            direction = line.names.get(default_name, default_name)
            findings.append(
                Finding(
                    "crossing",
                    (self._name, track.id),
                    self._name,
                    intersected_s,
                    track.kind_score,
                    f"{subject(track.kind)} crossed, going {direction}",
                    track.kind,
                    track.id,
                    track.box,
                    direction,
                    role="once",
                )
            )
        state.unreported = []
        return findings


def _leaves_picture(start: Point, end: Point) -> bool:
    """Whether the line would be outside the picture if it went on a little beyond `end`."""
    step = EDGE_MARGIN / math.dist(start, end)
    return any(not 0 <= to + step * (to - at) <= 1 for at, to in zip(start, end, strict=True))
