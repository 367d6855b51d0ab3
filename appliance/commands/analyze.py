"""`appliance analyze`: the pipeline on files, as fast as they decode."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from appliance.accelerators import open_accelerator
from appliance.assembly import Assembly
from appliance.commands.selection import Selection
from appliance.errors import ApplianceError, UsageError
from appliance.events import Event
from appliance.frame import Frame
from appliance.observation import Observation
from appliance.recordings import Batch, Recording
from appliance.report.collector import Collector, FileReport

_Result = tuple[str, str] | FileReport
"""A line and the name of the output that it belongs in, or a file's part of the report."""


def analyze(
    videos: Sequence[str],
    camera: Selection,
    start: datetime | None,
    trace: Path | None,
    report: Path | None,
) -> bool:
    """Whether every file could be read."""
    job = _Job(camera, camera.folder_to_read(), trace is not None, report is not None)
    reports = []
    with ExitStack() as files:
        if report:
            _open_output(report, videos).close()
        traced = files.enter_context(_open_output(trace, videos)) if trace else sys.stdout
        batch = Batch(videos, start, camera.timezone)
        for result in batch.run(job, "Analysing"):
            if isinstance(result, FileReport):
                reports.append(result)
            elif result[0] == "event":
                print(result[1], flush=True)
            else:
                traced.write(result[1])
    if report:
        from appliance.report.page import write_report

        write_report(report, reports, camera.timezone)
    return not batch.failures


def _open_output(path: Path, videos: Sequence[str]) -> TextIO:
    """Before the work, so that a wrong path does not cost hours."""
    try:
        # `--trace *.mp4` takes the first video for the output, and would destroy it.
        if path.is_file() and (_is_binary(path) or path.resolve() in map(_resolved, videos)):
            raise UsageError(f"{path} is not an earlier trace or report; name another file")
        return path.open("w", encoding="utf-8")
    except OSError as error:
        raise ApplianceError(f"cannot write {path}: {error.strerror}") from None


def _resolved(file: str) -> Path:
    return Path(file).resolve()


def _is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" in file.read(4096)


@dataclass(frozen=True)
class _Job:
    camera: Selection
    state_folder: Path | None
    traces: bool
    reports: bool

    def __call__(self, recording: Recording, frames: Iterator[Frame]) -> Iterator[_Result]:
        settings, accelerator = self.camera.settings, open_accelerator("cpu")
        assembly = Assembly(settings, accelerator, self.camera.timezone, self.state_folder)
        pipeline = assembly.pipeline
        collector = Collector(recording.file, settings, recording.epoch_s) if self.reports else None
        time_s, seen = 0.0, {}
        for number, frame in enumerate(frames):
            time_s = frame.time_s
            events = pipeline.step(frame, recording.unix_s(frame))
            yield from self._lines(events, recording)
            observation = pipeline.observation
            if self.traces:
                if observation and observation.frame is frame:
                    seen = _traced(observation, assembly.anomaly_score)
                line = {"file": recording.file, "frame": number, "offset": round(time_s, 3)}
                yield "trace", json.dumps(line | seen) + "\n"
            if collector and observation:
                collector.add(frame, observation.motion.is_open, assembly.anomaly_score, events)
        events = pipeline.finish("eof", time_s)
        yield from self._lines(events, recording)
        if collector:
            yield collector.finish(events)

    def _lines(self, events: Sequence[Event], recording: Recording) -> Iterator[_Result]:
        for event in events:
            message = event.message(self.camera.device, self.camera.name, recording.epoch_s or 0.0)
            offsets = {"start_offset": round(event.start_s, 3), "offset": round(event.time_s, 3)}
            yield "event", json.dumps(message | {"file": recording.file} | offsets)


def _traced(observation: Observation, anomaly: float | None) -> dict[str, Any]:
    tracks = []
    for track in observation.tracks:
        seen = observation.recognitions.get(track.id)
        actions = seen.actions if seen else {}
        tracks.append(
            {
                "id": track.id,
                "box": track.box.as_list(),
                "kind": observation.kind_of(track),
                "actions": {label: round(score, 3) for label, score in actions.items()},
            }
        )
    return {
        "motion": observation.motion.is_open,
        "anomaly": None if anomaly is None else round(anomaly, 6),
        "tracks": tracks,
    }
