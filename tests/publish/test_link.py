import socket
import socketserver
import threading
from contextlib import closing, contextmanager

import pytest

from appliance.config.mqtt import MqttSettings
from appliance.errors import ApplianceError
from appliance.publish.link import Link
from tests.support.certificates import Authority
from tests.support.mosquitto import Mosquitto, eventually, free_port

ACCEPTED_311, OLD_PROTOCOL_311 = b"\x20\x02\x00\x00", b"\x20\x02\x00\x01"
ACCEPTED_5 = b"\x20\x03\x00\x00\x00"


def link_to(port, **more):
    settings = MqttSettings.model_validate({"host": "127.0.0.1", "port": port, **more})
    return closing(Link(settings, "porch", will_topic=None))


def check(port, **more):
    """Connects once and names the protocol, or raises with the cause."""
    with link_to(port, **more) as link:
        eventually(lambda: link.wait(0.1) or link.failure)
        if link.failure:
            raise ApplianceError(link.failure)
        return "MQTT 5" if link.speaks_v5 else "MQTT 3.1.1"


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
    monkeypatch.setattr("appliance.publish.link.KEEPALIVE_S", 1)
    half_a_packet = ACCEPTED_311[:1]
    with (
        answering(lambda level: half_a_packet if level == 5 else ACCEPTED_311) as port,
        link_to(port) as link,
    ):
        eventually(lambda: link.wait(0.1) and link.is_connected)
    assert not link.speaks_v5


def test_port_of_a_web_server_gives_a_message():
    with (
        answering(lambda _: b"HTTP/1.1 400 Bad Request\r\n" * 9) as port,
        pytest.raises(ApplianceError, match=f"broker 127.0.0.1:{port}"),
    ):
        check(port)


def test_silent_server_is_given_up_on(monkeypatch):
    monkeypatch.setattr("appliance.publish.link.KEEPALIVE_S", 1)
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        pytest.raises(ApplianceError, match="does not answer"),
    ):
        check(server.getsockname()[1])
