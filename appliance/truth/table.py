"""Reads a CSV of `file,label,start_s,end_s`, as people type it and as spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

import charset_normalizer

from appliance.errors import UsageError
from appliance.recordings.playlist import VIDEO_SUFFIXES

MAX_FILE_BYTES = 16 * 2**20
MAX_LINES_BEFORE_HEADER = 100
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252"]
_DELIMITERS = ",;\t|"
_COLUMNS = {
    "file": r"(video|clip)?file(name)?|video|clip",
    "label": r"label|event",
    "start_s": r"(start|begin|from)(time)?(s|secs?|seconds|h*mmss)?",
    "end_s": r"(end|stop|to)(time)?(s|secs?|seconds|h*mmss)?",
}
"""Each heading's spellings, in lower case and without punctuation."""
_NO_TIME = {"", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "nan", "none", "null"}
_NOT_DATA = re.compile(
    r"|#.*|```.*|totals?:?|sum:?|\W?(s|sec|seconds)\W?", re.IGNORECASE | re.DOTALL
)
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")
_NUMBER = re.compile(r"\+?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d\d?)?")
# 1,234.5 and 1 234,5: the decimal mark tells the two kinds of separator apart.
_GROUPED = re.compile(r"\d{1,3}(?:,\d{3})+\.\d+|\d{1,3}(?:\.\d{3})+,\d+|\d{1,3}(?:[ ']\d{3})+\S*")
_DECIMALS_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    file: str
    label: str
    """Empty if the row only says that nothing happens in the file."""
    start_s: float | None
    end_s: float | None


class RowError(UsageError):
    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(f"{path}:{line}: {problem}")


def read_table(path: Path) -> list[Row]:
    records = list(_records(path, _read_text(path)))
    times = (_bare_time(cells[name]) for _, cells in records for name in ("start_s", "end_s"))
    has_decimal_comma = any(
        re.search(r",\d+$", time) and not _DECIMALS_OR_THOUSANDS.fullmatch(time) for time in times
    )
    rows = []
    for line, cells in records:
        try:
            rows.append(_row(line, cells, has_decimal_comma))
        except ValueError as error:
            raise RowError(path, line, str(error)) from None
    return rows


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot read the truth: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"{path}: larger than {MAX_FILE_BYTES >> 20} MB; is it the right file?")
    text = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best()
    if text is None:
        raise UsageError(f'{path}: not text; save it as "CSV UTF-8"')
    return str(text)


def _records(path: Path, text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The line and the cells of each row below the header."""
    lines = io.StringIO(text, newline=None).readlines()
    skipped, delimiter, columns = _find_header(path, lines)
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in ([_clean(cell) for cell in cells] for cells in reader):
            if _is_data(cells):
                if any(cells[len(columns) :]):
                    problem = f'more cells than headings; quote any cell that holds "{delimiter}"'
                    raise RowError(path, line, problem)
                yield line, dict.fromkeys(_COLUMNS, "") | dict(zip(columns, cells, strict=False))
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise RowError(path, line, "a quote is not closed at the end of its cell") from None


def _is_data(cells: Sequence[str]) -> bool:
    """As opposed to a blank row, a comment, a row of units or totals, or the header again."""
    first = next(filter(None, cells), "")
    return _is_video(first) or not (_NOT_DATA.fullmatch(first) or _columns_of(cells))


def _find_header(path: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """How many lines come before the table, its delimiter, and the names of its columns."""
    candidates = [
        (number, delimiter, [_clean(cell) for cell in line.replace('"', "").split(delimiter)])
        for number, line in enumerate(lines[:MAX_LINES_BEFORE_HEADER])
        for delimiter in _DELIMITERS
    ]
    for number, delimiter, cells in candidates:
        if columns := _columns_of(cells):
            _check_header(path, number + 1, cells, columns)
            return number, delimiter, columns
    # With no header, the columns are in the usual order, and nothing may come before them.
    first = next((number for number, _, cells in candidates if _is_data(cells)), None)
    for number, delimiter, cells in candidates:
        if number == first and len(cells) > 1 and _is_video(cells[0]):
            return number, delimiter, list(_COLUMNS)
    header = ",".join(_COLUMNS)
    raise UsageError(f'{path}: no header names "file" and "label"; save a CSV that begins {header}')


def _columns_of(cells: Sequence[str]) -> list[str] | None:
    """None unless this is a header. A column that is not ours has the empty name."""
    words = (re.sub(r"[\W_]", "", cell.casefold()) for cell in cells)
    columns = [
        next((name for name, spellings in _COLUMNS.items() if re.fullmatch(spellings, word)), "")
        for word in words
    ]
    return columns if {"file", "label"} <= {*columns} else None


def _check_header(path: Path, line: int, cells: Sequence[str], columns: Sequence[str]) -> None:
    for name in _COLUMNS:
        alike = [f'"{cell}"' for cell, column in zip(cells, columns, strict=True) if column == name]
        if len(alike) > 1:
            raise RowError(path, line, f"{' and '.join(alike)} could both be {name}; rename one")
        # Times under another heading would be passed over without a word.
        others = [cell for cell, column in zip(cells, columns, strict=True) if cell and not column]
        if not alike and others:
            problem = f'no column is headed "{name}"; rename "{others[0]}", or add an empty one'
            raise RowError(path, line, problem)


def _clean(cell: str) -> str:
    """Without padding, no-break spaces and invisible marks."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", re.sub("[\u200b\u200e\u200f\ufeff]", "", cell))
    return cell.strip()


def _is_video(name: str) -> bool:
    return PurePath(name).suffix.lower() in VIDEO_SUFFIXES


def _row(line: int, cells: dict[str, str], has_decimal_comma: bool) -> Row:
    start_s, end_s = (_seconds(cells[name], has_decimal_comma) for name in ("start_s", "end_s"))
    if not cells["file"]:
        raise ValueError("the file is missing; name it in every row")
    if not cells["label"] and (start_s, end_s) != (None, None):
        raise ValueError("it has a time but no label")
    if start_s is not None and end_s is not None and end_s < start_s:
        raise ValueError(f"it ends at {cells['end_s']}, before it starts at {cells['start_s']}")
    return Row(line, cells["file"], cells["label"], start_s, end_s)


def _bare_time(cell: str) -> str:
    return re.sub(r"(?<=\d) ?(s|secs?|seconds?)$", "", cell.casefold())


def _seconds(cell: str, has_decimal_comma: bool) -> float | None:
    text = _bare_time(cell)
    if text in _NO_TIME:
        return None
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    doubtful = _DECIMALS_OR_THOUSANDS.fullmatch(text)
    if doubtful and (doubtful[1] == ",") != has_decimal_comma:
        decimals, thousands = text + "0", text.replace(doubtful[1], "")
        raise ValueError(f'"{cell}" is ambiguous; write {decimals} or {thousands}')
    if _GROUPED.fullmatch(text):
        text = re.sub(r"[ ']|[.,](?=.*[.,])", "", text)
    if not _NUMBER.fullmatch(text):
        raise ValueError(f'"{cell}" is not a time in the file; write 75.5, 1:15.5 or 0:01:15.5')
    return float(text.replace(",", "."))
