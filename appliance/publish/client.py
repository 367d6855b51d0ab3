"""The MQTT client of the service, `watch`, `doctor` and `test-event`.

paho's network loop runs on its own thread, and only queues what arrives. All state changes in
`Client.wait`, on the caller's thread. Each connection has a new paho client: an old one would
resend its unacknowledged messages, which is the outbox's job, and keep an old password.
"""

import logging
import secrets
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from appliance.backoff import Backoff
from appliance.config.settings import MqttSettings
from appliance.errors import ApplianceError

log = logging.getLogger(__name__)

# The broker sends the will after one and a half of these; we notice a frozen broker after two.
KEEPALIVE_S = 20
MAX_RECONNECT_DELAY_S = 5.0
# Two connections running that end sooner than this were probably taken over by a clone.
MIN_STABLE_S = 10.0
# Where CONNACK gives no Receive Maximum; it is Mosquitto's and paho's default.
DEFAULT_RECEIVE_MAXIMUM = 20
MAX_IN_FLIGHT = 1000
MAX_INCOMING_PACKET_BYTES = 4 * 2**20
# Past this the network thread stops reading, and the broker holds the rest.
MAX_INBOX_BYTES = 64 * 2**20
# A lost connection is never blamed on a smaller packet, so that no guess can hold back an event.
MIN_INFERRED_PACKET_BYTES = 1024
# paho's loop uses select(), which takes no descriptor from FD_SETSIZE up.
FD_SETSIZE = 1024
TOO_LARGE = "Packet too large"

_BAD_PROTOCOL_VERSION, _BAD_CLIENT_ID, _BAD_LOGIN, _NOT_AUTHORIZED = 0x84, 0x85, 0x86, 0x87


@dataclass(frozen=True)
class Will:
    """Retained, at QoS 1."""

    topic: str
    payload: str


@dataclass(frozen=True, eq=False)
class Message:
    """An outgoing PUBLISH, at QoS 1."""

    topic: str
    payload: str | bytes
    retain: bool = False


@dataclass(frozen=True)
class Connected:
    """A CONNACK has accepted us. No earlier message will get its PUBACK."""


@dataclass(frozen=True)
class PubAck:
    message: Message
    refusal: str | None


Incoming = Connected | PubAck | paho.MQTTMessage


def side_client_id(settings: MqttSettings, role: str) -> str:
    """For a client beside the service: with the same ID, the broker would drop the service."""
    if settings.client_id:
        return f"{settings.client_id}-{role}-{secrets.token_hex(3)}"
    return _random_client_id()


def _random_client_id() -> str:
    """Of the 23 letters and digits that every broker must accept."""
    return f"appliance{secrets.token_hex(7)}"


class Client:
    """Reconnects for as long as `wait` is called. Only `wake` is for other threads."""

    def __init__(
        self,
        settings: MqttSettings,
        client_id: str,
        will: Will | None = None,
        session_expiry_s: int = 0,
    ) -> None:
        """An MQTT 5 broker holds QoS 1 messages for `session_expiry_s` after a break."""
        self.pending_subscriptions: dict[int | None, tuple[str, ...]] = {}
        """The topics that await a SUBACK, by packet ID."""
        self.refused_subscriptions: set[str] = set()
        self._settings, self._will, self._session_expiry_s = settings, will, session_expiry_s
        may_rename = not (settings.client_id or session_expiry_s)
        self._policy = _ReconnectPolicy(settings, client_id, may_rename)
        self._limit = _PacketLimit()
        self._inbox = _Inbox()
        self._connection: _Connection | None = None
        self._window: _SendWindow | None = None
        self._connack: ReasonCode | None = None

    @property
    def is_connected(self) -> bool:
        return self._window is not None

    @property
    def is_v5(self) -> bool:
        return self._policy.is_v5

    @property
    def failure(self) -> str | None:
        """Why there is no connection, once an attempt has failed."""
        return self._policy.failure

    @property
    def was_just_lost(self) -> bool:
        """The connection has ended, and no new attempt has failed yet."""
        return self._policy.failure == self._policy.loss

    @property
    def max_packet_bytes(self) -> int | None:
        """The broker's Maximum Packet Size, as announced or inferred."""
        return self._limit.max_bytes

    def fits(self, topic: str, payload: str | bytes) -> bool:
        return self._limit.allows(packet_bytes(topic, payload, self.is_v5))

    def connect(self) -> None:
        """For a command: waits for the first connection, and raises with the cause of a failure."""
        while not self.is_connected:
            if self.failure and not self._policy.is_negotiating:
                raise ApplianceError(self.failure)
            self.wait(KEEPALIVE_S)

    def publish(self, topic: str, payload: str | bytes, retain: bool = False) -> Message:
        """Only while connected. A `PubAck` follows, unless the connection ends first."""
        assert self._window
        self._window.add(message := Message(topic, payload, retain))
        return message

    def subscribe(self, *topics: str, qos: int = 0, retain_as_published: bool = False) -> None:
        """Only while connected. Usually only what the broker had stored is marked as retained."""
        assert self._connection
        if self.is_v5:
            options = SubscribeOptions(qos, retainAsPublished=retain_as_published)
            _, packet_id = self._connection.subscribe([(topic, options) for topic in topics])
        else:
            _, packet_id = self._connection.subscribe([(topic, qos) for topic in topics])
        self.pending_subscriptions[packet_id] = topics

    def wake(self) -> None:
        """Ends the current or the next `wait`."""
        self._inbox.wake()

    def wait(self, timeout_s: float, may_connect: bool = True) -> Sequence[Incoming]:
        """Sleeps until something arrives, the connection changes, a `wake` or the time-out."""
        if may_connect and not self._connection:
            if delay_s := self._policy.backoff.wait_s:
                timeout_s = min(timeout_s, delay_s)
            else:
                self._open()
        incoming: list[Incoming] = []
        for packet in self._inbox.take(timeout_s):
            match packet:
                case _ConnAck():
                    incoming += self._on_connack(packet)
                case _Closed():
                    self._on_closed(packet)
                case _SubAck(packet_id, reasons):
                    topics = self.pending_subscriptions.pop(packet_id, ())
                    self.refused_subscriptions.update(
                        topic for topic, r in zip(topics, reasons, strict=False) if r.is_failure
                    )
                case _Acknowledged(packet_id, refusal) if self._window:
                    incoming.append(self._window.acknowledge(packet_id, refusal))
                case paho.MQTTMessage() | PubAck() if self._window:
                    incoming.append(packet)
        if self._window:
            self._window.send()
        return incoming

    def close(self, keep_will: bool = False) -> None:
        """With `keep_will` there is no DISCONNECT, so the broker publishes the will."""
        self._inbox.close()
        if self._connection:
            self._connection.close(send_disconnect=not keep_will)
        self._connection = self._window = None

    def _open(self) -> None:
        self._connack = None
        self.pending_subscriptions, self.refused_subscriptions = {}, set()
        connection = _Connection(
            self._settings, self._policy.client_id, self.is_v5, self._session_expiry_s, self._inbox
        )
        if self._will:
            connection.will_set(self._will.topic, self._will.payload, qos=1, retain=True)
        try:
            connection.loop_start()
        except (OSError, RuntimeError) as error:
            self._policy.fail(_explain(error, self._settings))
        else:
            self._connection = connection

    def _on_connack(self, connack: "_ConnAck") -> list[Incoming]:
        assert self._connection
        self._connack = connack.reason
        if connack.reason.is_failure:
            return []
        if not self._policy.on_connected():
            self._connection.close(send_disconnect=True)
            return []
        self._limit.on_connected(getattr(connack.properties, "MaximumPacketSize", None))
        size = getattr(connack.properties, "ReceiveMaximum", DEFAULT_RECEIVE_MAXIMUM)
        self._window = _SendWindow(
            self._connection, min(size, MAX_IN_FLIGHT), self._limit, self._policy.is_cautious
        )
        return [Connected()]

    def _on_closed(self, closed: "_Closed") -> None:
        window, connack = self._window, self._connack
        self._connection = self._window = None
        is_silent = closed.lasted_s >= KEEPALIVE_S
        if window:
            is_size_suspected = self._limit.on_lost(window.in_flight_bytes)
            self._policy.on_lost(window, closed.lasted_s, is_size_suspected)
        elif connack is not None:
            if connack.is_failure:
                self._policy.on_refused(connack)
        elif closed.failure:
            self._limit.on_lost([])
            self._policy.fail(closed.failure)
        elif is_silent:
            self._policy.on_silence()
        else:
            self._policy.on_refused(None)


def packet_bytes(topic: str, payload: str | bytes, is_v5: bool = True) -> int:
    """The whole of a QoS 1 PUBLISH without properties."""
    content = payload.encode() if isinstance(payload, str) else payload
    # The topic's length, the topic, the packet ID, and in MQTT 5 the properties' length.
    remaining = 2 + len(topic.encode()) + 2 + is_v5 + len(content)
    return 1 + (remaining.bit_length() + 6) // 7 + remaining


@dataclass(frozen=True)
class _ConnAck:
    reason: ReasonCode
    properties: Properties | None


@dataclass(frozen=True)
class _Acknowledged:
    packet_id: int
    refusal: str | None


@dataclass(frozen=True)
class _SubAck:
    packet_id: int
    reasons: Sequence[ReasonCode]


@dataclass(frozen=True)
class _Closed:
    """The last thing that a connection queues."""

    lasted_s: float
    failure: str | None


_Packet = _ConnAck | _Acknowledged | _SubAck | _Closed | PubAck | paho.MQTTMessage


class _Inbox:
    """The queue from the network thread to the caller's, bounded in bytes."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._packets: list[_Packet] = []
        self._bytes = 0
        self._is_woken = self._is_closed = False

    def put(self, packet: _Packet) -> None:
        with self._changed:
            if isinstance(packet, paho.MQTTMessage):
                self._changed.wait_for(lambda: self._bytes < MAX_INBOX_BYTES or self._is_closed)
                # The objects around a payload take about 2 kB.
                self._bytes += len(packet.payload) + 2048
            if not self._is_closed:
                self._packets.append(packet)
                self._changed.notify_all()

    def take(self, timeout_s: float) -> list[_Packet]:
        with self._changed:
            self._changed.wait_for(lambda: self._packets or self._is_woken, timeout_s)
            packets, self._packets, self._bytes, self._is_woken = self._packets, [], 0, False
            self._changed.notify_all()
        return packets

    def wake(self) -> None:
        with self._changed:
            self._is_woken = True
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._packets.clear()
            self._changed.notify_all()


class _Connection(paho.Client):
    """One connection, from the name look-up to its end, on the thread of `loop_start`."""

    def __init__(
        self, settings: MqttSettings, client_id: str, is_v5: bool, expiry_s: int, inbox: _Inbox
    ) -> None:
        protocol = paho.MQTTv5 if is_v5 else paho.MQTTv311
        super().__init__(
            CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False
        )
        self.inbox, self.is_v5 = inbox, is_v5
        self._settings, self._expiry_s = settings, expiry_s
        self._is_cancelled = False
        self._ended = threading.Event()
        # paho's window is fixed before CONNACK gives the Receive Maximum; `_SendWindow` is not.
        self.max_inflight_messages = 0
        # No callback refers to `self`: paho closes its wake-up sockets only once it is freed.
        self.on_connect = lambda _, __, ___, reason, limits: inbox.put(_ConnAck(reason, limits))
        self.on_message = lambda _, __, message: inbox.put(message)
        self.on_publish = lambda _, __, packet_id, reason, ___: inbox.put(
            _Acknowledged(packet_id, str(reason) if reason.is_failure else None)
        )
        self.on_subscribe = lambda _, __, packet_id, reasons, ___: inbox.put(
            _SubAck(packet_id, reasons)
        )

    def loop_forever(self, *_: Any, **__: Any) -> MQTTErrorCode:
        """paho would let an exception end its thread unseen, as at bytes that are not MQTT."""
        started_s, failure = time.monotonic(), None
        try:
            self._connect()
            if not self._is_cancelled:
                super().loop_forever()
        except Exception as error:
            failure = _explain(error, self._settings)
        if connection := self.socket():
            connection.close()
        self.inbox.put(_Closed(time.monotonic() - started_s, failure))
        self._ended.set()
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def close(self, send_disconnect: bool) -> None:
        """Does not wait for a name look-up, which can block for a long time."""
        self._is_cancelled = True
        if send_disconnect and self.socket():
            ends_session = self._properties(PacketTypes.DISCONNECT, SessionExpiryInterval=0)
            self.disconnect(properties=ends_session if self._expiry_s else None)
            self._ended.wait(1.0)
        if isinstance(connection := self.socket(), socket.socket):
            with suppress(OSError):
                # A TLS socket's own method would drop the encryption under the network thread.
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _connect(self) -> None:
        settings = self._settings
        try:
            if settings.username:
                self.username_pw_set(settings.username, settings.read_password())  # type: ignore[arg-type]
            if settings.tls:
                self.tls_set_context(settings.tls.context())
        except ValueError as error:
            raise ApplianceError(f"mqtt: {error}") from None
        limits = {"MaximumPacketSize": MAX_INCOMING_PACKET_BYTES}
        if self._expiry_s:
            # Mosquitto's default of 20 would cap a distant subscriber at 20 messages a round trip.
            limits |= {"SessionExpiryInterval": self._expiry_s, "ReceiveMaximum": 65_535}
        self.connect(
            settings.host,
            settings.port,
            KEEPALIVE_S,
            clean_start=not self._expiry_s if self.is_v5 else paho.MQTT_CLEAN_START_FIRST_ONLY,
            properties=self._properties(PacketTypes.CONNECT, **limits),
        )
        if isinstance(connection := self.socket(), socket.socket):
            if connection.fileno() >= FD_SETSIZE:
                raise ApplianceError(
                    f"{_broker(settings)}: this process has over {FD_SETSIZE - 1} open files, "
                    "too many for its MQTT client; divide the cameras between two services"
                )
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _properties(self, packet_type: int, **values: int) -> Properties | None:
        properties = Properties(packet_type)  # type: ignore[no-untyped-call]
        for name, value in values.items():
            setattr(properties, name, value)
        return properties if self.is_v5 else None


class _PacketLimit:
    """The broker's Maximum Packet Size.

    Where CONNACK gives none, as in MQTT 3.1.1, it is inferred when two connections running end
    on a packet larger than any that they had carried. That lapses, as it may have been chance.
    """

    def __init__(self) -> None:
        self.accepted_bytes = MIN_INFERRED_PACKET_BYTES
        """The largest that this connection has carried."""
        self._announced: int | None = None
        self._inferred: int | None = None
        self._suspect_bytes: int | None = None
        self._lapse = Backoff(600.0, 86_400.0)

    @property
    def max_bytes(self) -> int | None:
        return self._inferred if self._lapse.wait_s else self._announced

    def allows(self, size_bytes: int) -> bool:
        return size_bytes <= (self.max_bytes or size_bytes)

    def on_connected(self, announced: int | None) -> None:
        if announced != self._announced:
            self._lapse.reset()
        self._announced, self.accepted_bytes = announced, MIN_INFERRED_PACKET_BYTES

    def on_accepted(self, size_bytes: int) -> None:
        self.accepted_bytes = max(self.accepted_bytes, size_bytes)
        if self._suspect_bytes and size_bytes >= self._suspect_bytes:
            self._suspect_bytes = None

    def on_lost(self, in_flight_bytes: Sequence[int]) -> bool:
        """Whether a packet's size may have ended the connection."""
        largest = max(in_flight_bytes, default=0)
        if largest <= self.accepted_bytes:
            self._suspect_bytes = None
            return False
        if self._suspect_bytes and len(in_flight_bytes) == 1:
            log.warning("the broker hangs up on a packet of %d bytes; raise its limit", largest)
            self._inferred = largest - 1
            if not self._lapse.wait_s:
                self._lapse.fail()
        self._suspect_bytes = largest
        return True


class _SendWindow:
    """The messages of one connection, from `publish` to PUBACK, within the Receive Maximum.

    Some brokers hang up as they refuse a message, and whatever is written after it makes the
    refusal unreadable. So a cautious window sends alone each message whose topic or size the
    broker has not yet accepted.
    """

    def __init__(
        self, connection: _Connection, size: int, limit: _PacketLimit, is_cautious: bool
    ) -> None:
        self.was_just_refused = False
        self._connection, self._size = connection, size
        self._limit, self._is_cautious = limit, is_cautious
        self._queue: deque[tuple[Message, int]] = deque()
        self._in_flight: dict[int, tuple[Message, int]] = {}
        self._accepted_topics: set[str] = set()
        self._is_probing = False

    @property
    def in_flight_bytes(self) -> list[int]:
        return [size_bytes for _, size_bytes in self._in_flight.values()]

    def add(self, message: Message) -> None:
        size_bytes = packet_bytes(message.topic, message.payload, self._connection.is_v5)
        if self._limit.allows(size_bytes):
            self._queue.append((message, size_bytes))
            self.send()
        else:
            self._connection.inbox.put(PubAck(message, TOO_LARGE))

    def send(self) -> None:
        while self._queue and len(self._in_flight) < self._size:
            message, size_bytes = self._queue[0]
            is_probe = self._is_cautious and (
                _acl_topic(message) not in self._accepted_topics
                or size_bytes > self._limit.accepted_bytes
            )
            if self._in_flight and (is_probe or self._is_probing):
                return
            self._is_probing = is_probe
            sent = self._connection.publish(message.topic, message.payload, 1, message.retain)
            self._in_flight[sent.mid] = self._queue.popleft()

    def acknowledge(self, packet_id: int, refusal: str | None) -> PubAck:
        message, size_bytes = self._in_flight.pop(packet_id)
        self.was_just_refused = refusal is not None
        if refusal is None:
            self._accepted_topics.add(_acl_topic(message))
            self._limit.on_accepted(size_bytes)
        return PubAck(message, refusal)


def _acl_topic(message: Message) -> str:
    """What an access list would tell apart; a snapshot's topic ends in an event's id."""
    return message.topic if message.retain else message.topic.rpartition("/")[0]


class _ReconnectPolicy:
    """When to connect again, in which version of MQTT, and with which client ID."""

    def __init__(self, settings: MqttSettings, client_id: str, may_rename: bool) -> None:
        self.client_id = client_id
        self.is_v5 = True
        self.is_cautious = False
        self.failure: str | None = None
        self.backoff = Backoff(0.25, MAX_RECONNECT_DELAY_S)
        self.loss = f"{_broker(settings)}: connection lost"
        self._settings, self._may_rename = settings, may_rename
        self._v5_failures = self._brief_connections = 0

    @property
    def is_negotiating(self) -> bool:
        """MQTT 5 has failed, and 3.1.1 may yet work."""
        return self._v5_failures > 0

    def on_connected(self) -> bool:
        """Whether to keep the connection."""
        if not self.is_v5 and self._v5_failures < 2:
            # Under 3.1.1 a refused event is lost unseen. The broker may only have been starting
            # up when it hung up on MQTT 5, so it gets one more chance.
            self.is_v5 = True
            return False
        if self.failure or not self.is_cautious:
            version = "5" if self.is_v5 else "3.1.1, which cannot report a refused event"
            log.info("connected to %s with MQTT %s", _broker(self._settings), version)
        self.failure = None
        return True

    def on_refused(self, connack: ReasonCode | None) -> None:
        """With no CONNACK, the broker only hung up."""
        if self.is_v5 and (connack is None or connack.value == _BAD_PROTOCOL_VERSION):
            self._v5_failures += 1 if connack is None else 2
            self.is_v5 = False
        else:
            self.fail(_explain(connack, self._settings, self.client_id))

    def on_silence(self) -> None:
        """The broker is frozen, or so old that it takes MQTT 5 for the start of a long packet."""
        was_v5, v5_failures = self.is_v5, self._v5_failures
        self.fail(_explain(TimeoutError(), self._settings))
        if was_v5:
            self.is_v5, self._v5_failures = False, v5_failures + 1

    def on_lost(self, window: _SendWindow, lasted_s: float, is_size_suspected: bool) -> None:
        self.is_cautious = window.was_just_refused or bool(window.in_flight_bytes)
        if window.was_just_refused or lasted_s >= MIN_STABLE_S:
            self._brief_connections = 0
            self.backoff.reset()
        elif not is_size_suspected:
            self._brief_connections += 1
            if self._brief_connections >= 2 and self._may_rename:
                self.client_id = _random_client_id()
            elif self._brief_connections == 2 and self._settings.client_id:
                log.warning('does another device use the client ID "%s"?', self.client_id)
        if not window.was_just_refused:
            self.fail(self.loss)

    def fail(self, failure: str) -> None:
        if failure != self.failure:
            log.warning("%s", failure)
        self.failure = failure
        self.is_v5, self._v5_failures = True, 0
        self.backoff.fail()


def _broker(settings: MqttSettings) -> str:
    return f"broker {settings.host}:{settings.port}"


def _explain(
    cause: Exception | ReasonCode | None, settings: MqttSettings, client_id: str = ""
) -> str:
    """`cause` is what connecting raised, a CONNACK's refusal, or None if the broker hung up."""
    if isinstance(cause, ApplianceError):
        return str(cause)
    if isinstance(cause, ReasonCode):
        reason = _explain_connack(cause, settings)
    else:
        reason = _explain_error(cause, settings)
    if client_id and settings.client_id:
        reason += f'; its policy must allow the client ID "{settings.client_id}"'
        reason += "" if client_id == settings.client_id else ' with anything after a "-"'
    return f"{_broker(settings)}: {reason}"


def _explain_connack(reason: ReasonCode, settings: MqttSettings) -> str:
    if reason.value == _BAD_CLIENT_ID:
        return "it refused the client ID; set mqtt.client_id to one that it allows"
    if reason.value not in (_BAD_LOGIN, _NOT_AUTHORIZED):
        return f"it refused the connection ({reason})"
    if settings.username:
        return "it refused the user name or password; check mqtt.username and the password"
    if settings.tls and settings.tls.cert:
        return "it wants more than the certificate; check mqtt.username and mqtt.client_id"
    return "it wants a login; set mqtt.username and mqtt.password or mqtt.password_file"


def _explain_error(error: Exception | None, settings: MqttSettings) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({error.verify_message.rstrip('.')}); check "
            "mqtt.tls.ca, that mqtt.host is a name on the certificate, and this device's clock"
        )
    if isinstance(error, socket.gaierror | UnicodeError):
        return "no host has that name; check mqtt.host"
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens there; start the broker, or check mqtt.host and mqtt.port"
    if isinstance(error, TimeoutError):
        return "it does not answer; check mqtt.host, mqtt.port and the network"
    if not (error is None or isinstance(error, ssl.SSLError | ConnectionError)):
        return f"it cannot be reached ({getattr(error, 'strerror', None) or repr(error)})"
    if not settings.tls:
        return "it hung up without a word; if this port needs TLS, set mqtt.tls"
    if settings.tls.cert:
        return "it hung up; it refuses the client certificate, or this port has no TLS"
    return "it hung up; it wants a client certificate (mqtt.tls.cert), or this port has no TLS"
