import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from appliance.doctor import system
from appliance.doctor.hardware import check_accelerators
from tests.support.cameras import device_settings


def test_a_full_disk_and_an_unset_clock_fail(tmp_path, monkeypatch):
    monkeypatch.setattr(system.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))

    settings = device_settings(state_dir=tmp_path / "new", timezone="UTC")
    assert system.check_disk(settings).text.endswith("1 MB free; free at least 100 MB")
    assert system.check_clock(settings, 60.0).text.startswith(
        "1970-01-01 00:01 UTC cannot be right"
    )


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
    monkeypatch.setattr(system, "DEVICE_TREE_COMPATIBLE", tmp_path / "compatible")
    monkeypatch.setattr(system, "mmap", SimpleNamespace(PAGESIZE=page))
    _, *checks = check_accelerators(device_settings(state_dir=str(tmp_path)))
    for check, pattern in zip(checks, expected, strict=True):
        assert re.match(pattern, f"{check.result.status} {check.result.text}")


def test_a_denied_device_names_the_group_to_join(tmp_path, monkeypatch):
    (tmp_path / "video0").touch()
    monkeypatch.setattr(system, "DEVICES", tmp_path)
    assert [result.status for result in system.check_permissions(device_settings())] == ["ok"]
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(type(tmp_path), "group", lambda _: "video")
    [result] = system.check_permissions(device_settings())
    assert (result.status, "usermod -aG video" in result.text) == ("FAIL", True)


def test_under_sudo_the_owner_of_the_state_is_who_must_open_the_devices(tmp_path, monkeypatch):
    if os.geteuid():
        pytest.skip("needs root")
    shutil.chown(tmp_path, "nobody")
    monkeypatch.setattr(
        system, "needed_device_nodes", lambda _: [Path(os.devnull), tmp_path / "own"]
    )
    (tmp_path / "own").touch(0o600)
    [result] = system.check_permissions(device_settings(state_dir=tmp_path))
    assert result.text.startswith(f"nobody may not open {tmp_path / 'own'};")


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
def test_libraries_that_conflict_are_found(tmp_path, monkeypatch, packages, libedgetpu, words):
    for package in (*packages.split(), "system/numpy-1.24.2"):
        (folder := tmp_path / f"{package}.dist-info").mkdir(parents=True)
        (folder / "METADATA").write_text("Name: {}\nVersion: {}\n".format(*package.split("-")))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(system, "SYSTEM_PACKAGES", tmp_path / "system")
    monkeypatch.setattr(system, "libedgetpu_version", lambda: libedgetpu)
    [result] = system.check_libraries()
    assert result.status == ("FAIL" if words else "ok")
    assert (words or "numpy 1.24.2") in result.text
