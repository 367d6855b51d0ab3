import pytest

from appliance.doctor import hardware
from appliance.doctor.hardware import check_accelerators, check_cameras
from tests.support import devices
from tests.support.cameras import device_settings, refusing_camera
from tests.support.videos import write_walk


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [("", "ok", "of the detector"), ("segfault", "FAIL", "may not match")],
)
def test_auto_tries_a_coral_that_is_present(tmp_path, monkeypatch, fault, status, words):
    devices.attach_coral(tmp_path, monkeypatch)
    monkeypatch.setenv("FAKE_EDGETPU_FAULT", fault)
    _, coral = check_accelerators(device_settings(state_dir=tmp_path))
    assert (coral.result.subject, coral.result.status) == ("accelerator coral", status)
    assert words in coral.result.text


def test_a_coral_without_the_detector_is_a_warning_with_its_fix(tmp_path, monkeypatch):
    devices.attach_coral(tmp_path, monkeypatch)
    (detector,) = tmp_path.glob(".device/detector_*")
    detector.unlink()
    _, works, lacks = (c.result for c in check_accelerators(device_settings(state_dir=tmp_path)))
    assert (works.status, lacks.status) == ("ok", "warn")
    assert "detector" not in works.text
    assert "scripts/compile-edgetpu" in lacks.text
    assert f"{detector.name} into {detector.parent}" in lacks.text


def test_a_camera_too_slow_for_falls_is_pointed_out(tmp_path):
    cameras = {"a": {"source": write_walk(tmp_path / "a.mp4", 2, rate=3)}}
    [check] = check_cameras(device_settings(cameras=cameras).cameras)
    assert (check.result.status, "raise its rate" in check.result.text) == ("warn", True)


@pytest.mark.parametrize(
    ("size", "rate", "status", "words"),
    [
        ((1280, 960), 20, "ok", "of a core"),
        (
            (160, 120),
            30,
            "ok",
            "has 50% of the pixels to read, so to save CPU lower the camera's rate",
        ),
        ((1920, 1080), 30, "ok", "; 720p at 15 fps is enough for every event and has 22% of"),
        ((2560, 1440), 10, "warn", "use the camera's substream"),
    ],
)
def test_a_stream_with_more_than_is_needed_is_pointed_out(tmp_path, size, rate, status, words):
    video = write_walk(tmp_path / "a.mp4", 2, size, rate=rate, codec="mjpeg", pixels="yuvj420p")
    [check] = check_cameras(device_settings(cameras={"a": {"source": video}}).cameras)
    assert check.result.status == status
    assert words in check.result.text
    assert (";" in check.result.text) == (words != "of a core")


def test_capacity_is_limited_by_cores_and_by_the_gil(monkeypatch):
    monkeypatch.setattr(hardware, "usable_cores", lambda: 4)
    monkeypatch.setenv("APPLIANCE_JOBS", "1")
    assert (
        "about 6 busy cameras like these, and 20 tracks"
        in hardware.check_capacity(1, 0.4, 0.1, 100).text
    )
    assert "and 24 tracks" in hardware.check_capacity(1, 0.4, 0.1, 1000).text
    assert "about 8 busy" in hardware.check_capacity(8, 0.01, 0.1, 100).text
    assert [hardware.check_capacity(count, 0.01, 0.1, 100).status for count in (8, 9)] == [
        "ok",
        "warn",
    ]
    monkeypatch.setenv("APPLIANCE_JOBS", "3")
    assert "about 24 busy" in hardware.check_capacity(8, 0.01, 0.1, 100).text


def test_a_camera_that_wants_sha_256_is_named_as_such():
    with refusing_camera('Digest realm="a", nonce="1", algorithm=SHA-256') as server:
        cameras = {"a": {"source": f"rtsp://admin:hunter2@{server.place}/a"}}
        [check] = check_cameras(device_settings(cameras=cameras).cameras)
    assert "SHA-256 digest" in check.result.text
