"""Loads a configuration file into `Settings`, or raises one error that lists every fault."""

import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from appliance.config.camera import SourceSettings
from appliance.config.document import Document, Environment, Fault, Location, ParseError
from appliance.config.fields import problem_of, suggestion, truncate_message
from appliance.config.settings import Settings
from appliance.errors import ConfigError

MAX_FILE_BYTES = 512 * 1024
MAX_FAULTS = 100

_KEYS_FOR_RECORDINGS = {"device", "state_dir", "timezone", "cameras"}
_CONNECTION_KEYS = SourceSettings.model_fields.keys() - {"rotate", "flip", "doze"}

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
    path: Path,
    *,
    check_files: bool = True,
    for_recordings: bool = False,
    complete: Callable[[Any], Any] = lambda given: given,
    content: bytes | None = None,
) -> Settings:
    """Without `check_files`, the files named inside need not exist.

    `for_recordings` also leaves out the parts that work on recordings does not use, where they
    hold a `${NAME}` that is not set. `complete` may fill in what the file leaves out. `content`
    stands for what the file holds.
    """
    folder = path.absolute().parent
    try:
        document = Document(read_file(path) if content is None else content, Environment(folder))
    except ParseError as error:
        raise _config_error(path, list(error.faults)) from None
    faults = document.faults + [
        fault
        for fault in document.unset
        if not (for_recordings and _drop_if_unused(document.value, fault.location))
    ]
    context = {"folder": folder, "check_files": check_files and not for_recordings}
    try:
        settings = Settings.model_validate(complete(document.value), context=context)
    except ValidationError as error:
        explained = {fault.location for fault in faults if "repeated" not in fault.problem}
        found = (_to_fault(details, document) for details in error.errors())
        unexplained = (fault for fault in found if fault.location not in explained)
        faults += itertools.islice(unexplained, MAX_FAULTS + 1)
    if faults:
        raise _config_error(path, faults)
    return settings


def _drop_if_unused(given: Any, location: Location) -> bool:
    """Removes the part of the file that holds this location, if recordings have no use for it."""
    match location:
        case ("cameras", str(name), str(key), *_) if key in _CONNECTION_KEYS:
            camera = given["cameras"][name]
            camera |= dict.fromkeys(_CONNECTION_KEYS) | {"source": "recording"}
        case (str(key), *_) if key in Settings.model_fields.keys() - _KEYS_FOR_RECORDINGS:
            given[key] = None
        case _:
            return False
    return True


def read_file(path: Path) -> bytes:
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


def _to_fault(details: ErrorDetails, document: Document) -> Fault:
    location: Location = tuple(part for part in details["loc"] if part != "[key]")
    line, kind = document.line_of(location), details["type"]
    if kind == "extra_forbidden":
        # With no space after the colon, the value becomes part of the key, and may be a secret.
        key, colon, _ = str(location[-1]).partition(":")
        advice = "put a space after the colon" if colon else suggestion(key, details["input"])
        return Fault(line, f'unknown key "{key}"; {advice}', location[:-1])
    if kind == "missing":
        return Fault(line, f'"{location[-1]}" is missing; add it', location[:-1])
    if kind == "literal_error":
        choices = re.findall(r"'(.*?)'", details["ctx"]["expected"])
        given = details["input"]
        word = given if isinstance(given, str) else ""
        return Fault(line, f'unknown value "{word}"; {suggestion(word, choices)}', location)
    problem = problem_of(details).removeprefix("Input ")
    problem = re.sub(r"^\w+ (should have .* items?) after validation", r"\1", problem)
    return Fault(line, _EXPECTED.get(kind.partition("_")[0], problem), location)


def _config_error(path: Path, faults: list[Fault]) -> ConfigError:
    lines = []
    for fault in sorted(faults)[:MAX_FAULTS]:
        key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in fault.location)
        where = f"{path}:{fault.line}: {key[1:]}: " if key else f"{path}:{fault.line}: "
        lines.append(truncate_message(where + fault.problem))
    if len(faults) > MAX_FAULTS:
        lines.append(f"{path}: there are more faults; fix these first")
    return ConfigError("\n".join(dict.fromkeys(lines)))
