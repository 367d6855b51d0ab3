"""Values for `${NAME}`: from the file `environment` beside the configuration, or the process's.

The file wins, since the process's copy of it is only as new as the service's last start. Its
syntax is that of EnvironmentFile in systemd.exec(5), so that both read the same values.
"""

import logging
import os
import re
from functools import cached_property
from pathlib import Path

FILE_NAME = "environment"
MAX_FILE_BYTES = 512 * 1024

_QUOTED = r"""'([^']*)'?|"((?:\\.|[^"\\])*)"?"""
# Quoted parts join up. From the first character that is not quoted, quotes are ordinary text.
_LINE = re.compile(
    rf"""[#;][^\r\n]*
    | (?P<name>\S[^=\r\n]*)
      (?: =[ \t]* (?P<quoted>(?:(?:{_QUOTED})[ \t]*)*) (?P<plain>(?:\\.|[^\\\r\n])*) )?""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)

log = logging.getLogger(__name__)


def parse(text: str) -> dict[str, str]:
    return {
        line["name"].rstrip(" \t"): _unquoted(line["quoted"]) + _unescaped(line["plain"])
        for line in _LINE.finditer(text)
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
    """The file is read only if a variable is asked for."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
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

    def lack(self, name: str) -> str:
        """What to say of a variable that `get` did not find."""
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
            if self._path.stat().st_size <= MAX_FILE_BYTES:
                return parse(self._path.read_bytes().decode("utf-8-sig"))
            reason = f"larger than {MAX_FILE_BYTES // 1024} KB"
        except OSError as error:
            reason = f"{error.strerror}"
        except UnicodeError:
            reason = "it is not UTF-8"
        self._fault = f"{self._path} cannot be read ({reason})"
        return {}
