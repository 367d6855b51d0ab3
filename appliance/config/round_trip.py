"""Changes a camera's keys in the text of a configuration, and leaves the rest as it was typed.

ruamel.yaml edits the document, keeping its order, quotes, anchors and the comments at the ends of
lines. It also normalises spacing and wrapping, so only the difference between its output before
and after the edit is applied to the file. Import this module only to save.
"""

import codecs
import copy
import difflib
import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, SingleQuotedScalarString
from ruamel.yaml.scanner import RoundTripScanner

from appliance.config.document import escape_variables
from appliance.errors import ApplianceError

_MERGE = "<<"
_PLAIN_TEXT = re.compile(r"(?!(null|true|false|yes|no|on|off)$)[^\W\d][\w-]*", re.IGNORECASE)
_COMMENT_OR_BLANK = re.compile(r"\s*(#.*)?\s*")
_ENCODINGS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}


def change_camera(
    content: bytes, name: str, old: Mapping[str, Any], new: Mapping[str, Any]
) -> bytes:
    """`old` and `new` have the same keys. `old` is what the file now means by them.

    The caller must load the result and check it, since YAML has more forms than this knows.
    """
    mark = next(mark for mark in _ENCODINGS if content.startswith(mark))
    text = content.removeprefix(mark).decode(_ENCODINGS[mark])
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)
    # ruamel.yaml ties a comment to the line above it, and would move or delete the two together.
    code = "\n".join(_plain(line) for line in lines if not _COMMENT_OR_BLANK.fullmatch(line))
    try:
        editor = _Editor(code + "\n")
        before = editor.dump()
        editor.change_camera(name, old, new)
        after = editor.dump()
    except YAMLError:
        # Its message quotes the file, which may hold a password.
        raise ApplianceError("the file is written in a way that cannot be edited here") from None
    return mark + "".join(_apply(lines, before, after)).encode(_ENCODINGS[mark])


class _TextResolver(VersionedResolver):
    """Every scalar stays text, as in `Document`, and `<<` stays a key."""

    @property
    def versioned_resolver(self) -> Any:
        return {"": [("tag:yaml.org,2002:null", re.compile(""))]}


class _Scanner(RoundTripScanner):
    """Accepts the plain scalars that `Document` does."""

    def check_plain(self) -> Any:
        return self.reader.peek() in "@%`" or super().check_plain()


class _Editor:
    """A node that an alias refers to is copied before it is changed."""

    def __init__(self, code: str) -> None:
        self._aliases = set(re.findall(r"\*([\w-]+)", code))
        self._yaml = yaml = YAML()
        yaml.Resolver, yaml.Scanner = _TextResolver, _Scanner
        yaml.preserve_quotes, yaml.width = True, 1_000_000
        self._root = yaml.load(code) or CommentedMap()
        step = min(map(len, re.findall(r"^( +)\w", code, re.MULTILINE)), default=2)
        yaml.indent(mapping=step, sequence=step + 2, offset=step)

    def dump(self) -> list[str]:
        self._yaml.dump(self._root, text := io.StringIO())
        return text.getvalue().removesuffix("\n").split("\n")

    def change_camera(self, name: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        cameras = _block(self._root, "cameras")
        camera = _block(cameras, name)
        heirs = [
            other
            for other in cameras.values()
            if other is not camera and any(camera is each for each in _merged(other))
        ]
        if sum(other is camera for other in cameras.values()) > 1:
            camera = cameras[name] = self._copy(camera)
            heirs = []
        for key in (key for key in new if new[key] != old[key]):
            # Cameras that take this one as their defaults keep what they have.
            for heir in (heir for heir in heirs if key not in heir):
                heir[key] = self._copy(_find(heir, key)) or _build(type(new[key])())
            camera[key] = self._update(self._own(camera, key), old[key], new[key])

    def _update(self, node: Any, old: Any, new: Any) -> Any:
        """Returns the node to use, in which whatever is the same in `old` and `new` is kept."""
        if old == new:
            return node
        if not (old and new and isinstance(node, type(new)) and isinstance(node, dict | list)):
            return _build(new)
        node = self._copy(node) if self._is_shared(node) else node
        if isinstance(new, dict):
            self._update_block(node, dict(old), new)
        else:
            self._update_list(node, old, new)
        return node

    def _update_block(self, node: CommentedMap, old: dict[str, Any], new: dict[str, Any]) -> None:
        if any(key in each for each in _merged(node) for key in old.keys() - new.keys()):
            # What `<<` brings in cannot be taken away, so the rest is written out.
            inherited = {key: self._own(node, key) for key in old if key not in node}
            del node[_MERGE]
            node.update(inherited)
        for was, key in zip(list(old), new, strict=False):
            if was not in new and key not in old and _share_a_value(old[was], new[key]):
                node.insert(list(node).index(was), _scalar(key), node[was])
                node.ca.items[key] = node.ca.items.get(was, [None] * 4)
                old[key] = old[was]
        for key in old.keys() - new.keys():
            del node[key]
        for key, value in new.items():
            if value != old.get(key):
                node[_scalar(key)] = self._update(self._own(node, key), old.get(key), value)

    def _update_list(self, node: CommentedSeq, old: list[Any], new: list[Any]) -> None:
        changes = _opcodes([*map(repr, old)], [*map(repr, new)])
        for _, start, end, new_start, new_end in reversed(changes):
            paired = min(end - start, new_end - new_start)
            for at in range(start, start + paired):
                node[at] = self._update(node[at], old[at], new[new_start + at - start])
            for at in reversed(range(start + paired, end)):
                del node[at]
            for value in reversed(new[new_start + paired : new_end]):
                node.insert(start + paired, _build(value))

    def _own(self, node: CommentedMap, key: str) -> Any:
        return node[key] if key in node else self._copy(_find(node, key))

    def _is_shared(self, node: Any) -> bool:
        return hasattr(node, "anchor") and node.anchor.value in self._aliases

    def _copy(self, node: Any) -> Any:
        """Without its anchor. Anchored nodes inside it become aliases."""
        if not isinstance(node, dict | list):
            return node
        twin: Any = copy.deepcopy(node, {id(each): each for each in _anchored_within(node)})
        twin.yaml_set_anchor(None)
        return twin


def _anchored_within(node: Any) -> Iterator[Any]:
    for child in node.values() if isinstance(node, dict) else node:
        if hasattr(child, "anchor") and child.anchor.value:
            yield child
        elif isinstance(child, dict | list):
            yield from _anchored_within(child)


def _block(parent: CommentedMap, key: str) -> Any:
    """The demo's camera may be absent from its file."""
    block = _find(parent, key)
    if not isinstance(block, dict):
        block = parent[_scalar(key)] = CommentedMap()
    return block


def _merged(node: Any) -> Iterator[CommentedMap]:
    """The blocks that `<<` brings into one, in their order of precedence."""
    keys = node if isinstance(node, dict) else ()
    if any(key == _MERGE and type(key) is str for key in keys):
        for block in node[_MERGE] if isinstance(node[_MERGE], list) else [node[_MERGE]]:
            yield block
            yield from _merged(block)


def _find(node: CommentedMap, key: str) -> Any:
    return next((block[key] for block in (node, *_merged(node)) if key in block), None)


def _share_a_value(old: Any, new: Any) -> bool:
    """Whether one block is the other under a new name, judged by a list such as its polygon."""
    return isinstance(old, dict) and any(
        isinstance(value, list) and value == new.get(key) for key, value in old.items()
    )


def _build(value: Any) -> Any:
    """A list goes on one line, unless it is a list of polygons."""
    if isinstance(value, dict):
        return CommentedMap((_scalar(key), _build(item)) for key, item in value.items())
    if isinstance(value, list):
        node = CommentedSeq(map(_build, value))
        if not (value and isinstance(value[0], list) and isinstance(value[0][0], list)):
            node.fa.set_flow_style()
        return node
    return _scalar(escape_variables(value)) if isinstance(value, str) else str(value).lower()


def _scalar(text: str) -> Any:
    if _PLAIN_TEXT.fullmatch(text):
        return text
    return SingleQuotedScalarString(text) if text.isprintable() else DoubleQuotedScalarString(text)


def _plain(line: str) -> str:
    return line.rstrip("\r\n").replace("\t", " ")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _opcodes(old: Sequence[str], new: Sequence[str]) -> list[tuple[str, int, int, int, int]]:
    """As difflib's, but a common start always matches, so that an addition comes after it."""
    pairs = enumerate(zip(old, new, strict=False))
    same = next((at for at, (a, b) in pairs if a != b), min(len(old), len(new)))
    rest = difflib.SequenceMatcher(None, old[same:], new[same:]).get_opcodes()
    return [
        ("equal", 0, same, 0, same),
        *((tag, a + same, b + same, c + same, d + same) for tag, a, b, c, d in rest),
    ]


def _matching_spans(lines: list[str], dumped: list[str]) -> Iterator[tuple[range, range]]:
    """Pairs lines of the file with their form in the dump: one for one, or as a span."""
    numbers = [at for at, line in enumerate(lines) if not _COMMENT_OR_BLANK.fullmatch(line)]
    typed = ["".join(lines[at].split()) for at in numbers]
    for tag, a, b, c, d in _opcodes(typed, ["".join(line.split()) for line in dumped]):
        if tag == "equal":
            for at, number in enumerate(numbers[a:b], c):
                yield range(number, number + 1), range(at, at + 1)
        elif a < b:
            yield range(numbers[a], numbers[b - 1] + 1), range(c, d)
        else:
            end = numbers[a - 1] + 1 if a else 0 if numbers else len(lines)
            yield range(end, end), range(c, d)


@dataclass
class _Line:
    text: str
    depth: int = -1
    """Its indentation in the dump, or -1 if it is not from there."""
    shift: int | None = None
    """How much deeper the file has it. None for a new line."""


def _apply(lines: list[str], before: list[str], after: list[str]) -> list[str]:
    """A three-way merge, which makes the change from `before` to `after` in the file's lines."""
    becomes: list[list[str]] = [[] for _ in before]
    for _, a, b, c, d in _opcodes(before, after):
        paired = min(b - a, d - c)
        for at in range(paired):
            becomes[a + at].append(after[c + at])
        becomes[max(b - 1, 0)] += after[c + paired : d]

    ending = re.search(r"\r\n?|\n", lines[0] if lines else "")
    newline = ending[0] if ending else "\n"
    lines = [line if line.endswith(("\r", "\n")) else line + newline for line in lines]
    merged: list[_Line] = []
    done = 0
    for span, dumped in _matching_spans(lines, before):
        merged += map(_Line, lines[done : span.start])
        done, typed = span.stop, lines[span.start : span.stop]
        old, new = [before[at] for at in dumped], [line for at in dumped for line in becomes[at]]
        if new[: len(old)] == old:
            merged += map(_Line, typed)
            new = new[len(old) :]
            if typed and old:
                shift = _indent(typed[0]) - _indent(old[0])
                merged += (_Line("", _indent(line), shift) for line in old)
        else:
            merged += map(_Line, filter(_COMMENT_OR_BLANK.fullmatch, typed))
        merged += (_Line(line + newline, _indent(line)) for line in new)
    _align([line for line in merged if line.depth >= 0])
    return [line.text for line in merged] + lines[done:]


def _align(lines: list[_Line]) -> None:
    """Indents each new line as the file does its siblings or, if it has none, its parent."""
    above = [_Line("", shift=0)]
    for at, line in enumerate(lines):
        while above[-1].depth > line.depth:
            above.pop()
        if line.shift is None:
            model = above[-1] if above[-1].depth == line.depth else _later_sibling(lines, at)
            line.shift = (model or above[-1]).shift or 0
            line.text = " " * (line.depth + line.shift) + line.text.lstrip(" ")
        above.append(line)


def _later_sibling(lines: list[_Line], at: int) -> _Line | None:
    """The first that was in the file already."""
    depth = lines[at].depth
    block = itertools.takewhile(lambda line: line.depth >= depth, lines[at:])
    return next((line for line in block if line.depth == depth and line.shift is not None), None)
