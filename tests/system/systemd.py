"""The life of an installation under real systemd, from `scripts/install` to its removal.

Needs root, Python 3.11, debootstrap, systemd-container and the labelled footage. The steps build
on each other.
"""

import json
import re
import shutil
import subprocess
import sys
import time

import pytest
import tomllib

from models.footage import SCENES
from tests.support.container import Container
from tests.support.device import ROOT

pytestmark = pytest.mark.timeout(3600)

CROWD = SCENES / "tracking/PETS09-S2L1.mp4"
WHEELS = ROOT / ".cache/drills/wheels"
LOCK = ROOT / "requirements.lock"
INSTALL = "/root/checkout/scripts/install"
CONFIG = "/etc/appliance/appliance.yaml"
OUR_CONFIG = """\
device: porch
mqtt: {username: porch}
cameras:
  front: {source: /srv/crowd.mp4, loop: true, evidence: clips}
"""
WITH_PAGE = 'web: {edit: true, password: "${PAGE}"}   # a comment\n'
USE_PAGE = """\
import json, sys, urllib.request as web
browser = web.build_opener(web.HTTPCookieProcessor())
def ask(path, body=None):
    data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
    try:
        return json.load(browser.open(web.Request(f"http://127.0.0.1:8080/{path}", data, headers)))
    except web.HTTPError as error:
        sys.exit(error.read())
ask("login", {"password": "open"})
zone = {"polygon": [[0, 0], [1, 0], [1, 1], [0, 1]], "intrusion": True}
base = ask("api/device")["cameras"][0]["shapes"]
ask(f"api/cameras/front/{sys.argv[1]}", {"zones": {"all": zone}, "base": base})
"""
LISTENER = """\
[Unit]
After=mosquitto.service
Before=appliance.service
[Service]
ExecStart=mosquitto_sub -u porch -P hush -v -t appliance/#
StandardOutput=append:/run/heard
Restart=always
[Install]
WantedBy=multi-user.target
"""
# Stand-ins for a camera, a Coral and a Jetson's socket, opened from inside the unit's sandbox.
DEVICES = "install -d /dev/bus; for each in video9:video bus/coral:plugdev; do"
DEVICES += ' mknod -m 660 "/dev/${each%:*}" c 1 5; chgrp "${each#*:}" "/dev/${each%:*}"; done'
DEVICES += "; touch /tmp/argus_socket"
OPEN_DEVICES = "sh -ec 'true <>/dev/video9; true <>/dev/bus/coral; test -e /tmp/argus_socket'"
# A pipe with no writer never opens.
CUE = "/var/lib/appliance/hang"
HANG_ON_CUE = f"""
import os
step = Pipeline.step
Pipeline.step = lambda *given: open({CUE!r}) if os.path.exists({CUE!r}) else step(*given)
"""


def fetch_wheels():
    """All that an installation may ask for, with the system's NumPy and without."""
    if WHEELS.exists() and WHEELS.stat().st_mtime > LOCK.stat().st_mtime:
        return
    shutil.rmtree(draft := WHEELS.with_suffix(".part"), ignore_errors=True)
    download = [f"{sys.base_prefix}/bin/python3", "-m", "pip", "download", "-q", "-d", draft]
    lock = LOCK.read_text()
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for held in ([], ["numpy<2"]):
        pins = re.sub(r"(?m)^(numpy|opencv|ml.dtypes).*", "", lock) if held else lock
        command = [*download, "-c", "/dev/stdin", "setuptools>=77", *needed, *held]
        subprocess.run(command, input=pins, text=True, check=True)
    shutil.rmtree(WHEELS, ignore_errors=True)
    draft.rename(WHEELS)


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    if not CROWD.is_file():
        pytest.skip("needs the labelled footage; set APPLIANCE_DATA")
    journal = tmp_path_factory.mktemp("board") / "journal.txt"
    with Container(journal.with_name("root")) as board:
        fetch_wheels()
        shutil.copytree(WHEELS, board.root / "srv/wheels")
        shutil.copy(CROWD, board.root / "srv/crowd.mp4")
        unwanted = shutil.ignore_patterns(".*", "__pycache__", "build")
        shutil.copytree(ROOT, board.root / "root/checkout", symlinks=True, ignore=unwanted)
        board.write("/etc/pip.conf", "[global]\nno-index = true\nfind-links = /srv/wheels\n")
        board.write("/etc/mosquitto/conf.d/login.conf", "password_file /etc/mosquitto/users\n")
        board.write("/etc/mosquitto/users", "")
        board.write("/etc/systemd/system/listener.service", LISTENER)
        board.boot()
        board.run("mosquitto_passwd -b /etc/mosquitto/users porch hush")
        board.run("systemctl restart mosquitto; systemctl enable --now listener")
        yield board
        journal.write_text(board.attempt("journalctl -u appliance").stdout)
        print(f"\nthe service's log is in {journal}")


def show(board, name):
    return board.run(f"systemctl show --value -p {name} appliance")


def receive(board, pattern, after=":"):
    """Waits for a message that comes after a command, and returns its payload."""
    board.run(f": >/run/heard; {after}")
    return board.wait_for(f"grep -m1 -aE '{pattern}' /run/heard").partition(" ")[2]


def receive_from_the_outbox(board, pattern):
    """Starts the broker, and holds the service back until the listener has subscribed."""
    listen = "systemctl start mosquitto; systemctl restart listener; sleep 3"
    process = show(board, "MainPID")
    return receive(board, pattern, after=f"kill -STOP {process}; {listen}; kill -CONT {process}")


def test_install(board):
    print(board.run(INSTALL))
    assert board.run("systemctl is-enabled appliance; systemctl is-active appliance")
    assert board.run(f"ps -o user:20= -p {show(board, 'MainPID')}") == "appliance"
    assert board.run("stat -c '%U %a' /var/lib/appliance") == "appliance 700"
    numpy = board.run("/opt/appliance/current/bin/python -c 'import numpy; print(numpy)'")
    assert "/usr/lib/python3" in numpy, "the Pi's camera library needs the system's NumPy"
    board.run("appliance check; systemd-analyze verify --recursive-errors=no appliance.service")
    print(board.run("systemd-analyze security --threshold=30 appliance").splitlines()[-1])


def test_sandbox_lets_cameras_and_accelerators_through(board):
    drop_in = "/etc/systemd/system/appliance.service.d/devices.conf"
    board.write(drop_in, f"[Service]\nExecStartPre={OPEN_DEVICES}\n")
    board.run(f"{DEVICES}; systemctl daemon-reload; systemctl restart appliance; rm {drop_in}")


def test_event_is_received_after_a_boot(board):
    board.write(CONFIG, OUR_CONFIG, 0o640)
    board.write("/root/password", "hush\n", 0o600)
    credential = "[Service]\nLoadCredential=mqtt-password:/root/password\n"
    board.write("/etc/systemd/system/appliance.service.d/password.conf", credential)
    board.power_off()
    board.boot()
    event = json.loads(board.wait_for("grep -m1 '/events ' /run/heard").partition(" ")[2])
    assert (event["type"], event["phase"]) == ("presence", "start")
    assert "hush" not in board.run("journalctl -u appliance")


def test_root_can_send_a_test_event_through_the_service(board):
    test = json.loads(receive(board, '/events .*"test":true', after="appliance test-event fall"))
    assert board.run(f"stat -c '%U %a' /var/lib/appliance/{test['snapshot']}") == "appliance 600"


def test_the_page_saves_although_the_service_can_write_nothing_in_etc(board):
    files = "stat -c '%n %U %G %a' /etc/appliance /etc/appliance/*; ls -A /etc/appliance"
    board.run("echo PAGE=open >>/etc/appliance/environment")
    board.write(CONFIG, OUR_CONFIG + WITH_PAGE, 0o640)
    board.write("/root/page.py", USE_PAGE)
    before, process = board.run(files), show(board, "MainPID")
    board.run("systemctl reload appliance")
    board.wait_for("journalctl -u appliance | grep 'page is at'")

    saved = receive(board, '/events .*"intrusion"', after="python3 /root/page.py save")
    assert json.loads(saved)["label"] == "all"
    assert "zones: {all:" in board.run(f"cat {CONFIG}")
    board.run("python3 /root/page.py undo")
    assert board.run(f"cat {CONFIG}") == (OUR_CONFIG + WITH_PAGE).strip()
    assert (board.run(files), show(board, "MainPID")) == (before, process)

    inside = f"nsenter --target {process} --mount runuser -u appliance --"
    board.run(f"{inside} test -w /var/lib/appliance")
    for name in ("", "appliance.yaml", "environment"):
        assert board.attempt(f"{inside} test -w /etc/appliance/{name}").returncode == 1
    board.write(CONFIG, OUR_CONFIG, 0o640)
    board.run("systemctl reload appliance")


def test_bad_configuration_is_refused_by_a_reload_and_stops_a_start_for_good(board):
    process = show(board, "MainPID")
    board.run(f"echo 'camras: 1' >>{CONFIG}; systemctl reload appliance")
    board.wait_for("journalctl -u appliance -p err | grep 'did you mean'")
    assert show(board, "MainPID") == process
    assert board.attempt("systemctl restart appliance").returncode
    time.sleep(5)
    assert (show(board, "ActiveState"), show(board, "ExecMainStatus")) == ("failed", "78")
    board.write(CONFIG, OUR_CONFIG, 0o640)
    receive(board, '/events .*"start"', after="systemctl start appliance")


def test_worker_runs_in_the_sandbox_and_is_restarted_by_the_service(board):
    second = "  back: {source: /srv/crowd.mp4, loop: true}\n"
    board.write(CONFIG, OUR_CONFIG + second, 0o640)
    receive(board, '/events .*"camera":"back"', after="systemctl restart appliance")
    assert json.loads(receive(board, "/stats .*memory_mb"))["memory_mb"] > 0
    process = show(board, "MainPID")
    workers = board.run(f"pgrep -P $(pgrep -d, -P {process})").split()
    assert len(workers) == 2
    gap = json.loads(receive(board, '/events .*"gap"', after=f"kill -SEGV {workers[1]}"))
    board.wait_for(f"grep -m1 '/{gap['camera']}/available online' /run/heard")
    assert show(board, "MainPID") == process
    board.run("systemctl stop appliance")
    assert (show(board, "Result"), board.attempt("pgrep -u appliance").stdout) == ("success", "")
    board.write(CONFIG, OUR_CONFIG, 0o640)
    receive(board, '/events .*"start"', after="systemctl start appliance")


def test_hung_pipeline_is_restarted_by_the_watchdog(board):
    module = board.run("realpath /opt/appliance/current/lib/*/site-packages/appliance/pipeline.py")
    board.write(module, board.run(f"cat {module}") + HANG_ON_CUE)
    receive(board, '/events .*"phase":"start"', after="systemctl restart appliance")
    began_s = time.monotonic()
    receive(board, "/front/available offline", after=f"mkfifo -m 644 {CUE}")
    offline_s = time.monotonic() - began_s
    ended = json.loads(receive(board, '/events .*"offline"', after=f"rm {CUE}"))
    board.wait_for('grep -m1 \'/events .*"phase":"start"\' /run/heard')
    print(f"offline after {offline_s:.0f} s, detecting after {time.monotonic() - began_s:.0f} s")
    assert (ended["phase"], show(board, "NRestarts")) == ("end", "1")
    board.run("journalctl -u appliance | grep 'Watchdog timeout'")


@pytest.mark.parametrize(
    ("module", "fault"),
    [("service/service", "import nothing_of_the_kind"), ("commands/run", "raise SystemExit(1)")],
)
def test_failed_upgrade_leaves_the_old_version_working(board, module, fault):
    path, release = f"/root/checkout/appliance/{module}.py", board.run("ls /opt/appliance/releases")
    board.run(f"cp {path} /root/sound.py; echo '{fault}' >>{path}")
    result = board.attempt(INSTALL)
    board.run(f"mv /root/sound.py {path}")
    assert (result.returncode, "still in place" in result.stdout) == (1, True), result.stdout
    assert board.run("ls /opt/appliance/releases") == release
    receive(board, '/stats .*"online":true')


def test_upgrade_keeps_configuration_and_unsent_events(board):
    board.run("sed -i 's/^version = .*/version = \"9.9.9\"/' /root/checkout/pyproject.toml")
    board.run("systemctl stop mosquitto")
    assert "waits in the outbox" in board.attempt("appliance test-event fight").stdout
    # This time the installer must bring a NumPy of its own.
    board.run("dpkg --remove python3-numpy")
    print(board.run(INSTALL))
    assert board.run(f"cat {CONFIG}") == OUR_CONFIG.strip()
    assert len(board.run("ls /opt/appliance/releases").split()) == 2
    receive_from_the_outbox(board, '/events .*"fight"')
    board.wait_for("grep -m1 '/stats .*9.9.9' /run/heard")


def test_rollback_is_refused_if_the_older_version_no_longer_runs(board):
    """It was built on the system's NumPy, which is gone."""
    assert "no longer runs" in board.attempt(f"{INSTALL} --rollback").stdout
    board.run("sed -i 's/^version = .*/version = \"9.9.10\"/' /root/checkout/pyproject.toml")
    board.run(INSTALL)
    assert board.run("appliance --version").endswith("9.9.10")


def test_rollback_is_refused_while_the_older_version_lacks_a_key(board):
    module = board.run("ls /opt/appliance/previous/lib/*/site-packages/appliance/commands/check.py")
    process = show(board, "MainPID")
    board.run(f"cp {module} /root/sound.py; echo 'raise SystemExit(\"unknown key\")' >>{module}")
    result = board.attempt(f"{INSTALL} --rollback")
    board.run(f"cat /root/sound.py >{module}")
    assert (result.returncode, "unknown key" in result.stdout) == (1, True), result.stdout
    assert show(board, "MainPID") == process


def test_rollback_keeps_configuration_and_unsent_events(board):
    board.run("systemctl stop mosquitto")
    assert "waits in the outbox" in board.attempt("appliance test-event fight").stdout
    print(board.run(f"{INSTALL} --rollback"))
    assert board.run(f"cat {CONFIG}") == OUR_CONFIG.strip()
    receive_from_the_outbox(board, '/events .*"fight"')
    board.wait_for("grep -m1 '/stats .*9.9.9' /run/heard")
    assert "no earlier version" in board.attempt(f"{INSTALL} --rollback").stdout


def test_uninstall_keeps_the_users_files_and_purge_removes_them(board):
    def left():
        return board.run(
            "find /etc /opt /usr/local /var/lib -iname '*appliance*' -prune | sort"
        ).split()

    board.run(f"{INSTALL} --uninstall")
    assert board.attempt("pgrep -u appliance").returncode == 1
    drop_ins = "/etc/systemd/system/appliance.service.d"
    assert left() == ["/etc/appliance", drop_ins, "/var/lib/appliance"]
    board.run(f"{INSTALL} --purge")
    assert (left(), board.attempt("id appliance").returncode) == ([], 1)
