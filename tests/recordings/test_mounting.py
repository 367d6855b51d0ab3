"""`rotate` and `flip`, on recordings of a camera that hangs upside down."""

import base64
import json
import re
import zipfile

import av
import cv2
import numpy as np
import pytest

from appliance.anomaly.store import SceneStore
from appliance.capture.file import VideoFile
from appliance.capture.pictures import Orientation
from appliance.commands.learn import learn
from appliance.commands.teach import teach
from appliance.config import CameraSettings
from appliance.evidence.clip_file import StillEncoder
from appliance.evidence.images import jpeg
from appliance.inference.model import describe
from tests.support.command import DEMO_STORY, appliance, json_lines, story
from tests.support.videos import scene, step_in, write_video, write_walk

UPSIDE_DOWN = Orientation.from_settings(180, "none")
TURNED = CameraSettings.model_validate({"source": "webcam", "rotate": 180})
LOSSLESS = {"options": {"preset": "ultrafast", "qp": "0"}}


@pytest.fixture(scope="module")
def films(simulated, tmp_path_factory):
    """The scene upright and upside down. What is private is the white top right corner."""
    with VideoFile(simulated) as frames:
        pictures = [cv2.resize(frame.luma, (320, 180)) // 4 * 3 for frame in frames]
    for picture in pictures:
        picture[:30, -60:] = 255
    folder = tmp_path_factory.mktemp("mounting")
    for name in ("upright", "turned"):
        (folder / name / "collapse").mkdir(parents=True)
    return (
        write_video(folder / "upright/collapse/a.mp4", pictures, **LOSSLESS),
        write_video(folder / "turned/collapse/a.mp4", map(UPSIDE_DOWN.apply, pictures), **LOSSLESS),
    )


def test_fall_is_found_and_the_report_masks_the_private_corner(films, tmp_path):
    privacy = [[[0.75, 0], [1, 0], [1, 0.25], [0.75, 0.25]]]
    camera = {"source": "webcam", "rotate": 180, "privacy": privacy}
    settings = {"state_dir": "state", "cameras": {"hall": camera}}
    (config := tmp_path / "a.yaml").write_text(json.dumps(settings))
    done = appliance("analyze", films[1], "--config", config, "--report", tmp_path / "a.html")
    assert story(json_lines(done.stdout)) == DEMO_STORY
    thumbnails = re.findall(r'base64,([^"]+)"', (tmp_path / "a.html").read_text())
    assert len(thumbnails) == 2
    for text in thumbnails:
        picture = cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), cv2.IMREAD_COLOR)
        assert picture[:20, -40:].max() < 10
        assert picture.min(axis=2).max() < 240


def test_learn_and_teach_see_the_upright_picture(films, tmp_path):
    upright, learnt, taught = CameraSettings.defaults(), [], []
    for name, film, settings in zip("ab", films, (upright, TURNED), strict=True):
        learn([film], tmp_path / name, settings, None, None)
        learnt.append(SceneStore(tmp_path / name, describe().hash).load().known.histograms.speeds)
        teach(film.parents[1], tmp_path / name, settings)
        with zipfile.ZipFile(tmp_path / name / "taught.zip") as archive:
            taught.append(archive.read("0/0.jpg"))
    assert learnt[0].any()
    assert np.array_equal(*learnt)
    assert taught[0] == taught[1]


def first_step(path):
    with VideoFile(path, UPSIDE_DOWN) as video:
        return step_in(next(iter(video)).luma)


def test_own_clip_is_not_turned_again_even_when_renamed(tmp_path):
    stills = [(n / 5, jpeg(cv2.cvtColor(scene(3), cv2.COLOR_GRAY2BGR))) for n in range(200)]
    with av.open(tmp_path / "waving.mp4", "w") as container:
        encoder = StillEncoder(container, stills[-1])
        encoder.add(stills, [])
        encoder.flush()
    assert first_step(tmp_path / "waving.mp4") == 3


def test_clip_that_the_release_stored_is_known_by_its_name_or_its_coding(tmp_path):
    released = {"preset": "ultrafast", "crf": "27", "threads": "1", "g": "10"}
    assert first_step(write_walk(tmp_path / "a.mp4", rate=5, options=released)) == 0
    assert first_step(write_walk(tmp_path / "action-0198c0de-7b1a-7c33-9a10-5f3e2b6d8c41.mp4")) == 0
    assert first_step(write_walk(tmp_path / "b.mp4", options={"preset": "ultrafast"})) is None
