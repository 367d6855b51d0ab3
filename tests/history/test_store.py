import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance import clock
from appliance.config.settings import RetentionSettings
from appliance.events import new_id
from appliance.history import database
from appliance.history import store as store_module
from appliance.history.counts import Periods
from appliance.history.database import Database, history_path
from appliance.history.record import Filter
from appliance.history.store import History
from tests.support.device import disk_refusing
from tests.support.history import crossing, record, store
from tests.support.mosquitto import TIMEOUT_S, eventually

NOW_S, DAY_S = time.time(), 86400


@pytest.fixture(autouse=True)
def _write_at_once(monkeypatch):
    monkeypatch.setattr(store_module, "WRITE_DELAY_S", 0)


@contextmanager
def running(folder, recent=(), **retention):
    with closing(History(folder, RetentionSettings(**retention))) as history:
        history.start(recent)
        yield history


def on_disk(folder):
    if not history_path(folder).exists():
        return []
    with closing(Database(history_path(folder))) as disk:
        return list(disk.oldest_first(Filter()))


def ids(records):
    return [each.id for each in records]


def ended(start):
    return replace(start, message=start.message | {"phase": "end", "ended": "lost"})


def test_event_keeps_its_verdict_through_its_end_and_a_restart(tmp_path):
    start = record(NOW_S, phase="start")
    with running(tmp_path) as history:
        history.add(start)
        history.set_verdict(start.id, "normal")
        eventually(lambda: on_disk(tmp_path))
        history.add(ended(start))
        history.set_verdict(start.id, "seen")
        assert history.still_open() == []
        assert history.find(start.id).verdict == "normal"
    with running(tmp_path, recent=[ended(start)]) as history:
        [kept] = history.newest(Filter(), None, 10)
        assert (kept.message["ended"], kept.verdict) == ("lost", "normal")
        history.set_verdict(start.id, None)
    assert on_disk(tmp_path)[0].verdict is None


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 6), st.sampled_from(["fall", "walk"]), st.booleans())),
    st.builds(Filter, st.sampled_from([0, 2]), st.sampled_from([5, 9]), alarms_only=st.booleans()),
    st.integers(1, 4),
)
def test_pages_list_each_event_once_whether_or_not_it_is_written(
    tmp_path_factory, made, chosen, size
):
    folder = tmp_path_factory.mktemp("state")
    records = [record(second, label) for second, label, _ in made]
    store(folder, [each for each, how in zip(records, made, strict=True) if how[2]])
    history = History(folder, RetentionSettings())
    for each, how in zip(records, made, strict=True):
        if not how[2] or how[0] % 2:
            history.add(each)
    listed = []
    while page := history.newest(chosen, listed[-1].position if listed else None, size):
        listed += page
    wanted = sorted(filter(chosen.takes, records), key=lambda each: each.position, reverse=True)
    assert ids(listed) == ids(wanted)
    counts = history.count(chosen, Periods("day", timezone.utc))
    assert sum(count.total for count in counts) == len(wanted)


def test_expired_events_are_gone_from_the_file_and_are_not_taken_up_again(tmp_path):
    old, young = record(NOW_S - 8 * DAY_S, "secret"), record(NOW_S - 6 * DAY_S)
    path = store(tmp_path, [old, young])
    with running(tmp_path, recent=[old], days=7):
        pass
    assert ids(on_disk(tmp_path)) == [young.id]
    assert b"secret" not in path.read_bytes()


def test_past_the_limit_routine_events_go_before_an_older_fall(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "MAX_EVENTS", 3)
    records = [record(NOW_S - 100), *(crossing(NOW_S - 50 + at) for at in range(5))]
    store(tmp_path, records)
    with running(tmp_path) as history:
        assert "full at 3 events" in eventually(history.take_losses)[0]
    assert ids(on_disk(tmp_path)) == ids([records[0], *records[-2:]])


def test_event_that_a_lost_outbox_left_open_is_ended(tmp_path):
    store(tmp_path, [record(NOW_S - 9, phase="start")])
    with running(tmp_path) as history:
        history.add(record(NOW_S, phase="start"))
    assert [each.message.get("ended") for each in on_disk(tmp_path)] == ["offline", None]


def test_evidence_without_an_event_is_listed_until_its_event_comes(tmp_path):
    (folder := tmp_path / "front/evidence").mkdir(parents=True)
    stray, known = new_id(), crossing(NOW_S - 60)
    for name in (f"walk-{stray}.jpg", f"walk-{stray}.mp4", f"crossing-{known.id}.jpg", "mine.jpg"):
        (folder / name).touch()
    with running(tmp_path) as history:
        eventually(lambda: len(on_disk(tmp_path)) == 2)
        assert history.count(Filter(), Periods("day", timezone.utc)) == []
        history.add(known)
    crossed, walked = on_disk(tmp_path)
    assert crossed.message == known.message
    assert (walked.series.type, walked.title) == ("action", "walk")
    assert walked.message["clip"] == f"front/evidence/walk-{stray}.mp4"


@pytest.mark.parametrize("wrong_s", [0, NOW_S - 3 * 3600], ids=["1970", "the last shutdown"])
def test_events_follow_the_clock_when_it_is_set(tmp_path, monkeypatch, wrong_s):
    true_s, now_s = clock.epoch_s(), clock.since_boot_s()
    earlier = record(NOW_S - DAY_S)
    store(tmp_path, [earlier])
    monkeypatch.setattr(clock, "epoch_s", lambda: wrong_s)
    with running(tmp_path) as history:
        now = {"start_s": now_s, "time_s": now_s}
        history.add(fall := replace(record(0), boot=clock.boot_id(), epoch_s=wrong_s, **now))
        eventually(lambda: len(on_disk(tmp_path)) == 2)
        monkeypatch.setattr(clock, "epoch_s", lambda: true_s)
    assert [(each.id, each.began_s) for each in on_disk(tmp_path)] == [
        (earlier.id, earlier.began_s),
        (fall.id, pytest.approx(true_s + now_s, abs=0.01)),
    ]


def test_clock_that_jumps_a_year_ahead_expires_nothing(tmp_path, monkeypatch):
    store(tmp_path, [record(NOW_S - DAY_S)])
    with running(tmp_path) as history:
        history.add(record(NOW_S))
        ahead_s = clock.epoch_s() + 365 * DAY_S
        monkeypatch.setattr(clock, "epoch_s", lambda: ahead_s)
        history.configure(RetentionSettings())
    assert len(on_disk(tmp_path)) == 2


def test_events_wait_in_memory_while_the_disk_refuses(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "MAX_IN_MEMORY", 2)
    with running(tmp_path) as history:
        history.add(record(NOW_S - 9))
        eventually(lambda: on_disk(tmp_path))
        with disk_refusing():
            for each in [*(crossing(NOW_S - 5) for _ in range(3)), fall := record(NOW_S)]:
                history.add(each)
            assert "history.sqlite cannot be used" in eventually(lambda: history.error)
            assert ids(history.newest(Filter(), None, 9))[0] == fall.id
            assert "left out" in history.take_losses()[0]
        eventually(lambda: history.error is None)
        assert len(on_disk(tmp_path)) == 4


def test_history_leaves_the_last_of_the_disk_to_the_outbox(tmp_path, monkeypatch):
    store(tmp_path, [record(NOW_S - 40 * DAY_S)])
    monkeypatch.setattr(store_module, "spare_bytes", lambda *_: -1)
    with running(tmp_path, recent=[record(NOW_S)]) as history:
        assert "nearly full" in eventually(lambda: history.error)
    assert on_disk(tmp_path) == []


def test_adding_never_waits_for_a_disk_that_hangs(tmp_path, monkeypatch):
    is_hanging, go_on, add = threading.Event(), threading.Event(), Database.add
    monkeypatch.setattr(
        Database, "add", lambda *given: (is_hanging.set(), go_on.wait(), add(*given))
    )
    with running(tmp_path) as history:
        history.add(first := record(NOW_S - 1))
        assert is_hanging.wait(TIMEOUT_S)
        history.add(record(NOW_S))
        history.set_verdict(first.id, "seen")
        go_on.set()
    assert [each.verdict for each in on_disk(tmp_path)] == ["seen", None]


DAMAGES = {
    "header": (lambda content: bytes(100) + content[100:], 300),
    "bit": (lambda content: content.replace(b'"why"', b'"whz"', 1), 299),
    "tail": (lambda content: content[:-8192], 280),
    "emptied": (lambda _: b"", 0),
}


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize("damage", DAMAGES)
def test_what_is_whole_in_a_damaged_file_is_kept(tmp_path, damage, is_running):
    spoil, at_least = DAMAGES[damage]
    records = [replace(record(NOW_S - 999 + at), verdict="seen") for at in range(300)]
    path = store(tmp_path, records[is_running:])
    if not is_running:
        path.write_bytes(spoil(path.read_bytes()))
    with running(tmp_path) as history:
        if is_running:
            history.add(records[0])
            eventually(lambda: len(on_disk(tmp_path)) == 300)
            path.write_bytes(spoil(path.read_bytes()))
        history.newest(Filter(), None, 300)
        eventually(path.with_suffix(".damaged").exists)
        history.add(record(NOW_S))
    assert "history was damaged" in history.take_losses()[0]
    *saved, new = on_disk(tmp_path)
    assert len(saved) >= at_least
    assert {(each.message["reason"], each.verdict) for each in saved} <= {("why", "seen")}
    assert new.began_s == pytest.approx(NOW_S, abs=0.01)
    assert not list(tmp_path.rglob("*.rescue"))


def test_repair_that_was_interrupted_is_finished(tmp_path):
    path = store(tmp_path, [record(NOW_S - 1)])
    path.rename(f"{path}.0.rescue")
    store(tmp_path, [record(NOW_S)])
    with running(tmp_path):
        pass
    assert len(on_disk(tmp_path)) == 2


def test_deleted_file_is_reported_and_begun_again(tmp_path):
    with running(tmp_path) as history:
        history.add(record(NOW_S - 1))
        eventually(lambda: on_disk(tmp_path))
        history_path(tmp_path).unlink()
        history.add(later := record(NOW_S))
    assert history.take_losses() == ["the history was deleted"]
    assert ids(on_disk(tmp_path)) == [later.id]


def test_file_of_a_newer_version_is_left_as_it_is(tmp_path):
    path = store(tmp_path, [record(NOW_S)])
    with closing(sqlite3.connect(path)) as sql:
        sql.execute(f"PRAGMA user_version = {database.VERSION + 1}")
    content = path.read_bytes()
    with running(tmp_path) as history:
        history.add(fall := record(NOW_S))
        assert "newer version" in eventually(lambda: history.error)
        assert history.find(fall.id)
    assert path.read_bytes() == content
