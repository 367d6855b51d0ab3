"""`learn` and `analyze`, as users call them, on video of textured bodies that cross a yard."""

import json
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest

from appliance.anomaly.store import SceneStore
from appliance.inference.model import describe
from tests.accuracy.analysis import analyze

FPS = 10
WIDTH, HEIGHT = 320, 240


def texture(seed, shape):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random(shape), (0, 0), 2)
    return cv2.normalize(noise, None, 0, 90, cv2.NORM_MINMAX).astype(np.uint8)


def film(path, speeds_px, scale=1, fps=FPS):
    """One crossing after another, with an empty second before each."""
    ground, body = texture(0, (HEIGHT, WIDTH)) // 3 + 160, texture(1, (56, 22))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, {"preset": "ultrafast", "crf": "18"})
        stream.width, stream.height = WIDTH * scale, HEIGHT * scale
        for speed_px in speeds_px:
            for x in np.arange(-22 - 1.5 * speed_px, WIDTH, speed_px / fps):
                canvas, shift = ground.copy(), np.float32([[1, 0, x], [0, 1, 130]])
                cv2.warpAffine(body, shift, (WIDTH, HEIGHT), canvas, 1, cv2.BORDER_TRANSPARENT)
                picture = cv2.resize(canvas, None, fx=scale, fy=scale)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray")))
        container.mux(stream.encode())
    return path


def learn(*arguments):
    command = [sys.executable, "-m", "appliance", "learn", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def histograms(state):
    return SceneStore(state, describe().hash).load().known.histograms


@pytest.fixture(scope="module")
def walks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walks")
    return [film(folder / "a.mp4", [40, 46]), film(folder / "b.mp4", [43, 38])]


@pytest.fixture(scope="module")
def state(walks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    done = learn(*walks, "--state", folder)
    assert done.returncode == 0, done.stderr
    return folder


def test_after_learning_a_run_is_reported_and_a_walk_is_not(state, tmp_path):
    stored = {path: path.read_bytes() for path in state.rglob("*.npz")}
    videos = [
        film(tmp_path / "small.mp4", [42, 125]),
        film(tmp_path / "large.mp4", [42, 125], 2, 30),
    ]
    for result in analyze(videos, trace=True, options=["--state", state]).values():
        (event,) = result.started("anomaly")
        assert event["label"] == "speed"
        assert float(event["reason"].split()[1]) == pytest.approx(3, abs=0.7)
        assert 11 < event["start_offset"] <= event["offset"] < 13
        assert event["box"][1] == pytest.approx(130 / HEIGHT, abs=0.1)
        assert max(line["anomaly"] for line in result.trace if line["offset"] < 11) < 1
    assert stored == {path: path.read_bytes() for path in state.rglob("*.npz")}


def test_scene_that_was_never_learnt_has_no_score(walks):
    result = analyze(walks[:1], trace=True)[walks[0]]
    assert {json.dumps(line["anomaly"]) for line in result.trace} == {"null"}


def test_learning_again_adds_and_knows_the_hour_only_when_told(walks, state, tmp_path):
    learn(walks[0], "--state", tmp_path)
    assert not histograms(tmp_path).hours_watched_s.any()
    learn(walks[1], "--state", tmp_path, "--start", "2027-01-01T09:30:00")
    assert np.flatnonzero(histograms(tmp_path).hours_watched_s).tolist() == [9]
    np.testing.assert_allclose(
        histograms(tmp_path).speeds.sum(), histograms(state).speeds.sum(), rtol=0.1
    )


def test_file_that_is_not_video_fails_the_run_but_the_rest_is_learnt(walks, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    done = learn(tmp_path / "notes.mp4", walks[0], "--state", tmp_path / "state")
    assert done.returncode == 1
    assert "notes.mp4" in done.stderr
    assert "Traceback" not in done.stderr
    assert histograms(tmp_path / "state").peak_statistics.progress == 1


def test_nothing_readable_leaves_the_camera_unlearnt(tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    assert learn(tmp_path / "notes.mp4", "--state", tmp_path / "state").returncode == 1
    assert histograms(tmp_path / "state").peak_statistics.progress == 0
