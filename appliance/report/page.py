"""The report: markup, style, script and pictures in one file."""

import base64
import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timezone, tzinfo
from importlib.resources import files
from typing import Any

import jinja2

from appliance.events import title
from appliance.report.collector import Entry, FileReport, Label, Timeline

FIRST_PAGE = 60
"""Events shown at once for each file; the rest wait behind a button."""
SUMMARY_PAGE, FILES_PAGE = 10, 20
MAX_OPEN = 3
"""More files than this, or more omissions, start folded away."""


def render(
    results: Sequence[FileReport], zone: tzinfo = timezone.utc, notes: Sequence[str] = ()
) -> Iterator[str]:
    """`notes` say what was left out of the folders."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("appliance.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters |= {
        "base64": _base64,
        "offset": _offset,
        "series": _series,
        "event_title": lambda event: title(event.type, event.label, event.direction, event.onset),
        "local": lambda unix_s: datetime.fromtimestamp(unix_s, zone),
        "label_counts": _label_counts,
    }
    script = _text("report/static/report.js")
    return templates.get_template("report.html").generate(
        results=results,
        notes=notes,
        totals=_label_counts(entry for result in results for entry in result.entries),
        first_page=FIRST_PAGE,
        summary_page=SUMMARY_PAGE,
        files_page=FILES_PAGE,
        max_open=MAX_OPEN,
        style=_text("web/static/theme.css") + _text("report/static/report.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _label_counts(entries: Iterable[Entry]) -> list[tuple[Label, int]]:
    """Falls first, then fights, other alarms, and everyday events."""

    def rank(label: Label) -> tuple[bool, bool, bool, str, str]:
        is_fall, is_fight = (label[:2] == ("action", name) for name in ("fall", "fight"))
        return not is_fall, not is_fight, not label.is_alarm, label.type, label.title

    counts = Counter(entry.label for entry in entries)
    return [(label, counts[label]) for label in sorted(counts, key=rank)]


def _text(name: str) -> str:
    return files("appliance").joinpath(name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _offset(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"


def _series(timeline: Timeline) -> dict[str, Any]:
    """A bin with no frame, or no score, is null."""
    return {
        "bin_s": timeline.bin_s,
        "duration_s": max(timeline.duration_s, timeline.bin_s),
        "motion": [
            math.ceil(100 * part.moving_frames / part.frames) if part.frames else None
            for part in timeline.bins
        ],
        "anomaly": [part.peak_anomaly and round(part.peak_anomaly, 2) for part in timeline.bins],
    }
