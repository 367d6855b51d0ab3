"""What needs no device. tests/system/vivid.py reads from a real kernel driver."""

import pytest

from appliance.capture import webcam
from appliance.capture.webcam import Mode, choose_mode
from appliance.errors import CaptureError
from tests.support.cameras import camera_of, reading

USB_2_CAMERA = [
    Mode("MJPG", 1280, 720, (30, 15)),
    Mode("MJPG", 640, 480, (30, 15)),
    Mode("YUYV", 1280, 720, (7.5, 5)),
    Mode("YUYV", 640, 480, (30, 20, 14.985, 5)),
    Mode("YUYV", 160, 120, (30,)),
    Mode("pRAA", 640, 480, (15,)),
]


@pytest.mark.parametrize(
    ("size", "fps", "chosen"),
    [
        ((640, 480), 15, ("YUYV", 640, 14.985)),
        ((640, 400), 25, ("YUYV", 640, 30)),
        ((1280, 720), 15, ("MJPG", 1280, 15)),
        ((1280, 720), 5, ("YUYV", 1280, 5)),
        ((1920, 1080), 60, ("MJPG", 1280, 30)),
    ],
)
def test_raw_frames_are_taken_unless_they_are_too_slow(size, fps, chosen):
    mode, rate = choose_mode(USB_2_CAMERA, size, fps)
    assert (mode.fourcc, mode.width, rate) == chosen


def test_a_camera_with_no_usable_format_lists_what_it_has():
    with pytest.raises(CaptureError, match="it offers pRAA"):
        choose_mode(USB_2_CAMERA[-1:], (640, 480), 15)


def test_webcams_are_counted_by_their_sockets_and_not_by_their_numbers(tmp_path, monkeypatch):
    sockets = tmp_path / "v4l/by-path"
    sockets.mkdir(parents=True)
    for number in (0, 1, 2, 3, 10, 9):
        (tmp_path / f"video{number}").touch()
    for name, number in {"usb-1-index0": 2, "usb-1-index1": 3, "usb-2-index0": 0}.items():
        (sockets / name).symlink_to(tmp_path / f"video{number}")
    monkeypatch.setattr(webcam, "DEVICES", tmp_path)
    monkeypatch.setattr(webcam, "is_webcam", lambda path: path.resolve().name[5:] not in ("1", "3"))
    names = [path.name for path in webcam.list_webcams()]
    assert names == ["usb-1-index0", "usb-2-index0", "video9", "video10"]


@pytest.mark.parametrize(
    ("source", "words"),
    [("/dev/null", "is not a camera"), ("/dev/v4l/absent", "plug the camera in")],
)
def test_a_device_that_is_not_a_camera_is_an_outage(source, words):
    with reading(camera_of(source)) as stream:
        assert words in stream.outage().reason
