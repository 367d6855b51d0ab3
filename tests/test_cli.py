import os
import subprocess
import sys

import pytest

from tests.support.command import appliance


@pytest.mark.parametrize("command", ["run", "check", "doctor"])
def test_missing_configuration_exits_78(command, tmp_path):
    done = appliance(command, tmp_path / "absent.yaml")
    assert done.returncode == 78
    assert "absent.yaml: cannot read" in done.stderr


@pytest.mark.parametrize(
    "arguments", [["analyze"], ["analyze", "a.mp4", "--start", "noon"], ["learn", "a.mp4"], ["fly"]]
)
def test_wrong_usage_exits_2(arguments):
    assert appliance(*arguments).returncode == 2


def test_help_loads_neither_the_schema_nor_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "appliance", "--help"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "click" in loaded
    assert not loaded & {"pydantic", "yaml", "numpy"}


def test_check_loads_no_video_or_network_library(tmp_path):
    (config := tmp_path / "a.yaml").write_text("cameras: {a: {source: 'rtsp://camera.invalid/'}}")
    done = appliance("check", config, program=[sys.executable, "-Ximporttime", "-m", "appliance"])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert imported & {"pydantic", "av", "cv2", "numpy", "paho", "ai_edge_litert"} == {"pydantic"}


def test_nameless_time_zone_is_one_clear_line():
    done = appliance("analyze", "a.mp4", env=os.environ | {"TZ": "CET-1CEST"})
    assert done.returncode == 78
    assert "time zone" in done.stderr


URL = "rtsp://admin:hunter2@127.0.0.1:9/live?token=hunter2"


@pytest.mark.parametrize(
    "arguments",
    [
        ["analyze", URL, "admin:hunter2@127.0.0.1/live", "rtsp:/a:hunter2@b", "--report", "a.html"],
        ["learn", URL, "--state", "state"],
        ["teach", URL, "--state", "state"],
        ["analyze", "a.mp4", f"--config={URL}"],
        ["analyze", "a.mp4", "--start", URL],
        ["demo", "a.mp4", URL],
        ["demo", URL.replace("rtsp", "rtps")],
        ["check", URL],
        [URL],
    ],
)
def test_password_in_a_url_is_never_repeated(arguments, tmp_path):
    done = appliance(*arguments, cwd=tmp_path)
    written = "".join(path.read_text() for path in tmp_path.glob("*.html"))
    assert done.returncode in (1, 2)
    assert "hunter2" not in done.stdout + done.stderr + written


@pytest.mark.parametrize("command", ["--help", "check", "analyze"])
@pytest.mark.parametrize("cause", ["the disk is full", "the output was closed"])
def test_output_that_fails_is_one_line(command, cause, simulated, tmp_path):
    (config := tmp_path / "a.yaml").write_text("cameras: {a: {source: webcam}}")
    arguments = {"--help": [], "check": [config], "analyze": [simulated, simulated]}[command]
    if "full" in cause:
        output = os.open("/dev/full", os.O_WRONLY)
    else:
        reader, output = os.pipe()
        os.close(reader)
    program = [sys.executable, "-m", "appliance", command, *arguments]
    done = subprocess.run(program, stdout=output, stderr=-1, text=True, check=False)
    os.close(output)
    lines = [line for line in done.stderr.splitlines() if not line.startswith("Analysing")]
    assert (done.returncode, lines) == (1, [f"cannot write: {cause}"])
