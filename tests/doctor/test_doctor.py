import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from appliance.config.settings import Settings
from appliance.doctor import hardware, system
from appliance.doctor.broker import try_broker
from appliance.doctor.hardware import try_accelerators, try_cameras
from tests.support import devices
from tests.support.cameras import refusing_camera
from tests.support.mosquitto import Mosquitto, Subscriber, free_port
from tests.support.videos import write_walk


def run_doctor(folder, **settings):
    config = folder / "appliance.yaml"
    config.write_text(json.dumps({"device": "pi", "state_dir": "state", **settings}))
    command = [sys.executable, "-m", "appliance", "doctor", config]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stderr == ""
    lines = re.findall(r"^(ok|warn|FAIL) +([^:]+): (.*)", done.stdout, re.MULTILINE)
    return done.returncode, {subject: f"{grade} {text}" for grade, subject, text in lines}


def settings_of(**given):
    return Settings.model_validate(
        {"device": "pi", "cameras": {"a": {"source": "webcam"}}, **given}
    )


def test_a_sound_device_passes_and_is_told_what_it_can_carry(tmp_path):
    cameras = {"front": {"source": str(write_walk(tmp_path / "a.mp4", 8))}}
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as seen:
        code, said = run_doctor(
            tmp_path, cameras=cameras, mqtt={"host": broker.host, "port": broker.port}
        )
        assert not seen.wait_for("appliance/pi/doctor").retained
    assert code == 0
    assert {"libraries", "disk", "clock", "broker", "accelerator cpu"} < set(said)
    assert "160x120 at 15.0 fps" in said["camera front"]
    assert re.match(
        r"ok about [1-9]\d* busy cameras like these, and [1-9]\d* tracks", said["capacity"]
    )
    assert not (tmp_path / "state").exists()


def test_every_failure_is_reported_at_once_with_its_fix_and_no_secret(tmp_path):
    (tmp_path / "state").touch()
    cameras = {
        "yard": {"source": f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/hunter2"},
        "desk": {"source": "/dev/v4l/absent"},
    }
    mqtt = {"host": "127.0.0.1", "port": free_port(), "username": "a", "password": "hunter2"}
    code, said = run_doctor(tmp_path, cameras=cameras, mqtt=mqtt, accelerator="coral")
    assert code == 1
    fixes = {
        "camera yard": "check the address and the port",
        "camera desk": "plug the camera in",
        "broker": "start the broker",
        "disk": "set state_dir",
        "accelerator coral": "run scripts/compile-edgetpu",
    }
    for subject, fix in fixes.items():
        assert re.match(f"FAIL .*{fix}", said[subject])
    assert "hunter2" not in str(said)


@pytest.mark.parametrize(
    ("password", "fix"), [("wrong", "check mqtt.username"), ("right", "write appliance/pi/#")]
)
def test_a_refused_login_and_a_refused_message_are_told_apart(tmp_path, password, fix):
    with Mosquitto(tmp_path, users={"pi": "right"}, acl="user pi\ntopic other/#") as broker:
        mqtt = {"host": broker.host, "port": broker.port, "username": "pi", "password": password}
        verdict = try_broker(settings_of(mqtt=mqtt))
    assert verdict.grade == "FAIL"
    assert fix in verdict.text


@pytest.mark.parametrize(
    ("fault", "grade", "words"), [("", "ok", "ms a pass"), ("segfault", "FAIL", "may not match")]
)
def test_auto_tries_a_coral_that_is_present(tmp_path, monkeypatch, fault, grade, words):
    devices.attach_coral(tmp_path, monkeypatch)
    monkeypatch.setenv("FAKE_EDGETPU_FAULT", fault)
    _, coral = try_accelerators(settings_of(state_dir=tmp_path))
    assert (coral.verdict.subject, coral.verdict.grade) == ("accelerator coral", grade)
    assert words in coral.verdict.text


def test_a_camera_too_slow_for_falls_is_pointed_out(tmp_path):
    cameras = {"a": {"source": write_walk(tmp_path / "a.mp4", 2, rate=3)}}
    [trial] = try_cameras(settings_of(cameras=cameras).cameras)
    assert (trial.verdict.grade, "raise its rate" in trial.verdict.text) == ("warn", True)


def test_capacity_is_the_least_that_cores_and_the_interpreter_allow(monkeypatch):
    monkeypatch.setattr(hardware, "usable_cores", lambda: 4)
    assert "about 6 busy cameras like these, and 20 tracks" in hardware.judge(1, 0.4, 0.1, 100).text
    assert "and 24 tracks" in hardware.judge(1, 0.4, 0.1, 1000).text
    assert "about 8 busy" in hardware.judge(8, 0.01, 0.1, 100).text
    assert [hardware.judge(count, 0.01, 0.1, 100).grade for count in (8, 9)] == ["ok", "warn"]


def test_a_full_disk_and_an_unset_clock_fail(tmp_path, monkeypatch):
    monkeypatch.setattr(system.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    monkeypatch.setattr(system, "time", SimpleNamespace(time=lambda: 60.0))
    settings = settings_of(state_dir=tmp_path / "new", timezone="UTC")
    assert system.check_disk(settings).text.endswith("1 MB free; free at least 100 MB")
    assert system.check_clock(settings).text.startswith("1970-01-01 00:01 UTC cannot be right")


def test_a_camera_that_wants_sha_256_is_named_as_such():
    with refusing_camera('Digest realm="a", nonce="1", algorithm=SHA-256') as server:
        cameras = {"a": {"source": f"rtsp://admin:hunter2@{server.place}/a"}}
        [trial] = try_cameras(settings_of(cameras=cameras).cameras)
    assert "SHA-256 digest" in trial.verdict.text


@pytest.mark.parametrize(
    ("soc", "vendor", "page", "msi_parent", "expected"),
    [
        ("2712", "1AC1", 16384, b"mip1", ["FAIL.*kernel8.img", "FAIL.*no-mip"]),
        ("2712", "1AC1", 4096, b"mip1", ["FAIL.*no-mip"]),
        ("2712", "1AC1", 16384, b"pci1", ["FAIL.*not 16K"]),
        ("2712", "1AC1", 4096, b"pci1", ["ok"]),
        ("2712", "144D", 16384, b"mip1", []),
        ("2711", "1AC1", 4096, b"mip1", []),
    ],
)
def test_a_pcie_coral_on_a_pi_5_needs_4k_pages_and_the_overlay(
    tmp_path, monkeypatch, soc, vendor, page, msi_parent, expected
):
    card = "1000110000.pcie/pci0001:00/0001:00:00.0/0001:01:00.0"
    for name, content in {
        "compatible": f"raspberrypi,board\0brcm,bcm{soc}\0".encode(),
        "1000110000.pcie/of_node/phandle": b"pci1",
        "1000110000.pcie/of_node/msi-parent": msi_parent,
        f"{card}/modalias": f"pci:v0000{vendor}d0000089Asv00001AC1".encode(),
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "bus").mkdir()
    (tmp_path / "bus/0001:01:00.0").symlink_to(tmp_path / card)
    monkeypatch.setattr(system, "PCI_DEVICES", tmp_path / "bus")
    monkeypatch.setattr(system, "BOARD_NAMES", tmp_path / "compatible")
    monkeypatch.setattr(system, "mmap", SimpleNamespace(PAGESIZE=page))
    _, *trials = try_accelerators(settings_of(state_dir=str(tmp_path)))
    for trial, pattern in zip(trials, expected, strict=True):
        assert re.match(pattern, f"{trial.verdict.grade} {trial.verdict.text}")


def test_a_barred_device_names_the_group_to_join(tmp_path, monkeypatch):
    (tmp_path / "video0").touch()
    monkeypatch.setattr(system, "DEVICES", tmp_path)
    assert [verdict.grade for verdict in system.check_permissions(settings_of())] == ["ok"]
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(type(tmp_path), "group", lambda _: "video")
    [verdict] = system.check_permissions(settings_of())
    assert (verdict.grade, "usermod -aG video" in verdict.text) == ("FAIL", True)


def test_under_sudo_the_owner_of_the_state_is_who_must_open_the_devices(tmp_path, monkeypatch):
    if os.geteuid():
        pytest.skip("needs root")
    shutil.chown(tmp_path, "nobody")
    monkeypatch.setattr(system, "_needed_nodes", lambda _: [Path(os.devnull), tmp_path / "own"])
    (tmp_path / "own").touch(0o600)
    [verdict] = system.check_permissions(settings_of(state_dir=tmp_path))
    assert verdict.text.startswith(f"nobody may not open {tmp_path / 'own'};")


@pytest.mark.parametrize(
    ("packages", "libedgetpu", "words"),
    [
        ("numpy-2.4.6 picamera2-0.3.31", None, "picamera2 was built for numpy 1"),
        ("numpy-1.24.2 picamera2-0.3.31", None, None),
        ("numpy-2.4.6 tflite_runtime-2.14.0", None, "tflite-runtime was built for numpy 1"),
        ("pycoral-0.2.0", None, "not Google's"),
        ("numpy-1.24.2 tflite_runtime-2.14.0", "16.0", "libedgetpu 16.0 crashes"),
        ("", "16.0", "libedgetpu 16.0 crashes"),
        ("numpy-1.24.2 tflite_runtime-2.5.0.post1", "16.0", None),
        ("numpy-1.24.2 tflite_runtime-2.17.1", "16.0tf2.17.1-1", None),
        ("onnxruntime-1.23.0 onnxruntime_gpu-1.23.0", None, "uninstall both"),
    ],
)
def test_libraries_that_clash_are_found(tmp_path, monkeypatch, packages, libedgetpu, words):
    for package in (*packages.split(), "system/numpy-1.24.2"):
        (folder := tmp_path / f"{package}.dist-info").mkdir(parents=True)
        (folder / "METADATA").write_text("Name: {}\nVersion: {}\n".format(*package.split("-")))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(system, "SYSTEM_PACKAGES", tmp_path / "system")
    monkeypatch.setattr(system, "libedgetpu_version", lambda: libedgetpu)
    [verdict] = system.check_libraries()
    assert verdict.grade == ("FAIL" if words else "ok")
    assert (words or "numpy 1.24.2") in verdict.text
