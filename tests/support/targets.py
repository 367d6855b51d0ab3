"""Real servers for alerts to go to, all on loopback: ntfy, SMTP and a webhook."""

import email
import email.policy
import json
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests
from aiosmtpd.controller import Controller

from tests.support.mediamtx import program
from tests.support.mosquitto import eventually, free_port

HOST = "127.0.0.1"
SECRET = "s3cr3tT0p1c"


class Ntfy:
    """With `login`, a name and a password, nobody else may read or write."""

    def __init__(self, folder, *, attachments=True, login=None):
        self.port = free_port()
        self.address = f"http://{HOST}:{self.port}"
        self._login, self._process = login, None
        folder = folder / f"ntfy-{self.port}"
        folder.mkdir(parents=True)
        settings = {
            "listen-http": f"{HOST}:{self.port}",
            "base-url": self.address,
            "cache-file": folder / "cache.db",
            "visitor-request-limit-exempt-hosts": HOST,
        }
        if attachments:
            settings["attachment-cache-dir"] = folder / "attachments"
        if login:
            settings |= {"auth-file": folder / "auth.db", "auth-default-access": "deny-all"}
        self._config = folder / "server.yml"
        self._config.write_text(json.dumps(settings, default=str))

    def __enter__(self):
        self.start()
        if self._login:
            self.manage("user", "add", "--role=admin", self._login[0])
        return self

    def __exit__(self, *_):
        self.kill()

    def manage(self, command, *words):
        environment = os.environ | {"NTFY_PASSWORD": self._login[1]}
        line = [program("ntfy"), command, "--config", self._config, *words]
        subprocess.run(line, env=environment, check=True, capture_output=True)

    def url(self, topic=SECRET):
        login = f"{':'.join(self._login)}@" if self._login else ""
        return f"ntfy://{login}{HOST}:{self.port}/{topic}"

    def start(self):
        line = [program("ntfy"), "serve", "--config", self._config]
        self._process = subprocess.Popen(line, stderr=subprocess.DEVNULL)
        eventually(self._is_listening, "ntfy to start")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def messages(self, topic=SECRET):
        answer = requests.get(f"{self.address}/{topic}/json?poll=1", auth=self._login, timeout=30)
        answer.raise_for_status()
        return [json.loads(line) for line in answer.text.splitlines()]

    def titles(self, topic=SECRET):
        return [message["title"] for message in self.messages(topic)]

    def wait_for(self, count, topic=SECRET):
        """Returns message number `count`."""
        return eventually(lambda: self.messages(topic)[count - 1 :], f"message {count}")[0]

    def press(self, message, label):
        """As the app does: with no login."""
        [action] = [each for each in message["actions"] if each["label"] == label]
        assert action["url"].startswith(f"{self.address}/")
        requests.post(action["url"], action["body"], timeout=30).raise_for_status()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0


class Webhook:
    """It answers with `status`, and keeps what it accepts. While it hangs, it accepts nothing."""

    def __init__(self):
        self.status = 200
        self.messages, self.paths, self.attempts = [], [], 0
        self._is_awake = threading.Event()
        self._is_awake.set()
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                webhook._handle(self)

            do_GET = do_POST  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self.address = f"{HOST}:{self._server.server_port}"
        self.url = f"json://{self.address}/{SECRET}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.thaw()
        self._server.shutdown()
        self._server.server_close()

    def freeze(self):
        self._is_awake.clear()

    def thaw(self):
        self._is_awake.set()

    def titles(self):
        return [message["title"] for message in self.messages]

    def wait_for(self, count):
        return eventually(lambda: self.messages[count - 1 :], f"message {count}")[0]

    def _handle(self, request):
        length = int(request.headers.get("Content-Length", 0))
        body, status = request.rfile.read(length), self.status
        self.attempts += 1
        if len(body) < length or not self._is_awake.is_set():
            self._is_awake.wait()
            return
        if status == 200:
            self.paths.append(request.path)
            self.messages.append(json.loads(body or "{}") | {"received_unix_s": time.time()})
        with suppress(OSError):
            request.send_response(status)
            request.end_headers()


class Smtp:
    """With a `refusal`, such as "451 later", it accepts nothing."""

    def __init__(self):
        self.messages, self.refusal = [], None
        self._controller = Controller(self, HOST, free_port(), server_hostname=HOST)
        people = "from=camera@example.org&to=daughter@example.org"
        self.url = f"mailto://{HOST}:{self._controller.port}?{people}"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        if self.refusal:
            return self.refusal
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        message.received_unix_s = time.time()
        self.messages.append(message)
        return "250 OK"

    def titles(self):
        return [message["Subject"] for message in self.messages]

    def wait_for(self, count):
        return eventually(lambda: self.messages[count - 1 :], f"email {count}")[0]
