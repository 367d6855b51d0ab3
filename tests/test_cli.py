import os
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
