"""GStreamer's software decoders stand in for the boards' elements."""

import threading
from types import SimpleNamespace

import pytest

from appliance.capture import camera, file, gstreamer
from appliance.capture.gstreamer import HardwareDecoder, hardware_elements
from tests.support.cameras import camera_of, reading
from tests.support.gstreamer import require_gstreamer
from tests.support.mediamtx import RtspCamera
from tests.support.paced import FakeClock
from tests.support.videos import step_in, write_walk


@pytest.fixture(autouse=True)
def _gstreamer():
    require_gstreamer("avdec_h264", "avdec_h265", "appsrc")


def decoded(path, elements):
    packets = list(file.play_file(path, False, threading.Event(), FakeClock()))
    decoder = HardwareDecoder(packets[0].codec, elements)
    pictures = [picture for packet in packets for picture in decoder.decode(packet)]
    pictures += decoder.drain()
    return [step_in(picture.to_ndarray()) for picture in pictures], decoder.has_failed


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
@pytest.mark.parametrize("codec", ["264", "265"])
def test_every_picture_comes_back_in_order(tmp_path, name, codec):
    video = write_walk(tmp_path / name, 20, codec=f"libx{codec}")
    assert decoded(video, f"avdec_h{codec}") == (list(range(20)), False)


@pytest.mark.parametrize(
    "elements", ["absent", "identity error-after=3 ! avdec_h264", "valve drop=true ! avdec_h264"]
)
def test_software_takes_over_from_a_decoder_that_fails(tmp_path, monkeypatch, caplog, elements):
    monkeypatch.setattr(gstreamer, "MAX_PENDING_PACKETS", 5)
    video = write_walk(tmp_path / "a.mp4", 30, options={"g": "10"})
    steps, has_failed = decoded(video, elements)
    assert steps[-20:] == list(range(10, 30))
    assert has_failed
    assert "software decodes instead" in caplog.text


@pytest.mark.parametrize(("choice", "is_used"), [("auto", True), ("software", False)])
def test_an_rtsp_camera_uses_it_unless_told_not_to(tmp_path, monkeypatch, choice, is_used):
    # The size shows which of the two decoders made a frame.
    marked = "avdec_h264 ! videoscale ! video/x-raw,height=100,width=160 ! identity"
    monkeypatch.setattr(camera, "hardware_elements", lambda _: marked)
    video = write_walk(tmp_path / "a.mp4", 60, rate=30, options={"g": "6", "bf": "0"})
    with (
        RtspCamera(tmp_path, video) as server,
        reading(camera_of(server.url, decoder=choice)) as stream,
    ):
        assert stream.frames(5)[-1].luma.shape == (100 if is_used else 120, 160)


def test_each_board_is_known_by_its_devices(tmp_path, monkeypatch):
    monkeypatch.setattr(gstreamer, "DEVICES", tmp_path)
    monkeypatch.setattr(gstreamer, "V4L2_DEVICES", tmp_path)

    def chosen():
        decoder = SimpleNamespace(has_b_frames=False)
        codecs = [SimpleNamespace(name=name, decoder=decoder) for name in ("h264", "hevc", "mjpeg")]
        return list(map(hardware_elements, codecs))

    assert chosen() == [None] * 3
    (tmp_path / "video10").mkdir()
    (tmp_path / "video10/name").write_text("bcm2835-codec-decode\n")
    assert chosen() == ["h264parse ! v4l2h264dec", None, None]
    (tmp_path / "v4l2-nvdec").touch()
    assert chosen()[1:] == ["h265parse ! nvv4l2decoder disable-dpb=true ! nvvidconv", None]
