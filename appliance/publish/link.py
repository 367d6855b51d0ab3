"""One connection to the broker after another, driven by the thread that calls `wait`.

Every connection has a new paho client, because an old one would send its stale messages again.
"""

import select
import socket
import ssl
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from appliance.config.mqtt import MqttSettings
from appliance.publish.attempts import Attempts
from appliance.publish.client import make_client
from appliance.publish.flow import Answer, Flow, Letter

# The broker sends the will after one and a half of these; we notice a frozen broker after two.
KEEPALIVE_S = 20
LARGEST_INCOMING_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Connected:
    """Nothing that was in flight before this will be acknowledged."""


News = Connected | Answer | MQTTMessage


class Link:
    def __init__(self, settings: MqttSettings, client_id: str, will_topic: str | None) -> None:
        self.is_connected = False
        self.max_packet_bytes: int | None = None
        self._settings = settings
        self._attempts = Attempts(settings, client_id)
        self._will_topic = will_topic
        self._client: Client | None = None
        self._flow: Flow | None = None
        self._is_dialling = False
        self._dialled: SimpleQueue[Client | Exception] = SimpleQueue()
        self._news: list[News] = []
        self._reply: ReasonCode | None = None
        self._since_s = 0.0
        self._bell, self._bell_pull = socket.socketpair()
        self._bell_pull.setblocking(False)

    @property
    def failure(self) -> str | None:
        """Why there is no connection, once an attempt has failed."""
        return self._attempts.failure

    @property
    def was_just_lost(self) -> bool:
        return self._attempts.failure == self._attempts.loss

    @property
    def speaks_v5(self) -> bool:
        return self._attempts.speaks_v5

    def wake(self) -> None:
        """Ends the current or the next `wait`. The one method that other threads may call."""
        with suppress(OSError):
            self._bell_pull.send(b"!")

    def fits(self, topic: str, payload: bytes) -> bool:
        """Whether the PUBLISH is within the broker's Maximum Packet Size."""
        remaining = 2 + len(topic.encode()) + 2 + self.speaks_v5 + len(payload)
        size = 1 + (remaining.bit_length() + 6) // 7 + remaining
        return self.max_packet_bytes is None or size <= self.max_packet_bytes

    def publish(self, topic: str, payload: str | bytes, retain: bool = False) -> Letter:
        """Only while connected. At QoS 1, so an `Answer` follows unless the connection ends."""
        assert self._flow
        self._flow.add(letter := Letter(topic, payload, retain))
        return letter

    def subscribe(self, topic: str, show_retain_flag: bool = False) -> None:
        """Usually only what the broker had stored comes marked as retained.

        At QoS 0: no session outlives a connection, and an acknowledgement that is written to a
        broker as it hangs up would make its refusal unreadable.
        """
        assert self._client
        if self.speaks_v5:
            options = SubscribeOptions(0, retainAsPublished=show_retain_flag)
            self._client.subscribe(topic, options=options)
        else:
            self._client.subscribe(topic)

    def wait(self, timeout_s: float, may_dial: bool = True) -> Sequence[News]:
        """Sleeps until there is news, a `wake` or the time-out."""
        if may_dial and not (self._client or self._is_dialling):
            if wait_s := self._attempts.retry.wait_s:
                timeout_s = min(timeout_s, wait_s)
            else:
                self._is_dialling = True
                threading.Thread(target=self._dial, name="dial", daemon=True).start()
        if self._flow:
            self._flow.send()
        self._sleep(timeout_s)
        if not self._dialled.empty():
            self._adopt(self._dialled.get())
        if self._client:
            self._exchange(self._client)
        news, self._news = self._news, []
        return news

    def close(self, keep_will: bool = False) -> None:
        self._hang_up(politely=not keep_will)
        self._bell.close()
        self._bell_pull.close()

    def _dial(self) -> None:
        """On a thread of its own, since a name look-up can block for a long time."""
        try:
            client = make_client(self._settings, self._attempts.client_id, self.speaks_v5)
            if self._will_topic:
                client.will_set(self._will_topic, "offline", qos=1, retain=True)
            limits = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            limits.MaximumPacketSize = LARGEST_INCOMING_BYTES
            client.connect(
                self._settings.host,
                self._settings.port,
                KEEPALIVE_S,
                properties=limits if self.speaks_v5 else None,
            )
            self._dialled.put(client)
        except Exception as error:
            self._dialled.put(error)
        self.wake()

    def _adopt(self, dialled: Client | Exception) -> None:
        self._is_dialling = False
        if isinstance(dialled, Exception):
            self._attempts.on_error(dialled)
            return
        self._client, self._reply, self._since_s = dialled, None, time.monotonic()
        if isinstance(connection := dialled.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        flow = self._flow = Flow(dialled, self._attempts.is_wary)
        dialled.on_connect = lambda _, __, ___, reason, limits: self._on_connect(reason, limits)
        dialled.on_message = lambda _, __, message: self._news.append(message)
        dialled.on_publish = lambda _, __, message_id, reason, ___: self._news.append(
            flow.answer(message_id, str(reason) if reason.is_failure else None)
        )

    def _on_connect(self, reason: ReasonCode, limits: Properties | None) -> None:
        self._reply = reason
        self.max_packet_bytes = getattr(limits, "MaximumPacketSize", None)
        if self._flow:
            self._flow.receive_maximum = getattr(limits, "ReceiveMaximum", 65_535)

    def _sleep(self, timeout_s: float) -> None:
        poll = select.poll()
        poll.register(self._bell, select.POLLIN)
        if client := self._client:
            connection = client.socket()
            if connection is None or (
                isinstance(connection, ssl.SSLSocket) and connection.pending()
            ):
                timeout_s = 0
            else:
                poll.register(connection, select.POLLIN | select.POLLOUT * client.want_write())
                timeout_s = min(timeout_s, (client.keepalive or KEEPALIVE_S) / 4)
        if self._bell.fileno() in dict(poll.poll(max(timeout_s, 0) * 1000)):
            self._bell.recv(4096)

    def _exchange(self, client: Client) -> None:
        try:
            client.loop_read()
            client.loop_write()
            client.loop_misc()
        except Exception as error:
            # paho raises all sorts at bytes that are not MQTT, as from a web server's port.
            self._hang_up(politely=False)
            self._attempts.on_error(ValueError(f"not MQTT: {error!r}"))
            return
        if client.socket() is None:
            self._on_loss()
        elif client.is_connected() and not self.is_connected:
            self._on_greeting()

    def _on_greeting(self) -> None:
        if self._attempts.on_greeting():
            self.is_connected = True
            self._news.insert(0, Connected())
        else:
            self._hang_up(politely=True)

    def _on_loss(self) -> None:
        reply, lasted_s = self._reply, time.monotonic() - self._since_s
        flow = self._flow
        self._hang_up(politely=False)
        if flow and reply is not None and not reply.is_failure:
            self._attempts.on_end(flow, lasted_s)
        elif reply is None and lasted_s >= KEEPALIVE_S:
            self._attempts.on_silence()
        else:
            self._attempts.on_refusal(reply)

    def _hang_up(self, politely: bool) -> None:
        if self._client:
            if politely:
                self._client.disconnect()
            if connection := self._client.socket():
                connection.close()
        self._client, self._flow, self.is_connected = None, None, False
