import av
import cv2
import numpy as np
import pytest

from appliance.capture import loop_filter
from appliance.capture.file import VideoFile
from tests.support.cameras import camera_of
from tests.support.paced import FakeClock
from tests.support.videos import write_video

SIZE = 160, 120
CAMERA = {"g": "10", "bf": "0", "sc_threshold": "0", "crf": "30"}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(loop_filter, "MIN_PIXELS", SIZE[0] * SIZE[1])
    monkeypatch.setattr(loop_filter, "MAX_GOP_FRAMES", 12)


def write_pan(path, frames=30, size=SIZE, prepare=None, **options):
    ground = cv2.resize(
        np.random.default_rng(0).integers(256, size=(12, 30), dtype=np.uint8), (300, 120)
    )
    pictures = (cv2.resize(ground[:, step : 150 + 2 * step], size) for step in range(frames))
    return write_video(path, pictures, options=CAMERA | options, prepare=prepare)


def drifts(video):
    """For each frame, the mean difference from a full decoding."""
    with av.open(video) as container, VideoFile(video) as frames:
        exact = (picture.to_ndarray()[: picture.height] for picture in container.decode())
        pairs = zip(frames, exact, strict=True)
        return np.array([cv2.absdiff(frame.luma, luma).mean() for frame, luma in pairs])


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_the_filter_is_skipped_after_the_first_gop_and_never_on_key_frames(tmp_path, name):
    found = drifts(write_pan(tmp_path / name))
    assert np.flatnonzero(found).tolist() == [*range(11, 20), *range(21, 30)]
    assert found.max() < 3


@pytest.mark.parametrize(
    "how", [{"g": "14"}, {"bf": "2"}, {"intra-refresh": "1"}, {"size": (128, 96)}]
)
def test_streams_that_could_drift_far_or_are_small_are_decoded_exactly(tmp_path, how):
    assert not drifts(write_pan(tmp_path / "a.mp4", **how)).any()


def test_the_filter_returns_when_gops_grow_long(tmp_path):
    short, long = write_pan(tmp_path / "a.h264", 20), write_pan(tmp_path / "b.h264", 40, g="20")
    short.write_bytes(short.read_bytes() + long.read_bytes())
    found = drifts(short)
    assert found[11:20].all()
    assert not found[40:].any()


def test_a_camera_and_a_file_give_the_same_pixels(tmp_path):
    video, clock = write_pan(tmp_path / "a.mp4"), FakeClock()
    *live, _ = camera_of(video, clock).read(clock.stop)
    with VideoFile(video) as frames:
        assert all(np.array_equal(a.luma, b.luma) for a, b in zip(live, frames, strict=True))


def test_a_recorded_rotation_is_kept(tmp_path):
    video = write_pan(tmp_path / "a.mp4", prepare=lambda stream: stream.set_display_rotation(90))
    with VideoFile(video) as frames:
        assert {frame.luma.shape for frame in frames} == {SIZE}
