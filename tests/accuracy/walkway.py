"""A simulated walkway, for watching the anomaly detector over days in seconds.

It makes samples, not pictures, so everything after optical flow is the real thing.
People walk rightwards along a path across the lower half, from 07:00 to 21:00.
"""

from dataclasses import dataclass, field

import numpy as np

from appliance.anomaly.cues import DAY_S, KINDS, Floats
from appliance.anomaly.features import MAX_STEP_S, Features, TrackEmbedding, TrackKind
from appliance.anomaly.model import SceneModel
from appliance.anomaly.optical_flow import NO_POINTS
from appliance.config import CameraSettings
from appliance.events import Event
from appliance.geometry import Box
from appliance.rules.anomaly import AnomalyRule
from appliance.rules.lifecycle import EventLifecycle

STEP_S = 0.2
OPEN_HOURS = range(7, 21)
PATH_Y = (0.55, 0.85)
# In picture heights a second, at the bottom edge. It shrinks with distance.
WALKING = 0.25
BODY = np.array([(x, y) for x in (-0.01, 0.01) for y in (-0.06, -0.02, 0.02, 0.06)], np.float32)
EMBEDDING_SIZE = 256
DAYLIGHT, INFRARED, STRANGE = np.random.default_rng(0).random((3, EMBEDDING_SIZE), np.float32) ** 4


@dataclass
class Walkway:
    model: SceneModel = field(default_factory=SceneModel)
    false_alarms_per_day: float = 1.0
    time_s: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        self.rule = AnomalyRule(self.model, self.false_alarms_per_day)
        self.samples = 0
        self._lifecycle = EventLifecycle(CameraSettings.defaults())
        self._random = np.random.default_rng(self.seed)
        self._people = 0

    @property
    def hour(self) -> int:
        return int(self.time_s % DAY_S // 3600)

    def live(self, hours: int, people_an_hour: int = 6, haste: float = 1.0) -> list[Event]:
        """Ordinary life. Like the other methods, it returns the events that started."""
        events = []
        for _ in range(hours):
            start_s = self.time_s
            for person in range(people_an_hour if self.hour in OPEN_HOURS else 0):
                events += self.wait(start_s + 3600 * person / people_an_hour - self.time_s)
                events += self.cross(haste=haste * self._random.lognormal(0, 0.1))
            events += self.wait(start_s + 3600 - self.time_s)
        return events

    def wait(self, seconds: float) -> list[Event]:
        events, until_s = [], self.time_s + seconds
        while until_s - self.time_s > 1e-3:
            events += self.show(min(MAX_STEP_S, until_s - self.time_s))
        return events

    def cross(
        self,
        haste: float = 1.0,
        y: float | None = None,
        leftwards: bool = False,
        look: Floats | None = None,
        pause_s: float = 20.0,
        kind: str = "person",
    ) -> list[Event]:
        """One person goes from edge to edge, and then nothing happens for a while."""
        random, events = self._random, []
        self._people += 1
        y = random.uniform(*PATH_Y) if y is None else y
        speed = WALKING * y * haste
        if look is None:
            look = DAYLIGHT if 8 <= self.hour < 18 else INFRARED
        own_look = look + 0.08 * random.random(EMBEDDING_SIZE, np.float32)
        velocity = np.array([-speed if leftwards else speed, 0], np.float32)
        for along in np.arange(0.02, 0.98, speed * STEP_S * 0.75).tolist():
            x = 1 - along if leftwards else along
            places = BODY + np.array([x, y], np.float32)
            noise = random.standard_normal(BODY.shape, np.float32) * (0.05 * speed)
            box = Box(x - 0.02, y - 0.08, 0.04, 0.16)
            seen = TrackEmbedding(self._people, box, own_look / np.linalg.norm(own_look))
            named = TrackKind(self._people, box, KINDS.index(kind))
            events += self.show(STEP_S, places, velocity + noise, (seen,), kinds=(named,))
        return events + self.wait(pause_s)

    def show(
        self,
        step_s: float,
        places: Floats = NO_POINTS,
        velocities: Floats = NO_POINTS,
        looks: tuple[TrackEmbedding, ...] = (),
        new_view: bool = False,
        kinds: tuple[TrackKind, ...] = (),
    ) -> list[Event]:
        hour = self.hour
        self.time_s += step_s
        self.samples += 1
        sample = Features(
            self.time_s, step_s, hour, places, velocities, looks, True, new_view, kinds
        )
        report = self.rule.score_sample(sample, ())
        events = self._lifecycle.update(report.findings, self.time_s, None)
        self.rule.record_event_ids(events)
        return [event for event in events if event.phase == "start"]
