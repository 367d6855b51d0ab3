"""Gathers what the report shows of each file."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from appliance.events import Event
from appliance.report.timeline import Timeline


@dataclass(slots=True)
class Happening:
    first: Event
    last: Event
    start_unix_s: float
    jpeg: bytes | None
    last_file: str | None = None
    """Where it ends, if that is a later file. The times of `last` count from there."""


@dataclass
class FileReport:
    file: str
    epoch_s: float | None
    timeline: Timeline = field(default_factory=Timeline)
    happenings: list[Happening] = field(default_factory=list)
    continuing: list[Event] = field(default_factory=list)
    """Events of earlier files that go on in this one."""
    omissions: list[str] = field(default_factory=list)
    """What was not examined."""


class Collector:
    """Files are named by their index."""

    def __init__(self, files: Iterable[FileReport]) -> None:
        self.files = list(files)
        self._open: dict[str, tuple[int, Happening]] = {}

    def add_event(self, file: int, event: Event, start_unix_s: float, jpeg: bytes | None) -> None:
        if event.phase != "end":
            happening = Happening(event, event, start_unix_s, jpeg)
            self.files[file].happenings.append(happening)
            if event.phase == "start":
                self._open[event.id] = file, happening
            return
        first_file, happening = self._open.pop(event.id)
        happening.last = event
        for report in self.files[first_file + 1 : file + 1]:
            report.continuing.append(event)
            happening.last_file = report.file
