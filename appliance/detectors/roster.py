"""Which detectors a camera's settings ask for."""

from collections.abc import Callable, Iterator
from typing import Any

from appliance.config.camera import CameraSettings, ZoneSettings
from appliance.detectors.action import ActionDetector
from appliance.detectors.crossing import CrossingDetector
from appliance.detectors.crowd import CrowdDetector
from appliance.detectors.fall import FallDetector
from appliance.detectors.fight import FightDetector
from appliance.detectors.finding import Detector
from appliance.detectors.inactivity import InactivityDetector
from appliance.detectors.intrusion import IntrusionDetector
from appliance.detectors.left_object import LeftObjectDetector
from appliance.detectors.loitering import LoiteringDetector
from appliance.detectors.presence import PersonKeeper, PresenceDetector
from appliance.detectors.tamper import TamperDetector
from appliance.detectors.zones import Visits

_Recipe = tuple[Callable[..., Detector], tuple[Any, ...]]
"""A detector's class and its arguments."""


class Roster:
    """The anomaly detector has stored state, so it is made apart."""

    def __init__(self) -> None:
        self.visits = Visits({})
        self._made: list[tuple[_Recipe, Detector]] = []

    def configure(self, settings: CameraSettings) -> list[Detector]:
        """In the order in which they observe. Those whose settings are unchanged are kept."""
        self.visits.configure(settings.zones)
        self._made = [(recipe, self._detector(recipe)) for recipe in self._recipes(settings)]
        return [*([self.visits] if settings.zones else []), *(made for _, made in self._made)]

    def _detector(self, recipe: _Recipe) -> Detector:
        make, arguments = recipe
        return next((made for old, made in self._made if old == recipe), None) or make(*arguments)

    def _recipes(self, settings: CameraSettings) -> Iterator[_Recipe]:
        yield PersonKeeper, ()
        if "presence" in settings.events:
            yield PresenceDetector, ()
        if "action" in settings.events:
            yield ActionDetector, (settings.actions,)
            if "fall" in settings.actions:
                yield FallDetector, ()
            if "fight" in settings.actions:
                yield FightDetector, ()
        if "tamper" in settings.events:
            yield TamperDetector, ()
        for name, zone in settings.zones.items():
            yield from self._zone_rules(name, zone)
        for name, line in settings.lines.items():
            yield CrossingDetector, (name, line)

    def _zone_rules(self, name: str, zone: ZoneSettings) -> Iterator[_Recipe]:
        if zone.intrusion:
            yield IntrusionDetector, (self.visits, name)
        if zone.loitering:
            yield LoiteringDetector, (self.visits, name, zone.loitering)
        if zone.inactivity:
            yield InactivityDetector, (self.visits, name, zone.inactivity)
        if zone.left_object:
            yield LeftObjectDetector, (self.visits, name, zone.left_object)
        if zone.crowd:
            yield CrowdDetector, (self.visits, name, zone.crowd)
