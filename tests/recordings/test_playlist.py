from datetime import datetime, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.recordings.playlist import find_files, natural_key, probe
from tests.support.videos import scene, write_dav, write_segments

START = datetime(2027, 3, 1, 8, tzinfo=timezone.utc)
PICTURES = [scene(step) for step in range(120)]


def begun(files):
    recordings = probe(list(map(str, files)), START, timezone.utc)
    return [each.problem or each.epoch_s - START.timestamp() for each in recordings]


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 2000))))
def test_names_sort_by_their_numbers(numbers):
    paths = {Path(f"Day{day}-{part}.mp4"): (day, part) for day, part in numbers}
    assert [paths[path] for path in sorted(paths, key=natural_key)] == sorted(paths.values())


def test_folder_gives_its_videos_and_names_the_rest(tmp_path):
    for name in ("10.MP4", "9.ts", ".hidden.mp4", "report.html"):
        (tmp_path / name).touch()
    (tmp_path / "old").mkdir()
    files, (note,) = find_files([tmp_path, tmp_path / "old"])
    assert [Path(file).name for file in files] == ["9.ts", "10.MP4", "old"]
    assert "old, report.html" in note
    assert "holds no video" in probe(files, None, timezone.utc)[-1].problem


@pytest.mark.parametrize("spoil", [lambda content: content[:300], lambda _: b"", lambda _: b"x"])
def test_unreadable_segment_is_taken_to_last_like_the_others_and_says_so(tmp_path, spoil):
    files = write_segments(tmp_path, PICTURES, [30, 60, 90])
    files[1].write_bytes(spoil(files[1].read_bytes()))
    first, problem, *later = begun(files)
    assert [first, *later] == [0, 4, 6]
    assert "assume that it lasted 0:00:02" in problem


def test_creation_times_say_how_long_an_unreadable_segment_was(tmp_path):
    files = write_segments(tmp_path, PICTURES, [15, 90, 105], START.replace(year=2020))
    files[1].write_bytes(b"")
    first, problem, *later = begun(files)
    assert [first, *later] == [0, 6, 7]
    assert "assume" not in problem


def test_dav_file_is_dated_on_the_configured_clock(tmp_path):
    path = write_dav(tmp_path / "a.dav", PICTURES[:10], START.replace(tzinfo=None))
    (recording,) = probe([str(path)], None, ZoneInfo("Asia/Tokyo"))
    assert recording.epoch_s == START.timestamp() - 9 * 3600
