"""The registry of rules: which ones a camera's settings ask for, and in what order they run."""

from collections.abc import Callable, Iterator
from typing import Any

from appliance.config.camera import CameraSettings
from appliance.events import ZONE_RULES
from appliance.rules.absence import AbsenceRule
from appliance.rules.actions import ActionRule
from appliance.rules.base import Rule
from appliance.rules.crossing import CrossingRule
from appliance.rules.fall import FallRule
from appliance.rules.fall_memory import FallMemory, Room
from appliance.rules.fight import FightRule
from appliance.rules.floor import FloorWatch
from appliance.rules.marks import Marks
from appliance.rules.presence import PresenceRule
from appliance.rules.tamper import TamperRule
from appliance.rules.zones import Visits, ZoneRule

_RuleSpec = tuple[Callable[..., Rule], tuple[Any, ...]]
"""A rule's class and its arguments."""

_ZONE_RULE_CLASSES = {rule.type: rule for rule in ZoneRule.__subclasses__()}


class RuleRegistry:
    """Every rule but the anomaly rule, which has stored state and is made by `CameraPipeline`."""

    def __init__(
        self,
        absence: AbsenceRule | None = None,
        marks: Marks | None = None,
        room: Room | None = None,
    ) -> None:
        self.marks, room = marks or Marks(), room or Room()
        self.floor = FloorWatch(room.map, lambda: self.marks.lying_places)
        self.fall_memory = FallMemory(room, self.floor)
        self.absence = absence or AbsenceRule()
        self.visits = Visits({})
        self._rules: list[tuple[_RuleSpec, Rule]] = []

    def configure(self, settings: CameraSettings) -> list[Rule]:
        """The rules in running order. Those whose settings are unchanged keep their state."""
        self.visits.configure(settings.zones)
        self.floor.configure(settings.down_after)
        self.fall_memory.privacy = settings.privacy
        self._rules = [(spec, self._reuse_or_create(spec)) for spec in self._specs(settings)]
        self.absence.configure(settings.absence)
        return [
            *([self.visits] if settings.zones else []),
            *([self.absence] if settings.absence else []),
            *(rule for _, rule in self._rules),
        ]

    def _reuse_or_create(self, spec: _RuleSpec) -> Rule:
        create, arguments = spec
        return next((rule for old, rule in self._rules if old == spec), None) or create(*arguments)

    def _specs(self, settings: CameraSettings) -> Iterator[_RuleSpec]:
        if "presence" in settings.events:
            yield PresenceRule, ()
        if "action" in settings.events:
            yield ActionRule, (settings.actions,)
            if "fall" in settings.actions:
                yield FallRule, ((self.fall_memory, self.floor), self.floor.is_on_furniture)
            if "fight" in settings.actions:
                yield FightRule, ()
        if "tamper" in settings.events:
            yield TamperRule, ()
        for name, zone in settings.zones.items():
            for event_type in ZONE_RULES:
                if limit := getattr(zone, event_type):
                    yield _ZONE_RULE_CLASSES[event_type], (self.visits, name, limit)
        for name, line in settings.lines.items():
            yield CrossingRule, (name, line)
