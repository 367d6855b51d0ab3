"""`--trace` and `--report`."""

import json
import resource
import signal
import subprocess
import sys

import pytest

from tests.support.command import appliance
from tests.support.videos import write_walk

OPTIONS = pytest.mark.parametrize("option", ["--trace", "--report"])


@pytest.fixture
def walk(tmp_path):
    return write_walk(tmp_path / "walk.mp4")


@pytest.fixture
def last(tmp_path):
    (tmp_path / "out").mkdir()
    (path := tmp_path / "out/last").write_text("the last one")
    return path


def is_untouched(last):
    return list(last.parent.iterdir()) == [last] and last.read_text() == "the last one"


@pytest.mark.parametrize(
    ("option", "target"),
    [
        ("--report", "c.yaml"),
        ("--trace", "soft"),
        ("--report", "hard"),
        ("--trace", "state/hall/taught.zip"),
    ],
)
def test_input_is_not_replaced_under_any_name(walk, tmp_path, option, target):
    settings = {"state_dir": "state", "cameras": {"hall": {"source": "webcam"}}}
    (config := tmp_path / "c.yaml").write_text(json.dumps(settings))
    (tmp_path / "soft").symlink_to(config)
    (tmp_path / "hard").hardlink_to(config)
    (tmp_path / "state/hall").mkdir(parents=True)
    (tmp_path / "state/hall/taught.zip").write_text("damaged")
    before = (tmp_path / target).read_text()
    assert appliance("analyze", walk, "--config", config, option, tmp_path / target).returncode == 2
    assert (tmp_path / target).read_text() == before


def test_trace_and_report_cannot_share_a_file(walk, last):
    assert appliance("analyze", walk, "--trace", last, "--report", last).returncode == 2
    assert is_untouched(last)


@OPTIONS
def test_mistyped_video_leaves_the_last_output(tmp_path, last, option):
    assert appliance("analyze", tmp_path / "wlak.mp4", option, last).returncode == 1
    assert is_untouched(last)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interruption_leaves_the_last_output(simulated, last, number):
    command = [sys.executable, "-m", "appliance", "analyze", *[simulated] * 200, "--report", last]
    with subprocess.Popen(
        command, stdout=-1, stderr=-1, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    ) as process:
        assert process.stdout.readline()
        process.send_signal(number)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert is_untouched(last)


@OPTIONS
def test_output_that_does_not_fit_is_one_line_and_leaves_the_last(walk, last, option):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    program = sys.executable, "-B", "-m", "appliance"
    done = appliance("analyze", walk, option, last, program=program, preexec_fn=limit)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1] == f"cannot write {last}: File too large"
    assert is_untouched(last)


def test_link_and_permissions_are_kept_and_a_pipe_is_written_to(walk, last, tmp_path):
    last.chmod(0o640)
    (link := tmp_path / "link").symlink_to(last)
    done = appliance("analyze", walk, "--report", link, "--trace", "/dev/stdout")
    assert done.stdout.count('"frame"') == 30
    assert link.is_symlink()
    assert last.read_text().startswith("<!doctype")
    assert last.stat().st_mode & 0o777 == 0o640


def test_report_names_what_was_not_examined(tmp_path, last):
    cut = tmp_path / "cut.ts"
    cut.write_bytes(write_walk(cut, 3).read_bytes()[:-50])
    (tmp_path / "empty.mp4").touch()
    paused = write_walk(tmp_path / "paused.mkv", 3, times_s=[0, 1, 7201])
    done = appliance("analyze", cut, tmp_path / "empty.mp4", paused, "--report", last)
    for line in (
        "cut.ts: truncated",
        "empty.mp4: not a video",
        "paused.mkv: no picture for 2:00:00",
    ):
        assert line in done.stderr
        assert line in last.read_text()
    assert "No events" not in last.read_text()
