"""Debian 12 booted by systemd-nspawn, with no network beyond its own loopback. Needs root."""

import os
import shutil
import signal
import subprocess

import psutil
import pytest

from tests.support.device import ROOT
from tests.support.mediamtx import program
from tests.support.mosquitto import TIMEOUT_S, eventually

PRISTINE = ROOT / ".cache/drills/debian"
PACKAGES = "systemd,dbus,udev,procps,python3-venv,python3-numpy,mosquitto,mosquitto-clients"
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/usr/sbin", "HOME": "/root"}


class Container:
    def __init__(self, root):
        if os.geteuid() != 0:
            pytest.skip("needs root")
        self.root, self._nspawn = root, program("systemd-nspawn")
        self._process = None
        if not PRISTINE.exists():
            shutil.rmtree(draft := PRISTINE.with_suffix(".part"), ignore_errors=True)
            draft.mkdir(parents=True)
            options = ["--variant=minbase", f"--include={PACKAGES}", "bookworm", draft]
            subprocess.run([program("debootstrap"), *options], check=True, capture_output=True)
            draft.rename(PRISTINE)
        subprocess.run(["cp", "-a", PRISTINE, root], check=True)
        self.write("/etc/hosts", "127.0.0.1 localhost\n")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.power_off()
        shutil.rmtree(self.root)

    def write(self, name, text, mode=0o644):
        path = self.root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)

    def boot(self):
        options = ["--private-network", "--register=no", "--keep-unit", "--link-journal=no"]
        self._process = subprocess.Popen(
            [self._nspawn, "--quiet", "-D", self.root, *options, "--console=pipe", "--boot"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        self._init = eventually(self._find_init, "systemd to start")
        self.wait_for("systemctl is-active multi-user.target")

    def power_off(self):
        if self._process:
            self._process.send_signal(signal.SIGTERM)
            self._process.wait(2 * TIMEOUT_S)
        self._process = None

    def attempt(self, script):
        command = ["nsenter", "--target", str(self._init.pid), "--all", "bash", "-ec", script]
        return subprocess.run(
            command, env=ENVIRONMENT, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )

    def run(self, script):
        result = self.attempt(script)
        assert result.returncode == 0, f"{script}\n{result.stdout}"
        return result.stdout.strip()

    def wait_for(self, script):
        loop = f"until {script}; do (( SECONDS < {4 * TIMEOUT_S} )); sleep 0.5; done"
        return self.run(loop)

    def _find_init(self):
        assert self._process.poll() is None, "systemd-nspawn has failed"
        children = psutil.Process(self._process.pid).children()
        return next((child for child in children if child.name() == "systemd"), None)
