import pytest

from appliance.config.settings import Settings
from appliance.doctor.delivery import check_broker
from tests.support.cameras import device_settings
from tests.support.mosquitto import Mosquitto


def check_against(tmp_path, extra, **mqtt):
    with Mosquitto(tmp_path, extra=extra) as broker:
        mqtt |= {"host": broker.host, "port": broker.port}
        given = {"device": "pi", "cameras": {"a": {"source": "webcam"}}, "mqtt": mqtt}
        result = check_broker(Settings.model_validate(given | {"state_dir": tmp_path / "state"}))
    assert not (tmp_path / "state").exists()
    return result, broker.log.read_text()


@pytest.mark.parametrize("setting", ["max_packet_size", "message_size_limit"])
@pytest.mark.parametrize(
    ("limit", "mqtt", "status", "too_large"),
    [
        (500, {}, "FAIL", ["events", "discovery"]),
        (4096, {}, "FAIL", ["discovery"]),
        (4096, {"home_assistant": False}, "ok", []),
        (131_072, {"snapshots": True}, "warn", ["snapshots"]),
        (250_000, {"snapshots": True}, "ok", []),
    ],
)
def test_what_exceeds_the_brokers_limit_is_named(tmp_path, setting, limit, mqtt, status, too_large):
    result, _ = check_against(tmp_path, f"{setting} {limit}", **mqtt)
    named = [what for what in ("events", "discovery", "snapshots") if what in result.text]
    assert (result.status, named) == (status, too_large)


def test_client_id_begins_with_the_configured_one_but_is_not_the_services(tmp_path):
    result, log = check_against(tmp_path, "clientid_prefixes porch-pi", client_id="porch-pi")
    assert (result.status, " as porch-pi-doctor-" in log) == ("ok", True)
    result, _ = check_against(tmp_path, "clientid_prefixes porch-pi", client_id="hall")
    assert (result.status, 'allow the client ID "hall"' in result.text) == ("FAIL", True)


@pytest.mark.parametrize(
    ("password", "fix"), [("wrong", "check mqtt.username"), ("right", "write appliance/pi/#")]
)
def test_a_refused_login_and_a_refused_message_are_told_apart(tmp_path, password, fix):
    with Mosquitto(tmp_path, users={"pi": "right"}, acl="user pi\ntopic other/#") as broker:
        mqtt = {"host": broker.host, "port": broker.port, "username": "pi", "password": password}
        result = check_broker(device_settings(mqtt=mqtt))
    assert result.status == "FAIL"
    assert fix in result.text
