"""The outbox's stored form: JSON lines that vouch for themselves.

Each has a checksum and a version, so it can be found in the bytes of a file that SQLite can no
longer read, and a flipped bit is never published as an event.
"""

import json
import re
import zlib
from collections.abc import Iterator
from typing import Any

VERSION = 1

_LINE = re.compile(rb"@(\d{1,4}):([0-9a-f]{8}):(\{[ -~]*\})\n")


class DamageError(Exception):
    pass


class NewerFormatError(Exception):
    pass


def encode(value: dict[str, Any]) -> bytes:
    # With no @ inside, the start of a line is never mistaken.
    body = json.dumps(value, separators=(",", ":")).replace("@", r"\u0040").encode()
    return b"@%d:%08x:%s\n" % (VERSION, zlib.crc32(body, VERSION), body)


def decode(line: object) -> dict[str, Any]:
    match = _LINE.fullmatch(line) if isinstance(line, bytes) else None
    if not match or int(match[2], 16) != zlib.crc32(match[3], int(match[1])):
        raise DamageError("a checksum is wrong")
    if int(match[1]) > VERSION:
        raise NewerFormatError
    value: dict[str, Any] = json.loads(match[3])
    return value


def find_all(content: bytes) -> Iterator[dict[str, Any]]:
    for piece in re.finditer(rb"@[ -?A-~]+\n", content):
        try:
            yield decode(piece[0])
        except DamageError:
            continue
