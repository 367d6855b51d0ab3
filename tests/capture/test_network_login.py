import numpy as np
import pytest

from appliance.capture import network
from appliance.capture.camera import connect
from appliance.errors import LoginError
from tests.support.cameras import Reading, camera_of, reading, refusing_camera, settings_of
from tests.support.mediamtx import self_signed
from tests.support.paced import FakeClock
from tests.support.videos import write_walk

BASIC = 'Basic realm="camera"'
MD5 = 'Digest realm="camera", nonce="1", qop="auth", algorithm="MD5"'
# No release of FFmpeg has this one.
SHA_1 = MD5.replace('"MD5"', "SHA-1")


def logins(server):
    return sum(login is not None for _, login in server.requests)


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
@pytest.mark.parametrize("challenge", [BASIC, MD5])
def test_a_wrong_password_is_sent_at_most_three_times_in_half_an_hour(scheme, challenge):
    clock, sent_s, outages_s = FakeClock(), [], []
    with refusing_camera(challenge) as server:
        for outage in camera_of(f"{scheme}://admin:wrong@{server.place}/a", clock).read(clock.stop):
            sent_s += [outage.time_s] * (logins(server) - len(sent_s))
            outages_s.append(outage.time_s)
            if len(sent_s) == 6:
                break
    assert min(np.subtract(sent_s[3:], sent_s[:3])) > 1800
    assert sent_s[1] - sent_s[0] <= 60
    assert max(np.diff(outages_s)) < 5


def test_a_reload_tries_a_refused_login_again_once():
    clock = FakeClock()
    with refusing_camera(MD5) as server:
        camera = camera_of(url := f"rtsp://admin:wrong@{server.place}/a", clock)
        stream = Reading(camera.read(clock.stop))
        stream.outage()
        camera.configure(settings_of(url))
        for _ in range(5):
            stream.outage()
        assert logins(server) == 2


def test_a_login_that_worked_resets_the_back_off(tmp_path):
    clock, attempts_s = FakeClock(), []

    def refusing(*arguments):
        attempts_s.append(clock.time_s)
        if len(attempts_s) == 4:
            yield from connect(*arguments)
        raise LoginError("refused")

    stream = Reading(camera_of(write_walk(tmp_path / "a.mp4", 5), clock, refusing).read(clock.stop))
    while len(attempts_s) < 5:
        stream.outage()
    assert attempts_s[4] - attempts_s[3] < 62 < attempts_s[3] - attempts_s[2]


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
@pytest.mark.parametrize(
    ("challenges", "is_named"),
    [
        ([SHA_1], True),
        ([SHA_1, BASIC], True),
        ([MD5, SHA_1], True),
        ([SHA_1, MD5], False),
        ([BASIC], False),
    ],
)
def test_the_password_is_blamed_only_if_ffmpeg_could_send_it(scheme, challenges, is_named):
    with (
        refusing_camera(*challenges) as server,
        reading(camera_of(f"{scheme}://admin:hunter2@{server.place}/a?token=hunter2")) as stream,
    ):
        reason = stream.outage().reason
    assert logins(server) == (0 if is_named else 1)
    expected = network.WRONG_DIGEST.format("SHA-1") if is_named else network.REFUSED_LOGIN
    assert reason == f"{scheme}://{server.place}: {expected}"


@pytest.mark.parametrize("suffix", ["", "-sess"])
@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256", "SHA-512-256"])
def test_the_supported_digests_are_those_that_ffmpeg_answers(algorithm, suffix):
    with (
        refusing_camera(MD5.replace("MD5", algorithm + suffix)) as server,
        reading(camera_of(f"rtsp://a:b@{server.place}/a")) as stream,
    ):
        reason = stream.outage().reason
    assert logins(server) == (network.REFUSED_LOGIN in reason)


@pytest.mark.parametrize("scheme", ["rtsps", "https"])
def test_the_digest_is_named_over_tls_too(tmp_path, scheme):
    own = self_signed(tmp_path, "own")
    with (
        refusing_camera(SHA_1, tls=own) as server,
        reading(camera_of(f"{scheme}://a:b@{server.place}/a", certificate=own[0])) as stream,
    ):
        assert "SHA-1 digest" in stream.outage().reason
