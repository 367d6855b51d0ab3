"""An event as the history keeps it, and the filters that select it."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from appliance import clock
from appliance.events import Verdict, is_alarm, time_of_id, title, utc_text

Position = tuple[float, str]
"""An event's start in Unix seconds, and its id. Lists are in this order."""


class Series(NamedTuple):
    """What events are selected and counted by. A field that does not apply is empty."""

    camera: str
    type: str
    label: str
    direction: str
    kind: str
    is_counted: bool
    """False for a test, and for an event of which only the evidence is known."""

    @property
    def is_alarm(self) -> bool:
        return is_alarm(self.type, self.label)


@dataclass(frozen=True, slots=True)
class Record:
    """It is stored under these field names."""

    message: dict[str, Any]
    """The event's latest. Its `start` and `time` are filled in by `as_json`."""
    boot: str
    epoch_s: float
    """The Unix time of that boot, from which the next two count."""
    start_s: float
    time_s: float
    kept_s: float
    """The Unix time from which retention counts its age."""
    verdict: Verdict | None = None

    @classmethod
    def of_evidence(
        cls, event_id: str, name: tuple[str, str, str], files: dict[str, str], written_s: float
    ) -> "Record":
        """For files whose event was not kept. `name` is a camera, a type and a label."""
        made_s = time_of_id(event_id) or 0.0
        message = {
            "id": event_id,
            "phase": "once",
            **dict(zip(("camera", "type", "label"), name, strict=True)),
            "reason": "only its evidence was kept",
            "evidence_only": True,
            **files,
        }
        return cls(message, "", made_s if clock.is_set(made_s) else written_s, 0, 0, written_s)

    @property
    def id(self) -> str:
        return str(self.message["id"])

    @property
    def began_s(self) -> float:
        """In Unix seconds."""
        return round(self.epoch_s + self.start_s, 3)

    @property
    def position(self) -> Position:
        return self.began_s, self.id

    @property
    def is_open(self) -> bool:
        return bool(self.message["phase"] == "start")

    @property
    def duration_s(self) -> float | None:
        return self.time_s - self.start_s if self.message["phase"] == "end" else None

    @property
    def series(self) -> Series:
        get = self.message.get
        return Series(
            self.message["camera"],
            self.message["type"],
            self.message["label"],
            get("direction") or "",
            get("kind") or "",
            not (get("test") or get("evidence_only")),
        )

    @property
    def title(self) -> str:
        message = self.message
        if message.get("evidence_only"):
            return str(message["label"]).replace("_", " ")
        return title(
            message["type"], message["label"], message.get("direction"), message.get("onset")
        )

    def as_json(self) -> dict[str, Any]:
        """The message as a subscriber has it, with the verdict."""
        time_s = self.epoch_s + self.time_s
        times = {"start": utc_text(self.epoch_s + self.start_s), "time": utc_text(time_s)}
        flag = {} if clock.is_set(time_s) else {"clock_unset": True}
        return self.message | times | flag | {"verdict": self.verdict}

    def after(self, earlier: "Record | None") -> "Record":
        """What is kept of two records of one event. An event that has ended stays as it is."""
        if earlier is None:
            return self
        is_unfinished = earlier.is_open or earlier.message.get("evidence_only")
        if is_unfinished and not self.message.get("evidence_only"):
            return replace(self, verdict=earlier.verdict or self.verdict)
        return earlier

    def with_verdict(self, verdict: Verdict | None) -> "Record":
        """None takes a verdict back. `seen` does not replace `normal`."""
        is_weaker = (self.verdict, verdict) == ("normal", "seen")
        return self if is_weaker else replace(self, verdict=verdict)


@dataclass(frozen=True)
class Filter:
    """An event's time is its start, from `since_s` up to but not including `until_s`."""

    since_s: float = -math.inf
    until_s: float = math.inf
    cameras: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """Types or labels."""
    alarms_only: bool = False

    def takes_series(self, series: Series) -> bool:
        return (
            (not self.cameras or series.camera in self.cameras)
            and (not self.labels or series.type in self.labels or series.label in self.labels)
            and (not self.alarms_only or series.is_alarm)
        )

    def takes(self, record: Record) -> bool:
        return self.since_s <= record.began_s < self.until_s and self.takes_series(record.series)
