from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.config.camera import Attached, Device
from appliance.config.loader import load
from appliance.config.url import Address
from appliance.errors import ConfigError


@pytest.fixture
def camera(tmp_path):
    (tmp_path / "a.mp4").touch()

    def camera(text):
        (tmp_path / "a.yaml").write_text(f"cameras:\n  front: {{{text}}}\n")
        return load(tmp_path / "a.yaml").cameras["front"]

    return camera


def test_each_kind_of_source_is_told_apart(camera, tmp_path):
    assert camera("source: picamera").source == Attached("picamera")
    assert camera("source: 'csi:1'").source == Attached("csi", 1)
    assert camera("source: Webcam").source == Attached("webcam")
    assert camera("source: /dev/v4l/by-id/absent").source == Device(Path("/dev/v4l/by-id/absent"))
    assert camera("source: 'RTSP://cam/1'").source == Address("rtsp", "cam", 554, "/1")
    assert camera("source: a.mp4").source == tmp_path / "a.mp4"


def test_down_after_is_seconds_or_a_switch(camera):
    assert camera("source: webcam").down_after == 30
    for text, seconds in [("90", 90), ("true", 30), ("false", None), ("off", None)]:
        assert camera(f"source: webcam, down_after: {text}").down_after == seconds
    for wrong in ("0", "-5", "soon", ".nan", ".inf", "[30]"):
        with pytest.raises(ConfigError, match="down_after"):
            camera(f"source: webcam, down_after: {wrong}")


def test_values_are_taken_as_people_write_them(camera):
    assert camera("source: webcam, size: 640x360").size == (640, 360)
    assert camera("source: webcam, size: [640, 360]").size == (640, 360)
    assert camera("source: webcam, rotate: -90, flip: false").rotate == 270
    assert camera("source: 'rtsp://me@cam', password: 0123").address.secret_url == (
        "rtsp://me:0123@cam:554"
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("source: picam", 'did you mean "picamera"'),
        ("source: absent.mp4", "there is no file"),
        ("source: [a]", "expected picamera"),
        ("source: 'ftp://u:hunter2@cam'", "must begin with rtsp://"),
        ("source: 'rtsp:/u:hunter2@cam'", "neither a file nor a URL"),
        ("source: 'u:hunter2@cam/1'", "neither a file nor a URL"),
        ("source: '10.0.0.5:7447/hunter2'", "neither a file nor a URL"),
        ("source: 'rtsp://u:hunter2@'", "no valid host"),
        ("source: 'rtsp://u:hunter2'", "no valid host"),
        ("source: 'rtsp://u:hunter2@cam:99999'", "between 1 and 65535"),
        (f"source: 'rtsp://u:{'hunter2' * 20}@cam'", "shorter password"),
        (f"source: 'rtsp://cam', password: {'hunter2' * 20}", "shorter password"),
        ("source: webcam, loop: true", '"loop" is only for a file'),
        ("source: picamera, doze: true", '"doze" is only for'),
        ("source: a.mp4, size: 640x360", '"size" is only for'),
        ("source: a.mp4, password: hunter2", '"password" is only for'),
        ("source: 'rtsp://cam', certificate: a.mp4", '"certificate" is only for'),
        ("source: webcam, size: 641x360", "must be even"),
        ("source: webcam, size: 720p", "such as 1280x720"),
        ("source: webcam, rotate: 45", "use 0, 90, 180 or 270"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is(camera, text, words):
    with pytest.raises(ConfigError, match=words) as refusal:
        camera(text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "source: 'rtsp://hunter2:hunter2@cam/hunter2?token=hunter2'",
        "source: 'http://cam/user=a&password=hunter2', username: me, password: hunter2",
    ],
)
def test_printing_settings_shows_no_secret(camera, text):
    settings = camera(text)
    assert "hunter2" not in f"{settings!r} {settings} {settings.source} {settings.address!r}"


PASSWORDS = st.text("ab1.@#:/?&= !+", min_size=1, max_size=12)
HOSTS = st.sampled_from(["10.0.0.5", "10.0.0.5:8554", "cam", "cam.local:81", "[fd00::5]:554"])


@given(PASSWORDS, HOSTS, st.sampled_from(["", "/", "/live?a=1&b=2"]), st.booleans())
def test_any_password_works_as_typed_or_escaped(password, host, rest, escaped):
    typed = quote(password, safe="") if escaped else password
    address = Address.parse(f"rtsp://admin:{typed}@{host}{rest}")
    assert (address.username, address.password, address.rest) == ("admin", password, rest)
    assert str(address).startswith(f"rtsp://{host}")
    assert Address.parse(address.secret_url) == address


@pytest.mark.parametrize(
    ("url", "host", "password"),
    [
        ("rtsp://u:100%@cam/1", "cam", "100%"),
        ("rtsp://u:50%de@cam/1", "cam", "50%de"),
        ("rtsp://me@example.org:pw@cam/1", "cam", "pw"),
        ("rtsp://admin:123/4@cam/1", "cam", "123/4"),
        ("http://cam/snap?user=me@example.org", "cam", None),
        ("http://10.0.0.5:81/snap?pwd=p@ss", "10.0.0.5", None),
        ("http://cam.local:81/snap?user=me&pwd=p@ss", "cam.local", None),
        ("http://cam:81/snap?user=me&pwd=p@ss", "cam", None),
        ("http://u:pw@cam/snap?user=me@example.org", "cam", "pw"),
    ],
)
def test_an_at_sign_or_a_percent_sign_may_be_anywhere(url, host, password):
    address = Address.parse(url)
    assert (address.host, address.password) == (host, password)
