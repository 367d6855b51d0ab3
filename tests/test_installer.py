"""What `scripts/install` asks of pip. `drills/systemd.py` runs the whole of it."""

import re
import subprocess
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
# Stands for the system's Python, and for the environment's Python and pip.
RECORDER = """#!/bin/bash
if [[ $2 == venv ]]; then mkdir "$4/bin"; cp "$0" "$4/bin/python"; cp "$0" "$4/bin/pip"; fi
if [[ $* == *install* && $* != *venv* ]]; then echo "$*" >> calls; fi
if [[ $5 == --constraint ]]; then cp "$6" constraints; fi
[[ $1 != -I ]]
"""


def build_release(folder, libraries):
    (folder / "python").write_text(RECORDER)
    (folder / "python").chmod(0o755)
    [function] = re.findall(
        r"^build_release\(\) .*?^}", (ROOT / "scripts/install").read_text(), re.S | re.M
    )
    script = f"""
        checkout=$1 home=. python=./python
        board() {{ echo other; }}; ldconfig() {{ echo {libraries}; }}
        runuser() {{ :; }}; sync() {{ :; }}
        {function}
        build_release
    """
    subprocess.run(["bash", "-euc", script, "bash", ROOT], cwd=folder, check=True)
    return [(folder / name).read_text().splitlines() for name in ("calls", "constraints")]


def test_pip_is_upgraded_before_it_builds_anything(tmp_path):
    (upgrade, build), _ = build_release(tmp_path, "libc.so.6")
    assert upgrade.endswith("--upgrade pip")
    assert build.endswith("/source")


@pytest.mark.parametrize(
    ("libraries", "python", "allows_corals_litert"),
    [("libedgetpu", "3.12", True), ("libedgetpu", "3.13", False), ("libc", "3.12", False)],
)
def test_the_lock_gives_way_only_to_the_coral_pair(
    tmp_path, libraries, python, allows_corals_litert
):
    def litert(lines):
        found = [Requirement(line) for line in lines if line.startswith("ai-edge-litert==")]
        environment = {"python_version": python}
        return [each for each in found if not each.marker or each.marker.evaluate(environment)]

    _, constraints = build_release(tmp_path, libraries)
    assert (not litert(constraints)) == allows_corals_litert
    wanted = litert(re.findall('"(.*)"', (ROOT / "pyproject.toml").read_text()))
    assert [str(each.specifier) for each in wanted] == ["==2.0.2"] * (python == "3.12")
