"""Installs the wheel on other Pythons, an old numpy and arm64, and analyses a clip on each.

Needs uv, Python 3.10, 3.11 and 3.13, ffmpeg and the labelled footage. For arm64 it needs
mmdebstrap, qemu-user-static and user namespaces, but no root.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from models.footage import SCENES
from tests.accuracy.analysis import appliance
from tests.support.mediamtx import program

ROOT = Path(__file__).parents[2]
ARM64 = ROOT / ".cache/drills/arm64"
CROWD = SCENES / "tracking/PETS09-S2L1.mp4"
# LiteRT picks its kernels by /proc/cpuinfo, and crashes on an x86 one. This is a Pi 4's core.
CORTEX_A72 = """processor : {}
Features : fp asimd evtstrm crc32 cpuid
CPU implementer : 0x41
CPU architecture: 8
CPU variant : 0x0
CPU part : 0xd08
CPU revision : 3

"""


def run(*command, **how):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **how).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(program("uv"), "build", "--quiet", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    if not CROWD.is_file():
        pytest.skip("needs the labelled footage; set APPLIANCE_DATA")
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    run(program("ffmpeg"), "-v", "error", "-i", CROWD, "-t", "8", "-c", "copy", path)
    return path


@pytest.fixture(scope="module")
def assert_same_events(clip):
    def outline(output):
        events = list(map(json.loads, output.splitlines()))
        return [(e["phase"], e["type"], e["label"]) for e in events], [
            e["start_offset"] for e in events
        ]

    expected, starts_s = outline(appliance("analyze", clip))
    assert ("start", "presence", "person") in expected

    def assert_same_events(output):
        assert outline(output) == (expected, pytest.approx(starts_s, abs=0.3))

    return assert_same_events


@pytest.mark.parametrize(
    ("python", "extra", "pins"),
    [
        ("3.10", "[jetson]", []),
        ("3.11", "[pi]", ["numpy==1.24.2"]),
        ("3.11", "[coral]", []),
        ("3.12", "[pi,coral]", []),
        ("3.13", "[pi,coral]", []),
    ],
)
def test_the_wheel_works(tmp_path, wheel, clip, assert_same_events, python, extra, pins):
    uv, environment = program("uv"), tmp_path / "venv"
    run(uv, "venv", "--quiet", "--python", python, environment)
    run(uv, "pip", "install", "--quiet", "--python", environment, f"{wheel}{extra}", *pins)
    if extra == "[coral]":
        run(uv, "pip", "uninstall", "--quiet", "--python", environment, "ai-edge-litert")
    assert_same_events(run(environment / "bin/appliance", "analyze", clip, cwd=tmp_path))
    if python == "3.11":
        return

    # The other Pythons get other releases of PyAV, and so of FFmpeg.
    tools = ("pytest", "pytest-timeout", "hypothesis")
    run(uv, "pip", "install", "--quiet", "--python", environment, *tools)
    tests = [environment / "bin/pytest", "-q", "-p", "no:cacheprovider", "tests/capture"]
    result = subprocess.run(tests, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    print(python, extra, result.stdout.splitlines()[-1])


def debian_for_arm64():
    if not (ARM64 / "usr/bin/python3").exists():
        ARM64.mkdir(parents=True, exist_ok=True)
        run(
            *(program("mmdebstrap"), "--quiet", "--variant=extract", "--architectures=arm64"),
            *("--mode=chrootless", "--skip=check/qemu", "--include=python3,libstdc++6,tzdata"),
            *("bookworm", ARM64),
        )
        shutil.copy(program("qemu-aarch64-static"), ARM64 / "qemu")
    return ARM64


def test_the_wheel_works_as_on_raspberry_pi_os(tmp_path, wheel, clip, assert_same_events):
    root = debian_for_arm64()
    run(
        *(program("uv"), "pip", "install", "--quiet", "--target", tmp_path / "site"),
        *("--python-version", "3.11", "--python-platform", "aarch64-manylinux_2_35"),
        *("--compile-bytecode", f"{wheel}[pi]", "numpy==1.24.2"),
    )
    shutil.copy(clip, tmp_path)
    (tmp_path / "cpuinfo").write_text("".join(map(CORTEX_A72.format, range(os.cpu_count()))))
    script = """
        for each in dev proc sys; do mkdir -p "$1/$each"; mount --rbind /$each "$1/$each"; done
        mkdir -p "$1/job"; mount --bind "$2" "$1/job"
        mount --bind "$2/cpuinfo" "$1/proc/cpuinfo"
        exec /usr/sbin/chroot "$1" /qemu -cpu cortex-a72 \\
            /usr/bin/python3 -m appliance analyze /job/clip.mp4
    """
    command = [program("unshare"), "--map-root-user", "--mount", "sh", "-ec", script, "sh"]
    environment = {"PYTHONPATH": "/job/site", "PATH": "/usr/bin:/bin", "TZ": "UTC"}
    assert_same_events(run(*command, root, tmp_path, env=environment))
