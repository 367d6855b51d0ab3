"""From a file to settings, or to a list of everything that is wrong with it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from appliance.config.document import Document, Fault, Location, UnreadableError
from appliance.config.section import suggestion
from appliance.config.settings import Settings
from appliance.errors import ConfigError

MAX_FILE_BYTES = 512 * 1024

_BLOCK = "expected a block of keys, each on an indented line as `key: value`"
_EXPECTED = {
    "bool": "expected true or false",
    "int": "expected a whole number, such as 6",
    "float": "expected a number with no unit, such as 30 or 0.5; durations are in seconds",
    "finite": "expected an ordinary number",
    "string": "expected text; put it in 'single quotes'",
    "path": "expected a path",
    "tuple": "expected a list, such as [a, b]",
    "list": "expected a list, such as [a, b]",
    "dict": _BLOCK,
    "model": _BLOCK,
}


def load(
    path: Path, *, check_files: bool = True, complete: Callable[[Any], Any] = lambda given: given
) -> Settings:
    """`check_files` is off for work on recordings, which opens none of the files named inside.

    `complete` may fill in what the file leaves out.
    """
    try:
        document = Document(_content(path))
    except UnreadableError as error:
        raise _refusal(path, list(error.faults)) from None
    faults = document.faults
    context = {"folder": path.absolute().parent, "check_files": check_files}
    try:
        settings = Settings.model_validate(complete(document.value), context=context)
    except ValidationError as error:
        explained = {fault.location for fault in faults if "repeated" not in fault.problem}
        found = [_fault(details, document) for details in error.errors()]
        faults += [fault for fault in found if fault.location not in explained]
    if faults:
        raise _refusal(path, faults)
    return settings


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"{path}: cannot read the configuration: {error.strerror}; give the path of a YAML "
            "file such as `cameras: {front: {source: webcam}}`"
        ) from None
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{path}: larger than {MAX_FILE_BYTES // 1024} KB; is it the right file?")
    return content


def _fault(details: ErrorDetails, document: Document) -> Fault:
    location: Location = tuple(part for part in details["loc"] if part != "[key]")
    line, kind = document.line_of(location), details["type"]
    if kind == "extra_forbidden":
        # With no space after the colon, the value becomes part of the key, and may be a secret.
        key, colon, _ = str(location[-1]).partition(":")
        advice = "put a space after the colon" if colon else details["input"]
        return Fault(line, f'unknown key "{key}"; {advice}', location[:-1])
    if kind == "missing":
        return Fault(line, f'"{location[-1]}" is missing; add it', location[:-1])
    if kind == "literal_error":
        choices = re.findall(r"'(.*?)'", details["ctx"]["expected"])
        given = details["input"]
        word = given if isinstance(given, str) else ""
        return Fault(line, f'unknown value "{word}"; {suggestion(word, choices)}', location)
    problem = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    problem = re.sub(r"^\w+ (should have .* items?) after validation", r"\1", problem)
    return Fault(line, _EXPECTED.get(kind.partition("_")[0], problem), location)


def _refusal(path: Path, faults: list[Fault]) -> ConfigError:
    lines = []
    for fault in sorted(faults):
        key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in fault.location)
        where = f"{path}:{fault.line}: {key[1:]}: " if key else f"{path}:{fault.line}: "
        lines.append(where + fault.problem)
    return ConfigError("\n".join(dict.fromkeys(lines)))
