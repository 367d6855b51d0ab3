import re
import threading
from contextlib import contextmanager
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from appliance.config.settings import MqttSettings
from appliance.errors import ApplianceError
from appliance.fleet.listener import Listener, caveat
from tests.support.mosquitto import Mosquitto, Subscriber, eventually


class CurtBroker(BaseRequestHandler):
    """Speaks just enough of MQTT 3.1.1, and hangs up on any other version."""

    def handle(self):
        if b"MQTT\x04" in self.request.recv(1024):
            self.request.sendall(b"\x20\x02\x00\x00")
            with self.request.makefile("rb") as packets:
                while (header := packets.read(2))[:1] == b"\x82":
                    subscribe = packets.read(header[1])
                    topics = re.findall(rb"appliance[a-z/+]+", subscribe)
                    codes = bytes(0x80 * (topic in self.server.refused) for topic in topics)
                    self.request.sendall(bytes([0x90, 2 + len(codes)]) + subscribe[:2] + codes)
                    if b"events" in subscribe:
                        self.request.sendall(b"\x30\x13\x00\x0fappliance/a/b/chi")


@contextmanager
def curt_broker(*refused):
    with ThreadingTCPServer(("127.0.0.1", 0), CurtBroker) as broker:
        broker.refused = refused
        threading.Thread(target=broker.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield MqttSettings(host="127.0.0.1", port=broker.server_address[1])
        finally:
            broker.shutdown()


def test_a_broker_that_hangs_up_on_mqtt_5_is_spoken_to_in_3_1_1():
    with curt_broker() as settings, Listener(settings) as listener:
        assert list(listener.take(60)) == [("a/b/c", b"hi")]


def test_refused_subscription_is_named_unless_it_is_the_devices_state():
    with curt_broker(b"appliance/+/state") as settings, Listener(settings) as listener:
        assert listener.problem is None
    with (
        curt_broker(b"appliance/+/stats") as settings,
        pytest.raises(ApplianceError, match="refuses a subscription"),
        Listener(settings),
    ):
        pass


def test_events_sent_during_a_break_arrive_after_it(tmp_path):
    with (
        Mosquitto(tmp_path) as broker,
        Subscriber(broker) as device,
        Listener(MqttSettings(host=broker.host, port=broker.port)) as listener,
    ):
        for payload in (b"1", b"2", b"3"):
            listener._client._connection.close(send_disconnect=False)
            eventually(lambda: list(listener.take(0)) or listener.problem)
            device.publish("appliance/a/events", payload)
            # The one before may come again, if the break lost its PUBACK.
            eventually(lambda: ("a/events", payload) in listener.take(0.1))  # noqa: B023


@pytest.mark.parametrize(
    ("host", "is_aws_iot"),
    [
        ("a1b2-ats.iot.eu-west-1.amazonaws.com", True),
        ("a1b2.ats.iot.cn-north-1.amazonaws.com.cn", True),
        ("ec2-1-2-3-4.eu-west-1.compute.amazonaws.com", False),
    ],
)
def test_what_aws_iot_withholds_is_said(host, is_aws_iot):
    assert ("already offline" in str(caveat(MqttSettings(host=host)))) == is_aws_iot
