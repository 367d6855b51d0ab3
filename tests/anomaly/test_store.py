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
from appliance.anomaly.cues import CELLS
from appliance.anomaly.model import (
    BINS,
    MAX_EMBEDDINGS,
    MAX_INCIDENTS,
    MAX_SIGNATURE_EMBEDDINGS,
    Gallery,
    MotionHistograms,
    PeakStatistics,
    SceneModel,
    SceneStatistics,
    Signature,
)
from appliance.anomaly.store import SAVE_EVERY_S, SceneStore
from appliance.errors import ApplianceError
from tests.accuracy.walkway import Walkway
from tests.support.damage import flips_and_cuts


@pytest.fixture(scope="module")
def update():
    walkway = Walkway(time_s=12 * 3600)
    walkway.cross()
    return walkway.model.known


def learnt(store, *updates):
    model = store.load()
    for update in updates:
        model.add(update)
    store.save(model)
    return model


def watched_s(model):
    return model.known.histograms.peak_statistics.watched_s


def contents(folder):
    return {path.name: path.read_bytes() for path in (folder / "anomaly").iterdir()}


def test_what_is_saved_is_loaded(tmp_path, update):
    learnt(SceneStore(tmp_path, "a"), update)
    loaded = SceneStore(tmp_path, "a").load().known
    np.testing.assert_allclose(loaded.histograms.speeds, update.histograms.speeds, rtol=1e-6)
    np.testing.assert_allclose(
        loaded.histograms.peak_statistics.peaks, update.histograms.peak_statistics.peaks
    )
    np.testing.assert_allclose(loaded.gallery.embeddings, update.gallery.embeddings, atol=1e-3)
    assert update.kinds.visits.any()
    np.testing.assert_allclose(loaded.kinds.visits, update.kinds.visits, rtol=1e-6)


def test_loading_writes_nothing(tmp_path):
    assert watched_s(SceneStore(tmp_path / "camera", "a").load()) == 0
    assert not list(tmp_path.iterdir())


def test_new_model_relearns_appearance_alone(tmp_path, update):
    learnt(SceneStore(tmp_path, "a"), update)
    known = SceneStore(tmp_path, "b").load().known
    assert known.histograms.speeds.any()
    assert len(known.gallery.embeddings) == known.gallery.peak_statistics.progress == 0


def test_service_takes_up_what_learn_wrote_and_keeps_its_own(tmp_path, update):
    service = SceneStore(tmp_path, "a")
    model = learnt(service, update)
    once_s = watched_s(model)
    model.add(update)
    learnt(SceneStore(tmp_path, "a"), update, update)
    service.maintain(model)
    assert watched_s(model) == pytest.approx(4 * once_s)
    assert watched_s(SceneStore(tmp_path, "a").load()) == pytest.approx(4 * once_s)


def test_writers_at_the_same_time_lose_nothing(tmp_path, update):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: learnt(SceneStore(tmp_path, "a"), update), range(12)))
    expected_s = 12 * update.histograms.peak_statistics.watched_s
    assert watched_s(SceneStore(tmp_path, "a").load()) == pytest.approx(expected_s)


def test_writes_hourly_but_feedback_at_once(tmp_path, update):
    now_s = 0.0
    store = SceneStore(tmp_path, "a", lambda: now_s)
    model = learnt(store, update)
    before = contents(tmp_path)
    model.add(update)
    now_s = SAVE_EVERY_S - 1
    store.maintain(model)
    assert contents(tmp_path) == before
    now_s = SAVE_EVERY_S
    store.maintain(model)
    assert contents(tmp_path) != before
    model.add(SceneStatistics(incidents={"id": Signature(is_normal=True)}))
    store.maintain(model)
    assert store.load().known.incidents["id"].is_normal


def test_moved_camera_replaces_what_was_stored(tmp_path, update):
    store = SceneStore(tmp_path, "a")
    model = learnt(store, update)
    model.reset()
    store.maintain(model)
    assert watched_s(store.load()) == 0


@pytest.mark.parametrize("name", ["scene", "appearance", "kinds"])
def test_damaged_file_is_set_aside_and_learning_goes_on(tmp_path, update, caplog, name):
    learnt(SceneStore(tmp_path, "a"), update)
    path = tmp_path / "anomaly" / f"{name}.npz"
    path.write_bytes(cut := path.read_bytes()[:500])
    store = SceneStore(tmp_path, "a")
    model = store.load()
    assert f"{path} is damaged" in caplog.text
    assert path.read_bytes() == cut
    assert model.known.histograms.speeds.any() == (name != "scene")

    store.maintain(model)
    assert path.with_suffix(".damaged").read_bytes() == cut
    assert "set aside" in caplog.text
    assert learnt(store, update).known.histograms.speeds.any()


def test_file_damaged_under_a_running_service_is_written_again_from_memory(tmp_path, update):
    store = SceneStore(tmp_path, "a")
    model = learnt(store, update)
    (tmp_path / "anomaly" / "scene.npz").write_bytes(b"")
    store.save(model)
    assert watched_s(store.load()) == update.histograms.peak_statistics.watched_s


@given(st.data())
def test_any_changed_byte_is_refused_or_harmless(update, data):
    content = bytearray(formats.encode_scene(update))
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        read = formats.decode_scene(bytes(content))
    except formats.DamagedError:
        return
    np.testing.assert_allclose(read.histograms.speeds, update.histograms.speeds, rtol=1e-6)


def test_file_of_a_newer_release_is_never_overwritten(tmp_path, update, caplog):
    (tmp_path / "anomaly").mkdir()
    newer = io.BytesIO()
    np.savez(newer, header=np.frombuffer(json.dumps({"version": 2}).encode(), np.uint8))
    (tmp_path / "anomaly" / "scene.npz").write_bytes(newer.getvalue())
    with pytest.raises(ApplianceError, match="newer release"):
        learnt(SceneStore(tmp_path, "a"), update)
    assert contents(tmp_path) == {"scene.npz": newer.getvalue()}


def test_disk_that_fails_is_logged_seldom_and_nothing_is_forgotten(tmp_path, update, caplog):
    (tmp_path / "camera").write_text("a file where the folder should be")
    store, model = SceneStore(tmp_path / "camera", "a"), SceneModel()
    model.add(update)
    for _ in range(3):
        store.maintain(model)
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    (tmp_path / "camera").unlink()
    store.save(model)
    assert watched_s(store.load()) > 0


def test_fullest_possible_state_is_under_five_megabytes():
    random = np.random.default_rng(0)
    embeddings = random.random((MAX_EMBEDDINGS, 256), np.float32)

    def signature(is_normal):
        marks = {
            label: int.from_bytes(random.bytes(CELLS * bins // 8), "big")
            for label, bins in BINS.items()
        }
        return Signature(marks, 1.0, random.random((MAX_SIGNATURE_EMBEDDINGS, 256)), is_normal)

    blank = MotionHistograms()
    incoming = SceneStatistics(
        MotionHistograms(
            random.random(blank.speeds.shape),
            random.random(blank.headings.shape),
            peak_statistics=PeakStatistics(random.random(blank.peak_statistics.peaks.shape)),
        ),
        Gallery(embeddings, np.ones(len(embeddings))),
        {str(number): signature(is_normal=number % 2 == 0) for number in range(3 * MAX_INCIDENTS)},
    )
    full = SceneStatistics().merge(incoming)
    assert len(full.incidents) == 2 * MAX_INCIDENTS
    files = (
        formats.encode_scene(full),
        formats.encode_appearance(full, "a"),
        formats.encode_kinds(full),
    )
    assert sum(map(len, files)) < 5e6


def test_deleted_state_folder_is_written_again_whole_and_reported(tmp_path, update):
    store = SceneStore(tmp_path / "hall", "a")
    learnt(SceneStore(tmp_path / "hall", "a"), update)
    model = store.load()
    for is_made_again in (False, True):
        shutil.rmtree(tmp_path / "hall")
        if is_made_again:
            (tmp_path / "hall" / "evidence").mkdir(parents=True)
        store.maintain(model)
        known = SceneStore(tmp_path / "hall", "a").load().known
        assert (
            known.histograms.peak_statistics.watched_s
            == update.histograms.peak_statistics.watched_s
        )
        assert len(known.gallery.embeddings) == len(update.gallery.embeddings) > 0
        (problem,) = store.take_problems()
        assert "hall was deleted" in problem


def test_deleting_the_anomaly_folder_alone_starts_afresh(tmp_path, update):
    store = SceneStore(tmp_path, "a")
    model = learnt(store, update)
    shutil.rmtree(tmp_path / "anomaly")
    store.maintain(model)
    assert (watched_s(model), store.take_problems()) == (0, [])


@pytest.mark.parametrize("name", ["scene.npz", "appearance.npz", "kinds.npz"])
def test_anything_in_a_files_place_is_reported_once_and_replaced(tmp_path, update, name):
    path = tmp_path / "anomaly" / name

    def failing_disk(path):
        path.symlink_to("/proc/self/mem")  # Reading its first page gives EIO.

    for make in (Path.touch, Path.mkdir, os.mkfifo, Path.mkdir, failing_disk):
        learnt(SceneStore(tmp_path, "a"), update)
        path.unlink()
        make(path)
        store = SceneStore(tmp_path, "a")
        store.maintain(store.load())
        (problem,) = store.take_problems()
        assert f"{path} is damaged" in problem
        store.load()
        assert store.take_problems() == []


def test_lasting_fault_is_reported_once(tmp_path, update):
    (tmp_path / "anomaly").write_text("a file where the folder should be")
    now_s = 0.0
    store = SceneStore(tmp_path, "a", lambda: now_s)
    model = store.load()
    for _ in range(3):
        store.maintain(model)
        now_s += SAVE_EVERY_S
    assert 1 <= len(store.take_problems()) <= 2


def test_every_flipped_bit_and_cut_is_refused_or_harmless():
    gallery = Gallery(np.eye(1, 256, dtype=np.float32), np.ones(1))
    content = formats.encode_appearance(SceneStatistics(gallery=gallery), "a")
    for damaged in flips_and_cuts(content):
        with suppress(formats.DamagedError):
            read = formats.decode_appearance(SceneStatistics(), damaged, "a").gallery
            assert (read.embeddings == gallery.embeddings).all()
            assert read.weights.tolist() == [1]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("scene", {"speeds": np.full(MotionHistograms().speeds.shape, np.nan)}),
        ("scene", {"speeds": np.full(MotionHistograms().speeds.shape, 1e300)}),
        ("scene", {"headings": np.zeros(3)}),
        ("scene", {"incidents": [{"id": "a", "marks": {}, "excess": np.nan, "normal": True}]}),
        ("scene", {"incidents": [{"id": "a", "marks": {"x": "1"}, "excess": 0, "normal": True}]}),
        ("scene", {"version": "1"}),
        ("appearance", {"looks": np.zeros((1, 7)), "weights": np.ones(1)}),
        ("appearance", {"looks": np.full((1, 256), np.nan), "weights": np.ones(1)}),
        ("appearance", {"looks": np.full((1, 256), 1e30), "weights": np.ones(1)}),
        ("appearance", {"watched_s": None}),
        ("kinds", {"visits": np.full((CELLS, 3), np.nan)}),
        ("kinds", {"visits": np.zeros((CELLS, 2))}),
        ("kinds", {"marks": ["a"]}),
    ],
)
def test_impossible_content_with_good_checksums_is_damage(tmp_path, update, name, change):
    learnt(SceneStore(tmp_path, "a"), update)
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
