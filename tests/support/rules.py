"""Plays scripted tracks to a camera's zone and line rules."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from appliance.config import CameraSettings
from appliance.frame import Frame
from appliance.geometry import Box, Point
from appliance.observation import Hints, Motion, Observation, Prediction, Track
from appliance.rules.lifecycle import EventLifecycle
from appliance.rules.registry import RuleRegistry

RIGHT_HALF = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]
INSIDE, OUTSIDE = (0.75, 0.8), (0.25, 0.8)
PICTURE = np.zeros((9, 16), np.uint8)


@dataclass
class Actor:
    """Its feet go from `start` to `end` during one call of `play`."""

    start: Point
    end: Point | None = None
    id: int = 1
    kind: str | None = "person"
    stirs: bool = False
    hidden: bool = False
    size: Point = (0.1, 0.3)


class Rules:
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

    def play(self, seconds, *actors):
        """The events that these seconds bring."""
        count, events = max(round(seconds / self._step_s), 1), []
        for index in range(count):
            self.time_s += self._step_s
            self._tracks = {actor.id: self._track(actor, (index + 1) / count) for actor in actors}
            seen = {
                actor.id: Prediction(self.time_s, actor.kind, 0.9, {}, np.zeros(1, np.float32))
                for actor in actors
                if actor.kind
            }
            observation = Observation(
                Frame(PICTURE, self.time_s, PICTURE.copy),
                Motion(True, (), PICTURE, PICTURE, PICTURE),
                tuple(self._tracks.values()),
                seen,
                self._local_time(),
            )
            findings, self.hints = [], Hints()
            for report in (detector.observe(observation) for detector in self._rules):
                findings += report.findings
                self.hints |= report.hints or Hints()
            events += self._lifecycle.update(findings, self.time_s, observation.local_time)
        self.events += events
        return events

    def _local_time(self):
        if self._clock is None:
            return None
        return datetime.fromtimestamp(self._clock.timestamp() + self.time_s, self._clock.tzinfo)

    def _track(self, actor, share):
        now_s, end = self.time_s, actor.end or actor.start
        x, y = (a + (b - a) * share for a, b in zip(actor.start, end, strict=True))
        width, height = actor.size
        box = Box(x - width / 2, y - height, width, height)
        last = self._tracks.get(actor.id) or Track(actor.id, box, (0, 0), now_s, now_s, now_s, box)
        moved_s = now_s if actor.end or actor.stirs else last.moved_s
        settled_s = now_s if actor.end else last.settled_s
        return Track(
            actor.id, box, (0, 0), last.born_s, moved_s, settled_s, last.origin, actor.hidden
        )
