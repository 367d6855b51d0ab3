"""What `--truth` and `--report` add to `analyze`, on 183 files of a minute and on ten times that.

The events are made up, so no video is analysed. Times are CPU seconds, and in Chromium those of
the page's main thread.
"""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from appliance.capture.file import VideoFile
from appliance.config import CameraSettings
from appliance.events import Event, new_id
from appliance.recordings.analysis import EndOfFile, FileEvent
from appliance.recordings.playlist import Recording
from appliance.report.collector import Collector, FileReport, Thumbnails
from appliance.report.page import render
from appliance.truth.scorecard import Scorecard
from models.footage import ACTIONS
from tests.accuracy.figure import Figure
from tests.support.browser import chromium, tab

FILE_S = 60
_EVENTS = (("presence", "person", 5), ("action", "walk", 6), ("action", "fall", 30))
_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def measure(quick: bool) -> list[Figure]:
    figures = []
    for count in (183,) if quick else (183, 1830):
        recordings = [Recording(f"hall/{number}.mp4") for number in range(count)]
        with tempfile.TemporaryDirectory() as folder:
            values = _truth(Path(folder), recordings) | _report(Path(folder), recordings)
        figures += [Figure(f"{count} files, {name}", value) for name, value in values.items()]
    return figures


def _events(count: int) -> Iterator[FileEvent]:
    for file in range(count):
        for event_type, label, at_s in _EVENTS:
            start = Event(new_id(), "start", event_type, label, at_s, at_s + 2, 0.9, "a reason")
            yield FileEvent(file, start, at_s)
            yield FileEvent(file, replace(start, phase="end", time_s=at_s + 9), at_s)


def _truth(folder: Path, recordings: list[Recording]) -> dict[str, float]:
    rows = [f"{r.file},{label},{at_s},{at_s + 5}" for r in recordings for _, label, at_s in _EVENTS]
    (table := folder / "truth.csv").write_text("\n".join(["file,label,start_s,end_s", *rows]))
    settings = CameraSettings.model_validate({"source": "webcam", "actions": ["fall", "walk"]})
    results = [*_events(len(recordings))]
    results += [EndOfFile(file, FILE_S, FILE_S, False) for file in range(len(recordings))]
    began_s = time.process_time()
    scorecard = Scorecard(table, recordings, settings, ())
    for result in results:
        scorecard.add(result)
    lines = [*scorecard.warnings(), *scorecard.lines()]
    assert f"found {len(recordings)} of {len(recordings)}" in lines[-1]
    return {"scoring, s": time.process_time() - began_s}


def _report(folder: Path, recordings: list[Recording]) -> dict[str, float]:
    results = [*_events(len(recordings))]
    with VideoFile(ACTIONS / "le2i/coffee-000.mp4") as video:
        jpeg = Thumbnails([]).make(results[0].event, next(islice(video, 50, None)))
    began_s = time.process_time()
    collector = Collector(FileReport(each.file, None) for each in recordings)
    for result in results:
        collector.add_event(result.file, result.event, result.start_unix_s, jpeg)
    for report in collector.files:
        for quarter in range(4 * FILE_S):
            report.timeline.add(quarter / 4, quarter % 80 < 40, quarter % 50 / 70)
    (path := folder / "report.html").write_text("".join(render(collector.files)))
    values = {"writing, s": time.process_time() - began_s, "MB": path.stat().st_size / 1e6}
    with chromium() as browser, tab(browser, "about:blank") as page:
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def spent_s() -> float:
            page.evaluate(_PAINTED)
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

        page.goto(path.as_uri())
        values["opening, s"] = spent_s()
        values["height, px"] = page.evaluate("document.body.scrollHeight")
        page.evaluate("document.querySelector('.chip:last-child').click()")
        values["filtering, s"] = spent_s() - values["opening, s"]
    return values
