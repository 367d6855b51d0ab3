"""Which detectors a camera's settings ask for."""

from collections.abc import Callable, Iterator
from typing import Any

from appliance.config.camera import CameraSettings, ZoneSettings
from appliance.rules.actions import ActionRule
from appliance.rules.base import Rule
from appliance.rules.crossing import CrossingRule
from appliance.rules.fall import FallRule
from appliance.rules.fight import FightRule
from appliance.rules.presence import HoldPeopleRule, PresenceRule
from appliance.rules.tamper import TamperRule
from appliance.rules.zones import (
    CrowdRule,
    InactivityRule,
    IntrusionRule,
    LeftObjectRule,
    LoiteringRule,
    Visits,
)

_Recipe = tuple[Callable[..., Rule], tuple[Any, ...]]
"""A detector's class and its arguments."""


class RuleRegistry:
    """The anomaly detector has stored state, so it is made apart."""

    def __init__(self) -> None:
        self.visits = Visits({})
        self._made: list[tuple[_Recipe, Rule]] = []

    def configure(self, settings: CameraSettings) -> list[Rule]:
        """In the order in which they observe. Those whose settings are unchanged are kept."""
        self.visits.configure(settings.zones)
        self._made = [(recipe, self._detector(recipe)) for recipe in self._recipes(settings)]
        return [*([self.visits] if settings.zones else []), *(made for _, made in self._made)]

    def _detector(self, recipe: _Recipe) -> Rule:
        make, arguments = recipe
        return next((made for old, made in self._made if old == recipe), None) or make(*arguments)

    def _recipes(self, settings: CameraSettings) -> Iterator[_Recipe]:
        yield HoldPeopleRule, ()
        if "presence" in settings.events:
            yield PresenceRule, ()
        if "action" in settings.events:
            yield ActionRule, (settings.actions,)
            if "fall" in settings.actions:
                yield FallRule, ()
            if "fight" in settings.actions:
                yield FightRule, ()
        if "tamper" in settings.events:
            yield TamperRule, ()
        for name, zone in settings.zones.items():
            yield from self._zone_rules(name, zone)
        for name, line in settings.lines.items():
            yield CrossingRule, (name, line)

    def _zone_rules(self, name: str, zone: ZoneSettings) -> Iterator[_Recipe]:
        if zone.intrusion:
            yield IntrusionRule, (self.visits, name)
        if zone.loitering:
            yield LoiteringRule, (self.visits, name, zone.loitering)
        if zone.inactivity:
            yield InactivityRule, (self.visits, name, zone.inactivity)
        if zone.left_object:
            yield LeftObjectRule, (self.visits, name, zone.left_object)
        if zone.crowd:
            yield CrowdRule, (self.visits, name, zone.crowd)
