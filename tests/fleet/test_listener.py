import threading
from socketserver import BaseRequestHandler, ThreadingTCPServer

from appliance.config.mqtt import MqttSettings
from appliance.fleet.listener import Listener


class CurtBroker(BaseRequestHandler):
    """Speaks just enough of MQTT 3.1.1, and hangs up on any other version."""

    def handle(self):
        if b"MQTT\x04" in self.request.recv(1024):
            self.request.sendall(b"\x20\x02\x00\x00")
            message_id = self.request.recv(1024)[2:4]
            self.request.sendall(b"\x90\x03" + message_id + b"\x01")
            self.request.sendall(b"\x30\x13\x00\x0fappliance/a/b/chi")
            self.request.recv(1024)


def test_a_broker_that_hangs_up_on_mqtt_5_is_spoken_to_in_3_1_1():
    with ThreadingTCPServer(("127.0.0.1", 0), CurtBroker) as broker:
        threading.Thread(target=broker.serve_forever, args=(0.01,), daemon=True).start()
        settings = {"host": "127.0.0.1", "port": broker.server_address[1]}
        with Listener(MqttSettings.model_validate(settings)) as listener:
            assert list(listener.take(60)) == [("a/b/c", b"hi")]
        broker.shutdown()
