"""Test events, for trying an alert. They are marked with `"test": true`."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import get_args

from appliance.apprise_url import NO_ANSWER, Result
from appliance.config import CameraSettings, Settings
from appliance.config.camera import Action
from appliance.config.fields import suggestion
from appliance.errors import ApplianceError, UsageError
from appliance.events import FIXED_LABELS, NAMED_KINDS, ZONE_RULES, Event, EventType, Kind, new_id
from appliance.geometry import USUAL_ASPECT, Box, crossing_directions
from appliance.notify.target import name_of
from appliance.publish.identity import base_topic
from appliance.publish.publisher import AddEvent, Publisher

# Long enough to see a sensor turn on.
DURATION_S = 3.0
TIMEOUT_S = 15.0
NO_PUBACK = "the broker has not answered"
TEST_FIELDS = {"test": True}

_BUILT_IN_LABELS: dict[EventType, tuple[str, ...]] = {"action": get_args(Action), **FIXED_LABELS}


def create(name: str, settings: CameraSettings, taught: Iterable[str] = ()) -> Event:
    """`name` is a label, a type, or `type:label` where the label alone is not enough."""
    known = [
        (event_type, label) for event_type, labels in _BUILT_IN_LABELS.items() for label in labels
    ]
    known += [("action", label) for label in taught]
    for zone_name, zone in settings.zones.items():
        known += [(rule, zone_name) for rule in ZONE_RULES if getattr(zone, rule)]
    known += [("crossing", line) for line in settings.lines]
    known += [("absence", window.text) for window in settings.absence]
    matches = [pair for pair in known if name == pair[1]]
    matches += [pair for pair in known if name in (pair[0], ":".join(pair))]
    if not matches:
        labels = dict.fromkeys(label for _, label in known)
        raise UsageError(f'this camera has no event "{name}"; {suggestion(name, labels)}')
    return _event(*matches[0], settings)


def see_through(publisher: Publisher, settings: Settings, camera: str, start: Event) -> str:
    """Ends a start that has been posted, and waits for the broker and for each target.

    Returns or raises as `report` does.
    """
    if start.phase == "start":
        time.sleep(DURATION_S)
        publisher.post(AddEvent(camera, end_of(start)))
    deadline_s = time.monotonic() + TIMEOUT_S
    while True:
        delivery = publisher.check_delivery(start.id)
        is_known = (delivery.is_done or delivery.problem) and all(delivery.targets.values())
        if is_known or time.monotonic() > deadline_s:
            break
        time.sleep(0.05)
    problem = f"{delivery.problem or NO_PUBACK}; the test event waits in the outbox"
    return report(settings, None if delivery.is_done else problem, delivery.targets)


def report(
    settings: Settings, broker_problem: str | None, results: Mapping[int, Result | None]
) -> str:
    """A line for the broker and for each target. If any failed, or none took it, it is raised."""
    lines, has_failed = [], bool(broker_problem)
    if settings.mqtt.is_on:
        lines.append(broker_problem or f"The broker accepted it on {base_topic(settings)}/events.")
    for index, target in enumerate(settings.notify):
        result = results.get(index) or Result(NO_ANSWER)
        if index not in results:
            outcome = 'passed over, as its "events" or "cameras" leave this out'
        elif result.problem:
            outcome, has_failed = f"FAILED: {result.problem}", True
        elif result.picture_problem:
            outcome = f"took it, but not its picture: {result.picture_problem}"
        else:
            outcome = "took it"
        lines.append(f"{name_of(index, target)}: {outcome}")
    if not (settings.mqtt.is_on or results):
        lines.append('It went nowhere: there is no broker, and no target in "notify" takes it.')
        has_failed = True
    if has_failed:
        raise ApplianceError("\n".join(lines))
    return "\n".join(lines)


def end_of(start: Event) -> Event:
    return replace(start, phase="end", time_s=time.monotonic(), ended="resolved")


def _event(event_type: EventType, label: str, settings: CameraSettings) -> Event:
    now_s = time.monotonic()
    reason = "a test; nothing has happened"
    event = Event(new_id(), "start", event_type, label, now_s, now_s, 1.0, reason)
    if event_type in ("tamper", "absence"):
        return event
    kind: Kind = next((kind for kind in NAMED_KINDS if kind == label), "person")
    zones = (label,) if event_type in ZONE_RULES else ()
    event = replace(event, kind=kind, box=Box(0.4, 0.3, 0.2, 0.5), zones=zones)
    if (event_type, label) == ("action", "fall"):
        return replace(event, onset="sudden")
    if event_type != "crossing":
        return event
    line = settings.lines[label]
    is_upright = "right" in crossing_directions(line.start, line.end, USUAL_ASPECT)
    direction = next(iter(line.names.values()), "right" if is_upright else "down")
    return replace(event, phase="once", direction=direction)
