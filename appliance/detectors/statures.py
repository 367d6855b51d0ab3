"""How tall people look in each part of the picture, from those who have walked there."""

import itertools
import math

from appliance.geometry import Box, distance
from appliance.observation import Observation

_CELLS = 8
_WALKERS_KEPT = 8
_STEP_S = 0.35
_SURE = 0.6
# In its own heights from where it was first seen. A sleeve or a ghost goes nowhere.
_LEAST_TRAVEL = 0.3
# Until someone has walked, the picture is taken to be of a room.
_IN_A_ROOM = 0.6


class Statures:
    def __init__(self) -> None:
        self._cells: dict[tuple[int, int], dict[int, float]] = {}
        self._noted_s = -math.inf

    def note(self, observation: Observation) -> None:
        if observation.hints.new_view:
            self._cells = {}
        if observation.time_s - self._noted_s < _STEP_S:
            return
        self._noted_s, aspect = observation.time_s, observation.frame.aspect
        for track in observation.tracks:
            seen, box = observation.recognitions.get(track.id), track.box
            if (
                seen
                and seen.kind == "person"
                and seen.actions.get("walk", 0) + seen.actions.get("run", 0) >= _SURE
                and distance(box.centre, track.origin.centre, aspect) >= _LEAST_TRAVEL * box.height
                and not (track.hidden or track.touching)
            ):
                self._add(track.id, box)

    def least_at(self, box: Box) -> float:
        """The shortest of the latest walkers to cover its centre, or failing those, of any."""
        x, y = box.centre
        if here := self._cells.get((_cell(x), _cell(y))):
            return min(here.values())
        return min([_IN_A_ROOM, *(min(heights.values()) for heights in self._cells.values())])

    def _add(self, walker: int, box: Box) -> None:
        columns = range(_cell(box.left), _cell(box.right) + 1)
        for cell in itertools.product(columns, range(_cell(box.top), _cell(box.bottom) + 1)):
            heights = self._cells.setdefault(cell, {})
            heights[walker] = min(heights.get(walker, 1.0), box.height)
            if len(heights) > _WALKERS_KEPT:
                del heights[next(iter(heights))]


def _cell(fraction: float) -> int:
    return min(max(int(fraction * _CELLS), 0), _CELLS - 1)
