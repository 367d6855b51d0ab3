import json
from pathlib import Path

import av
import jsonschema
import pytest

from appliance.capture.file import VideoFile
from tests.support.command import DEMO_STORY, appliance, json_lines, story
from tests.support.videos import write_walk

SCHEMA = json.loads((Path(__file__).parents[2] / "examples/event.schema.json").read_text())


def cut(video, path, share):
    """The scene as a recorder leaves it when the power fails."""
    with av.open(video) as source, av.open(path, "w", format="matroska") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            copy.mux(packet)
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share)])
    return path


def test_scene_gives_its_events_and_a_trace_line_for_every_frame(simulated, tmp_path):
    trace, report = tmp_path / "trace.jsonl", tmp_path / "report.html"
    done = appliance("analyze", simulated, "--trace", trace, "--report", report)
    events, lines = json_lines(done.stdout), json_lines(trace.read_text())
    assert (done.returncode, story(events)) == (0, DEMO_STORY)
    for event in events:
        jsonschema.validate(event, SCHEMA)
    assert events[1]["start_offset"] == pytest.approx(4.5, abs=1)
    assert events[1]["start"].startswith("1970-01-01T00:00:0")
    with VideoFile(simulated) as frames:
        assert [line["frame"] for line in lines] == [number for number, _ in enumerate(frames)]
    assert [lines[n]["motion"] for n in (5, 50, -1)] == [False, True, False]
    assert [track["kind"] for track in lines[50]["tracks"]] == ["person"]
    assert events[1]["reason"] in report.read_text()


def test_truncated_file_gives_what_came_before_the_cut(simulated, tmp_path):
    whole, part = tmp_path / "whole.jsonl", tmp_path / "part.jsonl"
    appliance("analyze", cut(simulated, tmp_path / "a.mkv", 1), "--trace", whole)
    done = appliance("analyze", cut(simulated, tmp_path / "a.mkv", 0.45), "--trace", part)
    assert done.returncode == 0
    assert "a.mkv: " in done.stderr
    assert {*story(json_lines(done.stdout))} == {
        (label, phase) for label in ("person", "fall") for phase in ("start", "eof")
    }
    # No value depends on a later frame.
    assert whole.read_text().startswith(part.read_text())


def test_file_that_is_not_video_costs_the_others_nothing(simulated, tmp_path):
    (notes := tmp_path / "notes.mp4").write_text("not a video")
    start = "--start", "2027-03-01T08:00:00+01:00"
    done = appliance("analyze", simulated, notes, simulated, *start)
    events = json_lines(done.stdout)
    assert (done.returncode, story(events)) == (1, 2 * DEMO_STORY)
    assert sum("notes.mp4" in line for line in done.stderr.splitlines()) == 1
    assert events[0]["start"].startswith("2027-03-01T07:00:0")
    assert events[4]["start"].startswith("2027-03-01T07:00:2")
    assert events[0]["offset"] == events[4]["offset"]


def test_configured_rules_apply_and_no_state_is_written(simulated, tmp_path):
    camera = {
        "source": "rtsp://camera.invalid/live",
        "events": [],
        "lines": {"door": {"from": [0.2, 0], "to": [0.2, 1], "names": {"right": "in"}}},
    }
    settings = {"state_dir": "state", "cameras": {"hall": camera, "yard": {"source": "webcam"}}}
    (config := tmp_path / "appliance.yaml").write_text(json.dumps(settings))
    (event,) = json_lines(
        appliance("analyze", simulated, "--config", config, "--camera", "hall").stdout
    )
    assert (event["camera"], event["label"], event["direction"]) == ("hall", "door", "in")
    assert list(tmp_path.iterdir()) == [config]
    assert appliance("analyze", simulated, "--config", config).returncode == 2


@pytest.mark.parametrize("option", ["--trace", "--report"])
def test_video_is_never_overwritten_by_an_output(tmp_path, option):
    first, second = (write_walk(tmp_path / name) for name in ("a.mp4", "b.mp4"))
    before = first.read_bytes()
    assert appliance("analyze", option, first, second).returncode == 2
    assert first.read_bytes() == before


def test_output_that_cannot_be_written_is_refused_before_the_work(simulated, tmp_path):
    done = appliance("analyze", simulated, "--report", tmp_path / "absent/report.html")
    assert (done.returncode, done.stdout) == (1, "")
    assert "cannot write" in done.stderr


def test_truth_is_scored_on_standard_error_past_files_that_are_missing(simulated, tmp_path):
    for name in ("found.mp4", "late.mp4"):
        (tmp_path / name).write_bytes(simulated.read_bytes())
    (tmp_path / "broken.mp4").write_text("not a video")
    rows = ["found.mp4,fall,4.4,5.5", "late.mp4,fall,0:12,", "broken.mp4,fall,,", "gone.mp4,fall,,"]
    (tmp_path / ".t.csv").write_text("\n".join(["file,label,start_s,end_s", *rows]))
    done = appliance("analyze", ".", "--truth", ".t.csv", cwd=tmp_path)
    events = json_lines(done.stdout)
    assert (done.returncode, story(events)) == (1, 2 * DEMO_STORY)
    said, reported_s = done.stderr.splitlines(), events[1]["offset"]
    assert said[0] == ".t.csv:5: not among the videos given: gone.mp4"
    assert said[-5].startswith("fall: found 1 of 2; 1 false alarm, ")
    assert said[-4:] == [
        "  missed: late.mp4 at 0:00:12 (line 3)",
        f"  false alarm: late.mp4 at 0:00:{reported_s:02.0f}",
        ".t.csv:4: not scored: broken.mp4 cannot be read",
        "not scored, for the reasons above: 2 rows",
    ]


def test_truth_is_read_before_the_work_and_never_overwritten(simulated, tmp_path):
    (truth := tmp_path / "t.csv").write_text(text := "file,label,start_s,end_s\na.mp4,fall,soon,")
    done = appliance("analyze", simulated, "--truth", truth)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f'{truth}:2: "soon" is not a time')
    done = appliance("analyze", simulated, "--truth", truth, "--report", truth)
    assert ("name another file" in done.stderr, truth.read_text()) == (True, text)
