"""Marks, through the real pipeline on rendered people, and the filter on scripted samples."""

import json
from contextlib import closing
from dataclasses import replace
from datetime import timezone
from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from appliance.accelerators.cpu import Cpu
from appliance.camera_pipeline import CameraPipeline
from appliance.cli import main
from appliance.config import CameraSettings
from appliance.events import new_id
from appliance.frame import Frame
from appliance.geometry import Box
from appliance.history.database import Database
from appliance.observation import Hints, Observation, Prediction, Track
from appliance.rules.base import Finding
from appliance.rules.lifecycle import EventLifecycle
from appliance.rules.marks import MAX_MARKS, MAX_RECENT, Marks, Movement
from appliance.state.mark_store import MarkStore, list_marks, undo_mark
from tests.support import figures, history
from tests.support.command import appliance
from tests.support.mosquitto import eventually
from tests.support.videos import write_video

HERE, THERE = Box(0.1, 0.4, 0.3, 0.4), Box(0.6, 0.4, 0.3, 0.4)
PICTURE = np.zeros((9, 16), np.uint8)


@cache
def fall(way="forward", seed=0):
    return figures.film(figures.fallen(seed, way))


def camera(folder, **settings):
    settings = CameraSettings(source="webcam", **{"events": ["action"], **settings})
    return CameraPipeline(settings, Cpu(), timezone.utc, folder)


def alarms(pipeline, pictures):
    events = figures.watch(pipeline, figures.frames(pictures))
    return [event for event in events if event.phase == "start"]


@pytest.fixture
def marked(tmp_path):
    """The id of a fall that was marked normal after a restart."""
    (event,) = alarms(first := camera(tmp_path), fall())
    first.save()
    second = camera(tmp_path)
    assert second.mark_normal(event.id)
    second.save()
    return event.id


def test_marked_fall_is_quiet_and_another_on_that_spot_is_not(tmp_path, marked):
    assert alarms(camera(tmp_path), fall()) == []
    assert len(alarms(camera(tmp_path), fall("backward", seed=1))) == 1


def test_fall_like_one_from_which_they_got_up_alarms_only_if_they_stay_down(tmp_path):
    exercise = fall() + fall()[::-1]
    first = camera(tmp_path)
    start, end = figures.watch(first, figures.frames(exercise))
    assert first.mark_normal(start.id)
    first.save()
    assert alarms(camera(tmp_path), exercise) == []
    (late,) = alarms(camera(tmp_path), fall() + fall()[-1:] * 20 * figures.FPS)
    assert late.start_s == start.start_s
    assert late.time_s - late.start_s == pytest.approx(1.5 * (end.time_s - end.start_s), abs=0.3)


def test_dismissing_an_intruder_teaches_nothing(tmp_path):
    zones = {"door": {"polygon": [[0, 0], [1, 0], [1, 1], [0, 1]], "intrusion": True}}
    (event,) = alarms(first := camera(tmp_path, events=[], zones=zones), fall()[:30])
    assert [end.ended for end in first.dismiss(event.id, 3.0)] == ["dismissed"]
    assert not first.mark_normal(event.id)
    first.save()
    assert len(alarms(camera(tmp_path, events=[], zones=zones), fall()[:30])) == 1


def test_command_lists_and_undoes_a_mark_that_analyze_applies(tmp_path, marked):
    video = write_video(tmp_path / "fall.mp4", fall(), rate=figures.FPS)
    assert '"fall"' not in appliance("analyze", video, "--state", tmp_path).stdout
    (line,) = appliance("marks", "--state", tmp_path).stdout.splitlines()
    assert line.startswith(marked)
    assert " fall, at [" in line
    refused = appliance(
        "marks", "--state", tmp_path, "--undo", marked, "--undo", f"recent/{marked}"
    )
    assert (refused.returncode, len(list_marks(tmp_path))) == (2, 1)
    assert appliance("marks", "--state", tmp_path, "--undo", marked).stdout == f"undone: {line}\n"
    assert len(alarms(camera(tmp_path), fall())) == 1


@pytest.mark.parametrize("is_damaged", [False, True])
def test_undo_takes_the_verdict_out_of_the_history(tmp_path, is_damaged):
    dismissed = replace(history.record(1.8e9), verdict="normal")
    MarkStore(folder := tmp_path / "front").save({dismissed.id: Movement("fall", HERE, "")}, {})
    path = history.store(tmp_path, [dismissed])
    if is_damaged:
        path.write_bytes(b"x" * 5000)
    result = CliRunner().invoke(main, ["marks", "--state", str(folder), "--undo", "all"])
    assert (result.exit_code, list_marks(folder)) == (is_damaged, [])
    if is_damaged:
        assert 'still has the verdict "normal"' in result.stderr
    else:
        with closing(Database(path)) as disk:
            assert disk.find(dismissed.id) == replace(dismissed, verdict=None)


def test_command_with_no_option_reads_the_installed_configuration(tmp_path, monkeypatch):
    MarkStore(tmp_path / "front").save({(key := new_id()): Movement("fall", HERE, "")}, {})
    config = tmp_path / "appliance.yaml"
    config.write_text("{state_dir: ., cameras: {front: {source: webcam}}}")
    monkeypatch.setattr("appliance.cli.DEFAULT_CONFIG", config)
    assert CliRunner().invoke(main, ["marks"]).stdout.startswith(key)


def test_running_camera_follows_an_undo(tmp_path, marked):
    running = camera(tmp_path)
    assert undo_mark(tmp_path, marked)
    eventually(lambda: running.maintain() or not running.marks.marked)
    running.save()
    assert list_marks(tmp_path) == []


@pytest.mark.parametrize(
    ("change", "problem", "is_kept"),
    [
        ({"model": "another"}, None, True),
        ({"version": 2}, "newer release", True),
        ({"embeddings": "AAAA"}, "is damaged", False),
        ({"box": [0, 0, float("nan"), 1]}, "is damaged", False),
    ],
)
def test_mark_that_cannot_be_used_quietens_nothing(tmp_path, marked, change, problem, is_kept):
    path = tmp_path / "marks" / f"{marked}.json"
    path.write_text(content := json.dumps(json.loads(path.read_text()) | change))
    pipeline = camera(tmp_path)
    assert [problem in each for each in pipeline.take_problems()] == [True] * bool(problem)
    assert len(alarms(pipeline, fall())) == 1
    pipeline.save()
    assert (path if is_kept else path.with_suffix(".damaged")).read_text() == content
    assert not any(mark.is_active for mark in list_marks(tmp_path))


class Script:
    """One track, which looks as it is told to."""

    def __init__(self):
        self.marks, self.time_s = Marks(), 0.0
        self.lifecycle = EventLifecycle(CameraSettings.defaults())

    def act(self, label="fight", box=HERE, look=0, samples=5, since_s=None, hints=None):
        """The ids of the events that start."""
        since_s, started = self.time_s if since_s is None else since_s, []
        for _ in range(samples):
            self.time_s = now_s = self.time_s + 0.2
            track = Track(1, box, (0, 0), 0, now_s, now_s, box)
            prediction = Prediction(now_s, 1.0, {}, np.eye(4, dtype=np.float32)[look])
            frame = Frame(PICTURE, now_s, PICTURE.copy)
            observation = Observation(
                frame, None, (track,), {1: prediction}, None, hints or Hints()
            )
            finding = Finding("action", label, label, since_s, 0.9, "-", "person", 1, box)
            findings = self.marks.filter([finding] if label else [], observation)
            events = self.lifecycle.update(findings, now_s, None)
            self.marks.record(events)
            started += [event.id for event in events if event.phase == "start"]
        return started

    def anew(self, label="fight", **how):
        self.act(None, **how | {"samples": 15})
        return self.act(label, **how)


@pytest.mark.parametrize(
    ("how", "count"), [({}, 0), ({"box": THERE}, 1), ({"look": 1}, 1), ({"label": "wave"}, 1)]
)
def test_mark_holds_for_the_same_action_look_and_place(how, count):
    script = Script()
    assert script.marks.mark(*script.anew())
    assert len(script.anew(**how)) == count


def test_action_alarms_once_it_strays_from_a_mark_which_is_learnt_to_its_end():
    script = Script()
    script.marks.mark(*script.anew())
    script.act(look=1)
    assert script.anew() + script.act(look=1) == []
    assert len(script.act(look=2)) == 1


def test_mark_on_someone_lying_still_is_a_place_and_quietens_no_fall(tmp_path):
    script = Script()
    script.marks.mark(*script.anew("fall", since_s=-30.0))
    assert len(script.anew("fall")) == len(script.anew("fall", since_s=-30.0)) == 1
    MarkStore(tmp_path).save(script.marks.marked, {})
    assert MarkStore(tmp_path).load(pytest.fail).lying_places == [HERE]


def test_moved_camera_forgets_its_marks_and_what_could_be_marked(tmp_path):
    script, store = Script(), MarkStore(tmp_path)
    (event_id,) = script.anew()
    script.marks.mark(event_id)
    store.save(script.marks.marked, script.marks.recent)
    script.act(None, hints=Hints(new_view=True))
    assert not script.marks.mark(event_id)
    store.save(script.marks.marked, script.marks.recent)
    assert list(tmp_path.rglob("*.json")) == []


def test_marks_are_bounded_and_passers_by_push_out_no_fall():
    script = Script()
    (fell,) = script.anew("fall")
    for _ in range(MAX_RECENT + 5):
        script.anew("walk")
    assert len(script.marks.recent) == MAX_RECENT + 1
    script.marks.marked = {new_id(): script.marks.recent[fell] for _ in range(MAX_MARKS)}
    assert script.marks.mark(fell)
    assert len(script.marks.marked) == MAX_MARKS


@given(st.integers(0, 2**32 - 1))
def test_part_of_a_movement_matches_it_and_nothing_matches_better(seed):
    script, rng = Script(), np.random.default_rng(seed)
    movement = script.marks.recent.get(*script.anew())
    rows = rng.random((2, len(movement.boxes), 4), np.float32) + 0.01
    one, other = (
        replace(movement, embeddings=each / np.linalg.norm(each, axis=1, keepdims=True))
        for each in rows
    )
    part = replace(one, boxes=one.boxes[:3], embeddings=one.embeddings[:3])
    assert part.similarity(one) == pytest.approx(1.1)
    assert part.similarity(other) <= 1.1 + 1e-6
