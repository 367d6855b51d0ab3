import json
import re
import subprocess
import sys

from tests.support.mosquitto import Mosquitto, Subscriber, free_port
from tests.support.videos import write_walk


def run_doctor(folder, **settings):
    config = folder / "appliance.yaml"
    config.write_text(json.dumps({"device": "pi", "state_dir": "state", **settings}))
    command = [sys.executable, "-m", "appliance", "doctor", config]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stderr == ""
    lines = re.findall(r"^(ok|warn|FAIL) +([^:]+): (.*)", done.stdout, re.MULTILINE)
    return done.returncode, {subject: f"{status} {text}" for status, subject, text in lines}


def test_a_healthy_device_passes_and_gets_a_capacity_estimate(tmp_path):
    cameras = {"front": {"source": str(write_walk(tmp_path / "a.mp4", 8))}}
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as seen:
        code, results = run_doctor(
            tmp_path, cameras=cameras, mqtt={"host": broker.host, "port": broker.port}
        )
        assert not seen.wait_for("appliance/pi/doctor").retained
    assert code == 0
    assert {"libraries", "disk", "clock", "broker", "accelerator cpu"} < set(results)
    assert "160x120 at 15.0 fps" in results["camera front"]
    assert re.match(
        r"ok about [1-9]\d* busy cameras like these, and [1-9]\d* tracks", results["capacity"]
    )
    assert not (tmp_path / "state").exists()


def test_every_failure_is_reported_at_once_with_its_fix_and_no_secret(tmp_path):
    (tmp_path / "state").touch()
    cameras = {
        "yard": {"source": f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/hunter2"},
        "desk": {"source": "/dev/v4l/absent"},
    }
    mqtt = {"host": "127.0.0.1", "port": free_port(), "username": "a", "password": "hunter2"}
    code, results = run_doctor(tmp_path, cameras=cameras, mqtt=mqtt, accelerator="coral")
    assert code == 1
    fixes = {
        "camera yard": "check the address and the port",
        "camera desk": "plug the camera in",
        "broker": "start the broker",
        "disk": "set state_dir",
        "accelerator coral": "run scripts/compile-edgetpu",
    }
    for subject, fix in fixes.items():
        assert re.match(f"FAIL .*{fix}", results[subject])
    assert "hunter2" not in str(results)
