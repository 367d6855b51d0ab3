import io
import json
import logging
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.anomaly import store as formats
from appliance.anomaly.cues import CELLS, Experience
from appliance.anomaly.model import (
    BINS,
    MAX_INCIDENTS,
    MAX_LOOKS,
    Gallery,
    Habits,
    SceneModel,
    SceneStatistics,
    Signature,
)
from appliance.anomaly.model import MAX_SIGNATURE_EMBEDDINGS as INCIDENT_LOOKS
from appliance.anomaly.store import SAVE_EVERY_S, SceneStore
from appliance.errors import ApplianceError
from tests.accuracy.walkway import Walkway
from tests.support.damage import flips_and_cuts


@pytest.fixture(scope="module")
def lesson():
    walkway = Walkway(time_s=12 * 3600)
    walkway.cross()
    return walkway.memory.known


def learnt(store, *lessons):
    memory = store.load()
    for lesson in lessons:
        memory.add(lesson)
    store.save(memory)
    return memory


def watched_s(memory):
    return memory.known.habits.experience.watched_s


def contents(folder):
    return {path.name: path.read_bytes() for path in (folder / "anomaly").iterdir()}


def test_what_is_saved_is_loaded(tmp_path, lesson):
    learnt(SceneStore(tmp_path, "a"), lesson)
    loaded = SceneStore(tmp_path, "a").load().known
    np.testing.assert_allclose(loaded.habits.speeds, lesson.habits.speeds, rtol=1e-6)
    np.testing.assert_allclose(loaded.habits.experience.peaks, lesson.habits.experience.peaks)
    np.testing.assert_allclose(loaded.gallery.looks, lesson.gallery.looks, atol=1e-3)


def test_loading_writes_nothing(tmp_path):
    assert watched_s(SceneStore(tmp_path / "camera", "a").load()) == 0
    assert not list(tmp_path.iterdir())


def test_new_model_relearns_appearance_alone(tmp_path, lesson):
    learnt(SceneStore(tmp_path, "a"), lesson)
    known = SceneStore(tmp_path, "b").load().known
    assert known.habits.speeds.any()
    assert len(known.gallery.looks) == known.gallery.experience.progress == 0


def test_service_takes_up_what_learn_wrote_and_keeps_its_own(tmp_path, lesson):
    service = SceneStore(tmp_path, "a")
    memory = learnt(service, lesson)
    once_s = watched_s(memory)
    memory.add(lesson)
    learnt(SceneStore(tmp_path, "a"), lesson, lesson)
    service.maintain(memory)
    assert watched_s(memory) == pytest.approx(4 * once_s)
    assert watched_s(SceneStore(tmp_path, "a").load()) == pytest.approx(4 * once_s)


def test_writers_at_the_same_time_lose_nothing(tmp_path, lesson):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: learnt(SceneStore(tmp_path, "a"), lesson), range(12)))
    expected_s = 12 * lesson.habits.experience.watched_s
    assert watched_s(SceneStore(tmp_path, "a").load()) == pytest.approx(expected_s)


def test_writes_hourly_but_feedback_at_once(tmp_path, lesson):
    now_s = 0.0
    store = SceneStore(tmp_path, "a", lambda: now_s)
    memory = learnt(store, lesson)
    before = contents(tmp_path)
    memory.add(lesson)
    now_s = SAVE_EVERY_S - 1
    store.maintain(memory)
    assert contents(tmp_path) == before
    now_s = SAVE_EVERY_S
    store.maintain(memory)
    assert contents(tmp_path) != before
    memory.add(SceneStatistics(incidents={"id": Signature(pardoned=True)}))
    store.maintain(memory)
    assert store.load().known.incidents["id"].pardoned


def test_moved_camera_replaces_what_was_stored(tmp_path, lesson):
    store = SceneStore(tmp_path, "a")
    memory = learnt(store, lesson)
    memory.forget()
    store.maintain(memory)
    assert watched_s(store.load()) == 0


@pytest.mark.parametrize("name", ["scene", "appearance"])
def test_damaged_file_is_set_aside_and_learning_goes_on(tmp_path, lesson, caplog, name):
    learnt(SceneStore(tmp_path, "a"), lesson)
    path = tmp_path / "anomaly" / f"{name}.npz"
    path.write_bytes(cut := path.read_bytes()[:500])
    store = SceneStore(tmp_path, "a")
    memory = store.load()
    assert f"{path} is damaged" in caplog.text
    assert path.read_bytes() == cut
    assert memory.known.habits.speeds.any() == (name != "scene")

    store.maintain(memory)
    assert path.with_suffix(".damaged").read_bytes() == cut
    assert "set aside" in caplog.text
    assert learnt(store, lesson).known.habits.speeds.any()


def test_file_damaged_under_a_running_service_is_written_again_from_memory(tmp_path, lesson):
    store = SceneStore(tmp_path, "a")
    memory = learnt(store, lesson)
    (tmp_path / "anomaly" / "scene.npz").write_bytes(b"")
    store.save(memory)
    assert watched_s(store.load()) == lesson.habits.experience.watched_s


@given(st.data())
def test_any_changed_byte_is_refused_or_harmless(lesson, data):
    content = bytearray(formats.scene_bytes(lesson))
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        read = formats.read_scene(bytes(content))
    except formats.DamagedError:
        return
    np.testing.assert_allclose(read.habits.speeds, lesson.habits.speeds, rtol=1e-6)


def test_file_of_a_newer_release_is_never_overwritten(tmp_path, lesson, caplog):
    (tmp_path / "anomaly").mkdir()
    newer = io.BytesIO()
    np.savez(newer, header=np.frombuffer(json.dumps({"version": 2}).encode(), np.uint8))
    (tmp_path / "anomaly" / "scene.npz").write_bytes(newer.getvalue())
    with pytest.raises(ApplianceError, match="newer release"):
        learnt(SceneStore(tmp_path, "a"), lesson)
    assert contents(tmp_path) == {"scene.npz": newer.getvalue()}


def test_disk_that_fails_is_logged_seldom_and_nothing_is_forgotten(tmp_path, lesson, caplog):
    (tmp_path / "camera").write_text("a file where the folder should be")
    store, memory = SceneStore(tmp_path / "camera", "a"), SceneModel()
    memory.add(lesson)
    for _ in range(3):
        store.maintain(memory)
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    (tmp_path / "camera").unlink()
    store.save(memory)
    assert watched_s(store.load()) > 0


def test_fullest_possible_state_is_under_five_megabytes():
    random = np.random.default_rng(0)
    looks = random.random((MAX_LOOKS, 256), np.float32)

    def likeness(pardoned):
        marks = {
            label: int.from_bytes(random.bytes(CELLS * bins // 8), "big")
            for label, bins in BINS.items()
        }
        return Signature(marks, 1.0, random.random((INCIDENT_LOOKS, 256)), pardoned)

    blank = Habits()
    news = SceneStatistics(
        Habits(
            random.random(blank.speeds.shape),
            random.random(blank.headings.shape),
            experience=Experience(random.random(blank.experience.peaks.shape)),
        ),
        Gallery(looks, np.ones(len(looks))),
        {str(number): likeness(pardoned=number % 2 == 0) for number in range(3 * MAX_INCIDENTS)},
    )
    full = SceneStatistics().then(news)
    assert len(full.incidents) == 2 * MAX_INCIDENTS
    assert len(formats.scene_bytes(full)) + len(formats.appearance_bytes(full, "a")) < 5e6


def test_deleted_state_folder_is_written_again_whole_and_told(tmp_path, lesson):
    store = SceneStore(tmp_path / "hall", "a")
    learnt(SceneStore(tmp_path / "hall", "a"), lesson)
    memory = store.load()
    for is_made_again in (False, True):
        shutil.rmtree(tmp_path / "hall")
        if is_made_again:
            (tmp_path / "hall" / "evidence").mkdir(parents=True)
        store.maintain(memory)
        known = SceneStore(tmp_path / "hall", "a").load().known
        assert known.habits.experience.watched_s == lesson.habits.experience.watched_s
        assert len(known.gallery.looks) == len(lesson.gallery.looks) > 0
        (problem,) = store.take_problems()
        assert "hall was deleted" in problem


def test_deleting_the_anomaly_folder_alone_starts_afresh(tmp_path, lesson):
    store = SceneStore(tmp_path, "a")
    memory = learnt(store, lesson)
    shutil.rmtree(tmp_path / "anomaly")
    store.maintain(memory)
    assert (watched_s(memory), store.take_problems()) == (0, [])


@pytest.mark.parametrize("name", ["scene.npz", "appearance.npz"])
def test_anything_in_a_files_place_is_told_once_and_replaced(tmp_path, lesson, name):
    path = tmp_path / "anomaly" / name

    def failing_disk(path):
        path.symlink_to("/proc/self/mem")  # Reading its first page gives EIO.

    for make in (Path.touch, Path.mkdir, os.mkfifo, Path.mkdir, failing_disk):
        learnt(SceneStore(tmp_path, "a"), lesson)
        path.unlink()
        make(path)
        store = SceneStore(tmp_path, "a")
        store.maintain(store.load())
        (problem,) = store.take_problems()
        assert f"{path} is damaged" in problem
        store.load()
        assert store.take_problems() == []


def test_lasting_fault_is_told_once(tmp_path, lesson):
    (tmp_path / "anomaly").write_text("a file where the folder should be")
    now_s = 0.0
    store = SceneStore(tmp_path, "a", lambda: now_s)
    memory = store.load()
    for _ in range(3):
        store.maintain(memory)
        now_s += SAVE_EVERY_S
    assert 1 <= len(store.take_problems()) <= 2


def test_every_flipped_bit_and_cut_is_refused_or_harmless():
    gallery = Gallery(np.eye(1, 256, dtype=np.float32), np.ones(1))
    content = formats.appearance_bytes(SceneStatistics(gallery=gallery), "a")
    for damaged in flips_and_cuts(content):
        with suppress(formats.DamagedError):
            read = formats.with_appearance(SceneStatistics(), damaged, "a").gallery
            assert (read.looks == gallery.looks).all()
            assert read.weights.tolist() == [1]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("scene", {"speeds": np.full(Habits().speeds.shape, np.nan)}),
        ("scene", {"speeds": np.full(Habits().speeds.shape, 1e300)}),
        ("scene", {"headings": np.zeros(3)}),
        ("scene", {"incidents": [{"id": "a", "marks": {}, "excess": np.nan, "normal": True}]}),
        ("scene", {"incidents": [{"id": "a", "marks": {"x": "1"}, "excess": 0, "normal": True}]}),
        ("scene", {"version": "1"}),
        ("appearance", {"looks": np.zeros((1, 7)), "weights": np.ones(1)}),
        ("appearance", {"looks": np.full((1, 256), np.nan), "weights": np.ones(1)}),
        ("appearance", {"looks": np.full((1, 256), 1e30), "weights": np.ones(1)}),
        ("appearance", {"watched_s": None}),
    ],
)
def test_impossible_content_with_good_checksums_is_damage(tmp_path, lesson, name, change):
    learnt(SceneStore(tmp_path, "a"), lesson)
    path = tmp_path / "anomaly" / f"{name}.npz"
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].tobytes())
    for key, value in change.items():
        (arrays if key in arrays else header)[key] = value
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    store = SceneStore(tmp_path, "a")
    store.load()
    (problem,) = store.take_problems()
    assert f"{path} is damaged" in problem
