"""Installed from outside the checkout, with nothing but its declared dependencies."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.device import write_config
from tests.support.mosquitto import Mosquitto, Subscriber

ROOT = Path(__file__).parents[1]


def uv(*arguments):
    if not shutil.which("uv") or not (ROOT / ".git").exists():
        pytest.skip("needs uv, and a clone made by git")
    subprocess.run(["uv", "--quiet", *map(str, arguments)], check=True)


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_installed_service_publishes_a_real_clip(how, footage, tmp_path):
    uv("venv", "--python", sys.executable, venv := tmp_path / "venv")
    package = f"git+file://{ROOT}"
    if how == "wheel":
        uv("build", "--out-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    uv("pip", "install", "--python", venv, "--constraint", ROOT / "requirements.lock", package)
    assert not [
        *venv.glob("lib/*/site-packages/torch"),
        *venv.glob("lib/*/site-packages/tensorflow"),
    ]

    camera = {"source": footage / "scenes/cdnet2014/PETS2006.mp4", "actions": ["walk"]}
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as subscriber:
        command = [venv / "bin/appliance", "run", write_config(tmp_path, broker, {"hall": camera})]
        with subprocess.Popen(command, cwd=tmp_path) as service:
            try:
                for label in ("person", "walk"):
                    subscriber.wait_for(
                        "appliance/porch/events",
                        lambda message, label=label: message.json["label"] == label,
                        timeout_s=90,
                    )
            finally:
                service.terminate()
    assert service.returncode == 0
