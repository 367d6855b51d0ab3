"""Picks the frame that shows an event's subject best.

An intrusion is decided as soon as a foot is in the zone, when most of the person may still be
behind the door or outside the picture. The seconds after that usually show more.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from appliance.events import Event
from appliance.frame import Frame
from appliance.geometry import Box, Polygon
from appliance.observation import Observation, Track
from appliance.rules.base import Area

# For other types, the deciding frame shows what happened.
TYPES = ("intrusion", "loitering", "crossing")
SEARCH_S = 4.0
# A smaller gain is not worth writing the file again.
MIN_GAIN = 1.3
# The box of a track that the detector has not lately found may be a door or a shadow.
_MAX_UNDETECTED_S = 1.0
_UNDETECTED_WEIGHT = 0.25
# A box this near an edge of the picture is probably cut off by it.
_EDGE = 0.01
_CUT_OFF_WEIGHT = 0.5


@dataclass
class ViewSearch:
    event: Event
    needed: float
    """The quality that a view must exceed."""
    best: tuple[Frame, Box] | None = None

    @classmethod
    def after(
        cls, event: Event, deciding: Observation, privacy: Sequence[Polygon]
    ) -> "ViewSearch | None":
        if event.type not in TYPES or event.track is None:
            return None
        track = _subject(event, deciding)
        return cls(event, MIN_GAIN * quality(track, deciding.time_s, privacy) if track else 0.0)

    def consider(self, observation: Observation, privacy: Sequence[Polygon]) -> None:
        track = _subject(self.event, observation)
        if track and (found := quality(track, observation.time_s, privacy)) > self.needed:
            self.needed, self.best = found, (observation.frame, track.box)


def quality(track: Track, time_s: float, privacy: Sequence[Polygon]) -> float:
    """The share of the picture that the subject takes up, weighted by how surely it shows."""
    box = track.box
    if track.hidden or any(box.centre in Area(polygon) for polygon in privacy):
        return 0.0
    is_detected = time_s - track.detected_s <= _MAX_UNDETECTED_S
    is_cut_off = min(box.left, box.top, 1 - box.right, 1 - box.bottom) < _EDGE
    weight = (1 if is_detected else _UNDETECTED_WEIGHT) * (_CUT_OFF_WEIGHT if is_cut_off else 1)
    return box.area * weight


def _subject(event: Event, observation: Observation) -> Track | None:
    return next((track for track in observation.tracks if track.id == event.track), None)
