import io
import json
import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.anomaly import formats
from appliance.anomaly.experience import Experience
from appliance.anomaly.gallery import MOST_LOOKS, Gallery
from appliance.anomaly.grid import CELLS
from appliance.anomaly.habits import Habits
from appliance.anomaly.likeness import BINS, Likeness
from appliance.anomaly.likeness import MOST_LOOKS as INCIDENT_LOOKS
from appliance.anomaly.memory import MOST_INCIDENTS, Knowledge, Memory
from appliance.anomaly.store import SAVE_EVERY_S, Store
from appliance.errors import ApplianceError
from evaluation.walkway import Walkway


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
    learnt(Store(tmp_path, "a"), lesson)
    loaded = Store(tmp_path, "a").load().known
    np.testing.assert_allclose(loaded.habits.speeds, lesson.habits.speeds, rtol=1e-6)
    np.testing.assert_allclose(loaded.habits.experience.peaks, lesson.habits.experience.peaks)
    np.testing.assert_allclose(loaded.gallery.looks, lesson.gallery.looks, atol=1e-3)


def test_loading_writes_nothing(tmp_path):
    assert watched_s(Store(tmp_path / "camera", "a").load()) == 0
    assert not list(tmp_path.iterdir())


def test_new_model_relearns_appearance_alone(tmp_path, lesson):
    learnt(Store(tmp_path, "a"), lesson)
    known = Store(tmp_path, "b").load().known
    assert known.habits.speeds.any()
    assert len(known.gallery.looks) == known.gallery.experience.progress == 0


def test_service_takes_up_what_learn_wrote_and_keeps_its_own(tmp_path, lesson):
    service = Store(tmp_path, "a")
    memory = learnt(service, lesson)
    once_s = watched_s(memory)
    memory.add(lesson)
    learnt(Store(tmp_path, "a"), lesson, lesson)
    service.maintain(memory)
    assert watched_s(memory) == pytest.approx(4 * once_s)
    assert watched_s(Store(tmp_path, "a").load()) == pytest.approx(4 * once_s)


def test_writers_at_the_same_time_lose_nothing(tmp_path, lesson):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: learnt(Store(tmp_path, "a"), lesson), range(12)))
    expected_s = 12 * lesson.habits.experience.watched_s
    assert watched_s(Store(tmp_path, "a").load()) == pytest.approx(expected_s)


def test_writes_hourly_but_feedback_at_once(tmp_path, lesson):
    now_s = 0.0
    store = Store(tmp_path, "a", lambda: now_s)
    memory = learnt(store, lesson)
    before = contents(tmp_path)
    memory.add(lesson)
    now_s = SAVE_EVERY_S - 1
    store.maintain(memory)
    assert contents(tmp_path) == before
    now_s = SAVE_EVERY_S
    store.maintain(memory)
    assert contents(tmp_path) != before
    memory.add(Knowledge(incidents={"id": Likeness(pardoned=True)}))
    store.maintain(memory)
    assert store.load().known.incidents["id"].pardoned


def test_moved_camera_replaces_what_was_stored(tmp_path, lesson):
    store = Store(tmp_path, "a")
    memory = learnt(store, lesson)
    memory.forget()
    store.maintain(memory)
    assert watched_s(store.load()) == 0


@pytest.mark.parametrize("name", ["scene", "appearance"])
def test_damaged_file_is_set_aside_and_learning_goes_on(tmp_path, lesson, caplog, name):
    learnt(Store(tmp_path, "a"), lesson)
    path = tmp_path / "anomaly" / f"{name}.npz"
    path.write_bytes(cut := path.read_bytes()[:500])
    store = Store(tmp_path, "a")
    memory = store.load()
    assert f"{path} is damaged" in caplog.text
    assert path.read_bytes() == cut
    assert memory.known.habits.speeds.any() == (name != "scene")

    store.maintain(memory)
    assert path.with_suffix(".damaged").read_bytes() == cut
    assert "set aside" in caplog.text
    assert learnt(store, lesson).known.habits.speeds.any()


def test_file_damaged_under_a_running_service_is_written_again_from_memory(tmp_path, lesson):
    store = Store(tmp_path, "a")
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
        learnt(Store(tmp_path, "a"), lesson)
    assert contents(tmp_path) == {"scene.npz": newer.getvalue()}


def test_disk_that_fails_is_logged_seldom_and_nothing_is_forgotten(tmp_path, lesson, caplog):
    (tmp_path / "camera").write_text("a file where the folder should be")
    store, memory = Store(tmp_path / "camera", "a"), Memory()
    memory.add(lesson)
    for _ in range(3):
        store.maintain(memory)
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    (tmp_path / "camera").unlink()
    store.save(memory)
    assert watched_s(store.load()) > 0


def test_fullest_possible_state_is_under_five_megabytes():
    random = np.random.default_rng(0)
    looks = random.random((MOST_LOOKS, 256), np.float32)

    def likeness(pardoned):
        marks = {
            label: int.from_bytes(random.bytes(CELLS * bins // 8), "big")
            for label, bins in BINS.items()
        }
        return Likeness(marks, 1.0, random.random((INCIDENT_LOOKS, 256)), pardoned)

    blank = Habits()
    news = Knowledge(
        Habits(
            random.random(blank.speeds.shape),
            random.random(blank.headings.shape),
            experience=Experience(random.random(blank.experience.peaks.shape)),
        ),
        Gallery(looks, np.ones(len(looks))),
        {str(number): likeness(pardoned=number % 2 == 0) for number in range(3 * MOST_INCIDENTS)},
    )
    full = Knowledge().then(news)
    assert len(full.incidents) == 2 * MOST_INCIDENTS
    assert len(formats.scene_bytes(full)) + len(formats.appearance_bytes(full, "a")) < 5e6
