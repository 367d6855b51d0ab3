"""Reads YAML into plain values, with the line of each, and expands `${NAME}` in them.

Every scalar stays text, so that a camera named `on` or a password of `0123` is what was typed.
The schema then gives each its type.
"""

import logging
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

log = logging.getLogger(__name__)

Location = tuple[str | int, ...]
"""The keys and list indices that lead to a value."""

ENVIRONMENT_FILE = "environment"
MAX_ENVIRONMENT_BYTES = 512 * 1024

_QUOTED = r"""'([^']*)'?|"((?:\\.|[^"\\])*)"?"""
# Quoted parts join up. From the first character that is not quoted, quotes are ordinary text.
_ENVIRONMENT_LINE = re.compile(
    rf"""[#;][^\r\n]*
    | (?P<name>\S[^=\r\n]*)
      (?: =[ \t]* (?P<quoted>(?:(?:{_QUOTED})[ \t]*)*) (?P<plain>(?:\\.|[^\\\r\n])*) )?""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)

MAX_DEPTH = 20
MAX_VALUES = 100_000
"""Counted with aliases expanded, which a small file can multiply without bound."""
MAX_CHARACTERS = 4_000_000
"""Of keys and values, with aliases and variables expanded."""
MAX_KEYS = 1_000_000
"""Visited while `<<` merges blocks, which may be many more than are kept."""

_LIMITS = {"values": MAX_VALUES, "characters": MAX_CHARACTERS, "keys": MAX_KEYS}

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")
_BLANKS = re.compile(r"\s*")
_QUOTING_ADVICE = "put a value that holds special characters in 'single quotes'"
_TAB_MESSAGE = "a tab is used to indent; use spaces"
# What comes along when YAML is copied from a web page.
_PASTE_ARTEFACTS = {
    re.compile(r"^ *\xa0|^[^#]*:\xa0"): "this line has a no-break space; type it again",
    re.compile(r"^```"): "``` is no part of YAML; remove this line",
}


@dataclass(frozen=True, order=True)
class Fault:
    """One thing that is wrong in the file."""

    line: int
    problem: str
    location: Location = field(default=(), compare=False)


class ParseError(Exception):
    """The file cannot be parsed, so its schema cannot be checked."""

    def __init__(self, *faults: Fault) -> None:
        self.faults = faults


def parse_environment(text: str) -> dict[str, str]:
    """The syntax is that of EnvironmentFile in systemd.exec(5), so both read the same values."""
    return {
        line["name"].rstrip(" \t"): _unquoted(line["quoted"]) + _unescaped(line["plain"])
        for line in _ENVIRONMENT_LINE.finditer(text)
        if line["plain"] is not None
    }


def _unquoted(text: str) -> str:
    return "".join(
        single + re.sub(r'\\(?:(["\\`$])|\n)', r"\1", double)
        for single, double in re.findall(_QUOTED, text, re.DOTALL)
    )


def _unescaped(text: str) -> str:
    """Blanks at the end are dropped, back to the last escaped character."""
    *pieces, last = re.split(r"\\(?:[\r\n]|(.))", text)
    return "".join(filter(None, pieces)) + last.rstrip(" \t")


class Environment:
    """Variables from the file `environment` beside the configuration, or else from the process.

    The file wins, since the process's copy of it is only as new as the service's last start. It is
    read only if a variable is asked for.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / ENVIRONMENT_FILE
        self._fault: str | None = None
        self._has_warned = False

    def get(self, name: str) -> str | None:
        value = self._from_file.get(name, os.environ.get(name))
        if self._fault and value is not None and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s, so a change to it needs a restart; it must be UTF-8, and readable by the "
                "service's group",
                self._fault,
            )
        return value

    def unset_message(self, name: str) -> str:
        """The message for a variable that `get` did not find."""
        if self._fault:
            return f"the environment has no {name}, and {self._fault}; fix that, or use sudo"
        return (
            f"the environment has no {name}; add the line {name}=... to {self._path}, or write "
            f"$${{{name}}} for that text itself"
        )

    @cached_property
    def _from_file(self) -> dict[str, str]:
        try:
            if not self._path.is_file():
                return {}
            if self._path.stat().st_size <= MAX_ENVIRONMENT_BYTES:
                return parse_environment(self._path.read_bytes().decode("utf-8-sig"))
            reason = f"larger than {MAX_ENVIRONMENT_BYTES // 1024} KB"
        except OSError as error:
            reason = f"{error.strerror}"
        except UnicodeError:
            reason = "it is not UTF-8"
        self._fault = f"{self._path} cannot be read ({reason})"
        return {}


class _Loader(yaml.BaseLoader):
    """Accepts tabs, and plain scalars that begin with @, % or `, which PyYAML refuses."""

    def __init__(self, content: bytes) -> None:
        self.tab_lines: list[int] = []
        super().__init__(content)

    def check_plain(self) -> bool:
        return self.buffer[self.pointer] in "@%`" or super().check_plain()

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.buffer[self.pointer] == "\t":
            before = self.pointer - self.column, self.pointer
            is_indent = not self.flow_level and _BLANKS.fullmatch(self.buffer, *before)
            self.forward()
            while self.buffer[self.pointer] in " \t":
                self.forward()
            if is_indent and self.buffer[self.pointer] not in "#\r\n\0":
                self.tab_lines.append(self.line + 1)
            super().scan_to_next_token()


class Document:
    """A parsed file: its `value`, its faults, and the line of each location."""

    def __init__(self, content: bytes, environment: Environment) -> None:
        self.faults: list[Fault] = []
        self.unset: list[Fault] = []
        """For each `${NAME}` that has no value."""
        self._environment = environment
        self._lines: dict[Location, int] = {}
        self._counts: Counter[str] = Counter()
        root = _compose(content)
        self.value: Any = self._read(root, ()) if root else None

    def line_of(self, location: Location) -> int:
        """Of the value there or, if there is none, of the nearest block around it."""
        while location and location not in self._lines:
            location = location[:-1]
        return self._lines.get(location, 1)

    def _read(self, node: yaml.Node, location: Location) -> Any:
        self._visit(node, len(location))
        self._lines.setdefault(location, _line(node))
        if not node.tag.startswith("tag:yaml.org"):
            self._fault(location, f"a leading ! has no meaning here; {_QUOTING_ADVICE}")
        if isinstance(node, yaml.SequenceNode):
            return [self._read(item, (*location, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            entries = self._entries(node, location, len(location))
            self._count(node, "characters", sum(map(len, entries)))
            self._lines |= {(*location, name): _line(key) for name, (key, _) in entries.items()}
            return {
                name: self._read(value, (*location, name)) for name, (_, value) in entries.items()
            }
        assert isinstance(node, yaml.ScalarNode)
        if node.style is None and node.value in ("", "~", "null"):
            if location[-1:] == ("password",):
                self._fault(location, f"is empty (a leading # starts a comment); {_QUOTING_ADVICE}")
            return None
        self._count(node, "characters", len(node.value))
        return _VARIABLE.sub(lambda match: self._expand(node, match, location), node.value)

    def _entries(
        self, node: yaml.Node, location: Location, depth: int
    ) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """Keys and values by name, with those of `<<` merged in."""
        self._visit(node, depth)
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        if not isinstance(node, yaml.MappingNode):
            raise ParseError(Fault(_line(node), "<< takes a block of keys", location))
        self._count(node, "keys", len(node.value))
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                self._visit(key, depth)
                self.faults.append(
                    Fault(_line(key), f"a key must be a word; {_QUOTING_ADVICE}", location)
                )
            elif key.value == "<<" and key.style is None:
                for part in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self._entries(part, location, depth + 1) | merged
                    self._count(node, "keys", len(merged))
            elif key.value in own:
                self._visit(key, depth)
                self._count(key, "characters", len(key.value))
                first = _line(own[key.value][0])
                problem = f'key "{key.value}" is repeated; merge it with the one on line {first}'
                self.faults.append(Fault(_line(key), problem, location))
            else:
                own[key.value] = key, value
        return merged | own

    def _expand(self, node: yaml.Node, match: re.Match[str], location: Location) -> str:
        escaped, name = match.groups()
        if escaped:
            return f"${{{name}}}"
        value = self._environment.get(name)
        if value is None:
            self._visit(node, len(location))
            self.unset.append(
                Fault(self.line_of(location), self._environment.unset_message(name), location)
            )
            # Left as it is, it makes no second fault about an empty value.
            return match.group()
        self._count(node, "characters", len(value))
        return value

    def _visit(self, node: yaml.Node, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise ParseError(Fault(_line(node), f"nested more than {MAX_DEPTH} deep"))
        self._count(node, "values", 1)

    def _count(self, node: yaml.Node, what: str, count: int) -> None:
        self._counts[what] += count
        if self._counts[what] > _LIMITS[what]:
            problem = f"more than {_LIMITS[what]:,} {what}, with aliases and variables written out"
            raise ParseError(Fault(_line(node), problem))

    def _fault(self, location: Location, problem: str) -> None:
        self.faults.append(Fault(self.line_of(location), problem, location))


def escape_variables(text: str) -> str:
    """So that, as a value, it is read as this text and takes nothing from the environment."""
    return re.sub(r"\$\{\w+\}", r"$\g<0>", text)


def indent_of(content: bytes, location: Location) -> int | None:
    """Of the keys of the block there, or None if they are in braces. It may raise LookupError."""
    try:
        node = _compose(content)
    except ParseError:
        raise LookupError(location) from None
    for part in location:
        entries = node.value if isinstance(node, yaml.MappingNode) else ()
        node = {str(key.value): value for key, value in entries}[str(part)]
    if not isinstance(node, yaml.MappingNode):
        raise LookupError(location)
    return None if node.flow_style else int(node.value[0][0].start_mark.column)


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _compose(content: bytes) -> yaml.Node | None:
    faults: list[Fault] = []
    try:
        loader = _Loader(content)
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise ParseError(Fault(line, "this is not plain text; save it as UTF-8")) from None
    if pasted := [
        Fault(number, problem)
        for number, line in enumerate(loader.buffer.splitlines(), 1)
        for pattern, problem in _PASTE_ARTEFACTS.items()
        if pattern.match(line)
    ]:
        raise ParseError(*pasted)
    try:
        root = loader.get_single_node()
    except RecursionError:
        faults.append(Fault(loader.line + 1, f"nested more than {MAX_DEPTH} deep"))
    except yaml.MarkedYAMLError as error:
        faults.append(_syntax_fault(error))
    if faults or loader.tab_lines:
        raise ParseError(*([Fault(line, _TAB_MESSAGE) for line in loader.tab_lines] or faults))
    return root


def _syntax_fault(error: yaml.MarkedYAMLError) -> Fault:
    mark = error.problem_mark or error.context_mark
    # PyYAML quotes what it found, which may be part of a password.
    problem = re.sub(
        r"(,? but (found|got)|(?<=alias)|(?<=character)) ['\"].*", "", error.problem or ""
    )
    begun = f" in what begins on line {error.context_mark.line + 1}" if error.context_mark else ""
    advice = (
        f"check the indentation, brackets and the space after each colon, and {_QUOTING_ADVICE}"
    )
    return Fault(mark.line + 1 if mark else 1, f"not YAML ({problem}{begun}); {advice}")
