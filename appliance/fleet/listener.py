"""Subscribes to every device, and comes back after a break without missing an event."""

import contextlib
import queue
import secrets
import threading
from collections.abc import Iterator
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from appliance.config.mqtt import MqttSettings
from appliance.errors import ApplianceError
from appliance.publish.client import explain_failure, is_old_broker, make_client

KEEPALIVE_S = 30
ANSWER_S = 15
SESSION_S = 300
"""How long the broker holds events for a watcher whose link broke."""
MAX_WAITING = 100_000
"""Past this the network thread waits, and the broker holds the rest."""
MAX_IN_FLIGHT = 65_535
"""Mosquitto's default of 20 would cap a distant watcher at 20 events a round trip."""

# Retained topics are at QoS 0, or their burst would fill the broker's queue and push events out.
_TOPICS = {"events": 1, "available": 0, "stats": 0, "+/available": 0, "+/state": 0}


class Listener:
    """A context manager, subscribed by the time it is entered."""

    def __init__(self, settings: MqttSettings) -> None:
        self._settings = settings
        self._waiting: queue.Queue[tuple[str, bytes]] = queue.Queue(MAX_WAITING)
        self._answered = threading.Event()
        self._is_closing = self._is_greeted = False
        self._use_v5 = True
        self._refusal: ReasonCode | None = None
        self.problem: str | None = None
        """Why nothing is arriving, while that is so."""

    def __enter__(self) -> "Listener":
        self._connect()
        # Some old brokers answer MQTT 5 by hanging up, or not at all.
        if not self._is_greeted and (self._refusal is None or is_old_broker(self._refusal)):
            self._close()
            self._use_v5 = False
            self._connect()
        if self.problem:
            problem = self.problem
            self._close()
            raise ApplianceError(problem)
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def take(self, timeout_s: float) -> Iterator[tuple[str, bytes]]:
        """What has arrived, with the prefix off each topic. Waits only for the first."""
        with contextlib.suppress(queue.Empty):
            yield self._waiting.get(timeout=timeout_s)
            for _ in range(self._waiting.qsize()):
                yield self._waiting.get_nowait()

    def _connect(self) -> None:
        settings = self._settings
        self._answered.clear()
        self._is_closing, self._refusal = False, None
        self.problem = explain_failure(TimeoutError(), settings)
        self._client = client = make_client(settings, f"watch-{secrets.token_hex(8)}", self._use_v5)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = self._on_disconnect
        client.on_message = self._on_message
        client.reconnect_delay_set(1, 10)
        session = self._properties(
            PacketTypes.CONNECT, SessionExpiryInterval=SESSION_S, ReceiveMaximum=MAX_IN_FLIGHT
        )
        try:
            client.connect(settings.host, settings.port, KEEPALIVE_S, properties=session)
        except (OSError, UnicodeError) as error:
            raise ApplianceError(explain_failure(error, settings)) from None
        client.loop_start()
        self._answered.wait(ANSWER_S)

    def _close(self) -> None:
        self._is_closing = True
        for _ in self.take(0):
            pass
        goodbye = self._properties(PacketTypes.DISCONNECT, SessionExpiryInterval=0)
        self._client.disconnect(properties=goodbye)
        self._client.loop_stop()

    def _properties(self, packet: int, **values: int) -> Properties | None:
        properties = Properties(packet)  # type: ignore[no-untyped-call]
        for name, value in values.items():
            setattr(properties, name, value)
        return properties if self._use_v5 else None

    def _on_connect(self, client: Client, _: Any, __: Any, reason: ReasonCode, ___: Any) -> None:
        if reason.is_failure:
            self._refusal, self.problem = reason, explain_failure(reason, self._settings)
            self._answered.set()
            return
        self._refusal, self._is_greeted = None, True
        prefix = self._settings.prefix
        client.subscribe([(f"{prefix}/+/{topic}", qos) for topic, qos in _TOPICS.items()])

    def _on_subscribe(self, _: Any, __: Any, ___: Any, reasons: Any, ____: Any) -> None:
        refused = f"the broker refuses a subscription; allow reading {self._settings.prefix}/#"
        self.problem = refused if any(reason.is_failure for reason in reasons) else None
        self._answered.set()

    def _on_disconnect(self, *_: Any) -> None:
        if self._answered.is_set():
            self.problem = self.problem or "the broker is gone; trying again"
        elif not self._is_closing:
            self.problem = explain_failure(None, self._settings)
        self._answered.set()

    def _on_message(self, _: Any, __: Any, message: MQTTMessage) -> None:
        prefix = f"{self._settings.prefix}/"
        if message.topic.startswith(prefix) and not self._is_closing:
            self._waiting.put((message.topic.removeprefix(prefix), bytes(message.payload)))
