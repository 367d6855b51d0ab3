"""Events: their types, the JSON message that users receive, and their titles."""

import os
import time
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any, Literal

from appliance.geometry import Box

SCHEMA_VERSION = 1

Kind = Literal["person", "vehicle", "animal", "other"]
NAMED_KINDS: tuple[Kind, ...] = ("person", "vehicle", "animal")
"""The labels of `presence`."""
Phase = Literal["start", "end", "once"]
Ending = Literal["resolved", "lost", "offline", "disarmed", "shutdown", "eof", "dismissed"]
Onset = Literal["sudden", "gradual", "unseen"]
"""How a fall began: they dropped, they sank down and have stayed, or they were found there."""
Verdict = Literal["seen", "normal"]
"""A person's answer to an alarm: someone is dealing with it, or it is a false alarm."""
EventType = Literal[
    "presence",
    "action",
    "anomaly",
    "tamper",
    "intrusion",
    "loitering",
    "inactivity",
    "left_object",
    "crowd",
    "crossing",
    "absence",
    "health",
]
ZONE_RULES: tuple[EventType, ...] = ("intrusion", "loitering", "inactivity", "left_object", "crowd")
"""Each is also a key of a zone's settings."""
EXCLUDABLE_RULES = tuple(rule for rule in ZONE_RULES if rule != "crowd")
"""What a zone's `exclude` may name besides actions. A crowd has no one place."""
FIXED_LABELS: dict[EventType, tuple[str, ...]] = {
    "presence": NAMED_KINDS,
    "anomaly": ("speed", "direction", "place", "appearance", "hour", "kind"),
    "tamper": ("covered", "blurred", "moved", "frozen"),
}
"""Of the types whose labels do not come from a camera's settings, but for `health`."""
HEALTH_LABELS = ("offline", "slow", "gap", "unwatched", "disk", "config", "state", "delivery")
ROUTINE_TYPES = ("presence", "crossing")
ROUTINE_ACTIONS = ("walk", "run")

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MAX_UNIX_S = datetime(9999, 1, 1, tzinfo=timezone.utc).timestamp()
_TITLE_FORMATS = {
    "presence": "{label}",
    "action": "{label}",
    "anomaly": "unusual {label}",
    "tamper": "camera {label}",
    "crossing": "crossed {label}, {direction}",
    "absence": "nobody moved, {label}",
}
_FALL_TITLES = {"gradual": "fall, sank down", "unseen": "fall, found on the floor"}
_HEALTH_TITLES = {
    "offline": "camera offline",
    "slow": "analysis too slow",
    "gap": "a fall may have been missed",
    "unwatched": "expected time not watched",
    "disk": "disk full or failing",
    "config": "reload refused",
    "state": "stored data damaged or lost",
    "delivery": "alerts not getting through",
}


def covers(kinds: Collection[Kind], kind: Kind | None) -> bool:
    """Whether a zone's or a line's `kinds` apply to a track. `other` includes animals."""
    return kind in kinds or (kind == "animal" and "other" in kinds)


def subject(kind: Kind | None) -> str:
    """The subject of an event's reason."""
    if kind not in NAMED_KINDS:
        return "something"
    return "an animal" if kind == "animal" else f"a {kind}"


def new_id() -> str:
    """A UUIDv7: random, and sortable by the time it was made."""
    bits = time.time_ns() // 1_000_000 << 80 | int.from_bytes(os.urandom(10), "big")
    return str(uuid.UUID(int=bits & ~(0xF << 76 | 3 << 62) | 7 << 76 | 2 << 62))


def time_of_id(event_id: str) -> float | None:
    """The Unix time at which `new_id` made it. None for any other text."""
    try:
        parsed = uuid.UUID(event_id)
    except ValueError:
        return None
    unix_s = (parsed.int >> 80) / 1000
    return unix_s if parsed.version == 7 and unix_s < _MAX_UNIX_S else None


def utc_text(unix_s: float) -> str:
    moment = _UNIX_EPOCH + timedelta(milliseconds=round(unix_s * 1000))
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(frozen=True, slots=True)
class Event:
    """Times are on the frames' clock; the wall clock enters only in `message`."""

    id: str
    phase: Phase
    type: EventType
    label: str
    start_s: float
    time_s: float
    score: float
    reason: str
    kind: Kind | None = None
    track: int | None = None
    box: Box | None = None
    zones: tuple[str, ...] = ()
    direction: str | None = None
    ended: Ending | None = None
    onset: Onset | None = None

    def message(self, device: str, camera: str, epoch_s: float) -> dict[str, Any]:
        """The published form. `epoch_s` is the Unix time at which the frames' clock read 0."""
        optional = {"direction": self.direction, "onset": self.onset, "ended": self.ended}
        return {
            "schema": SCHEMA_VERSION,
            "id": self.id,
            "phase": self.phase,
            "device": device,
            "camera": camera,
            "type": self.type,
            "label": self.label,
            "start": utc_text(epoch_s + self.start_s),
            "time": utc_text(epoch_s + self.time_s),
            "score": round(float(self.score), 3),
            "kind": self.kind,
            "track": self.track,
            "box": self.box.as_list() if self.box else None,
            "zones": list(self.zones),
            "reason": self.reason,
            **{key: value for key, value in optional.items() if value is not None},
        }


def is_alarm(event_type: str, label: str) -> bool:
    """Whether it asks for someone's attention, unlike the everyday comings and goings."""
    return event_type not in ROUTINE_TYPES and (
        event_type != "action" or label not in ROUTINE_ACTIONS
    )


def title(
    event_type: str, label: str, direction: str | None = None, onset: str | None = None
) -> str:
    """A few words for an event, the same on the page, in the report and in `watch`."""
    if event_type == "health" and label in _HEALTH_TITLES:
        return _HEALTH_TITLES[label]
    if onset in _FALL_TITLES:
        return _FALL_TITLES[onset]
    template = _TITLE_FORMATS.get(event_type, "{rule}: {label}")
    return template.format(
        rule=event_type.replace("_", " "), label=label, direction=direction or ""
    )
