"""State that the first release stored opens whole. `make.py` says how it was written."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from tests.accuracy.analysis import analyze
from tests.released import make
from tests.support.device import BASE, Process, stats_seen
from tests.support.mosquitto import Mosquitto, Subscriber, eventually

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "expected.json").read_text())


@pytest.fixture
def state(tmp_path):
    """Its files are dated now, so that the evidence has not expired."""
    return shutil.copytree(HERE / "state", tmp_path / "state", copy_function=shutil.copy)


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


def evidence(state, pattern="*"):
    return {path.name: path.read_bytes() for path in state.glob(f"front/evidence/{pattern}")}


def started(state, event_type, *videos):
    results = analyze(videos, options=["--state", state / "front"])
    return [{event["label"] for event in result.started(event_type)} for result in results.values()]


def test_service_delivers_what_was_waiting_and_keeps_its_records(state, broker, tmp_path):
    with Subscriber(broker) as seen, Process(make.configure(tmp_path, broker)) as service:
        seen.wait_for(f"{BASE}/front/available", "online")
        eventually(lambda: len(seen.events()) >= len(EXPECTED["events"]), "the waiting events")
        stats = stats_seen(seen, lambda stats: stats["cameras"]["front"]["learning"] == 1)
        assert service.stop() == 0
        seen.wait_for(f"{BASE}/available", "offline")

    assert seen.events() == EXPECTED["events"]
    assert (stats["outbox_dropped"], stats["disk_error"]) == (0, None)
    assert {sent.text for sent in seen.on(f"{BASE}/front/armed/state")} == {"OFF"}
    assert EXPECTED["state"].items() <= seen.on(f"{BASE}/front/state")[-1].json.items()
    assert evidence(state) == evidence(HERE / "state")
    for event in seen.events():
        assert (state / event["snapshot"]).is_file()
        assert (state / event["clip"]).is_file()
    assert not [*state.rglob("*.damaged*")]


def test_evidence_of_a_crossing_goes_before_that_of_an_older_fall(state, broker, tmp_path):
    for path in state.glob("front/evidence/action-*"):
        os.utime(path, (time.time() - 86_400,) * 2)
    (clip,) = state.glob("front/evidence/crossing-*.mp4")
    os.truncate(clip, 1_000_000)
    with Process(make.configure(tmp_path, broker, retention={"megabytes": 1})) as service:
        eventually(lambda: not clip.exists(), "the crossing's clip to be removed")
        assert service.stop() == 0
    falls = evidence(state, "action-*")
    assert len(falls) == 4
    assert falls == evidence(HERE / "state", "action-*")


def test_scene_and_appearance_are_still_learnt(state, tmp_path):
    usual = make.walk(tmp_path / "usual.mp4", seed=100)
    against = make.walk(tmp_path / "against.mp4", seed=100, leftwards=True)
    trolley = make.trolley(tmp_path / "trolley.mp4")
    labels = started(state, "anomaly", usual, against, trolley)
    assert labels == [set(), {"direction"}, {"appearance"}]


def test_taught_actions_are_found_in_other_people(state, tmp_path):
    videos = [make.gesture(tmp_path / f"{label}.mp4", label, seed=21) for label in make.GESTURES]
    assert started(state, "action", *videos) == [{"wave"}, {"bow"}]
