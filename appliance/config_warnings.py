"""Warnings about a valid configuration: keys with no effect, and state that no camera uses."""

import itertools
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import get_args

from appliance.config.camera import Action, CameraSettings, LineSettings, ZoneSettings
from appliance.config.fields import suggestion, truncate_message
from appliance.config.settings import Settings
from appliance.errors import ApplianceError
from appliance.events import EXCLUDABLE_RULES, FIXED_LABELS, HEALTH_LABELS, ZONE_RULES, EventType
from appliance.geometry import USUAL_ASPECT, crossing_directions
from appliance.inference import taught_file
from appliance.schedule import unarmed_windows

MAX_WARNINGS = 100

_ACTIONS = get_args(Action)
_MIN_USUAL_REPEAT_S = 30
_MIN_USUAL_DOWN_AFTER_S = 5

_COMMON_ASPECTS = {"16:9": USUAL_ASPECT, "4:3": 4 / 3}
_MAX_ASPECT = 4.0
"""A panoramic camera's. The minimum is its inverse."""
_STATE_FILES = {taught_file.NAME: "taught actions", "anomaly/scene.npz": "a learnt scene"}


def find_warnings(settings: Settings) -> list[str]:
    """Each names a key or a folder, says what is wrong and says what to do. It never raises."""
    cameras = (
        _camera_warnings(name, camera, settings.state_dir, None)
        for name, camera in settings.cameras.items()
    )
    return _limited(itertools.chain(_device_warnings(settings), *cameras))


def find_page_warnings(
    settings: Settings, name: str, camera: CameraSettings, aspect: float | None
) -> list[str]:
    """The device's, and those of one camera as it is drawn on a picture of this aspect ratio."""
    own = _camera_warnings(name, camera, settings.state_dir, aspect)
    return _limited(itertools.chain(own, _device_warnings(settings)))


def _limited(warnings: Iterator[str]) -> list[str]:
    first = [truncate_message(warning) for warning in itertools.islice(warnings, MAX_WARNINGS)]
    return [*first, "there are more warnings; fix these first"] if any(warnings) else first


def _device_warnings(settings: Settings) -> Iterator[str]:
    if settings.mqtt.snapshots and all(c.evidence == "none" for c in settings.cameras.values()):
        yield 'mqtt.snapshots: has no effect, as every camera has "evidence: none"; remove it'
    if settings.web and settings.web.edit and not settings.web.password:
        yield 'web.edit: has no effect without a "password"; add one'
    yield from _notify_warnings(settings)
    try:
        folders = sorted(settings.state_dir.iterdir())
    except (OSError, ValueError):
        return
    for folder in folders:
        if folder.name in settings.cameras:
            continue
        # Unlike Path.exists, this is False for a folder that may not be entered.
        stored = [what for file, what in _STATE_FILES.items() if os.path.lexists(folder / file)]
        if stored:
            yield (
                f'{folder} holds {" and ".join(stored)}, but no camera is named "{folder.name}"; '
                "if it was renamed, stop the service and give the folder the new name, in place of "
                "any folder of that name, and otherwise delete it"
            )


def _notify_warnings(settings: Settings) -> Iterator[str]:
    targets = settings.notify
    can_answer = settings.mqtt.commands or settings.web or any(each.answer for each in targets)
    if not (settings.mqtt.is_on or targets):
        yield 'mqtt: with no broker and no "notify", no alarm leaves this device; add a target'
    for index, target in enumerate(targets):
        key = f"notify[{index}]"
        cameras = {name: settings.cameras[name] for name in target.cameras or settings.cameras}
        known = _event_names(cameras, settings.state_dir) if target.events else []
        for name in target.events or ():
            if not all(part in known for part in ([name] if name in known else name.split(":", 1))):
                yield f'{key}.events: its cameras have no event "{name}"; {suggestion(name, known)}'
        if target.picture and all(each.evidence == "none" for each in cameras.values()):
            yield f'{key}.picture: has no effect, as its cameras have "evidence: none"; remove it'
        if 0 < target.repeat < _MIN_USUAL_REPEAT_S:
            yield f"{key}.repeat: is in seconds; for {target.repeat:g} minutes, multiply it by 60"
        if target.repeat and not can_answer:
            yield (
                f'{key}.repeat: nobody can answer an alarm to stop it; add "answer: true" to an '
                'ntfy target, or "web", or "commands: true" under "mqtt"'
            )


def _event_names(cameras: Mapping[str, CameraSettings], state_dir: Path) -> list[str]:
    """Every type, and the labels that these cameras can give."""
    names = [*get_args(EventType), *HEALTH_LABELS]
    names += [label for labels in FIXED_LABELS.values() for label in labels]
    for name, camera in cameras.items():
        names += [*camera.actions, *camera.zones, *camera.lines]
        names += [window.text for window in camera.absence]
        with suppress(ApplianceError):
            names += taught_labels(state_dir / name)
    return list(dict.fromkeys(names))


def taught_labels(folder: Path) -> Collection[str]:
    if not os.path.lexists(path := folder / taught_file.NAME):
        return ()
    with taught_file.opened(path) as (index, _):
        return taught_file.labels_in(index)


def _camera_warnings(
    name: str, camera: CameraSettings, state_dir: Path, aspect: float | None
) -> Iterator[str]:
    key, folder = f"cameras.{name}", state_dir / name
    taught: Collection[str] | None = None
    try:
        taught = taught_labels(folder)
    except ApplianceError as error:
        yield f"{key}: {error}"
    yield from (key + warning for warning in _event_warnings(camera, taught))
    for zone_name, zone in camera.zones.items():
        where = f"{key}.zones.{zone_name}"
        yield from (where + warning for warning in _zone_warnings(zone))
        for label in dict.fromkeys(zone.exclude):
            if reason := _why_never_excluded(label, camera, taught, folder):
                yield f'{where}.exclude: "{label}" has no effect, as {reason}'
    for line_name, line in camera.lines.items():
        yield from (f"{key}.lines.{line_name}{w}" for w in _line_warnings(line, camera, aspect))


def _event_warnings(camera: CameraSettings, taught: Collection[str] | None) -> Iterator[str]:
    if taught and "action" not in camera.events:
        yield '.events: what was taught is never reported; add "action"'
    for setting, needed in (("actions", "action"), ("false_alarms_per_day", "anomaly")):
        is_given = setting in camera.model_fields_set and getattr(camera, setting)
        if is_given and needed not in camera.events:
            yield f'.{setting}: has no effect without "{needed}" in "events"; add it there'
    if camera.down_after and "down_after" in camera.model_fields_set and not camera.finds_falls:
        yield '.down_after: has no effect without "action" in "events" and "fall" in "actions"'
    elif camera.down_after and camera.down_after < _MIN_USUAL_DOWN_AFTER_S:
        minutes = f"{camera.down_after:g}"
        yield f".down_after: is in seconds; for {minutes} minutes, multiply it by 60"
    if not (camera.events or camera.zones or camera.lines or camera.absence):
        yield ".events: is empty, so with no zone or line nothing is looked for; add some"
    if camera.absence and "tamper" not in camera.events:
        yield '.absence: takes a frozen camera for an empty room; add "tamper" to "events"'
    if camera.schedule and not _schedule_has_effect(camera, taught):
        yield (
            ".schedule: has no effect, as falls, inactivity, tampering and crossings are "
            "always reported and a zone's own schedule replaces it; remove it"
        )
    elif camera.schedule and not unarmed_windows(camera.schedule):
        yield ".schedule: has no effect, as it covers the whole week; check its hours"


def _schedule_has_effect(camera: CameraSettings, taught: Collection[str] | None) -> bool:
    """Whether the camera's own schedule can suppress any event."""
    other_actions = taught is None or bool(taught or set(camera.actions) - {"fall"})
    return (
        bool({"presence", "anomaly"} & set(camera.events))
        or ("action" in camera.events and other_actions)
        or any(
            getattr(zone, rule) and rule != "inactivity" and not zone.schedule
            for zone in camera.zones.values()
            for rule in ZONE_RULES
        )
    )


def _zone_warnings(zone: ZoneSettings) -> Iterator[str]:
    rules = [rule for rule in ZONE_RULES if getattr(zone, rule)]
    if not zone.kinds:
        yield ".kinds: is empty, so nobody is counted, intrudes or loiters here; name a kind"
    elif "person" not in zone.kinds:
        for rule in ("inactivity", "crowd"):
            if rule in rules:
                yield f'.kinds: has no effect on "{rule}", which is always about people'
    if zone.schedule and not (rules or zone.exclude):
        yield '.schedule: has no effect, as the zone has no rule; add one, such as "intrusion"'
    for rule in EXCLUDABLE_RULES:
        if rule in rules and rule in zone.exclude:
            yield f".{rule}: has no effect, as the same zone excludes it; remove one of the two"


def _why_never_excluded(
    label: str, camera: CameraSettings, taught: Collection[str] | None, folder: Path
) -> str | None:
    """`taught` is None where the labels cannot be read, and then any label may be one."""
    if label in _ACTIONS or label in (taught or ()):
        if "action" not in camera.events:
            return '"events" lacks "action"; remove it'
        if label in _ACTIONS and label not in camera.actions:
            return '"actions" lacks it; remove it'
        return None
    if label in EXCLUDABLE_RULES:
        is_used = any(getattr(zone, label) for zone in camera.zones.values())
        return None if is_used else "no zone has that rule; remove it"
    if taught is None:
        return None
    choices = [*_ACTIONS, *EXCLUDABLE_RULES, *taught]
    return f"it is neither built in nor taught in {folder}; {suggestion(label, choices)}"


def _line_warnings(
    line: LineSettings, camera: CameraSettings, aspect: float | None
) -> Iterator[str]:
    if not line.kinds:
        yield ".kinds: is empty, so nobody is counted; name a kind"
    elif {"animal", "other"} <= set(line.kinds):
        yield '.kinds: "animal" has no effect, as "other" includes animals; remove one of the two'
    if any(a == b and a in (0, 1) for a, b in zip(line.start, line.end, strict=True)):
        yield ": lies along the picture's edge, where nobody is seen to cross; move it inward"

    is_rotated = camera.rotate in (90, 270)

    def reported(ratio: float) -> set[str]:
        return set(crossing_directions(line.start, line.end, ratio))

    def either(directions: set[str]) -> str:
        return " or ".join(f'"{each}"' for each in sorted(directions))

    possible = reported(aspect) if aspect else reported(_MAX_ASPECT) | reported(1 / _MAX_ASPECT)
    if never := set(map(str, line.names)) - possible:
        yield f".names: this line is crossed {either(possible)}, never {either(never)}; use those"
    elif line.names and not aspect:
        for shape, ratio in _COMMON_ASPECTS.items():
            likely = reported(1 / ratio if is_rotated else ratio)
            if not likely & line.names.keys():
                yield (
                    f".names: has no effect with a {shape} camera, as the line is then crossed "
                    f"{either(likely)}; name those too"
                )
                break
