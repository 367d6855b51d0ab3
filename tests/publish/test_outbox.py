import random
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance import clock
from appliance.publish import outbox_file
from appliance.publish.outbox import Outbox
from tests.support.device import disk_refusing, end_of, event, unix_s

TRUE_EPOCH_S = 1_800_000_000.0


@pytest.fixture
def path(tmp_path):
    return tmp_path / "device" / "outbox.sqlite"


@pytest.fixture
def set_clock(monkeypatch):
    monkeypatch.setattr(clock, "since_boot_s", lambda: 100.0)
    return lambda epoch_s: monkeypatch.setattr(clock, "epoch_s", lambda: epoch_s)


def add(outbox, source, start=None, time_s=11.0):
    return outbox.add(source.message("porch", "front", 0), 10.0, time_s, start)


def add_whole(outbox, label="fall", event_type="action"):
    source = event(label, event_type)
    start = add(outbox, source)
    return [start, add(outbox, end_of(source), start)]


def drain(outbox, limit=10**6):
    sent = []
    while len(sent) < limit and (
        entries := outbox.take(outbox.accepted, min(limit - len(sent), 50))
    ):
        for entry in entries:
            sent.append(entry)
            outbox.accept(entry.number)
    return sent


def after_power_cut(path):
    """What is on the disk now, with no rng to close."""
    copy = path.parent.with_name(f"{path.parent.name}+")
    return Outbox(shutil.copytree(path.parent, copy) / path.name)


def test_event_is_on_disk_before_it_is_given_out(path):
    outbox = Outbox(path)
    entries = add_whole(outbox)
    assert outbox.take(0, 1) == entries[:1]
    assert drain(after_power_cut(path)) == entries


def test_files_are_private(path):
    add_whole(outbox := Outbox(path))
    outbox.commit()
    assert {p.stat().st_mode & 0o077 for p in [path.parent, *path.parent.iterdir()]} == {0}


@settings(max_examples=20)
@given(st.lists(st.sampled_from(["add", "add", "send", "commit", "restart"]), max_size=25))
def test_every_message_comes_out_once_and_in_order(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("outbox") / "outbox.sqlite"
    outbox, added, sent = Outbox(path), [], []
    for step in steps:
        if step == "add":
            added += add_whole(outbox)
        elif step == "send":
            sent += drain(outbox, limit=3)
        elif step == "commit":
            outbox.commit()
        else:
            outbox.close()
            outbox = Outbox(path)
        assert outbox.depth == len(added) - len(sent)
    assert sent + drain(outbox) == added
    outbox.close()


@pytest.mark.parametrize("on_disk", [True, False])
def test_least_important_go_first_and_whole(path, on_disk):
    outbox = Outbox(path, max_on_disk=40) if on_disk else Outbox(None, max_in_memory=40)
    already_seen = event("person", "presence")
    seen_start = add(outbox, already_seen)
    drain(outbox)
    kept = [add(outbox, end_of(already_seen), seen_start), add(outbox, event("person", "presence"))]
    for _ in range(17):
        kept += add_whole(outbox)
        add_whole(outbox, "person", "presence")
        add(outbox, event("gate", "crossing", "once"))
        outbox.commit()
    assert outbox.depth <= 40
    assert outbox.dropped == 2 + 17 * 5 - outbox.depth
    sent = drain(outbox)
    spared = [entry for entry in sent if entry not in kept]
    assert [entry for entry in sent if entry in kept] == kept
    assert {entry.message["type"] for entry in spared} == {"crossing"}


def test_refusing_disk_costs_nothing_once_it_is_back(path):
    outbox = Outbox(path)
    added = add_whole(outbox)
    outbox.commit()
    with disk_refusing():
        added += add_whole(outbox) + add_whole(outbox)
        sent = drain(outbox, limit=3)
    assert "cannot be written" in outbox.disk_error
    assert outbox.in_memory == 3
    outbox.close()
    assert sent + drain(Outbox(path)) == added


def test_backlog_is_read_when_the_disk_refuses_from_the_start(path):
    added = add_whole(outbox := Outbox(path))
    outbox.close()
    with disk_refusing():
        outbox = Outbox(path)
        sent = drain(outbox, limit=1)
    outbox.close()
    assert sent + drain(Outbox(path)) == added
    assert not path.with_suffix(".damaged").exists()


def test_folder_that_cannot_be_made_leaves_a_working_queue(tmp_path):
    (tmp_path / "file").touch()
    outbox = Outbox(tmp_path / "file" / "device" / "outbox.sqlite")
    assert add_whole(outbox) == drain(outbox)
    assert outbox.disk_error


@pytest.mark.parametrize("seed", range(12))
def test_damage_costs_only_the_messages_that_it_touches(path, seed):
    outbox = Outbox(path)
    added = [entry for _ in range(100) for entry in add_whole(outbox)]
    drain(outbox, limit=20)
    outbox.close()
    content = bytearray(path.read_bytes())
    rng = random.Random(seed)
    length = rng.choice([1, 100, 4096])
    offset = rng.randrange(len(content) - length) if seed > 1 else 0
    content[offset : offset + length] = rng.randbytes(length)
    path.write_bytes(content[: len(content) - 3000 * (seed == 2)])
    outbox = Outbox(path)
    later = add_whole(outbox)
    sent = drain(outbox)
    assert sent[-2:] == later
    assert sent[:-2] == [entry for entry in added[20:] if entry in sent]
    assert len(sent) - 2 >= 180 - 18
    outbox.close()
    assert Outbox(path).depth == 0


def test_damaged_file_is_kept_and_its_loss_counted(path):
    outbox = Outbox(path)
    first, second = add_whole(outbox)
    outbox.close()
    path.write_bytes(path.read_bytes().replace(b'"phase":"start"', b'"phase":"stark"'))
    outbox = Outbox(path)
    assert drain(outbox) == [second]
    assert outbox.dropped == 1
    outbox.commit()
    assert first.message["id"].encode() in path.with_suffix(".damaged").read_bytes()


def test_newer_file_is_left_as_it_is(path):
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as newer:
        newer.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    outbox = Outbox(path)
    assert add_whole(outbox) == drain(outbox)
    outbox.close()
    assert "newer version" in outbox.disk_error
    assert path.read_bytes() == before


@given(st.dictionaries(st.text(), st.text()), st.binary(), st.binary())
def test_line_is_found_whatever_surrounds_it(value, before, after):
    assert list(outbox_file.LINES.find(before + outbox_file.LINES.encode(value) + after)) == [value]


def test_queued_events_get_their_time_once_it_is_known(path, set_clock):
    set_clock(0.0)
    outbox = Outbox(path)
    sent_early, queued = add(outbox, event()), add(outbox, event())
    early_form = outbox.render(outbox.take(0, 1)[0])
    assert early_form["clock_unset"]
    set_clock(TRUE_EPOCH_S)
    outbox.follow_clock()
    outbox.commit()
    for reader in (outbox, after_power_cut(path)):
        assert reader.render(sent_early) == early_form
        assert unix_s(reader.render(queued)["time"]) == TRUE_EPOCH_S + 11
        assert "clock_unset" not in reader.render(queued)


@pytest.mark.parametrize("jump_s", [-3600, 86400, -TRUE_EPOCH_S])
def test_jump_in_the_middle_of_an_event_keeps_its_start_and_length(set_clock, jump_s):
    set_clock(TRUE_EPOCH_S)
    outbox, fall = Outbox(None), event()
    start = add(outbox, fall)
    drain(outbox)
    set_clock(TRUE_EPOCH_S + jump_s)
    outbox.follow_clock()
    end = outbox.render(add(outbox, end_of(fall), start, time_s=40.0))
    assert end["start"] == outbox.render(start)["start"]
    assert unix_s(end["time"]) - unix_s(end["start"]) == 30


def test_end_of_an_event_that_began_in_1970_has_the_true_time(set_clock):
    set_clock(0.0)
    outbox, fall = Outbox(None), event()
    start = add(outbox, fall)
    drain(outbox)
    set_clock(TRUE_EPOCH_S)
    outbox.follow_clock()
    end = outbox.render(add(outbox, end_of(fall), start, time_s=40.0))
    assert (unix_s(end["start"]), unix_s(end["time"])) == (TRUE_EPOCH_S + 10, TRUE_EPOCH_S + 40)


def test_events_of_an_earlier_boot_keep_their_time(path, set_clock, monkeypatch):
    set_clock(TRUE_EPOCH_S)
    add(outbox := Outbox(path), event())
    outbox.close()
    monkeypatch.setattr(clock, "boot_id", lambda: "another")
    set_clock(TRUE_EPOCH_S + 5000)
    outbox = Outbox(path)
    assert unix_s(outbox.render(drain(outbox)[0])["time"]) == TRUE_EPOCH_S + 11
