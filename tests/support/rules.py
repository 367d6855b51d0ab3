"""Plays scripted tracks to a camera's zone and line rules."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.geometry import Box, Point
from appliance.observation import Hints, Motion, Observation, Track
from appliance.rules.lifecycle import EventLifecycle
from appliance.rules.registry import RuleRegistry

RIGHT_HALF = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]
INSIDE, OUTSIDE = (0.75, 0.8), (0.25, 0.8)
PICTURE = np.zeros((9, 16), np.uint8)


@dataclass
class ScriptedTrack:
    """Its feet go from `start` to `end` during one call of `play`."""

    start: Point
    end: Point | None = None
    id: int = 1
    kind: str = "person"
    moves_in_place: bool = False
    hidden: bool = False
    size: Point = (0.1, 0.3)


class ZonePlayer:
    def __init__(self, step_s=0.1, clock=None, **camera):
        settings = CameraSettings.model_validate({"source": "webcam", "events": [], **camera})
        registry = RuleRegistry()
        self.visits, self._rules = registry.visits, registry.configure(settings)
        self._lifecycle = EventLifecycle(settings)
        self._tracks = {}
        self._step_s, self._clock = step_s, clock
        self.time_s, self.hints, self.events = 0.0, Hints(), []

    @classmethod
    def zone(cls, step_s=0.1, clock=None, **rules):
        return cls(step_s, clock, zones={"yard": {"polygon": RIGHT_HALF, **rules}})

    def play(self, seconds, *tracks):
        """The events that these seconds bring."""
        count, events = max(round(seconds / self._step_s), 1), []
        for index in range(count):
            self.time_s += self._step_s
            self._tracks = {
                scripted.id: self._track(scripted, (index + 1) / count) for scripted in tracks
            }
            observation = Observation(
                Frame(PICTURE, self.time_s, PICTURE.copy),
                Motion(True, PICTURE, PICTURE, PICTURE),
                tuple(self._tracks.values()),
                {},
                self._local_time(),
            )
            findings, self.hints = [], Hints()
            for result in (rule.observe(observation) for rule in self._rules):
                findings += result.findings
                self.hints |= result.hints or Hints()
            events += self._lifecycle.update(findings, self.time_s, observation.local_time)
        self.events += events
        return events

    def _local_time(self):
        if self._clock is None:
            return None
        return datetime.fromtimestamp(self._clock.timestamp() + self.time_s, self._clock.tzinfo)

    def _track(self, scripted, share):
        now_s, end = self.time_s, scripted.end or scripted.start
        x, y = (a + (b - a) * share for a, b in zip(scripted.start, end, strict=True))
        width, height = scripted.size
        box = Box(x - width / 2, y - height, width, height)
        last = self._tracks.get(scripted.id) or Track(
            scripted.id, box, (0, 0), now_s, now_s, now_s, box
        )
        moved_s = now_s if scripted.end or scripted.moves_in_place else last.moved_s
        settled_s = now_s if scripted.end else last.settled_s
        return Track(
            scripted.id,
            box,
            (0, 0),
            last.born_s,
            moved_s,
            settled_s,
            last.origin,
            scripted.hidden,
            kind=scripted.kind,
            kind_score=0.9,
        )
