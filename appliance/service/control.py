"""The service's hold on its state folder: a lock, and the control socket of `test-event`.

Only those who may enter the folder can connect. A request and its reply are one JSON line each.
"""

import fcntl
import json
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from appliance.errors import ApplianceError, UsageError
from appliance.storage import make_private_folder

log = logging.getLogger(__name__)

MAX_LINE_BYTES = 64 * 1024
REQUEST_TIMEOUT_S = 5.0

_SOCKET_NAME = "control"

Handler = Callable[[str, str], str]
"""Takes a camera and a label, and returns a report."""


@contextmanager
def state_lock(folder: Path) -> Iterator[None]:
    """Keeps a second service out. It locks the folder itself, so it works on a full disk too."""
    with ExitStack() as stack:
        # With no folder there is nothing to lock, and the outbox reports the cause.
        with suppress(OSError):
            make_private_folder(folder)
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ApplianceError(
                    f"another service is using {folder.parent}; stop it, or give this one its "
                    'own "state_dir"'
                ) from None
        yield


@contextmanager
def _address(folder: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, which a deep state folder would use up."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{_SOCKET_NAME}"
    finally:
        os.close(descriptor)


@contextmanager
def listening(folder: Path, handle: Handler) -> Iterator[None]:
    with socket.socket(socket.AF_UNIX) as server:
        try:
            (folder / _SOCKET_NAME).unlink(missing_ok=True)
            with _address(folder) as address:
                server.bind(address)
            server.listen()
            threading.Thread(
                target=_serve, args=(server, handle), name=_SOCKET_NAME, daemon=True
            ).start()
        except OSError as error:
            log.warning("test-event cannot reach this service: %s: %s", folder, error.strerror)
        try:
            yield
        finally:
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
                (folder / _SOCKET_NAME).unlink()


def has_socket(folder: Path) -> bool:
    return os.path.lexists(folder / _SOCKET_NAME)


def request(folder: Path, camera: str, label: str, timeout_s: float) -> str | None:
    """The handler's report, or None if no service is listening. Raises what the handler raised."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout_s)
        try:
            with _address(folder) as address:
                connection.connect(address)
            connection.sendall(json.dumps({"camera": camera, "label": label}).encode() + b"\n")
            with connection.makefile("rb") as replies:
                reply = json.loads(replies.readline(MAX_LINE_BYTES))
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            return None
        except PermissionError:
            raise ApplianceError(f"only the service's user may enter {folder}; use sudo") from None
        except (OSError, ValueError):
            raise ApplianceError("the service did not answer; see its log") from None
    if reply["error"]:
        raise (UsageError if reply["is_usage"] else ApplianceError)(reply["error"])
    return str(reply.get("report", ""))


def _serve(server: socket.socket, handle: Handler) -> None:
    while True:
        try:
            connection, _ = server.accept()
        except OSError:
            return
        try:
            with connection, connection.makefile("rb") as requests:
                connection.settimeout(REQUEST_TIMEOUT_S)
                fields = json.loads(requests.readline(MAX_LINE_BYTES))
                reply = _reply(handle, fields["camera"], fields["label"])
                connection.sendall(json.dumps(reply).encode() + b"\n")
        except Exception as error:
            log.warning("a request for a test event failed: %r", error)


def _reply(handle: Handler, camera: str, label: str) -> dict[str, object]:
    try:
        report = handle(camera, label)
    except ApplianceError as error:
        return {"error": str(error), "is_usage": isinstance(error, UsageError)}
    return {"error": None, "report": report}
