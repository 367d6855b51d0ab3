import pytest

from appliance.config.settings import Settings
from appliance.doctor.broker import try_broker
from tests.support.mosquitto import Mosquitto


def verdict_on(tmp_path, extra, **mqtt):
    with Mosquitto(tmp_path, extra=extra) as broker:
        mqtt |= {"host": broker.host, "port": broker.port}
        given = {"device": "pi", "cameras": {"a": {"source": "webcam"}}, "mqtt": mqtt}
        verdict = try_broker(Settings.model_validate(given | {"state_dir": tmp_path / "state"}))
    assert not (tmp_path / "state").exists()
    return verdict, broker.log.read_text()


@pytest.mark.parametrize("setting", ["max_packet_size", "message_size_limit"])
@pytest.mark.parametrize(
    ("limit", "mqtt", "grade", "too_large"),
    [
        (500, {}, "FAIL", ["events", "discovery"]),
        (4096, {}, "FAIL", ["discovery"]),
        (4096, {"home_assistant": False}, "ok", []),
        (131_072, {"snapshots": True}, "warn", ["snapshots"]),
        (250_000, {"snapshots": True}, "ok", []),
    ],
)
def test_what_exceeds_the_brokers_limit_is_named(tmp_path, setting, limit, mqtt, grade, too_large):
    verdict, _ = verdict_on(tmp_path, f"{setting} {limit}", **mqtt)
    named = [what for what in ("events", "discovery", "snapshots") if what in verdict.text]
    assert (verdict.grade, named) == (grade, too_large)


def test_client_id_begins_with_the_configured_one_but_is_not_the_services(tmp_path):
    verdict, log = verdict_on(tmp_path, "clientid_prefixes porch-pi", client_id="porch-pi")
    assert (verdict.grade, " as porch-pi-doctor-" in log) == ("ok", True)
    verdict, _ = verdict_on(tmp_path, "clientid_prefixes porch-pi", client_id="hall")
    assert (verdict.grade, 'allow the client ID "hall"' in verdict.text) == ("FAIL", True)
