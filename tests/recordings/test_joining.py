"""A recorder's segments, through `analyze` and `learn` as users call them."""

import os
from datetime import datetime, timezone
from itertools import islice

import cv2
import numpy as np
import pytest

from appliance.anomaly.store import SceneStore
from appliance.capture.file import VideoFile
from appliance.inference.model import describe
from appliance.recordings.playlist import clock_text
from tests.accuracy.copies import Cut
from tests.support.command import DEMO_STORY, appliance, json_lines, story
from tests.support.videos import write_segments, write_video

FPS = 15
START = "--start", "2027-03-01T08:00:00Z"
CREATED = datetime(2027, 3, 1, 8, tzinfo=timezone.utc)
FALLING, LYING = round(5.2 * FPS), 8 * FPS


@pytest.fixture(scope="module")
def pictures(simulated):
    with VideoFile(simulated) as video:
        return [cv2.resize(frame.luma, (320, 180), interpolation=cv2.INTER_AREA) for frame in video]


def analyze(*arguments, jobs=2):
    done = appliance("analyze", *arguments, env=os.environ | {"APPLIANCE_JOBS": str(jobs)})
    assert done.returncode == 0, done.stderr
    return json_lines(done.stdout), done.stderr


def seconds(text):
    return (datetime.fromisoformat(text.replace("Z", "+00:00")) - CREATED).total_seconds()


def assert_paired(events):
    starts = {event["id"]: event for event in events if event["phase"] == "start"}
    ends = [event for event in events if event["phase"] == "end"]
    assert sorted(starts) == sorted(end["id"] for end in ends)
    for end in ends:
        assert all(end[key] == starts[end["id"]][key] for key in ("start", "label", "track"))


@pytest.mark.parametrize("created", [None, CREATED])
def test_fall_across_files_is_one_event_and_a_folder_is_read_in_order(pictures, tmp_path, created):
    cuts = [15, 30, 45, 60, 75, 90, 105, 120, 135, 150, 240]
    write_segments(tmp_path / "day", pictures, cuts, created)
    (tmp_path / "day/notes.txt").write_text("the hall")
    report = tmp_path / "report.html"
    # The fall begins in the fifth file, and is reported in a later one.
    (truth := tmp_path / "truth.csv").write_text("file,label,start_s,end_s\npart-5.mp4,fall,0.4,1")
    outputs = "--report", report, "--truth", truth
    events, said = analyze(tmp_path / "day", *(() if created else START), *outputs)
    assert story(events) == DEMO_STORY
    assert_paired(events)
    fall = events[1]
    assert seconds(fall["start"]) == pytest.approx(4.5, abs=1)
    assert fall["file"].endswith(f"part-{int(seconds(fall['time'])) + 1}.mp4")
    assert (fall["start_offset"], events[2]["start_offset"]) == (0, 0)
    assert fall["offset"] == pytest.approx(seconds(fall["time"]) % 1, abs=0.002)
    delay = f"delay {seconds(fall['time']) - 4.4:.1f} s"
    assert f"fall: found 1 of 1; 0 false alarms, 0.00 an hour; {delay}" in said
    assert "notes.txt" in said
    assert "notes.txt" in report.read_text()
    assert "suspected" not in said
    assert report.read_text().count('<li data-type="action"') == 1
    assert "Going on from an earlier file" in report.read_text()


def test_work_is_shared_and_any_number_of_cores_gives_the_same(pictures, tmp_path):
    """Parts begin in the middle of a fall, before a visitor comes, and while one lies still."""
    empty, lying = [pictures[0]], [pictures[LYING]]
    film = empty * (31 * FPS - FALLING) + pictures
    cuts = [31 * FPS, 62 * FPS]
    film += empty * (cuts[-1] + 2 * FPS - len(film)) + pictures[:LYING]
    cuts += [93 * FPS, 124 * FPS]
    film += lying * (cuts[-1] + 12 * FPS - len(film)) + pictures[LYING:]
    write_segments(tmp_path / "day", film, cuts)
    (truth := tmp_path / "t.csv").write_text("part-1.mp4,fall,30,31\npart-3.mp4,fall,6,8")
    runs = []
    for jobs in (1, 3):
        trace = tmp_path / f"{jobs}.jsonl"
        outputs = "--trace", trace, "--truth", truth
        events, said = analyze(tmp_path / "day", *START, *outputs, jobs=jobs)
        length = clock_text((len(film) - 1) / FPS)
        assert f"{length} of video from 5 files:\nfall: found 2 of 2; 0 false alarms" in said
        assert_paired(events)
        runs.append(([event | {"id": None} for event in events], trace.read_text()))
    assert runs[0] == runs[1]
    assert story(events) == 2 * DEMO_STORY
    assert [seconds(events[n]["start"]) for n in (1, 5)] == pytest.approx([30.3, 68.5], abs=1)
    assert events[1]["track"] != events[5]["track"]
    lengths = np.diff([0, *cuts, len(film)])
    numbers = [line["frame"] for line in json_lines(trace.read_text())]
    assert numbers == [number for length in lengths for number in range(length)]


def test_file_that_ends_on_a_suspected_fall_says_so(pictures, tmp_path):
    first, second = write_segments(tmp_path, pictures, [round(5.6 * FPS)])
    _, said = analyze(first, second, "--report", report := tmp_path / "report.html")
    assert f"{first}: ends on a suspected fall, at 0:00:05" in said
    assert "ends on a suspected fall" in report.read_text()


@pytest.mark.parametrize("other", ["view", "take", "hour"])
def test_files_that_are_not_one_stream_give_what_each_gives_alone(pictures, tmp_path, other):
    second = {"view": [p[::-1] for p in pictures], "take": pictures, "hour": pictures[LYING:]}
    created = CREATED if other == "hour" else None
    files = write_segments(tmp_path / "a", pictures[:LYING], [], created)
    files += write_segments(tmp_path / "b", second[other], [], created and created.replace(hour=9))

    def plain(events):
        return [event | dict.fromkeys(("id", "start", "time")) for event in events]

    together, _ = analyze(*files, *(() if created else START))
    assert ("fall", "eof") in story(together)
    assert plain(together) == plain(analyze(*files)[0] if not created else separately(files))


def separately(files):
    return [event for file in files for event in analyze(file)[0]]


def test_seconds_lost_between_files_end_no_event(pictures, tmp_path):
    files = write_segments(tmp_path / "a", pictures[:LYING], [], CREATED)
    files += write_segments(tmp_path / "b", pictures[LYING:], [], CREATED.replace(second=13))
    events, _ = analyze(*files)
    assert story(events) == DEMO_STORY
    assert events[2]["file"] == str(files[1])


def test_learning_from_a_folder_is_the_same_on_any_number_of_cores(pictures, tmp_path):
    film = (4 * pictures)[: 70 * FPS]
    write_segments(tmp_path / "day", film, [31 * FPS, 45 * FPS])
    histograms = []
    for jobs in "12":
        env = os.environ | {"APPLIANCE_JOBS": jobs}
        done = appliance("learn", tmp_path / "day", "--state", tmp_path / jobs, *START, env=env)
        assert "Learnt from 0:01:09" in done.stderr or "Learnt from 0:01:10" in done.stderr
        histograms.append(SceneStore(tmp_path / jobs, describe().hash).load().known.histograms)
    assert histograms[0].speeds.any()
    assert np.array_equal(histograms[0].speeds, histograms[1].speeds)


def test_real_fall_is_found_once_wherever_the_file_is_cut(footage, tmp_path):
    with VideoFile(footage / "actions/le2i/coffee-000.mp4") as video:
        film, rate = [frame.luma.copy() for frame in video], round(1 / video.step_s)
    film += film[-1:] * 3 * rate
    whole, _ = analyze(write_video(tmp_path / "whole.mp4", film, rate=rate))
    (fall,) = (event for event in whole if event["label"] == "fall" and event["phase"] == "start")
    cuts = range(round(fall["start_offset"] * rate), len(film) - rate, rate // 2)
    events, _ = analyze(*write_segments(tmp_path, film, cuts, rate=rate), *START)
    assert [event["phase"] for event in events if event["label"] == "fall"] == ["start", "end"]


def test_someone_in_the_first_frame_of_a_part_leaves_no_ghost(footage, tmp_path):
    with VideoFile(footage / "scenes/intel/one-by-one-person-detection.mp4") as video:
        film = [cv2.resize(frame.luma, (480, 270)) for frame in islice(video, 500)]
    write_segments(tmp_path / "day", film, [300], rate=10)
    analyze(tmp_path / "day", *START, "--trace", trace := tmp_path / "trace.jsonl")
    lines = json_lines(trace.read_text())
    assert lines[300]["tracks"]
    assert not any(track["kind"] == "person" for line in lines[485:495] for track in line["tracks"])


def test_down_after_runs_on_into_the_next_part(footage, tmp_path):
    """They lie from about 17 s, and the second part begins at 30 s."""
    slow = Cut(footage / "actions/le2i/coffee-006.mp4", to_s=6.5, slowed=(3.0, 6), held_s=55)
    write_segments(tmp_path / "day", slow.pictures(), [30 * FPS], CREATED)
    events, _ = analyze(tmp_path / "day")
    [start, end] = [event for event in events if event["label"] == "fall"]
    assert (start["onset"], end["onset"]) == ("gradual", "gradual")
    assert seconds(start["start"]) < 20
    assert seconds(start["time"]) - seconds(start["start"]) == pytest.approx(30, abs=1)
    _, said = analyze(sorted((tmp_path / "day").iterdir())[0])
    assert "ends with someone on the floor" in said


def test_someone_who_moved_in_an_earlier_file_is_not_absent(pictures, tmp_path):
    """The expected time is the first minute, and they have left before the second file."""
    film = pictures + pictures[-1:] * (65 * FPS - len(pictures))
    write_segments(tmp_path / "day", film, [31 * FPS], CREATED)
    (config := tmp_path / "appliance.yaml").write_text(
        "{timezone: UTC, state_dir: ., cameras: {hall: {source: webcam, absence: [08:00-08:01]}}}"
    )
    events, _ = analyze(tmp_path / "day", "--config", config)
    assert story(events) == DEMO_STORY
