"""`teach`, on rendered people who wave or bend."""

import json
import shutil
import zipfile

import numpy as np
import pytest

from appliance.accelerators.cpu import Cpu
from appliance.commands.teach import teach
from appliance.config import CameraSettings
from appliance.errors import ApplianceError
from appliance.inference.custom_actions import TAUGHT_FILE
from appliance.state.teaching import load_heads
from models.synthetic.figures.routine import Routine
from models.synthetic.figures.skeleton import pose
from tests.accuracy.analysis import analyze, appliance
from tests.support import figures
from tests.support.videos import write_video

SETTINGS = CameraSettings(source="webcam")
MOVES = {
    "wave": (0.4, pose(wing=165, elbow=30), pose(wing=70)),
    "bow": (0.7, pose(pitch=70, bend=25, hip=85, arm=70), pose(bend=10)),
}


def perform(path, label, seed):
    seconds, first, second = MOVES[label]
    routine = Routine(np.random.default_rng(seed), x=seed % 3 - 1, heading=115 + 12 * (seed % 5))
    while routine.duration_s < 2.5:
        routine.move(label, seconds, first).move(label, seconds, second)
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, figures.film(routine), rate=figures.FPS)


@pytest.fixture(scope="module")
def taught_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught_folder")
    for offset, label in enumerate(MOVES):
        for number in range(5):
            perform(folder / "clips" / label / f"{number}.mp4", label, 5 * offset + number)
    (folder / "clips" / "wave" / ".DS_Store").write_text("left by a desktop")
    (folder / "printed").write_text(
        appliance("teach", folder / "clips", "--state", folder / "state")
    )
    return folder


@pytest.fixture
def copy(taught_folder, tmp_path):
    shutil.copytree(taught_folder, tmp_path, dirs_exist_ok=True)
    return tmp_path


def labels(folder):
    return load_heads(folder / "state", Cpu()).taught_labels


def rewrite_index(path, **changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["index.json"] = json.dumps(json.loads(members["index.json"]) | changes)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_other_people_are_recognised_and_falls_still_are(taught_folder, tmp_path):
    clips = {perform(tmp_path / f"{label}.mp4", label, 21): label for label in MOVES}
    pictures = figures.film(figures.fallen())
    fall = write_video(tmp_path / "fall.mp4", pictures, rate=figures.FPS)
    analyses = analyze([*clips, fall], options=["--state", taught_folder / "state"])
    for path, label in clips.items():
        assert {event["label"] for event in analyses[path].started("action")} == {label}
    assert len(analyses[fall].started("action", "fall")) == 1
    printed = (taught_folder / "printed").read_text()
    assert "taken for wave" in printed
    assert "cannot be told apart" not in printed


def test_teaching_again_replaces_the_set_and_says_what_cannot_be_told_apart(copy, capsys):
    clips = copy / "clips"
    shutil.rmtree(clips / "bow")
    (clips / "greet").mkdir()
    for number in range(5):
        perform(clips / "greet" / f"{number}.mp4", "wave", 10 + number)
    teach(clips, copy / "state", SETTINGS)
    assert '"greet" and "wave" cannot be told apart' in capsys.readouterr().out
    assert labels(copy) == ("greet", "wave")


@pytest.mark.parametrize(
    ("name", "spoil", "complaint"),
    [
        ("jump", lambda path: path.mkdir(), "empty"),
        ("fall", lambda path: path.mkdir(), "built in"),
        ("loose.mp4", lambda path: path.touch(), "in a folder"),
        ("wave/notes.mp4", lambda path: path.write_text("not video"), "video"),
        ("wave/still.mp4", lambda path: write_video(path, [figures.room()] * 20), "moves"),
    ],
)
def test_a_bad_clip_is_named_and_the_old_set_stays(copy, name, spoil, complaint):
    for clip in (copy / "clips").glob("*/[1-4].mp4"):
        clip.unlink()
    before = (copy / "state" / TAUGHT_FILE).read_bytes()
    spoil(copy / "clips" / name)
    with pytest.raises(ApplianceError, match=f"{name}.*{complaint}"):
        teach(copy / "clips", copy / "state", SETTINGS)
    assert (copy / "state" / TAUGHT_FILE).read_bytes() == before


def test_what_was_taught_is_fitted_again_for_another_model(copy):
    before = load_heads(copy / "state", Cpu()).taught
    shutil.rmtree(copy / "clips")
    rewrite_index(copy / "state" / TAUGHT_FILE, model="older", weights=[[0]], bias=[0])
    after = load_heads(copy / "state", Cpu()).taught
    assert after.labels == before.labels
    assert after.weights == pytest.approx(before.weights, abs=1e-3)


def test_a_newer_releases_file_is_neither_read_nor_replaced(copy):
    rewrite_index(copy / "state" / TAUGHT_FILE, version=99)
    with pytest.raises(ApplianceError, match="newer release"):
        labels(copy)
    with pytest.raises(ApplianceError, match="newer release"):
        teach(copy / "clips", copy / "state", SETTINGS)


def test_a_damaged_file_is_named(copy):
    (copy / "state" / TAUGHT_FILE).write_bytes(b"PK cut short")
    with pytest.raises(ApplianceError, match=f"{TAUGHT_FILE} cannot be read"):
        labels(copy)
