"""Ties a table's rows to the recordings, gathers the events, and words the score of each label."""

import math
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from statistics import median

from appliance.config import CameraSettings
from appliance.config.fields import suggestion
from appliance.events import FIXED_LABELS, ZONE_RULES, is_alarm
from appliance.recordings.analysis import EndOfFile, FileEvent
from appliance.recordings.playlist import Recording, clock_text
from appliance.truth.matching import Detection, Matching, Truth, match
from appliance.truth.table import Row, RowError, read_table

MAX_NAMED = 3
# All files lie on one time axis, with this much between two that were not joined.
_BETWEEN_STREAMS_S = 3600.0


@dataclass(slots=True)
class _Found:
    first: FileEvent
    last: FileEvent


class Scorecard:
    def __init__(
        self,
        path: Path,
        recordings: Sequence[Recording],
        settings: CameraSettings,
        taught_labels: Iterable[str],
    ) -> None:
        self._path, self._recordings = path, recordings
        self._rows = read_table(path)
        self._files = _locate(path, self._rows, recordings)
        self._names = {
            _fold_label(name): name
            for pair in _reportable(settings, taught_labels)
            for name in _names_of(*pair)
        }
        self._found: dict[str, _Found] = {}
        self._ends: dict[int, EndOfFile] = {}

    def add(self, result: FileEvent | EndOfFile) -> None:
        if isinstance(result, EndOfFile):
            self._ends[result.file] = result
        else:
            self._found.setdefault(result.event.id, _Found(result, result)).last = result

    def warnings(self) -> Iterator[str]:
        """What is known before the work, so that a wrong table does not cost hours."""
        absent = [row for row in self._rows if not self._files[row.file]]
        if names := list(dict.fromkeys(row.file for row in absent)):
            more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
            listed = ", ".join(names[:MAX_NAMED]) + more
            yield f"{self._path}:{absent[0].line}: not among the videos given: {listed}"
        unknown: dict[str, Row] = {}
        for row in self._rows:
            if row.label and self._files[row.file] and not self._name_of(row):
                unknown.setdefault(_fold_label(row.label), row)
        for row in unknown.values():
            advice = suggestion(row.label, (n for n in self._names.values() if ":" not in n))
            problem = f'this camera reports no "{row.label}", so such rows are not scored'
            yield f"{self._path}:{row.line}: {problem}; {advice}"

    def lines(self) -> Iterator[str]:
        examined_s = sum(end.examined_s for end in self._ends.values())
        files = _counted(len(self._ends), "file")
        yield f"Against {self._path}, in {clock_text(examined_s)} of video from {files}:"
        rows, problems = self._scored_rows()
        events = self._events_by_name(rows)
        origins_s = self._origins_s()
        detections = {
            name: [self._detection(found, origins_s) for found in own]
            for name, own in events.items()
        }
        truths = {
            name: [self._truth(row, file, origins_s) for row, file in rows[name]] for name in events
        }
        matchings = {name: match(truths[name], detections[name]) for name in events}
        # One event may be scored under two names, as `intrusion` and as `door`.
        true_ids = {
            events[name][index].first.event.id
            for name, matching in matchings.items()
            for index in (*matching.pairs.values(), *matching.repeats)
        }
        for name, matching in matchings.items():
            false = [events[name][index].first for index in matching.false]
            false = [each for each in false if each.event.id not in true_ids]
            delays_s = [
                detections[name][detection].reported_s - truths[name][truth].start_s
                for truth, detection in matching.pairs.items()
                if rows[name][truth][0].start_s is not None
            ]
            yield f"{name}: {_figures(len(rows[name]), matching, len(false), delays_s, examined_s)}"
            for row, file in (rows[name][index] for index in matching.missed):
                at = "" if row.start_s is None else f" at {clock_text(row.start_s)}"
                yield f"  missed: {self._recordings[file].file}{at} (line {row.line})"
            for each in false:
                at = clock_text(each.event.time_s)
                yield f"  false alarm: {self._recordings[each.file].file} at {at}"
        if not events:
            yield "no row to score, and no alarm"
        yield from problems
        yield from self._left_out({row.line for own in rows.values() for row, _ in own})

    def _name_of(self, row: Row) -> str | None:
        return self._names.get(_fold_label(row.label))

    def _scored_rows(self) -> tuple[defaultdict[str, list[tuple[Row, int]]], list[str]]:
        """Each label's rows with their files, and a line for each row on video that is missing."""
        rows, problems = defaultdict(list), []
        for row in self._rows:
            if not (name := self._name_of(row)):
                continue
            for file in self._files[row.file]:
                where, video = f"{self._path}:{row.line}: not scored", self._recordings[file].file
                if file not in self._ends:
                    problems.append(f"{where}: {video} cannot be read")
                elif (row.start_s or 0.0) > (length_s := self._ends[file].length_s) + 1:
                    start, end = clock_text(row.start_s or 0.0), clock_text(length_s)
                    problems.append(f"{where}: it starts at {start}, and {video} ends at {end}")
                else:
                    rows[name].append((row, file))
        return rows, problems

    def _events_by_name(self, labelled: Iterable[str]) -> dict[str, list[_Found]]:
        """Alarms that the table never names count too, but not everyday comings and goings."""
        named: dict[str, list[_Found]] = {name: [] for name in labelled}
        others = defaultdict(list)
        for found in self._found.values():
            event = found.first.event
            names = (self._names.get(_fold_label(n)) for n in _names_of(event.type, event.label))
            own = named.keys() & filter(None, names)
            for name in own:
                named[name].append(found)
            if not own and is_alarm(event.type, event.label) and event.type != "health":
                is_action = event.type == "action"
                others[event.label if is_action else f"{event.type}:{event.label}"].append(found)
        return named | others

    def _origins_s(self) -> dict[int, float]:
        origins_s, next_s = {}, 0.0
        for file, end in self._ends.items():
            origins_s[file] = next_s
            next_s += end.length_s + _BETWEEN_STREAMS_S * end.is_end_of_stream
        return origins_s

    def _truth(self, row: Row, file: int, origins_s: dict[int, float]) -> Truth:
        """A start with no end is a moment."""
        end_s = next(each for each in (row.end_s, row.start_s, math.inf) if each is not None)
        start_s, end_s = (min(s, self._ends[file].length_s) for s in (row.start_s or 0.0, end_s))
        # Each fall has an event of its own, unless the row only carries on from the file before.
        may_share = self._name_of(row) not in ("fall", "action:fall") or not start_s
        return Truth(origins_s[file] + start_s, origins_s[file] + end_s, may_share)

    def _detection(self, found: _Found, origins_s: dict[int, float]) -> Detection:
        first, last = found.first, found.last
        start_s = first.start_unix_s - (self._recordings[first.file].epoch_s or 0.0)
        return Detection(
            origins_s[first.file] + start_s,
            origins_s[first.file] + first.event.time_s,
            origins_s[last.file] + last.event.time_s,
        )

    def _left_out(self, scored_lines: set[int]) -> Iterator[str]:
        if count := sum(bool(row.label) and row.line not in scored_lines for row in self._rows):
            yield f"not scored, for the reasons above: {_counted(count, 'row')}"
        named = {file for files in self._files.values() for file in files}
        if count := len(self._ends.keys() - named):
            yield f"not in the table, and so taken as uneventful: {_counted(count, 'file')}"


def _figures(
    rows: int, matching: Matching, false: int, delays_s: Sequence[float], examined_s: float
) -> str:
    figures = [f"found {rows - len(matching.missed)} of {rows}" if rows else "none labelled"]
    hourly = 3600 * false / examined_s if examined_s else 0.0
    figures.append(f"{_counted(false, 'false alarm')}, {hourly:.2f} an hour")
    if delays_s:
        figures.append(f"delay {median(delays_s):.1f} s median, {max(delays_s):.1f} s at most")
    if matching.repeats:
        figures.append(_counted(len(matching.repeats), "repeat"))
    return "; ".join(figures)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _reportable(settings: CameraSettings, taught: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The type and label of each event that the camera can give."""
    labels = FIXED_LABELS | {"action": (*settings.actions, *taught)}
    yield from ((each, label) for each in settings.events for label in labels[each])
    for name, zone in settings.zones.items():
        yield from ((rule, name) for rule in ZONE_RULES if getattr(zone, rule))
    yield from (("crossing", name) for name in settings.lines)
    yield from (("absence", window.text) for window in settings.absence)


def _names_of(event_type: str, label: str) -> tuple[str, str, str]:
    return label, event_type, f"{event_type}:{label}"


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _fold_label(label: str) -> str:
    return re.sub(r"[ _]+", "_", re.sub(" *: *", ":", _fold(label)))


def _locate(path: Path, rows: Iterable[Row], videos: Sequence[Recording]) -> dict[str, list[int]]:
    """The indices of the video that each name stands for; it may have been given twice.

    A name is a path from the table's folder, or else the end of a video's path, in any case and
    with or without its extension. Of paths from another computer, the shared folders are dropped.
    """
    indices: defaultdict[str, list[int]] = defaultdict(list)
    by_ending: defaultdict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for index, video in enumerate(videos):
        indices[real := os.path.realpath(video.file)].append(index)
        given = Path(_fold(os.path.normpath(Path(video.file).absolute())))
        for depth in range(len(given.parts)):
            for name in (given.name, given.stem):
                by_ending[(*given.parts[depth:-1], name)][real] = video.file

    lines = {row.file: row.line for row in reversed(list(rows))}
    written = {name: PureWindowsPath(_fold(name)) for name in lines}
    levels = zip(*(each.parts[:-1] for each in written.values() if each.root), strict=False)
    shared = len([*takewhile(lambda folders: len({*folders}) == 1, levels)])
    located = {}
    for name, line in reversed(lines.items()):
        real = os.path.realpath(path.parent / name.replace("\\", "/").replace("\0", ""))
        if real not in indices and not (name.startswith("/") and os.access(real, os.F_OK)):
            parts = written[name].parts[shared if written[name].root else 0 :]
            fitting = by_ending.get(tuple(part for part in parts if part != ".."), {})
            if len(fitting) > 1:
                first, second, *_ = fitting.values()
                raise RowError(path, line, f'"{name}" may be {first} or {second}; give its path')
            real = next(iter(fitting), real)
        located[name] = indices.get(real, [])
    return located
