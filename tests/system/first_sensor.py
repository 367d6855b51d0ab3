"""Follows docs/home-assistant.md from `scripts/demo` to a drawn zone to a sensor that turns on.

Needs chromium, mosquitto and Home Assistant.
"""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support.browser import chromium, tab
from tests.support.hands import Mouse, press
from tests.support.home_assistant import HomeAssistant
from tests.support.mosquitto import Mosquitto, eventually

ROOT = Path(__file__).parents[2]
SETTING_UP_S = 900
FLOOR = [[0.3, 0.55], [0.7, 0.55], [0.7, 0.95], [0.3, 0.95]]


@contextmanager
def demo(log, *options):
    """Gives the page's address."""

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"page is at (\S+)", log.read_text())

    with log.open("w") as output:
        command = [ROOT / "scripts/demo", *options]
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=log.parent)
    try:
        yield eventually(address, "the page", SETTING_UP_S)[1]
    finally:
        process.terminate()
    assert process.wait(60) == 0


def test_a_drawn_zone_becomes_a_sensor(tmp_path, monkeypatch):
    guide = (ROOT / "docs/home-assistant.md").read_text()
    example = yaml.safe_load(re.search(r"```yaml\n(.*?)```", guide, re.DOTALL)[1])
    config, login = (
        tmp_path / "porch.yaml",
        (example["mqtt"]["username"], example["mqtt"]["password"]),
    )
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    sensor = "binary_sensor.porch_demo_"
    with (
        Mosquitto(tmp_path, users=dict([login])) as broker,
        HomeAssistant(tmp_path, broker, login=login) as home,
    ):
        example["mqtt"] |= {"host": broker.host, "port": broker.port}
        config.write_text(yaml.dump(example))
        with demo(tmp_path / "log", "--config", config.name) as url:
            with chromium() as browser, tab(browser, url) as page:
                mouse = Mouse(page)
                press(page, "Zone")
                mouse.mark(*FLOOR)
                press(page, "Done")
                page.get_by_label("Name").fill("door")
                press(page, "Save")
                page.locator("#save-status", has_text="Saved").wait_for()
            assert "door" in yaml.safe_load(config.read_text())["cameras"]["demo"]["zones"]
            for state in ("on", "off"):
                home.wait_for({f"{sensor}door_occupancy": state})
                home.wait_for({f"{sensor}door_intrusion": state})
            home.wait_for({f"{sensor}fall": "on"})
            assert home.states()["sensor.porch_accelerator"] == "cpu"
        home.wait_for({f"{sensor}fall": "unavailable"})
        assert home.complaints() == []
