"""Remote procedure calls, in both directions, between the service and a worker process.

A message names a method of the object at the other end. Messages arrive in the order that they
were sent, and what was sent before a process died is still delivered.
"""

import logging
import pickle
import socket
import struct
import threading
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from appliance.background import in_background
from appliance.errors import ApplianceError

log = logging.getLogger(__name__)

_Peer = TypeVar("_Peer")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class NoAnswerError(ApplianceError):
    """The other process has gone, or hangs."""


class Channel(Generic[_Peer]):
    """Any thread may send, while one runs `serve`."""

    def __init__(self, end: socket.socket, send_timeout_s: int = 0) -> None:
        """A peer that reads nothing for `send_timeout_s` is disconnected. With 0, senders wait."""
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", send_timeout_s, 0))
        self.is_connected = True
        self._socket = end
        self._connection = Connection(end.dup().detach())
        self._send_lock = threading.Lock()
        self._numbers = count()
        self._replies: dict[int, futures.Future[Any]] = {}

    def notify(
        self,
        method: Callable[Concatenate[_Peer, _Arguments], None],
        *arguments: _Arguments.args,
        **named: _Arguments.kwargs,
    ) -> None:
        """The peer runs it before it reads on. It is dropped if the peer has gone."""
        self._send("notify", partial(_apply, method, arguments, named))

    def call(
        self,
        timeout_s: float,
        method: Callable[Concatenate[_Peer, _Arguments], _Result],
        *arguments: _Arguments.args,
        **named: _Arguments.kwargs,
    ) -> _Result:
        """The peer runs it on a thread of its own. Raises `ApplianceError` if it raised."""
        number, reply = next(self._numbers), futures.Future[_Result]()
        self._replies[number] = reply
        try:
            if not self._send("call", number, partial(_apply, method, arguments, named)):
                raise futures.CancelledError
            return reply.result(timeout_s)
        except (futures.CancelledError, futures.TimeoutError):
            raise NoAnswerError("a worker process does not answer; try again") from None
        finally:
            self._replies.pop(number, None)

    def serve(self, handler: object) -> None:
        """Runs the peer's messages on `handler`, until either end has disconnected."""
        while message := self._receive():
            try:
                self._handle(handler, *pickle.loads(message))
            except Exception:
                log.exception("a fault in a message between the service and a worker")
        self.disconnect()
        with self._send_lock:
            self._connection.close()
            self._socket.close()
        for reply in list(self._replies.values()):
            reply.cancel()

    def disconnect(self) -> None:
        """Both ends still handle what has reached them."""
        self.is_connected = False
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _handle(self, handler: object, *message: Any) -> None:
        match message:
            case "notify", run:
                run(handler)
            case "call", number, run:
                in_background("call", partial(self._answer, number, partial(run, handler)))
            case "reply", number, result if reply := self._replies.get(number):
                if isinstance(result, ApplianceError):
                    reply.set_exception(result)
                else:
                    reply.set_result(result)

    def _answer(self, number: int, run: Callable[[], object]) -> None:
        try:
            self._send("reply", number, run())
        except ApplianceError as error:
            self._send("reply", number, error)
        except Exception as error:
            log.exception("a fault in a call between the service and a worker")
            self._send("reply", number, ApplianceError(f"a fault ({type(error).__name__})"))

    def _send(self, *message: object) -> bool:
        content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        with self._send_lock:
            try:
                self._connection.send_bytes(content)
            except OSError:
                self.disconnect()
                return False
        return True

    def _receive(self) -> bytes | None:
        try:
            return self._connection.recv_bytes()
        except (EOFError, OSError):
            return None


def _apply(
    method: Callable[..., object], arguments: tuple[Any, ...], named: dict[str, Any], to: object
) -> object:
    return method(to, *arguments, **named)
