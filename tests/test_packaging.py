"""Installed from outside the checkout, with nothing but its declared dependencies."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.accuracy.analysis import analyze
from tests.support.command import DEMO_STORY, story
from tests.support.device import write_config
from tests.support.mosquitto import Mosquitto, Subscriber

ROOT = Path(__file__).parents[1]


def uv(*arguments):
    if not shutil.which("uv") or not (ROOT / ".git").exists():
        pytest.skip("needs uv, and a clone made by git")
    subprocess.run(["uv", "--quiet", *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    uv("build", "--out-dir", folder := tmp_path_factory.mktemp("dist"), ROOT)
    (path,) = folder.glob("*.whl")
    return path


def test_wheel_holds_the_model_and_the_demo_clip_and_no_other_package(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    files = [f"{one}.{kind}" for one in ("tsm", "detector") for kind in ("json", "onnx", "tflite")]
    model = {f"model_files/{name}" for name in ("heads.npz", *files)}
    assert {f"appliance/{name}" for name in {"demo.mp4", *model}} <= set(names)
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"appliance"}


def test_demo_clip_gives_the_events_of_a_fresh_rendering(simulated):
    results = analyze([ROOT / "appliance/demo.mp4", simulated])
    shipped, fresh = (result.events for result in results.values())
    assert story(shipped) == story(fresh) == DEMO_STORY
    for key in ("start_offset", "offset"):
        assert [e[key] for e in shipped] == pytest.approx([e[key] for e in fresh], abs=0.5)


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_installed_service_publishes_a_real_clip(how, wheel, footage, tmp_path):
    uv("venv", "--python", sys.executable, venv := tmp_path / "venv")
    package = wheel if how == "wheel" else f"git+file://{ROOT}"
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
