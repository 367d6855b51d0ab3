import os
import time
from types import SimpleNamespace

import pytest

from appliance import clock
from appliance.config.settings import RetentionSettings
from appliance.evidence import store as store_module
from appliance.evidence.store import RESERVE_BYTES, EvidenceStore, evidence_name
from tests.support.device import disk_refusing, event
from tests.support.mosquitto import eventually

DAY_S = 86400


def store_in(folder, **retention):
    return EvidenceStore(folder, RetentionSettings(**retention))


def save(
    store, folder, kilobytes=1, days_old=0.0, event_type="action", camera="front", label="fall"
):
    name = evidence_name(camera, event(label, event_type), ".jpg")
    assert store.save(name, bytes(1000 * kilobytes))
    if days_old:
        os.utime(folder / name, (time.time() - days_old * DAY_S,) * 2)
    return folder / name


def existing(paths):
    return [path for path in paths if path.exists()]


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    """Has room for 1 MB above the reserve, less what others take."""
    disk = SimpleNamespace(others_bytes=0)

    def usage(_):
        used = sum(path.stat().st_size for path in tmp_path.rglob("*.jpg")) + disk.others_bytes
        return SimpleNamespace(total=10**10, free=RESERVE_BYTES + 10**6 - used)

    monkeypatch.setattr(store_module.shutil, "disk_usage", usage)
    return disk


def test_files_and_folders_are_private(tmp_path):
    path = save(store_in(tmp_path), tmp_path)
    assert {each.stat().st_mode & 0o077 for each in (path, *list(path.parents)[:2])} == {0}


def test_files_past_the_maximum_age_are_removed(tmp_path):
    store = store_in(tmp_path, days=7)
    paths = [save(store, tmp_path, days_old=days) for days in (8, 6.9, 0)]
    store.sweep()
    assert existing(paths) == paths[1:]


def test_oldest_files_are_removed_once_all_cameras_together_pass_the_size(tmp_path):
    store = store_in(tmp_path, megabytes=1)
    paths = [
        save(store, tmp_path, 100, days_old=20 - n, camera=f"camera{n % 2}") for n in range(10)
    ]
    assert existing(paths) == paths
    paths.append(save(store, tmp_path, 100))
    eventually(lambda: existing(paths) == paths[2:])


def test_files_of_an_earlier_run_count_towards_the_limit(tmp_path):
    earlier = store_in(tmp_path)
    paths = [save(earlier, tmp_path, 500, days_old=4 - n) for n in range(4)]
    store_in(tmp_path, megabytes=1).maintain()
    eventually(lambda: existing(paths) == paths[3:])


def test_busy_line_does_not_push_a_fall_off_the_disk(tmp_path):
    store = store_in(tmp_path, megabytes=1)
    fall = save(store, tmp_path, 100, days_old=20)
    crossings = [save(store, tmp_path, 100, event_type="crossing") for _ in range(20)]
    eventually(lambda: len(existing(crossings)) < 10)
    assert fall.exists()


@pytest.mark.parametrize(("event_type", "label"), [("action", "walk"), ("anomaly", "speed")])
def test_lower_ranked_events_are_removed_before_an_older_fall(tmp_path, event_type, label):
    store = store_in(tmp_path)
    fall = save(store, tmp_path, 600, days_old=20)
    lesser = save(store, tmp_path, 600, event_type=event_type, label=label)
    store_in(tmp_path, megabytes=1).sweep()
    assert existing([fall, lesser]) == [fall]


def test_new_limits_apply_to_what_is_stored(tmp_path):
    store = store_in(tmp_path)
    paths = [save(store, tmp_path, days_old=days) for days in (8, 0)]
    store.sweep()
    store.configure(RetentionSettings(days=7))
    store.maintain()
    eventually(lambda: existing(paths) == paths[1:])


def test_files_of_others_are_never_removed(tmp_path):
    store = store_in(tmp_path, days=1)
    saved = save(store, tmp_path).with_name("for the police.jpg")
    saved.touch()
    os.utime(saved, (time.time() - 9 * DAY_S,) * 2)
    store.sweep()
    assert saved.exists()


def test_clock_that_jumps_ahead_makes_nothing_old(tmp_path, monkeypatch):
    store = store_in(tmp_path)
    path = save(store, tmp_path)
    later_s = clock.epoch_s() + 400 * DAY_S
    monkeypatch.setattr(clock, "epoch_s", lambda: later_s)
    store.sweep()
    assert path.exists()


def test_file_saved_in_1970_ages_from_when_the_clock_is_set(tmp_path, monkeypatch):
    store = store_in(tmp_path)
    with monkeypatch.context() as unset:
        unset.setattr(clock, "epoch_s", lambda: 0.0)
        path = save(store, tmp_path)
    store.sweep()
    assert path.stat().st_mtime == pytest.approx(time.time(), abs=600)


def test_filling_disk_costs_the_oldest_evidence(tmp_path, small_disk):
    store = store_in(tmp_path)
    paths = [save(store, tmp_path, 100, days_old=9 - n) for n in range(8)]
    small_disk.others_bytes = 500_000
    store.maintain()
    eventually(lambda: existing(paths) == paths[4:])
    assert save(store, tmp_path).exists()


def test_full_disk_gets_nothing_and_is_reported_until_there_is_room(tmp_path, small_disk, caplog):
    store = store_in(tmp_path)
    small_disk.others_bytes = 2 * 10**6
    for _ in range(3):
        assert not store.save(evidence_name("front", event(), ".jpg"), b"picture")
    assert "nearly full" in store.error
    assert caplog.text.count("without snapshots") == 1
    small_disk.others_bytes = 0
    store.maintain()
    assert store.error is None


def test_full_disk_is_reported_before_any_event_needs_it(tmp_path, small_disk):
    store = store_in(tmp_path)
    small_disk.others_bytes = 2 * 10**6
    store.maintain()
    assert "nearly full" in store.error


def test_refused_write_leaves_no_partial_file(tmp_path):
    store = store_in(tmp_path)
    with disk_refusing():
        assert not store.save(evidence_name("front", event(), ".jpg"), b"picture")
    assert "cannot be written" in store.error
    assert list((tmp_path / "front/evidence").iterdir()) == []
