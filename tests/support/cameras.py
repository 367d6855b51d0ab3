"""Reading a `Camera` in a test."""

import http.client
import socketserver
import ssl
import threading
import time
from contextlib import contextmanager

from appliance.capture.camera import Camera, Outage, connect
from appliance.capture.file import SYSTEM_CLOCK
from appliance.config.camera import CameraSettings
from appliance.config.settings import Settings
from appliance.frame import Frame
from tests.support.mosquitto import TIMEOUT_S


def settings_of(source, **settings):
    return CameraSettings.model_validate({"source": str(source), **settings})


def device_settings(**given):
    return Settings.model_validate(
        {"device": "pi", "cameras": {"a": {"source": "webcam"}}, **given}
    )


def camera_of(source, clock=SYSTEM_CLOCK, connect=connect, **settings):
    return Camera(settings_of(source, **settings), clock, connect)


class Reading:
    def __init__(self, items):
        self.items = items
        self.seen = []

    def frames(self, count):
        """The next frames, whatever outages come between."""
        return [self._next(Frame) for _ in range(count)]

    def outage(self):
        return self._next(Outage)

    def _next(self, kind):
        deadline_s = time.monotonic() + TIMEOUT_S
        for item in self.items:
            self.seen.append(item)
            if isinstance(item, kind):
                return item
            assert time.monotonic() < deadline_s, f"no {kind.__name__} came; the last was {item}"
        raise AssertionError(f"the camera ended with no {kind.__name__}")


@contextmanager
def reading(camera):
    stop = threading.Event()
    items = camera.read(stop)
    try:
        yield Reading(items)
    finally:
        stop.set()
        items.close()


class _RefusingHandler(socketserver.StreamRequestHandler):
    def handle(self):
        while first := self.rfile.readline().decode().split():
            headers = http.client.parse_headers(self.rfile)
            method, _, version = first
            self.server.requests.append((method, headers["Authorization"]))
            is_free = method == "OPTIONS"
            lines = [f"{version} {200 if is_free else 401} X", "Content-Length: 0"]
            lines += [f"CSeq: {headers['CSeq']}"]
            if not is_free:
                lines += [f"WWW-Authenticate: {each}" for each in self.server.challenges]
            self.wfile.write("\r\n".join([*lines, "", ""]).encode())
            if version.startswith("HTTP"):
                return


@contextmanager
def refusing_camera(*challenges, tls=None):
    """Speaks RTSP and HTTP, refuses every login, and lists each request's method and login."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _RefusingHandler) as server:
        server.challenges, server.requests, server.daemon_threads = challenges, [], True
        server.place = f"127.0.0.1:{server.server_address[1]}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
