"""The report: markup, style, script and pictures in one file."""

import base64
import hashlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone, tzinfo
from importlib.resources import files
from typing import Any

import jinja2

from appliance.events import title
from appliance.report.collector import FileReport, Timeline

FIRST_PAGE = 60
"""Events shown at once for each file; the rest wait behind a button."""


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
        "type_counts": lambda entries: Counter(one.first.type for one in entries),
    }
    script = _text("report/static/report.js")
    return templates.get_template("report.html").generate(
        results=results,
        notes=notes,
        first_page=FIRST_PAGE,
        style=_text("web/static/theme.css") + _text("report/static/report.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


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
