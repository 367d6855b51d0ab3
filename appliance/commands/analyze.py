"""`appliance analyze`: the pipeline on files, as fast as they decode."""

import json
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from appliance.capture.pictures import Orientation
from appliance.commands.selection import Selection
from appliance.config_warnings import taught_labels
from appliance.errors import ApplianceError, UsageError
from appliance.events import utc_text
from appliance.fleet.display import printable
from appliance.recordings.analysis import Analysis, EndOfFile, FileEvent, FrameSummary, Splicer
from appliance.recordings.batch import Batch
from appliance.recordings.output import Output, refuse_to_replace
from appliance.recordings.playlist import Recording, find_files, probe
from appliance.report.collector import Collector, FileReport
from appliance.truth.scorecard import Scorecard


def analyze(
    videos: Sequence[str],
    camera: Selection,
    start: datetime | None,
    trace: Path | None,
    report: Path | None,
    truth: Path | None = None,
    config: Path | None = None,
) -> bool:
    """Whether every file could be read."""
    if sys.stdout is None:
        raise ApplianceError("cannot write: the output was closed")
    # Unwinds as Ctrl-C does, so that no temporary file is left behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    settings, state_folder = camera.settings, camera.folder_to_read()
    files, notes = find_files(videos)
    _check_outputs(trace, report, [*map(Path, files), *filter(None, [config, truth])], state_folder)

    with ExitStack() as stack:
        # Before the work, so that a wrong path does not cost hours.
        trace_file, page = (
            stack.enter_context(Output(path)) if path else None for path in (trace, report)
        )
        recordings = probe(files, start, camera.timezone)
        scorecard = _scorecard(truth, recordings, camera) if truth else None
        batch = Batch(recordings, Orientation.from_settings(settings.rotate, settings.flip), notes)
        collector = Collector(FileReport(each.file, each.epoch_s) for each in recordings)
        job = partial(Analysis, settings, camera.timezone, state_folder, bool(trace), bool(report))
        # Only a run that saw an expected time begin knows whether anyone has moved since.
        results = batch.run(job, "Analysing", may_cut_streams=not settings.absence)
        for result in Splicer().splice(stack.enter_context(closing(results))):
            if scorecard and isinstance(result, FileEvent | EndOfFile):
                scorecard.add(result)
            if isinstance(result, FileEvent):
                print(json.dumps(_message(result, recordings[result.file], camera)), flush=True)
            if trace_file and isinstance(result, FrameSummary):
                trace_file.write([json.dumps(_trace_line(result, recordings[result.file])), "\n"])
            if page:
                _collect(collector, result)
        if scorecard:
            _say(scorecard.lines())
        if page:
            from appliance.report.page import render

            for notice in batch.notices:
                collector.files[notice.file].omissions.append(notice.text)
            page.write(render(collector.files, camera.timezone, notes))
        for output in filter(None, (trace_file, page)):
            # A mistyped name must not cost the last report.
            output.commit(may_replace=batch.failures < len(recordings))
    return not batch.failures


def _check_outputs(
    trace: Path | None, report: Path | None, inputs: Sequence[Path], state_folder: Path | None
) -> None:
    for path in filter(None, (trace, report)):
        refuse_to_replace(path, inputs, state_folder)
    if trace and report and trace.resolve() == report.resolve() and not trace.is_char_device():
        raise UsageError(f"--trace and --report both name {trace}; give each its own file")


def _collect(collector: Collector, result: FileEvent | FrameSummary | EndOfFile) -> None:
    if isinstance(result, FileEvent):
        collector.add_event(result.file, result.event, result.start_unix_s, result.jpeg)
    elif isinstance(result, FrameSummary):
        collector.files[result.file].timeline.add(result.offset_s, result.motion, result.anomaly)


def _scorecard(truth: Path, recordings: Sequence[Recording], camera: Selection) -> Scorecard:
    taught: Iterable[str] = ()
    # The analysis reports a damaged file, and goes on without it.
    with suppress(ApplianceError):
        taught = taught_labels(camera.state_folder) if camera.state_folder else ()
    scorecard = Scorecard(truth, recordings, camera.settings, taught)
    _say(scorecard.warnings())
    return scorecard


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line, limit=None), file=sys.stderr)


def _message(result: FileEvent, recording: Recording, camera: Selection) -> dict[str, Any]:
    event = result.event
    message = event.message(camera.device, camera.name, recording.epoch_s or 0.0)
    start = utc_text(result.start_unix_s)
    return message | {
        "start": start,
        # Creation times are rough, so a file may seem to begin before the last one ended.
        "time": max(start, message["time"]),
        "file": recording.file,
        "start_offset": round(event.start_s, 3),
        "offset": round(event.time_s, 3),
    }


def _trace_line(summary: FrameSummary, recording: Recording) -> dict[str, Any]:
    return {
        "file": recording.file,
        "frame": summary.frame,
        "offset": round(summary.offset_s, 3),
        "motion": summary.motion,
        "anomaly": None if summary.anomaly is None else round(summary.anomaly, 6),
        "tracks": summary.tracks,
    }
