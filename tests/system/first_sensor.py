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


def test_a_drawn_zone_becomes_a_sensor(tmp_path):
    guide = (ROOT / "docs/home-assistant.md").read_text()
    example = yaml.safe_load(re.search(r"```yaml\n(.*?)```", guide, re.DOTALL)[1])
    zones, log = tmp_path / "zones.yaml", tmp_path / "log"
    with demo(log) as url, chromium() as browser, tab(browser, url) as page:
        mouse = Mouse(page)
        press(page, "Zone")
        mouse.mark(*example["cameras"]["demo"]["zones"]["door"]["polygon"])
        press(page, "Done")
        page.get_by_label("Name").fill("door")
        page.locator("#yaml", has_text="door").wait_for()
        with page.expect_download() as download:
            press(page, "Download")
        download.value.save_as(zones)

    login = example["mqtt"]["username"], example["mqtt"]["password"]
    with Mosquitto(tmp_path, users=dict([login])) as broker:
        mqtt = example["mqtt"] | {"host": broker.host, "port": broker.port}
        zones.write_text(yaml.dump({"device": example["device"], "mqtt": mqtt}) + zones.read_text())
        sensor = "binary_sensor.porch_demo_"
        with HomeAssistant(tmp_path, broker, login=login) as home:
            with demo(log, "--config", zones.name):
                for state in ("on", "off"):
                    home.wait_for({f"{sensor}door_occupancy": state})
                    home.wait_for({f"{sensor}door_intrusion": state})
                home.wait_for({f"{sensor}fall": "on"})
                assert home.states()["sensor.porch_accelerator"] == "cpu"
            home.wait_for({f"{sensor}fall": "unavailable"})
            assert home.complaints() == []
