"""What can be checked of the installation without booting it; tests/system/systemd.py does that."""

import re
import subprocess
import sys

from appliance.config import load
from tests.support.device import ROOT
from tests.support.mediamtx import program


def test_unit_is_valid_and_its_exposure_is_at_most_3(tmp_path):
    unit = tmp_path / "appliance.service"
    text = (ROOT / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/appliance/current/bin/appliance", sys.executable))
    for check in (
        ["verify", "--recursive-errors=no"],
        ["security", "--offline=true", "--threshold=30"],
    ):
        subprocess.run([program("systemd-analyze"), *check, unit], check=True)


def test_comments_in_the_first_configuration_show_the_true_defaults(tmp_path):
    first = ROOT / "systemd/appliance.yaml"
    defaults = re.sub(r"(?m)^( *)# (\w+: (?!.*example).*)$", r"\1\2", first.read_text())
    (spelt_out := tmp_path / first.name).write_text(defaults.replace("port: 1883", ""))
    assert "evidence: snapshots" in defaults.replace("# evidence", "")
    assert load(spelt_out) == load(first)
