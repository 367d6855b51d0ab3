"""Stored state is read and written in the background, while frames go on."""

import fcntl
import json
import os
import threading
import time
import zipfile
from contextlib import contextmanager
from datetime import timezone

import numpy as np
import pytest

from appliance.accelerators.cpu import Cpu
from appliance.anomaly import store
from appliance.anomaly.model import MotionHistograms, PeakStatistics, SceneStatistics
from appliance.anomaly.store import SceneStore
from appliance.camera_pipeline import CameraPipeline
from appliance.config import CameraSettings
from appliance.errors import ApplianceError
from appliance.events import new_id
from appliance.geometry import Box
from appliance.inference import custom_actions, taught_file
from appliance.inference.heads import TaughtHead
from appliance.inference.model import describe
from appliance.rules.absence import Period
from appliance.rules.fall_memory import Fallen
from appliance.rules.marks import Movement
from appliance.state import camera_state
from tests.support import figures

LEARNT_S = 1000.0
TIMEOUT_S = 60.0


class GatedCpu(Cpu):
    """Inference on any thread but the test's waits until `gate` is set."""

    def __init__(self):
        super().__init__()
        self.gate, self.is_waiting = threading.Event(), threading.Event()

    def infer(self, crop, state):
        if threading.current_thread() is not threading.main_thread():
            self.is_waiting.set()
            assert self.gate.wait(TIMEOUT_S)
        return super().infer(crop, state)


@pytest.fixture(scope="module")
def fall():
    """A fall, and over a minute of stillness in which the scene model is updated."""
    pictures = figures.film(figures.fallen())
    return figures.frames([*pictures, *[pictures[-1]] * 70 * figures.FPS])


def camera(folder, accelerator=None, **options):
    settings = CameraSettings.defaults()
    return CameraPipeline(settings, accelerator or Cpu(), timezone.utc, folder, **options)


def count_falls(pipeline, frames):
    falls = 0
    for number, frame in enumerate(frames):
        falls += sum((e.label, e.phase) == ("fall", "start") for e in pipeline.step(frame).events)
        if number % (2 * figures.FPS) == 0:
            pipeline.maintain()
    return falls


def maintain_until(pipeline, condition):
    deadline_s = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s
        pipeline.maintain()
        time.sleep(0.01)
    return result


def learn(folder):
    scene_store = SceneStore(folder, describe().hash)
    model = scene_store.load()
    peaks = PeakStatistics(
        MotionHistograms().peak_statistics.peaks, watched_s=LEARNT_S, is_ready=True
    )
    model.add(SceneStatistics(MotionHistograms(peak_statistics=peaks)))
    scene_store.save(model)


def stored_s(folder):
    return SceneStore(folder, describe().hash).load().known.histograms.peak_statistics.watched_s


def teach(folder, frames, model_hash):
    size = describe().embedding_size
    head = TaughtHead(("drop",), np.zeros((size, 2), np.float32), np.array([-9, 0], np.float32))
    example = custom_actions.Example.record("drop", frames[: 4 * figures.FPS])
    custom_actions.save(folder, head, [example])
    with zipfile.ZipFile(path := folder / taught_file.NAME) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members[taught_file.INDEX]) | ({"model": model_hash} if model_hash else {})
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {taught_file.INDEX: json.dumps(index)}).items():
            archive.writestr(name, content)


def has_taught_head(pipeline):
    return pipeline.pipeline.scheduler.heads.taught is not None


@contextmanager
def held_lock(folder, monkeypatch):
    descriptor = os.open(folder / "anomaly", os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield
    finally:
        os.close(descriptor)


@contextmanager
def hung_disk(folder, monkeypatch):
    is_back, stat = threading.Event(), os.stat

    def hanging_stat(path, **options):
        if str(path).startswith(str(folder)):
            assert is_back.wait(TIMEOUT_S)
        return stat(path, **options)

    monkeypatch.setattr(type(folder), "stat", hanging_stat)
    try:
        yield
    finally:
        is_back.set()


def test_save_that_never_ends_is_reported_until_the_disk_is_back(tmp_path, monkeypatch):
    pipeline = camera(tmp_path)
    with hung_disk(tmp_path, monkeypatch):
        pipeline.maintain()
        pipeline.maintain()
        monkeypatch.setattr(camera_state, "MAX_SAVE_S", 0.0)
        with pytest.raises(ApplianceError, match="the disk does not answer"):
            pipeline.maintain()
    pipeline.save()
    pipeline.maintain()


@pytest.mark.parametrize("what", ["marks", "the floor map", "the watched time"])
def test_every_kind_of_save_reports_a_disk_that_hangs(tmp_path, monkeypatch, what):
    settings = CameraSettings.defaults().model_copy(update={"events": ("action",)})
    pipeline = CameraPipeline(settings, Cpu(), timezone.utc, tmp_path, is_live=True)
    box = Box(0.1, 0.1, 0.5, 0.2)
    if what == "marks":
        pipeline.marks.marked[new_id()] = Movement("fall", box, describe().hash)
    elif what == "the floor map":
        pipeline.room.fallen = [Fallen(box, True, None, None)]
    else:
        pipeline._absence.attendance.periods["06:00-07:00"] = Period(0.0, 3600.0)
    with hung_disk(tmp_path, monkeypatch):
        pipeline.maintain()
        monkeypatch.setattr(camera_state, "MAX_SAVE_S", 0.0)
        with pytest.raises(ApplianceError, match=f"{what} .* the disk does not answer"):
            pipeline.maintain()
    pipeline.save()


@pytest.mark.parametrize("hang", [held_lock, hung_disk])
def test_falls_are_found_and_no_learning_is_lost_while_the_store_hangs(
    tmp_path, monkeypatch, fall, hang
):
    undisturbed = camera(tmp_path / "undisturbed")
    count_falls(undisturbed, fall)
    undisturbed.save()
    assert (own_s := stored_s(tmp_path / "undisturbed")) > 0

    pipeline = camera(folder := tmp_path / "hall")
    learn(folder)
    with hang(folder, monkeypatch):
        assert count_falls(pipeline, fall) == 1
        assert pipeline.learning_progress < 1
    pipeline.save()
    assert pipeline.learning_progress == 1
    assert stored_s(folder) == pytest.approx(LEARNT_S + own_s)
    assert pipeline.take_problems() == []


def test_what_learn_and_teach_wrote_is_picked_up(tmp_path, fall):
    pipeline = camera(tmp_path)
    learn(tmp_path)
    teach(tmp_path, fall, None)
    maintain_until(pipeline, lambda: pipeline.learning_progress == 1 and has_taught_head(pipeline))
    assert pipeline.taught_labels == ("drop",)


@pytest.mark.parametrize("is_at_start", [True, False])
def test_falls_are_found_while_a_refit_hangs(tmp_path, fall, is_at_start):
    cpu = GatedCpu()
    if is_at_start:
        teach(tmp_path, fall, "older")
    pipeline = camera(tmp_path, cpu, is_live=True)
    if not is_at_start:
        teach(tmp_path, fall, "older")
    maintain_until(pipeline, cpu.is_waiting.is_set)
    assert count_falls(pipeline, fall) == 1
    assert not has_taught_head(pipeline)
    assert pipeline.taught_labels == (("drop",) if is_at_start else ())
    cpu.gate.set()
    maintain_until(pipeline, lambda: has_taught_head(pipeline))
    assert (pipeline.taught_labels, pipeline.take_problems()) == (("drop",), [])


@pytest.mark.parametrize(("model_hash", "in_background"), [("older", False), (None, True)])
def test_taught_actions_otherwise_apply_from_the_first_frame(
    tmp_path, fall, model_hash, in_background
):
    teach(tmp_path, fall, model_hash)
    assert has_taught_head(camera(tmp_path, is_live=in_background))


def test_refit_that_a_stop_cancelled_is_done_again_on_the_next_accelerator(tmp_path, fall):
    teach(tmp_path, fall, "older")
    pipeline = camera(tmp_path, cpu := GatedCpu(), is_live=True)
    assert cpu.is_waiting.wait(TIMEOUT_S)
    pipeline.save()
    pipeline.use(Cpu())
    maintain_until(pipeline, lambda: has_taught_head(pipeline))
    cpu.gate.set()
    assert pipeline.take_problems() == []


@pytest.mark.parametrize("name", [taught_file.NAME, "anomaly/scene.npz"])
def test_file_that_is_damaged_later_is_a_problem(tmp_path, name):
    learn(tmp_path)
    pipeline = camera(tmp_path)
    (tmp_path / name).unlink(missing_ok=True)
    (tmp_path / name).write_bytes(b"PK cut short")
    (problem,) = maintain_until(pipeline, pipeline.take_problems)
    assert str(tmp_path / name) in problem


def test_unexpected_error_of_the_store_reaches_the_caller_and_loses_nothing(
    tmp_path, monkeypatch, fall
):
    pipeline = camera(tmp_path)
    for frame in fall:
        pipeline.step(frame)
    learn(tmp_path)
    monkeypatch.setattr(store, "write_atomically", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        maintain_until(pipeline, lambda: False)
    monkeypatch.undo()
    pipeline.save()
    assert stored_s(tmp_path) > LEARNT_S


def test_last_save_raises_if_the_folder_cannot_be_used(tmp_path):
    (tmp_path / "anomaly").write_text("a file where the folder should be")
    pipeline = camera(tmp_path)
    pipeline.maintain()
    with pytest.raises(ApplianceError, match="cannot use"):
        pipeline.save()
