"""`appliance analyze`: the pipeline on files, as fast as they decode."""

import json
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from appliance.capture.pictures import Orientation
from appliance.commands.selection import Selection
from appliance.errors import ApplianceError, UsageError
from appliance.events import utc_text
from appliance.recordings.analysis import Analysis, FileEvent, FrameSummary, Splicer
from appliance.recordings.batch import Batch
from appliance.recordings.output import Output, refuse_to_replace
from appliance.recordings.playlist import Recording, find_files, probe
from appliance.report.collector import Collector, FileReport


def analyze(
    videos: Sequence[str],
    camera: Selection,
    start: datetime | None,
    trace: Path | None,
    report: Path | None,
    config: Path | None = None,
) -> bool:
    """Whether every file could be read."""
    if sys.stdout is None:
        raise ApplianceError("cannot write: the output was closed")
    # Unwinds as Ctrl-C does, so that no temporary file is left behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    settings, state_folder = camera.settings, camera.folder_to_read()
    files, notes = find_files(videos)
    for path in filter(None, (trace, report)):
        refuse_to_replace(path, [*map(Path, files), *filter(None, [config])], state_folder)
    if trace and report and trace.resolve() == report.resolve() and not trace.is_char_device():
        raise UsageError(f"--trace and --report both name {trace}; give each its own file")

    with ExitStack() as stack:
        # Before the work, so that a wrong path does not cost hours.
        trace_file, page = (
            stack.enter_context(Output(path)) if path else None for path in (trace, report)
        )
        recordings = probe(files, start, camera.timezone)
        batch = Batch(recordings, Orientation.from_settings(settings.rotate, settings.flip), notes)
        collector = Collector(FileReport(each.file, each.epoch_s) for each in recordings)
        job = partial(Analysis, settings, camera.timezone, state_folder, bool(trace), bool(report))
        for result in Splicer().splice(stack.enter_context(closing(batch.run(job, "Analysing")))):
            if isinstance(result, FileEvent):
                print(json.dumps(_message(result, recordings[result.file], camera)), flush=True)
                if page:
                    collector.add_event(result.file, result.event, result.start_unix_s, result.jpeg)
                continue
            if trace_file:
                trace_file.write([json.dumps(_trace_line(result, recordings[result.file])), "\n"])
            if page:
                timeline = collector.files[result.file].timeline
                timeline.add(result.offset_s, result.motion, result.anomaly)
        if page:
            from appliance.report.page import render

            for notice in batch.notices:
                collector.files[notice.file].omissions.append(notice.text)
            page.write(render(collector.files, camera.timezone, notes))
        for output in filter(None, (trace_file, page)):
            # A mistyped name must not cost the last report.
            output.commit(may_replace=batch.failures < len(recordings))
    return not batch.failures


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
