"""JSON lines with a version and a CRC-32, as the rows of the outbox and of the history hold them.

A flipped bit is noticed, and the lines can be salvaged from the bytes of a file that SQLite can no
longer read.
"""

import json
import mmap
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from appliance.errors import NewerFormatError

_LINE = re.compile(rb"@(\d{1,4}):([0-9a-f]{8}):(\{[ -~]*\})\n")


class DamageError(Exception):
    pass


@dataclass(frozen=True)
class LineFormat:
    version: int

    def encode(self, value: dict[str, Any]) -> bytes:
        # With no @ inside, the start of a line is never mistaken.
        body = json.dumps(value, separators=(",", ":")).replace("@", r"\u0040").encode()
        return b"@%d:%08x:%s\n" % (self.version, zlib.crc32(body, self.version), body)

    def decode(self, line: object) -> dict[str, Any]:
        match = _LINE.fullmatch(line) if isinstance(line, bytes) else None
        if not match or int(match[2], 16) != zlib.crc32(match[3], int(match[1])):
            raise DamageError("a checksum is wrong")
        if int(match[1]) > self.version:
            raise NewerFormatError
        value: dict[str, Any] = json.loads(match[3].decode())
        return value

    def find(self, content: bytes | mmap.mmap) -> Iterator[dict[str, Any]]:
        """Every whole line among other bytes."""
        for piece in re.finditer(rb"@[ -?A-~]+\n", content):
            try:
                yield self.decode(piece[0])
            except DamageError:
                continue
