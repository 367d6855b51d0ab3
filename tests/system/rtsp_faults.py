"""Breaks a real RTSP camera in every way, under `appliance run`, with a subscriber watching.

Needs mediamtx, ffmpeg, mosquitto and the labelled footage.
"""

import json
import subprocess
import sys
import time

import pytest

from models.footage import SCENES
from tests.support.mediamtx import RtspCamera, program, self_signed
from tests.support.mosquitto import Mosquitto, Subscriber, eventually

OFFLINE_WITHIN_S = 15
BACK_WITHIN_S = 10
PASSWORD, TOKEN = "p@ss#w0rd!", "s3cr3t-t0ken"
CROWD = SCENES / "tracking/PETS09-S2L1.mp4"


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """People are in view throughout, so that an event is always open. A key frame every 2 s."""
    if not CROWD.is_file():
        pytest.skip("needs the labelled footage; set APPLIANCE_DATA")
    paths = [tmp_path_factory.mktemp("crowd") / f"{size}.mp4" for size in ("480x360", "320x240")]
    for path in paths:
        command = [program("ffmpeg"), "-v", "error", "-i", CROWD, "-t", "40", "-s", path.stem]
        subprocess.run([*command, "-g", "14", "-bf", "0", "-preset", "veryfast", path], check=True)
    return paths


class Observer:
    def __init__(self, seen):
        self.seen = seen

    def states(self, camera):
        return [sent.text for sent in self.seen.on(f"appliance/pi/{camera}/available")]

    def open_events(self):
        last = {event["id"]: event for event in self.seen.events() if event["camera"] == "bad"}
        return {name for name, event in last.items() if event["phase"] == "start"}

    def within(self, limit_s, what, condition):
        began_s = time.monotonic()
        eventually(condition, what)
        print(f"{what} after {(waited_s := time.monotonic() - began_s):.1f} s")
        assert waited_s < limit_s

    def expect_offline(self, fault):
        self.within(
            OFFLINE_WITHIN_S,
            f"{fault}: offline",
            lambda: self.states("bad")[-1:] == ["offline"] and not self.open_events(),
        )

    def expect_back(self, fault):
        self.within(BACK_WITHIN_S, f"{fault}: back", lambda: self.states("bad")[-1] == "online")
        eventually(self.open_events, "people to be seen again")


def inject_every_fault(camera, observer, other_video):
    observer.seen.wait_for("appliance/pi/available", "online")
    observer.expect_offline("absent at the start")
    # Long enough for the retries to have slowed as far as they do.
    time.sleep(7)
    camera.start()
    observer.expect_back("absent at the start")
    for fault in (camera.kill, camera.freeze, camera.freeze_picture, camera.unplug):
        were_open = observer.open_events()
        fault()
        observer.expect_offline(fault.__name__)
        endings = {
            event.get("ended") for event in observer.seen.events() if event["id"] in were_open
        }
        assert "offline" in endings
        time.sleep(4)
        camera.kill()
        camera.video, other_video = other_video, camera.video
        camera.start()
        observer.expect_back(f"{fault.__name__}, then another size")


@pytest.mark.parametrize("variant", ["tcp", "udp", "tls", "doze"])
def test_a_bad_camera_is_reported_recovers_and_troubles_no_other(tmp_path, videos, variant):
    tls = self_signed(tmp_path, "camera") if variant == "tls" else None
    transport = "udp" if variant == "udp" else "tcp"
    camera = RtspCamera(
        tmp_path, videos[0], transport=transport, login=("admin", PASSWORD), tls=tls
    )
    bad = {"source": camera.url.replace("//", f"//admin:{PASSWORD}@") + f"?token={TOKEN}"}
    bad |= {"certificate": tls and str(tls[0]), "doze": variant == "doze"}
    config, log = tmp_path / "appliance.yaml", tmp_path / "log"
    with (
        Mosquitto(tmp_path) as broker,
        Subscriber(broker) as seen,
        RtspCamera(tmp_path, videos[1]) as good,
        log.open("wb") as output,
    ):
        settings = {
            "device": "pi",
            "state_dir": "state",
            "mqtt": {"host": broker.host, "port": broker.port},
        }
        config.write_text(
            json.dumps(settings | {"cameras": {"bad": bad, "good": {"source": good.url}}})
        )
        command = [sys.executable, "-m", "appliance", "run", config]
        service, observer = subprocess.Popen(command, stdout=output, stderr=output), Observer(seen)
        try:
            inject_every_fault(camera, observer, videos[1])
            states = observer.states("good")
            camera.freeze()
            service.terminate()
            assert service.wait(10) == 0
        finally:
            service.kill()
            camera.kill()
    assert states[states.index("online") :] == ["online"]
    reports = [sent.json["cameras"]["good"] for sent in seen.on("appliance/pi/stats")]
    assert min(report["fps"] for report in reports[2:]) > 6
    assert reports[-1]["dropped_frames"] == 0
    told = log.read_bytes() + b"".join(sent.payload for sent in seen.messages)
    assert b"Traceback" not in told
    assert b"w0rd" not in told
    assert TOKEN.encode() not in told
