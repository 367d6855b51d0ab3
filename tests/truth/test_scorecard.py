from dataclasses import replace
from pathlib import Path

import pytest

from appliance.config import CameraSettings
from appliance.errors import UsageError
from appliance.events import Event, new_id
from appliance.recordings.analysis import EndOfFile, FileEvent
from appliance.recordings.playlist import Recording
from appliance.truth.scorecard import Scorecard

DOOR = {"polygon": [[0, 0], [1, 0], [1, 1]], "intrusion": True}
SETTINGS = CameraSettings.model_validate({"source": "webcam", "zones": {"Door": DOOR}})
FILE_S = 900


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def event(label, file, start_s, reported_s, end=None, event_type="action"):
    """`end` is a file and a time in it."""
    first = Event(new_id(), "start", event_type, label, max(start_s, 0), reported_s, 0.9, "")
    last_file, end_s = end or (file, reported_s + 1)
    last = replace(first, phase="end", time_s=end_s)
    return [FileEvent(file, first, start_s), FileEvent(last_file, last, start_s)]


def score(rows, *events, files=("a.mp4", "b.mp4"), joined=False):
    Path("t.csv").write_text("\n".join(["file,label,start_s,end_s", *rows]))
    scorecard = Scorecard(Path("t.csv"), [*map(Recording, files)], SETTINGS, ["wave"])
    for result in (result for each in events for result in each):
        scorecard.add(result)
    for file in range(len(files)):
        scorecard.add(EndOfFile(file, FILE_S, FILE_S, not joined))
    return [*scorecard.warnings(), *scorecard.lines()]


def test_each_label_gets_its_figures_misses_and_false_alarms():
    rows = ["a.mp4,fall,10,12", "a.mp4,Fall,100,", "a.mp4,fall,200,202", "b.mp4,wave,,"]
    assert score(
        rows,
        event("fall", 0, 10, 13),
        event("fall", 0, 11, 14),
        event("fall", 0, 101, 131, end=(0, 500)),
        event("fall", 1, 61, 64),
        event("wave", 1, 5, 6),
        event("fight", 0, 5, 7),
        event("person", 0, 1, 2, event_type="presence"),
    ) == [
        "Against t.csv, in 0:30:00 of video from 2 files:",
        "fall: found 2 of 3; 1 false alarm, 2.00 an hour; delay 17.0 s median, 31.0 s at most; "
        "1 repeat",
        "  missed: a.mp4 at 0:03:20 (line 4)",
        "  false alarm: b.mp4 at 0:01:04",
        "wave: found 1 of 1; 0 false alarms, 0.00 an hour",
        "fight: none labelled; 1 false alarm, 2.00 an hour",
        "  false alarm: a.mp4 at 0:00:07",
    ]


@pytest.mark.parametrize("row", ["a.mp4,fall,899,900", "a.mp4,fall,,"])
def test_an_event_in_the_next_file_counts_only_if_the_files_were_joined(row):
    assert "found 1 of 1; 0 false" in score([row], event("fall", 1, -1, 2), joined=True)[1]
    assert "found 0 of 1; 1 false" in score([row], event("fall", 1, 0, 2))[1]


@pytest.mark.parametrize("label", ["fall", "fight"])
def test_one_event_finds_a_row_that_carries_on_in_the_next_file(label):
    rows = [f"a.mp4,{label},890,901", f"b.mp4,{label},0,20"]
    assert "found 2 of 2" in score(rows, event(label, 0, 890, 893, (1, 20)), joined=True)[1]


def test_a_zones_event_answers_to_its_type_its_label_or_both():
    rows = ["a.mp4,intrusion,10,", "a.mp4,door,50,", "a.mp4,Intrusion: door,90,"]
    events = (event("Door", 0, at_s, at_s, event_type="intrusion") for at_s in (10, 50, 90))
    assert [line.partition(",")[0] for line in score(rows, *events)[1:4]] == [
        f"{name}: found 1 of 1; 0 false alarms" for name in ("intrusion", "Door", "intrusion:Door")
    ]


def test_rows_that_cannot_be_scored_are_named_and_not_counted_as_missed():
    rows = ["a.mp4,falls,,", "a.mp4,fall,1:30:00,", "c.mp4,fall,,", "a.mp4,,,"]
    assert score(rows) == [
        "t.csv:4: not among the videos given: c.mp4",
        't.csv:2: this camera reports no "falls", so such rows are not scored; '
        'did you mean "fall"?',
        "Against t.csv, in 0:30:00 of video from 2 files:",
        "no row to score, and no alarm",
        "t.csv:3: not scored: it starts at 1:30:00, and a.mp4 ends at 0:15:00",
        "not scored, for the reasons above: 3 rows",
        "not in the table, and so taken as uneventful: 1 file",
    ]


@pytest.mark.parametrize(
    ("names", "files"),
    [
        (["B.MP4", "b", "./may/hall/b.mp4", "hall\\a.mp4"], ["hall/b"] * 3 + ["hall/a"]),
        (["C:\\Films\\hall\\a.mp4", "C:\\Films\\yard\\a.mp4"], ["hall/a", "yard/a"]),
        (["/Users/kim/b.mp4"], ["hall/b"]),
        (["yard/b.mp4"], []),
    ],
)
def test_a_name_stands_for_the_video_whose_path_ends_with_it(names, files):
    given = "may/hall/a.mp4", "may/hall/b.mp4", "may/yard/a.mp4"
    said = score([f"{name},fall,," for name in names], files=given)
    missed = [line.split()[1] for line in said if "missed" in line]
    assert missed == [f"may/{file}.mp4" for file in files]


def test_a_name_that_fits_two_videos_is_refused():
    with pytest.raises(UsageError, match=r't.csv:2: "a.mp4" may be hall/a.mp4 or yard/a.mp4'):
        score(["a.mp4,fall,,"], files=("hall/a.mp4", "yard/a.mp4"))
