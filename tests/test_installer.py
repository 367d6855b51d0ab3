"""What `scripts/install` asks of pip, and which releases it keeps and goes back to.

`tests/system/systemd.py` runs the whole of it under systemd.
"""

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
        loads_model() {{ :; }}; sync() {{ :; }}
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


# Stands for the system. A release is a folder whose files say how it behaves.
SYSTEM = r"""
home=$PWD/opt unit=$PWD/unit rules=$PWD/rules command=$PWD/command python=true trial_s=0
root=$PWD
is_booted() { :; }; add_packages() { :; }; add_user() { :; }; add_configuration() { :; }
add_environment() { :; }; hash() { :; }; sync() { :; }; udevadm() { :; }; journalctl() { :; }
runuser() { [[ ! -e ${4%/bin/*}/broken ]]; }
systemd-run() { "${@: -3}"; }
systemctl() {
    case $* in
        restart*)
            rm -f "$root/running"
            [[ ! -e $home/current/exits ]] && "$command" --version >"$root/running" ;;
        is-active*) [[ -e $root/running ]] ;;
        *is-failed*) false ;;
    esac
}
build_release() {
    mkdir -p "$home/releases"
    release=$(mktemp -d "$home/releases/XXXX")
    echo "$version" | tee "$release"/{appliance.service,65-appliance.rules,source.sha256} >/dev/null
    if ((version > 1)); then touch "$release"/appliance-save{.socket,@.service}; fi
    install -D /dev/stdin "$release/bin/appliance" <<END
#!/bin/sh
[ \$1 = check ] && [ -e $release/refuses ] && echo 'unknown key "notify"' >&2 && exit 78
echo $version
END
}
"""


class Board:
    def __init__(self, folder):
        self.folder, self.previous = folder, folder / "opt/previous"

    def _run(self, last_line):
        functions = (ROOT / "scripts/install").read_text().partition('\ncase "$*"')[0]
        command = ["bash", "-c", "\n".join([functions, SYSTEM, last_line])]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def install(self, *versions):
        for version in versions:
            done = self._run(f"version={version}; install_or_upgrade")
            assert done.returncode == 0, done.stderr
        return self

    def roll_back(self):
        return self._run("roll_back")

    def versions(self):
        """Of the unit, of the running service, and of the releases that are kept."""
        running, kept = self.folder / "running", self.folder.glob("opt/releases/*/source.sha256")
        return (
            int((self.folder / "unit").read_text()),
            int(running.read_text()) if running.exists() else None,
            sorted(int(path.read_text()) for path in kept),
        )


def test_rollback_goes_back_one_version_and_no_further(tmp_path):
    board = Board(tmp_path).install(1)
    assert "no earlier version" in board.roll_back().stderr
    assert board.install(2, 3).versions() == (3, 3, [2, 3])
    assert "went back to 2" in board.roll_back().stdout
    assert board.versions() == (2, 2, [2])
    assert (board.roll_back().returncode, board.versions()) == (1, (2, 2, [2]))


def test_the_units_for_saving_come_with_an_upgrade_and_go_with_a_rollback(tmp_path):
    board = Board(tmp_path).install(1)
    assert not list(tmp_path.glob("appliance-save*"))
    board.install(2)
    assert len(list(tmp_path.glob("appliance-save*"))) == 2
    assert board.roll_back().returncode == 0
    assert not list(tmp_path.glob("appliance-save*"))


def test_installing_a_version_again_keeps_the_one_before_it(tmp_path):
    assert Board(tmp_path).install(1, 2, 2).versions() == (2, 2, [1, 2])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("broken", "no longer runs"), ("refuses", '"notify"'), ("exits", "did not stay up")],
)
def test_failed_rollback_leaves_the_newer_version_running_and_can_be_repeated(
    tmp_path, fault, cause
):
    board = Board(tmp_path).install(1, 2)
    (board.previous / fault).touch()
    done = board.roll_back()
    assert (done.returncode, cause in done.stderr, board.versions()) == (1, True, (2, 2, [1, 2]))
    (board.previous / fault).unlink()
    assert (board.roll_back().returncode, board.versions()) == (0, (1, 1, [1]))


def test_rollback_leaves_a_stopped_service_stopped(tmp_path):
    board = Board(tmp_path).install(1, 2)
    (tmp_path / "running").unlink()
    assert (board.roll_back().returncode, board.versions()) == (0, (1, None, [1]))


def test_two_builds_of_one_checkout_count_as_one_version(tmp_path):
    for _ in range(2):
        build_release(tmp_path, "libc.so.6")
    first, second = (path.read_text() for path in tmp_path.glob("releases/*/source.sha256"))
    assert first == second != ""
