"""A real RTSP server on loopback, with FFmpeg playing a file into it as a camera would."""

import json
import shutil
import signal
import socket
import subprocess

import pytest

from tests.support.mosquitto import eventually, free_port


def program(name):
    return (
        shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"needs {name}")
    )


def self_signed(folder, name, *extensions):
    """A certificate and its key, as a camera makes for itself: named for no address."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = [program("openssl"), "req", "-x509", "-newkey", "ec", "-nodes", "-days", "2"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-subj", "/CN=IP Camera"]
    command += [part for extension in extensions for part in ("-addext", extension)]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


def _free_udp_pair():
    while True:
        port = free_port() & ~1
        with socket.socket(type=socket.SOCK_DGRAM) as even, socket.socket(type=even.type) as odd:
            try:
                even.bind(("127.0.0.1", port))
                odd.bind(("127.0.0.1", port + 1))
            except OSError:
                continue
            return port


class RtspCamera:
    """`login` is a name and a password for readers; `tls` is what `self_signed` returns."""

    def __init__(self, folder, video, *, transport="tcp", login=None, tls=None):
        self.port = free_port()
        self.video = video
        self._plain_port = free_port() if tls else self.port
        self._transport = transport
        self.url = f"{'rtsps' if tls else 'rtsp'}://127.0.0.1:{self.port}/cam"
        self.log = folder / f"mediamtx-{self.port}.log"
        self._server = self._publisher = None
        user, password = login or ("any", "")
        settings = {
            **dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False),
            "rtspAddress": f"127.0.0.1:{self._plain_port}",
            "rtspTransports": [transport],
            "paths": {"cam": {}},
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": user, "pass": password, "permissions": [{"action": "read"}]},
            ],
        }
        if transport == "udp":
            port = _free_udp_pair()
            settings |= {"rtpAddress": f"127.0.0.1:{port}", "rtcpAddress": f"127.0.0.1:{port + 1}"}
        if tls:
            settings |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{self.port}"}
            settings |= {"rtspServerCert": str(tls[0]), "rtspServerKey": str(tls[1])}
        self._settings = self.log.with_suffix(".yml")
        self._settings.write_text(json.dumps(settings))

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Also after `kill`: it comes back on the same port, playing `video`."""
        with self.log.open("wb") as log:
            command = [program("mediamtx"), self._settings]
            self._server = subprocess.Popen(command, stdout=log, stderr=log)
        self._wait_for("listener opened")
        self.publish()

    def publish(self):
        before = self.log.read_text().count("is publishing")
        command = [program("ffmpeg"), "-v", "fatal", "-nostdin", "-re", "-stream_loop", "-1"]
        command += ["-i", self.video, "-c", "copy", "-f", "rtsp"]
        command += ["-rtsp_transport", self._transport, f"rtsp://127.0.0.1:{self._plain_port}/cam"]
        self._publisher = subprocess.Popen(command)
        self._wait_for("is publishing", before + 1)

    def unplug(self):
        """The server stays, with no stream."""
        if self._publisher:
            self._publisher.kill()
            self._publisher.wait()

    def kill(self):
        if self._server:
            self._server.kill()
            self._server.wait()
        self.unplug()

    def freeze(self):
        self._server.send_signal(signal.SIGSTOP)

    def freeze_picture(self):
        """The server goes on answering, but sends no video."""
        self._publisher.send_signal(signal.SIGSTOP)

    def _wait_for(self, words, times=1):
        def is_logged():
            assert self._server.poll() is None, self.log.read_text()
            return self.log.read_text().count(words) >= times

        eventually(is_logged, f"mediamtx to log '{words}'")
