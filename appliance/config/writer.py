"""Replaces the configuration file with one that differs in its shapes alone.

The installed service cannot write in `/etc/appliance`, where the right to replace one file would be
the right to replace the secrets beside it. It sends the new text to `appliance-save.socket`, and
systemd runs this module for that one request. A request and its reply are one JSON line each.
"""

import base64
import hashlib
import json
import os
import socket
import sys
from pathlib import Path
from typing import Any

from appliance.config.camera import SHAPE_KEYS
from appliance.config.document import Document, Environment, ParseError
from appliance.config.loader import MAX_FILE_BYTES, read_file
from appliance.errors import ApplianceError
from appliance.storage import write_atomically

SOCKET_VARIABLE = "APPLIANCE_SAVE_SOCKET"
TIMEOUT_S = 12.0
"""Enough to start Python on a small board, and less than the page waits."""
MAX_LINE_BYTES = 2 * MAX_FILE_BYTES

_VARIABLE_MARK = os.urandom(16).hex()


def can_replace(path: Path) -> bool:
    return path.is_file() and (_is_writable(path) or SOCKET_VARIABLE in os.environ)


def replace(path: Path, old: bytes, new: bytes) -> None:
    """Refuses unless the file still holds `old`."""
    digest = hashlib.sha256(old).hexdigest()
    try:
        if _is_writable(path) or SOCKET_VARIABLE not in os.environ:
            _replace(path, digest, new)
        else:
            _request(os.environ[SOCKET_VARIABLE], path, digest, new)
    except OSError as error:
        raise _write_error(path, error) from None


def _is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def _write_error(path: Path, error: OSError) -> ApplianceError:
    return ApplianceError(f"{path} cannot be written ({error.strerror or error})")


def _replace(path: Path, digest: str, new: bytes, *, needs_edit: bool = False) -> None:
    path = path.resolve()
    rest = _without_shapes(_read_unchanged(path, digest))
    if needs_edit and not _allows_editing(rest):
        raise ApplianceError(f'{path} does not have "edit: true" under "web"')
    if len(new) > MAX_FILE_BYTES or _without_shapes(new) != rest:
        raise ApplianceError(f"more than shapes and rules would change in {path}")
    # Again, as parsing takes a while and an editor takes no lock.
    _read_unchanged(path, digest)
    write_atomically(path, new, like=path.stat())


def _read_unchanged(path: Path, digest: str) -> bytes:
    if hashlib.sha256(content := read_file(path)).hexdigest() != digest:
        raise ApplianceError(f"{path} was being edited at that moment; try again")
    return content


class _Unexpanded(Environment):
    """Gives each variable a value that no text in a file can equal."""

    def get(self, name: str) -> str:
        return f"{_VARIABLE_MARK}{name}{_VARIABLE_MARK}"


def _without_shapes(content: bytes) -> dict[str, Any]:
    """With aliases and `<<` written out. A camera that has nothing but shapes is left out."""
    try:
        document = Document(content, _Unexpanded(Path()))
        given = dict(document.value or {})
        cameras = {
            name: {key: value for key, value in (camera or {}).items() if key not in SHAPE_KEYS}
            for name, camera in (given.get("cameras") or {}).items()
        }
    except (ParseError, AttributeError, TypeError, ValueError):
        raise ApplianceError("this is not a configuration") from None
    if document.faults:
        raise ApplianceError("this is not a configuration")
    return given | {"cameras": {name: camera for name, camera in cameras.items() if camera}}


def _allows_editing(given: dict[str, Any]) -> bool:
    web = given.get("web")
    return isinstance(web, dict) and str(web.get("edit")).lower() in {"true", "yes", "on", "1"}


def _request(address: str, path: Path, digest: str, new: bytes) -> None:
    request = {
        "path": str(path.absolute()),
        "digest": digest,
        "new": base64.b64encode(new).decode(),
    }
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(TIMEOUT_S)
        link.connect(address)
        link.sendall(json.dumps(request).encode() + b"\n")
        with link.makefile("rb") as replies:
            reply = replies.readline(MAX_LINE_BYTES)
    if not reply:
        raise ApplianceError("saving has failed; see: journalctl -u 'appliance-save@*'")
    if problem := json.loads(reply)["problem"]:
        raise ApplianceError(problem)


def _answer(path: Path, line: bytes) -> str | None:
    """The problem, if there is one. The sender is not trusted."""
    try:
        request = json.loads(line)
        if request["path"] != str(path):
            return f"appliance-save@.service writes only {path}; give it the service's file"
        _replace(path, request["digest"], base64.b64decode(request["new"]), needs_edit=True)
    except (ValueError, TypeError, KeyError, RecursionError):
        return "the request is malformed"
    except OSError as error:
        return str(_write_error(path, error))
    except ApplianceError as error:
        return str(error)
    return None


if __name__ == "__main__":
    outcome = _answer(Path(sys.argv[1]), sys.stdin.buffer.readline(MAX_LINE_BYTES))
    print(json.dumps({"problem": outcome}), flush=True)
