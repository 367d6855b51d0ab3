import base64
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import cv2
import numpy as np
import pytest

from appliance.capture import camera as camera_module
from appliance.capture import network
from appliance.capture.file import VideoFile
from tests.support.cameras import camera_of, reading
from tests.support.mediamtx import RtspCamera, self_signed
from tests.support.videos import scene, step_in, write_mp4, write_walk

LOGIN = ("admin", "p@ss#w0rd!")
AWKWARD_LOGIN = ("admin", "p@ss:/w#rd?%+ x")


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    return write_walk(tmp_path_factory.mktemp("walk") / "a.mp4", 60, rate=30, options={"g": "6"})


def assert_walks(frames, steps=60):
    assert set(np.diff([step_in(frame.luma) for frame in frames]) % steps) == {1}
    assert min(np.diff([frame.time_s for frame in frames])) > 0


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_rtsp_is_read_over_whichever_transport_the_camera_has(tmp_path, walk, transport):
    with RtspCamera(tmp_path, walk, transport=transport) as server:
        with reading(camera_of(server.url)) as stream:
            assert_walks(stream.frames(15)[3:])
        assert f"with {transport.upper()}" in server.log.read_text()


@pytest.mark.parametrize(("codec", "reordered"), [("libx264", 3), ("libx264", 0), ("libx265", 3)])
def test_a_clip_cut_from_rtsp_plays_after_the_camera_is_gone(tmp_path, codec, reordered):
    options = {"g": "6", "bf": str(reordered)}
    video = write_walk(tmp_path / "a.mp4", 60, rate=30, codec=codec, options=options)
    with RtspCamera(tmp_path, video) as server:
        camera = camera_of(server.url, evidence="clips")
        with reading(camera) as stream:
            live = stream.frames(20)
    with (tmp_path / "clip.mp4").open("wb") as file:
        write_mp4(camera.packets.since(live[10].time_s), file)
    with VideoFile(tmp_path / "clip.mp4") as clip:
        steps = [step_in(frame.luma) for frame in clip]
    assert {step_in(frame.luma) for frame in live[10:]} <= set(steps)


def test_a_login_works_and_a_wrong_one_is_named_but_not_shown(tmp_path, walk, capfd):
    with RtspCamera(tmp_path, walk, login=LOGIN) as server:
        with reading(camera_of(server.url.replace("//", f"//{':'.join(LOGIN)}@"))) as stream:
            assert stream.frames(1)
        with reading(camera_of(server.url.replace("//", "//admin:hunter2@") + "?t=abc")) as stream:
            reason = stream.outage().reason
    assert reason == f"rtsp://127.0.0.1:{server.port}: {network.REFUSED_LOGIN}"
    assert capfd.readouterr() == ("", "")


def test_a_wrong_path_is_named(tmp_path, walk):
    with RtspCamera(tmp_path, walk) as server, reading(camera_of(f"{server.url}x")) as stream:
        assert "no stream at this path" in stream.outage().reason


@pytest.mark.parametrize(
    "extensions",
    [
        (),
        ("basicConstraints=CA:FALSE",),
        ("subjectAltName=IP:192.0.2.1",),
        ("subjectAltName=DNS:cam",),
    ],
)
def test_rtsps_is_read_with_its_certificate_pinned(tmp_path, walk, extensions):
    own = self_signed(tmp_path, "own", *extensions)
    with (
        RtspCamera(tmp_path, walk, tls=own) as server,
        reading(camera_of(server.url, certificate=own[0])) as stream,
    ):
        assert stream.frames(1) == stream.seen


def test_rtsps_refuses_an_unknown_certificate(tmp_path, walk, monkeypatch):
    own, other = self_signed(tmp_path, "own"), self_signed(tmp_path, "other")
    with RtspCamera(tmp_path, walk, tls=own) as server:
        with reading(camera_of(server.url)) as stream:
            assert 'name it as "certificate"' in stream.outage().reason
        with reading(camera_of(server.url, certificate=other[0])) as stream:
            assert f"must be the one in {other[0]}" in stream.outage().reason
        # FFmpeg's own connection is the one that carries the password, so it must check too.
        monkeypatch.setattr(
            "appliance.capture.network.verify_certificate",
            lambda *_: {"subject": ((("commonName", "IP Camera"),),)},
        )
        with reading(camera_of(server.url, certificate=other[0])) as stream:
            assert [stream.outage()] == stream.seen


def test_a_camera_reconnects_after_being_absent_killed_and_frozen(tmp_path, walk, monkeypatch):
    monkeypatch.setattr(camera_module, "NO_VIDEO_TIMEOUT_S", 1.0)
    server = RtspCamera(tmp_path, walk)
    with reading(camera_of(server.url)) as stream:
        assert "connection was refused" in stream.outage().reason
        with server:
            assert not stream.frames(1)[0].after_break
            server.kill()
            stream.outage()
            server.video = write_walk(tmp_path / "b.mp4", 60, (320, 180), options={"g": "3"})
            server.start()
            [first] = stream.frames(1)
            assert (first.luma.shape, first.after_break) == ((180, 320), True)
            server.freeze()
            assert "no video has come" in stream.outage().reason
    times_s = [item.time_s for item in stream.seen]
    assert times_s == sorted(times_s)


class HttpCamera(BaseHTTPRequestHandler):
    def do_GET(self):
        login = base64.b64encode(":".join(AWKWARD_LOGIN).encode()).decode()
        path = self.path.partition("?")[0]
        if path == "/locked" and self.headers["Authorization"] != f"Basic {login}":
            self.reply(401, b"", {"WWW-Authenticate": 'Basic realm="camera"'})
        elif path in {"/snapshot.jpg", "/cgi-bin/snapshot", "/locked"}:
            self.reply(200, self.jpeg(), {"Content-Type": "image/jpeg"})
        elif path in {"/video", "/video.jpg", "/video.mjpg"}:
            with suppress(OSError):
                self.stream()
        elif path.startswith("/stalling"):
            with suppress(OSError):
                self.stall()
        elif path == "/a.mp4":
            self.reply(200, self.server.recording.read_bytes(), {})
        else:
            self.reply(200, b"<html>Please log in</html>" * 40, {"Content-Type": "text/html"})

    def reply(self, status, body, headers):
        self.send_response(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def stream(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        for _ in range(200):
            jpeg = self.jpeg()
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg + b"\r\n")
            time.sleep(0.05)

    def stall(self):
        """Twenty pictures a second, of which the 21st to the 50th are held back."""
        with av.open(self.server.recording) as video:
            pictures = [bytes(packet) for packet in video.demux() if packet.size]
        self.send_response(200)
        if self.server.recording.suffix == ".mkv":
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
            pictures = [head % len(jpeg) + jpeg + b"\r\n" for jpeg in pictures]
        self.end_headers()
        began_s = time.monotonic()
        for index, picture in enumerate(pictures):
            time.sleep(
                max(began_s + (50 if 20 <= index < 50 else index) / 20 - time.monotonic(), 0)
            )
            self.wfile.write(picture)

    def jpeg(self):
        self.server.step += 1
        return cv2.imencode(".jpg", scene(self.server.step % 60))[1].tobytes()

    def log_message(self, *_):
        pass


@contextmanager
def http_camera(recording=None, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), HttpCamera) as server:
        server.step, server.recording = 0, recording
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    "path", ["/video", "/video.jpg", "/video.mjpg", "/snapshot.jpg", "/cgi-bin/snapshot?a=b@c.de"]
)
def test_mjpeg_and_single_pictures_are_read(path):
    with http_camera() as url, reading(camera_of(url + path, fps=30)) as stream:
        frames = stream.frames(5)
    assert frames == stream.seen
    assert_walks(frames)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mkv", {"codec": "mjpeg", "pixels": "yuvj420p"}),
        ("a.h264", {"options": {"bf": "0", "g": "1", "crf": "5"}}),
    ],
)
def test_frames_without_timestamps_keep_their_spacing_through_a_stall(tmp_path, name, how):
    video = write_walk(tmp_path / name, 60, **how)
    with http_camera(video) as url, reading(camera_of(f"{url}/stalling")) as stream:
        frames = stream.frames(55)
    assert_walks(frames)
    # Dated by arrival, these are a few milliseconds apart.
    assert frames[46].time_s - frames[24].time_s > 0.5


def test_a_password_with_every_awkward_symbol_works_in_the_url_and_beside_it():
    username, password = AWKWARD_LOGIN
    with http_camera() as url:
        for camera in (
            camera_of(url.replace("//", f"//{username}:{password}@") + "/locked"),
            camera_of(f"{url}/locked", username=username, password=password),
        ):
            with reading(camera) as stream:
                assert stream.frames(1) == stream.seen


def test_https_is_read_with_its_certificate_pinned(tmp_path):
    own = self_signed(tmp_path, "own")
    with (
        http_camera(tls=own) as url,
        reading(camera_of(f"{url}/snapshot.jpg", certificate=own[0], fps=30)) as stream,
    ):
        assert stream.frames(3) == stream.seen


def test_a_recording_on_a_web_server_plays_at_its_own_pace(walk):
    with http_camera(walk) as url, reading(camera_of(f"{url}/a.mp4")) as stream:
        frames = stream.frames(8)
    assert np.diff([frame.time_s for frame in frames]) == pytest.approx(1 / 30, abs=0.001)


@pytest.mark.parametrize("path", ["/", "/login.jpg"])
def test_a_web_page_is_named_as_no_video(path):
    with http_camera() as url, reading(camera_of(url + path)) as stream:
        assert "does not answer with video" in stream.outage().reason
