import gc
import os
import resource
import select
import socket
import socketserver
import ssl
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt import client as paho

from appliance.backoff import Backoff
from appliance.config.settings import MqttSettings
from appliance.errors import ApplianceError
from appliance.publish.client import (
    FD_SETSIZE,
    TOO_LARGE,
    Client,
    Connected,
    PubAck,
    Will,
    packet_bytes,
)
from tests.support.certificates import Authority, as_mosquitto_tls_says
from tests.support.device import BASE, Publishing, event, event_seen
from tests.support.mosquitto import Mosquitto, Subscriber, eventually, free_port

ACCEPTED_311, OLD_PROTOCOL_311 = b"\x20\x02\x00\x00", b"\x20\x02\x00\x01"
ACCEPTED_5 = b"\x20\x03\x00\x00\x00"


def client_of(port, will=None, **more):
    settings = MqttSettings.model_validate({"host": "127.0.0.1", "port": port, **more})
    return closing(Client(settings, "porch", will))


def check(port, **more):
    """Connects once and names the protocol, or raises with the cause."""
    with client_of(port, **more) as client:
        client.connect()
        return "MQTT 5" if client.is_v5 else "MQTT 3.1.1"


@contextmanager
def answering(reply_to):
    """A server that answers a CONNECT by its protocol level, or with None hangs up."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            if reply := reply_to(self.request.recv(1000)[8]):
                self.request.sendall(reply)
                self.request.recv(1000)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def test_wrong_password_is_reported_as_that(tmp_path):
    with Mosquitto(tmp_path, users={"me": "p@#:/%"}) as broker:
        assert check(broker.port, username="me", password="p@#:/%") == "MQTT 5"
        with pytest.raises(ApplianceError, match="refused the user name or password"):
            check(broker.port, username="me", password="wrong")
        with pytest.raises(ApplianceError, match="wants a login"):
            check(broker.port)


def test_absent_broker_is_reported_as_that():
    with pytest.raises(ApplianceError, match="nothing listens"):
        check(free_port())


def test_tls_verifies_both_ends(tmp_path, monkeypatch):
    ours, theirs = Authority(tmp_path / "ours"), Authority(tmp_path / "theirs")
    cert, key = ours.issue("broker")
    extra = f"cafile {ours.cert}\ncertfile {cert}\nkeyfile {key}\nrequire_certificate true"
    own = dict(zip(("cert", "key"), ours.issue("device"), strict=True))
    foreign = dict(zip(("cert", "key"), theirs.issue("device"), strict=True))
    with Mosquitto(tmp_path, extra=extra) as broker:
        assert check(broker.port, tls={"ca": ours.cert, **own}) == "MQTT 5"
        for tls, cause in [
            (own, "certificate is not trusted"),
            ({"ca": theirs.cert, **own}, "certificate is not trusted"),
            ({"ca": ours.cert}, "wants a client certificate"),
            ({"ca": ours.cert, **foreign}, "refuses the client certificate"),
            (False, "needs TLS"),
        ]:
            with pytest.raises(ApplianceError, match=cause):
                check(broker.port, tls=tls)
        monkeypatch.setenv("SSL_CERT_FILE", str(ours.cert))
        assert check(broker.port, tls=own) == "MQTT 5"


def test_certificate_for_another_host_is_refused(tmp_path):
    authority = Authority(tmp_path / "ca")
    cert, key = authority.issue("broker", address="192.0.2.1")
    with (
        Mosquitto(tmp_path, extra=f"certfile {cert}\nkeyfile {key}") as broker,
        pytest.raises(ApplianceError, match="mismatch"),
    ):
        check(broker.port, tls={"ca": authority.cert})


@pytest.mark.parametrize("to_mqtt_5", [OLD_PROTOCOL_311, None])
def test_broker_with_nothing_newer_is_spoken_to_in_311(to_mqtt_5):
    with answering(lambda level: to_mqtt_5 if level == 5 else ACCEPTED_311) as port:
        assert check(port) == "MQTT 3.1.1"


def test_broker_that_was_only_starting_up_is_not_taken_for_an_old_one():
    replies_to_5 = iter([None, ACCEPTED_5])
    with answering(lambda level: next(replies_to_5) if level == 5 else ACCEPTED_311) as port:
        assert check(port) == "MQTT 5"


def test_broker_that_meets_mqtt_5_with_silence_is_spoken_to_in_311(monkeypatch):
    monkeypatch.setattr("appliance.publish.client.KEEPALIVE_S", 1)
    half_a_packet = ACCEPTED_311[:1]
    with (
        answering(lambda level: half_a_packet if level == 5 else ACCEPTED_311) as port,
        client_of(port) as client,
    ):
        client.connect()
    assert not client.is_v5


def test_port_of_a_web_server_gives_a_message():
    with (
        answering(lambda _: b"HTTP/1.1 400 Bad Request\r\n" * 9) as port,
        pytest.raises(ApplianceError, match=f"broker 127.0.0.1:{port}"),
    ):
        check(port)


def test_silent_server_is_given_up_on(monkeypatch):
    monkeypatch.setattr("appliance.publish.client.KEEPALIVE_S", 1)
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        pytest.raises(ApplianceError, match="does not answer"),
    ):
        check(server.getsockname()[1])


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("appliance.publish.client.MAX_RECONNECT_DELAY_S", 0.01)


def pubacks(client, count):
    received = []

    def have_come():
        received.extend(packet for packet in client.wait(0.1) if isinstance(packet, PubAck))
        return len(received) >= count

    eventually(have_come, f"{count} PUBACKs")
    return received


def reconnect(client):
    eventually(lambda: Connected() in client.wait(0.1), "a new connection")


def test_ca_made_as_mosquitto_says_is_trusted_under_python_313(tmp_path, monkeypatch):
    create = ssl.create_default_context

    def as_in_313(**options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_313)
    ca, cert, key = as_mosquitto_tls_says(tmp_path, "localhost")
    with Mosquitto(tmp_path, extra=f"certfile {cert}\nkeyfile {key}") as broker:
        assert check(broker.port, host="localhost", tls={"ca": ca}) == "MQTT 5"
        with pytest.raises(ApplianceError, match="mismatch"):
            check(broker.port, tls={"ca": ca})


def test_password_and_ca_are_read_for_each_connection(tmp_path):
    ours, theirs = Authority(tmp_path / "ours"), Authority(tmp_path / "theirs")
    cert, key = ours.issue("broker")
    ca, password = tmp_path / "ca.pem", tmp_path / "password"
    ca.write_text(theirs.cert.read_text())
    password.write_text("old")
    login = {"username": "me", "password_file": password, "tls": {"ca": ca}}
    with (
        Mosquitto(tmp_path, users={"me": "new"}, extra=f"certfile {cert}\nkeyfile {key}") as broker,
        client_of(broker.port, **login) as client,
    ):
        eventually(lambda: client.wait(0.1) or "not trusted" in str(client.failure))
        ca.write_text(ours.cert.read_text())
        eventually(lambda: client.wait(0.1) or "refused the user name" in str(client.failure))
        password.write_text("new")
        reconnect(client)
        assert client.failure is None


@given(st.text("aé/", min_size=1), st.integers(0, 200) | st.integers(16_300, 16_400), st.booleans())
def test_packet_size_is_what_paho_writes(topic, payload_bytes, is_v5):
    protocol = paho.MQTTv5 if is_v5 else paho.MQTTv311
    writer = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=protocol)
    writer._sock, reader = socket.socketpair()
    with reader, writer._sock:
        writer.publish(topic, bytes(payload_bytes), qos=1)
        assert packet_bytes(topic, bytes(payload_bytes), is_v5) == len(reader.recv(2**16))


def test_packet_above_the_announced_size_is_refused_without_losing_the_connection(tmp_path):
    with (
        Mosquitto(tmp_path, extra="max_packet_size 4096") as broker,
        client_of(broker.port) as client,
    ):
        client.connect()
        assert client.max_packet_bytes == 4096
        assert (client.fits("t", bytes(4087)), client.fits("t", bytes(4088))) == (True, False)
        too_large, largest = client.publish("t", bytes(4088)), client.publish("t", bytes(4087))
        assert pubacks(client, 2) == [PubAck(too_large, TOO_LARGE), PubAck(largest, None)]


@contextmanager
def strict_broker(connack, receive_maximum=10, max_bytes=2**20):
    """Hangs up past either limit, and acknowledges only when the client has stopped writing."""
    accepted = []

    class Handler(socketserver.BaseRequestHandler):
        def read_packet(self):
            kind, size, shift = self.read(1)[0], 0, 0
            while (digit := self.read(1)[0]) & 0x80:
                size, shift = size | (digit & 0x7F) << shift, shift + 7
            return kind >> 4, self.read(size | digit << shift)

        def read(self, count):
            return self.request.recv(count, socket.MSG_WAITALL) if count else b""

        def handle(self):
            with suppress(IndexError, OSError):
                if self.read_packet()[1][6] == 5 and connack == ACCEPTED_311:
                    self.request.sendall(OLD_PROTOCOL_311)
                else:
                    self.request.sendall(connack)
                    self.serve()

        def serve(self):
            unacknowledged = []
            while len(unacknowledged) <= receive_maximum:
                if unacknowledged and not select.select([self.request], [], [], 0.02)[0]:
                    self.request.sendall(b"".join(unacknowledged))
                    unacknowledged.clear()
                kind, body = self.read_packet()
                if len(body) > max_bytes:
                    return
                if kind == 3:
                    end = 2 + int.from_bytes(body[:2], "big")
                    accepted.append(body[2:end].decode())
                    unacknowledged.append(b"\x40\x02" + body[end : end + 2])

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.host, server.port, server.accepted = *server.server_address, accepted
        yield server
        server.shutdown()


def test_receive_maximum_is_never_exceeded():
    receive_maximum_10 = b"\x20\x06\x00\x00\x03\x21\x00\x0a"
    with strict_broker(receive_maximum_10) as broker, client_of(broker.port) as client:
        client.connect()
        sent = [client.publish(f"t/{number}", "x") for number in range(45)]
        assert pubacks(client, 45) == [PubAck(message, None) for message in sent]
    assert broker.accepted == [message.topic for message in sent]


def test_size_limit_of_a_311_broker_is_inferred_and_blocks_no_event(tmp_path, no_backoff):
    with (
        strict_broker(ACCEPTED_311, 20, max_bytes=2000) as broker,
        Publishing(tmp_path, broker) as device,
    ):
        device.send(event())
        eventually(lambda: {f"{BASE}/events", f"{BASE}/available"} <= set(broker.accepted))
        assert eventually(lambda: device.stats()["too_large"])[0].startswith("homeassistant/")


def test_unannounced_limit_of_mosquitto_blocks_no_event(tmp_path, no_backoff):
    with (
        Mosquitto(tmp_path, extra="message_size_limit 2000") as broker,
        Subscriber(broker) as seen,
        Publishing(tmp_path, broker) as device,
    ):
        event_seen(seen, id=device.send(event()).id)
        seen.wait_for(f"{BASE}/available", "online")


def test_limit_is_inferred_from_two_hang_ups_and_lapses(monkeypatch, no_backoff):
    with strict_broker(ACCEPTED_311, max_bytes=2000) as broker, client_of(broker.port) as client:
        client.connect()
        for _ in range(2):
            assert client.max_packet_bytes is None
            client.publish("t", bytes(3000))
            reconnect(client)
        assert (client.fits("t", bytes(3000)), client.fits("t", bytes(1900))) == (False, True)
        monkeypatch.setattr(Backoff, "wait_s", 0.0)
        assert client.max_packet_bytes is None


def test_hang_ups_on_small_packets_set_no_limit(no_backoff):
    with strict_broker(ACCEPTED_311, max_bytes=500) as broker, client_of(broker.port) as client:
        client.connect()
        for _ in range(3):
            client.publish("t", bytes(800))
            reconnect(client)
        assert client.max_packet_bytes is None


def test_unacknowledged_message_is_not_resent_on_the_next_connection(no_backoff):
    with strict_broker(ACCEPTED_5, receive_maximum=0) as broker, client_of(broker.port) as client:
        client.connect()
        for topic in ("first", "second"):
            client.publish(topic, "x")
            reconnect(client)
    assert broker.accepted == ["first", "second"]


@pytest.mark.parametrize("keep_will", [True, False])
def test_will_is_published_only_without_a_disconnect(tmp_path, keep_will):
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as seen:
        with client_of(broker.port, Will("will", "gone")) as client:
            client.connect()
            client.close(keep_will)
        eventually(lambda: "Client porch " in broker.log.read_text())
        seen.publish("later", "x")
        seen.wait_for("later")
    assert [sent.text for sent in seen.on("will")] == ["gone"] * keep_will


def test_configured_client_id_is_kept_through_brief_connections(tmp_path, no_backoff):
    with (
        Mosquitto(tmp_path, extra="clientid_prefixes porch-pi") as broker,
        Publishing(tmp_path, broker, mqtt={"client_id": "porch-pi"}),
    ):
        for count in range(1, 5):
            eventually(lambda n=count: broker.log.read_text().count(" as porch-pi ") >= n)
            broker.kill()
            broker.start()


@pytest.mark.parametrize("client_id", ["", "a\nb", "é" * 65])
def test_unusable_client_id_is_refused(client_id):
    with pytest.raises(ValueError, match="1 to 128 bytes"):
        MqttSettings(client_id=client_id)


def test_failed_connections_leak_no_descriptors(no_backoff, monkeypatch):
    failures = []
    monkeypatch.setattr(Backoff, "fail", lambda _: failures.append(1))
    before = len(list(Path("/proc/self/fd").iterdir()))
    gc.disable()
    try:
        with client_of(free_port()) as client:
            while len(failures) < 100:
                client.wait(1.0)
        assert len(list(Path("/proc/self/fd").iterdir())) < before + 20
    finally:
        gc.enable()


def test_flood_waits_at_the_broker_and_none_of_it_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr("appliance.publish.client.MAX_INBOX_BYTES", 20_000)
    with (
        Mosquitto(tmp_path) as broker,
        Subscriber(broker, "none") as sender,
        client_of(broker.port) as client,
    ):
        client.connect()
        client.subscribe("flood", qos=1)
        eventually(lambda: client.wait(0.1) or not client.pending_subscriptions)
        for number in range(100):
            sender.publish("flood", str(number))
        batches = []
        eventually(lambda: batches.append(client.wait(1.0)) or sum(map(len, batches)) == 100)
    assert max(map(len, batches)) <= 10
    assert [int(message.payload) for batch in batches for message in batch] == list(range(100))


def test_descriptor_that_select_cannot_take_is_named_and_costs_no_event(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * FD_SETSIZE, limits[1]))
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as seen, ExitStack() as files:
        files.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(FD_SETSIZE):
            files.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        with Publishing(tmp_path, broker) as device:
            fall = device.send(event())
            eventually(lambda: "over 1023 open files" in (device.stats()["broker_error"] or ""))
            files.close()
            event_seen(seen, id=fall.id)
