import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import urlopen

import pytest

from tests.support.command import DEMO_STORY, appliance, story
from tests.support.mosquitto import Mosquitto, Subscriber
from tests.support.videos import scene, write_video


@pytest.fixture(autouse=True)
def data_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "data"


@contextmanager
def demo(*arguments):
    command = [sys.executable, "-m", "appliance", "demo", *map(str, arguments)]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)


def events_of(process):
    for line in process.stdout:
        topic, _, payload = line.partition(" ")
        if topic == "appliance/demo/events":
            yield json.loads(payload)


def test_demo_prints_a_fall_serves_the_page_and_ends_its_events(data_home):
    with demo() as process:
        assert "simulated" in process.stderr.readline()
        page = next(filter(None, (re.search(r"page is at (\S+)", line) for line in process.stderr)))
        with urlopen(page[1]) as answer:
            assert b"<html" in answer.read()
        events = events_of(process)
        assert story([next(events), next(events)]) == DEMO_STORY[:2]
        process.send_signal(signal.SIGINT)
        assert sorted(story(events)) == [("fall", "shutdown"), ("person", "shutdown")]
        assert process.wait() == 0
    assert list(data_home.glob("*/*")) == []


def test_demo_takes_zones_and_a_broker_from_a_file(simulated, tmp_path):
    zone = {"polygon": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]], "intrusion": True}
    with Mosquitto(tmp_path) as broker, Subscriber(broker) as subscriber:
        mqtt = {"host": broker.host, "port": broker.port}
        settings = {"mqtt": mqtt, "web": False, "cameras": {"demo": {"zones": {"door": zone}}}}
        (config := tmp_path / "zones.yaml").write_text(json.dumps(settings))
        with demo(simulated, "--config", config) as process:
            printed = next(event for event in events_of(process) if event["type"] == "intrusion")
            subscriber.wait_for("appliance/demo/events", lambda message: message.json == printed)


def test_demo_plays_a_clip_again_and_again(tmp_path):
    line = {"from": [0.4, 0], "to": [0.4, 1], "kinds": ["person", "vehicle", "other"]}
    settings = {"web": False, "cameras": {"demo": {"events": [], "lines": {"door": line}}}}
    (config := tmp_path / "lines.yaml").write_text(json.dumps(settings))
    clip = write_video(tmp_path / "walk.mp4", map(scene, [None] * 10 + [*range(0, 68, 2)]))
    with demo(clip, "--config", config) as process:
        events = events_of(process)
        assert [next(events)["type"] for _ in range(2)] == ["crossing", "crossing"]


def test_demo_names_a_source_that_is_not_there():
    done = appliance("demo", "absent.mp4")
    assert done.returncode == 2
    assert "absent.mp4" in done.stderr
