"""An MQTT broker (amqtt) inside this process, on loopback, for the demo."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from appliance.errors import ApplianceError

HOST = "127.0.0.1"
_TIMEOUT_S = 30.0
_MQTT_3_1_1 = 4


def free_port(preferred: int) -> int:
    try:
        listener = socket.create_server((HOST, preferred))
    except OSError:
        listener = socket.create_server((HOST, 0))
    with listener:
        return int(listener.getsockname()[1])


@contextmanager
def embedded_broker(port: int) -> Iterator[None]:
    try:
        from amqtt.broker import Broker
    except ImportError:
        raise ApplianceError(
            "the demo's broker is not installed; run scripts/demo, or pip install '.[demo]'"
        ) from None

    async def start() -> Broker:
        listeners = {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}}
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        broker = Broker({"listeners": listeners, "plugins": plugins})
        await broker.start()
        return broker

    # It logs an error for every client that tries MQTT 5 first.
    for name in ("amqtt", "asyncio", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    _patch_version_check()
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    broker = asyncio.run_coroutine_threadsafe(start(), loop).result(_TIMEOUT_S)
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(_TIMEOUT_S)


@cache
def _patch_version_check() -> None:
    """amqtt reads a whole CONNECT before it checks the version, and on MQTT 5 waits for ever."""
    from amqtt.mqtt import connect

    payload: Any = connect.ConnectPayload
    read = payload.from_stream

    async def read_if_known(reader: Any, fixed_header: Any, header: Any) -> Any:
        if header.proto_level != _MQTT_3_1_1:
            return payload(client_id="refused")
        return await read(reader, fixed_header, header)

    payload.from_stream = read_if_known
