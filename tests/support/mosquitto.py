"""A real Mosquitto on loopback, and a subscriber that records what it is sent.

with Mosquitto(tmp_path) as broker, Subscriber(broker) as seen:
    ...
    seen.wait_for("appliance/+/available", "online")
"""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
import uuid
from dataclasses import dataclass

import pytest
from paho.mqtt.client import Client, MQTTv5, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion

TIMEOUT_S = 60
"""Long, because a passing test never waits it out and the machine may be loaded."""


def eventually(check, what="the condition", timeout_s=TIMEOUT_S):
    """Polls until `check` returns something true, and returns that."""
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _program(name):
    path = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if path is None:
        pytest.skip(f"needs {name}")
    return path


class Mosquitto:
    """`users` maps names to passwords, `acl` is an access list's text, `extra` more settings."""

    host = "127.0.0.1"

    def __init__(self, folder, *, users=None, acl=None, extra=""):
        self.port = free_port()
        self._folder = folder / f"mosquitto-{self.port}"
        self._folder.mkdir(parents=True)
        self.log = self._folder / "log"
        self._process = None
        lines = [
            f"user {getpass.getuser()}",
            f"listener {self.port} {self.host}",
            f"allow_anonymous {'false' if users else 'true'}",
            f"persistence_location {self._folder}/",
            "max_queued_messages 0",
            "set_tcp_nodelay true",
            extra,
        ]
        if users:
            passwords = self._folder / "passwords"
            passwords.touch(0o600)
            for login in users.items():
                subprocess.run([_program("mosquitto_passwd"), "-b", passwords, *login], check=True)
            lines.append(f"password_file {passwords}")
        if acl is not None:
            self.set_acl(acl)
            lines.append(f"acl_file {self._folder / 'acl'}")
        (self._folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Also after `kill`: it comes back on the same port."""
        command = [_program("mosquitto"), "-c", self._folder / "mosquitto.conf"]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually(self._listens, "Mosquitto to listen")

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def set_acl(self, text):
        """Only for a broker that was made with an access list."""
        (self._folder / "acl").write_text(text + "\n")
        if self._process:
            self._process.send_signal(signal.SIGHUP)

    def _listens(self):
        assert self._process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0


@dataclass(frozen=True)
class Message:
    topic: str
    payload: bytes
    retained: bool
    """It was stored by the broker before the subscription."""
    qos: int
    received_s: float
    """On `time.monotonic`."""

    @property
    def text(self):
        return self.payload.decode()

    @property
    def json(self):
        return json.loads(self.payload)


class Subscriber:
    """Subscribed by the time it is entered. It reconnects by itself after the broker restarts."""

    def __init__(self, broker, topic="#", *, login=None, tls_context=None, qos=1):
        self.messages = []
        self.subscribed = threading.Event()
        self._broker = broker
        self.client = Client(CallbackAPIVersion.VERSION2, uuid.uuid4().hex, protocol=MQTTv5)
        self.client.reconnect_delay_set(0.05, 0.2)
        if login:
            self.client.username_pw_set(*login)
        if tls_context:
            self.client.tls_set_context(tls_context)
        self.client.on_connect = lambda client, *_: client.subscribe(topic, qos)
        self.client.on_subscribe = lambda *_: self.subscribed.set()
        self.client.on_disconnect = lambda *_: self.subscribed.clear()
        self.client.on_message = lambda _, __, sent: self.messages.append(
            Message(sent.topic, sent.payload, bool(sent.retain), sent.qos, time.monotonic())
        )

    def __enter__(self):
        self.client.connect(self._broker.host, self._broker.port)
        self.client.loop_start()
        assert self.subscribed.wait(TIMEOUT_S), "the broker did not confirm the subscription"
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()

    def publish(self, topic, payload, retain=False):
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(TIMEOUT_S)

    def on(self, topic):
        """The messages so far whose topic matches a filter."""
        return [sent for sent in list(self.messages) if topic_matches_sub(topic, sent.topic)]

    def events(self):
        return [sent.json for sent in self.on("+/+/events")]

    def wait_for(self, topic, wanted=None, timeout_s=TIMEOUT_S):
        """The first match. `wanted` is the payload's text, or a test of the `Message`."""

        def first():
            for sent in self.on(topic):
                if wanted is None or (wanted(sent) if callable(wanted) else sent.text == wanted):
                    return sent
            return None

        return eventually(first, f"{wanted or 'a message'} on {topic}", timeout_s)
