"""Which detectors a camera's settings ask for."""

from collections.abc import Iterator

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


def detectors_for(settings: CameraSettings, visits: Visits) -> Iterator[Detector]:
    """In the order in which they observe. The anomaly detector has state, so it is made apart."""
    yield PersonKeeper()
    if "presence" in settings.events:
        yield PresenceDetector()
    if "action" in settings.events:
        yield ActionDetector(settings.actions)
        if "fall" in settings.actions:
            yield FallDetector()
        if "fight" in settings.actions:
            yield FightDetector()
    if "tamper" in settings.events:
        yield TamperDetector()
    if settings.zones:
        yield visits
    for name, zone in settings.zones.items():
        yield from _zone_rules(visits, name, zone)
    for name, line in settings.lines.items():
        yield CrossingDetector(name, line)


def _zone_rules(visits: Visits, name: str, zone: ZoneSettings) -> Iterator[Detector]:
    if zone.intrusion:
        yield IntrusionDetector(visits, name)
    if zone.loitering:
        yield LoiteringDetector(visits, name, zone.loitering)
    if zone.inactivity:
        yield InactivityDetector(visits, name, zone.inactivity)
    if zone.left_object:
        yield LeftObjectDetector(visits, name, zone.left_object)
    if zone.crowd:
        yield CrowdDetector(visits, name, zone.crowd)
