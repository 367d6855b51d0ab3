"""What can be checked of the installation without booting it; tests/system/systemd.py does that."""

import re
import subprocess
import sys

import pytest

from appliance.config import load
from tests.support.device import ROOT
from tests.support.mediamtx import program


@pytest.mark.parametrize("name", ["appliance.service", "appliance-save@.service"])
def test_unit_is_valid_and_its_exposure_is_at_most_3(tmp_path, name):
    for unit in ROOT.glob("systemd/appliance*.s*"):
        text = re.sub(r"/opt/appliance/current/bin/\w+", sys.executable, unit.read_text())
        (tmp_path / unit.name).write_text(text)
    for check in (
        ["verify", "--recursive-errors=no"],
        ["security", "--offline=true", "--threshold=30"],
    ):
        subprocess.run([program("systemd-analyze"), *check, tmp_path / name], check=True)


def test_comments_in_the_first_configuration_show_the_true_defaults(tmp_path):
    first = ROOT / "systemd/appliance.yaml"
    defaults = re.sub(r"(?m)^( *)# (\w+: (?!.*example).*)$", r"\1\2", first.read_text())
    (spelt_out := tmp_path / first.name).write_text(defaults.replace("port: 1883", ""))
    assert "evidence: snapshots" in defaults.replace("# evidence", "")
    assert load(spelt_out) == load(first)
